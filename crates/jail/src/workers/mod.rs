//! A worker is the Python process in a jail. It is started and locked in ahead of demand, and used once.

#[cfg(target_os = "linux")]
mod copies;
#[cfg(target_os = "linux")]
mod spawn_fork;
mod tree_monitor;
mod usage_monitor;
pub(crate) mod worker;

#[cfg(target_os = "linux")]
pub use self::{
    copies::{FrozenCopy, PendingFork},
    spawn_fork::{TemplateProcess, TemplateServer},
};
pub use usage_monitor::{ExceededLimit, UsageMonitor};
pub use worker::{MAX_MESSAGE_BYTES, Worker, WorkerExit};
