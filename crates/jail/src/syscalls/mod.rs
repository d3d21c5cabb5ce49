//! The seccomp filter, and the daemon's answers to the system calls that the filter passes to it.
//!
//! The worker can change its memory after the daemon has read it. So what the daemon reads there may explain or refuse
//! a call, but never allows one that the kernel's own rules would not stop.

mod bpf;
pub mod broker;
mod connections;
pub(crate) mod filter;
pub(crate) mod handler;
pub(crate) mod listener;
mod processes;
mod renames;
mod worker_memory;

pub use handler::{Advice, SyscallObserver};
pub use listener::{Syscall, SyscallAnswer};
pub use worker_memory::{PathArgument, WorkerMemory};
