//! Which host paths a jail sees, where its own files are, and how the daemon touches them safely.

mod beneath;
pub(crate) mod cleanup_process;
mod disk;
mod host_dirs;
mod snapshot;
mod visible_paths;
mod walk;
mod work_dir;

pub use beneath::{create_beneath, open_beneath, open_subdirectory, remove_beneath};
pub use disk::{Capacity, Disk, DiskUse};
pub use host_dirs::{HostDirs, JailDir};
pub use snapshot::FileSnapshot;
pub use visible_paths::VisiblePaths;
pub use work_dir::{ChangeStamp, FileListing, ListedFile, STAMP_SETTLING_TIME, SkipReason, WorkDir};
