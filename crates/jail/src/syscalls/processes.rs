//! The answers that differ in a jail that may start processes.

use rustix::io::Errno;

use super::{
    listener::{Syscall, SyscallAnswer},
    worker_memory::WorkerMemory,
};
use crate::processes::ProcessTree;

/// CLONE_PARENT would give the worker a sibling, which the template would never reap.
const FORBIDDEN_CLONE_FLAGS: i32 = libc::CLONE_PARENT
    | libc::CLONE_NEWCGROUP
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWUSER
    | libc::CLONE_NEWUTS;
/// In the kernel's `struct sigaction`, the flags come after the handler.
const SIGACTION_FLAGS_OFFSET: u64 = 8;

/// `None` if the call gets the same answer as in any jail. `connect` is in `connections`.
pub(super) fn decide(call: &Syscall, tree: &ProcessTree, memory: &WorkerMemory) -> Option<SyscallAnswer> {
    Some(match call.name {
        "clone" if call.args[0] as i32 & FORBIDDEN_CLONE_FLAGS != 0 => SyscallAnswer::Refuse(Errno::NOSYS),
        "fork" | "vfork" | "clone" if !tree.admits_fork() => SyscallAnswer::Refuse(Errno::AGAIN),
        // A new program keeps the mounts, Landlock and this filter. No socket can send beyond the jail's own network.
        "fork" | "vfork" | "clone" | "execve" | "execveat" | "sendto" => SyscallAnswer::Continue,
        "rt_sigaction" => {
            restart_calls_after_handler(call.args[1], memory);
            SyscallAnswer::Continue
        }
        _ => return None,
    })
}

/// A signal makes a call fail with EINTR if it comes before the daemon has seen that call. A shell does not expect that
/// of `fork` or `stat` when one of its children ends. So each handler for SIGCHLD gets SA_RESTART.
fn restart_calls_after_handler(action: u64, memory: &WorkerMemory) -> Option<()> {
    let address = action.checked_add(SIGACTION_FLAGS_OFFSET)?;
    let flags = u64::from_ne_bytes(*memory.read(address, size_of::<u64>())?.first_chunk()?);
    memory.write(address, &(flags | libc::SA_RESTART as u64).to_ne_bytes())
}
