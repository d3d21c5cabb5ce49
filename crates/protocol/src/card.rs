use super::{convert_all, same_fields, v1};
use crate::policy::{BlastRadius, CapabilityDecision, Connection, Peak, Stage};

same_fields!(BlastRadius { files_read, files_written, hosts_reached, capabilities, denials, layers; peaks });
same_fields!(CapabilityDecision { name, granted, reason });
same_fields!(Connection { target, allowed, address, count });
same_fields!(Peak { limit, peak, cap });
same_fields!(Stage { stage, start_ms, duration_ms });
