//! The vocabulary that every other module shares. Nothing here touches a jail.

mod beneath;
mod callers;
mod capability;
mod card;
mod denial;
mod difference;
mod escape;
mod fingerprint;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod hosts;
mod imports;
mod layout;
mod limits;
mod profile;
mod relative_path;
mod request;
mod result;
mod roots;
mod rules;
mod rung;
mod session;
mod status;
mod wording;

pub use beneath::open_subdirectory;
pub use callers::{Caller, Callers};
pub use capability::{Capability, CapabilityDecision};
pub use card::{BlastRadius, Connection, Peak, Stage};
pub use denial::{Denial, Layer, MAX_DENIALS, Refusal, Rule};
pub use difference::{
    Cell, CellChange, ColumnChange, Dialect, Diff, DiffFile, DiffOptions, DiffSummary, DiffWarning, EditGroup,
    LineChange, RowChange, RowMove, SheetDiff,
};
pub use escape::{inert, inert_keeping_tabs, inert_line};
pub use fingerprint::Fingerprint;
pub use hosts::{HostList, HostName};
pub use imports::{ImportTable, top_level};
pub use layout::{Layout, TEMPORARY_DIRECTORIES, WORK_DIR};
pub use limits::{Limit, Limits, MB, Megabytes, RequestedLimits};
pub use profile::{Profile, ProfileError, load_profiles};
pub use relative_path::RelativePath;
pub use request::{BadInput, MAX_CODE_BYTES, RunSpec, as_source};
pub use result::{Artifact, Change, CheckResult, LeftOut, Outcome, RunResult, Stream, Usage};
pub use roots::{Access, DEVICE_LINKS, DEVICES, Roots, resolve, resolve_lexically};
pub use rules::Rules;
pub use rung::Rung;
pub use session::{MAX_VALUE_BYTES, StepResult, StepSpec, Tool, ToolCall, ToolResult};
pub use status::{DaemonStatus, LiveRun, ProfileStatus, RejectedRung};
pub use wording::NOT_INSTALLED;

/// Where a jail with the network finds the egress proxy, on its own loopback interface.
pub const PROXY: std::net::SocketAddrV4 = std::net::SocketAddrV4::new(std::net::Ipv4Addr::LOCALHOST, 3128);
