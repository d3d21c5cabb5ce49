use super::{convert_all, same_fields, v1};
use crate::policy::{DaemonStatus as StatusResponse, LiveRun, ProfileStatus, RejectedRung};

same_fields!(StatusResponse {
    version, pid, isolation, jail_uid, jail_gid, notices, python, python_version, memory_backstop, memory_budget_bytes,
    running, queued, max_running, max_queued, sessions, max_sessions;
    rejected, profiles
});
same_fields!(ProfileStatus { name, template_pid, preloaded, notices });
same_fields!(RejectedRung { isolation, reason });
same_fields!(LiveRun { run_id, uid, profile, state, age_seconds, memory_bytes });
