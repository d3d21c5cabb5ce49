//! The vocabulary that every other module shares. Nothing here touches a jail.

mod beneath;
mod callers;
mod denial;
mod limits;
mod profile;
mod relative_path;
mod request;
mod result;
mod status;

pub use beneath::open_subdirectory;
pub use callers::{Caller, Callers};
pub use denial::Denial;
pub use limits::{Limit, Limits, MB, Megabytes, RequestedLimits};
pub use profile::{Profile, ProfileError, load_profiles};
pub use relative_path::RelativePath;
pub use request::{BadInput, MAX_CODE_BYTES, RunSpec};
pub use result::{Artifact, Change, LeftOut, Outcome, RunResult, Stream, Usage};
pub use status::{DaemonStatus, ProfileStatus};

/// Where a jail sees its working directory.
pub const WORK_DIR: &str = "/anvil/work";
