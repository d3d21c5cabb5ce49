//! Decides the answer to each system call that the filter passes to the daemon. Each worker has a thread for this.

use std::{
    ffi::OsString,
    io,
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use anvil_policy::{Capability, Rules};
use rustix::io::Errno;

use super::{
    broker,
    filter::{self, Action},
    listener::{Listener, Syscall, SyscallAnswer},
    renames,
    worker_memory::WorkerMemory,
};
use crate::{files::WorkDir, sys};

const REFUSE: SyscallAnswer = SyscallAnswer::Refuse(Errno::PERM);
const ABSENT: SyscallAnswer = SyscallAnswer::Refuse(Errno::NOSYS);

/// Sees each call with its answer, so that the daemon can explain denials. It cannot allow a call that was refused.
pub trait SyscallObserver: Send + Sync {
    fn observe(&self, call: &Syscall, answer: SyscallAnswer, memory: &WorkerMemory) -> Advice;
}

/// What an observer may ask for in place of `SyscallAnswer::Continue`.
pub enum Advice {
    None,
    /// Fail the call with an error that libraries cope with better than with the kernel's own.
    Refuse(Errno),
    /// Open this file of the worker's own directory in `/proc`, for a jail that has no `/proc`.
    OwnProcFile(OsString),
    /// Open a file that holds this text.
    Text(String),
}

/// The flags with which libc's `fork` calls `clone`, with and without those that only record the child's id.
const FORK_FLAGS: [i32; 2] = [libc::SIGCHLD, libc::SIGCHLD | libc::CLONE_CHILD_SETTID | libc::CLONE_CHILD_CLEARTID];

/// What the daemon tells a worker's handler.
#[derive(Default)]
pub struct HandlerState {
    /// Set once, just before the worker is sent any code.
    pub policy: OnceLock<(Arc<Rules>, Box<dyn SyscallObserver>)>,
    /// Lets the worker's main thread fork once. `workers/copies.rs` sets it, and freezes the child.
    pub may_fork: AtomicBool,
    /// The memory of a frozen copy that has replaced the worker, until the handler takes it.
    pub next_worker: Mutex<Option<WorkerMemory>>,
}

/// Starts the thread, which ends when the worker and its copies have.
pub fn start(
    listener: Listener,
    mut memory: WorkerMemory,
    work_dir: Arc<WorkDir>,
    state: Arc<HandlerState>,
) -> io::Result<()> {
    let serve = move || {
        let _ids = work_dir.user.use_for_files();
        while let Some(call) = listener.next() {
            if let Some(next) = state.next_worker.lock().unwrap_or_else(PoisonError::into_inner).take() {
                memory = next;
            }
            let Some((rules, observer)) = state.policy.get() else {
                // Only Anvil's own code has run so far, and it needs nothing but files.
                let answer = match filter::action_in_daemon(call.name) {
                    Action::Observe => SyscallAnswer::Continue,
                    Action::Absent => ABSENT,
                    _ => REFUSE,
                };
                listener.answer(&call, answer);
                continue;
            };
            if is_fork(&call) && call.thread == memory.pid && state.may_fork.swap(false, Ordering::SeqCst) {
                listener.answer(&call, SyscallAnswer::Continue);
                continue;
            }
            let answer = decide(&call, rules, &memory, &work_dir);
            let advice = observer.observe(&call, answer, &memory);
            let opened = match (answer, advice) {
                (SyscallAnswer::Continue, Advice::OwnProcFile(name)) => {
                    listener.answer_with_own_proc_file(&call, &name)
                }
                (SyscallAnswer::Continue, Advice::Text(text)) => listener.answer_with_text(&call, &text),
                (SyscallAnswer::Continue, Advice::Refuse(errno)) => {
                    listener.answer(&call, SyscallAnswer::Refuse(errno));
                    continue;
                }
                _ => {
                    listener.answer(&call, answer);
                    continue;
                }
            };
            if opened.is_err() {
                listener.answer(&call, SyscallAnswer::Refuse(Errno::NOENT));
            }
        }
    };
    thread::Builder::new().name("syscalls".into()).spawn(serve).map(drop)
}

/// Whether the call would make a plain child. It goes by registers, which the worker cannot change during the call.
fn is_fork(call: &Syscall) -> bool {
    call.name == "fork" || (call.name == "clone" && FORK_FLAGS.iter().any(|&flags| call.args[0] == flags as u64))
}

fn decide(call: &Syscall, rules: &Rules, memory: &WorkerMemory, work_dir: &WorkDir) -> SyscallAnswer {
    let has_network = rules.grants(Capability::Network);
    match (filter::action_in_daemon(call.name), call.name) {
        (Action::Absent, _) => ABSENT,
        (Action::Observe, _) => renames::perform(call, &rules.roots, memory, work_dir)
            .map_or(SyscallAnswer::Continue, SyscallAnswer::Emulated),
        // With namespaces, every host path is on a read-only mount.
        (Action::Broker, _) if rules.isolation.has_namespaces() => SyscallAnswer::Continue,
        (Action::Broker, _) => broker::perform(call, &rules.roots, memory),
        // The filter cannot hold the worker's pid: a frozen copy inherits the filter, and outlives that pid.
        (_, "kill" | "tkill" | "tgkill") if call.args[0] as i32 == memory.inner_pid => SyscallAnswer::Continue,
        (_, "kill")
            if call.args[1] as i32 == libc::SIGKILL && [0, -memory.inner_group].contains(&(call.args[0] as i32)) =>
        {
            sys::signal_thread(memory.pid, call.thread, libc::SIGKILL);
            SyscallAnswer::Emulated(Ok(()))
        }
        // A worker can create Unix sockets or it can connect, but never both. The network capability needs
        // namespaces, so a connection reaches only the jail's own network, where nothing but the proxy listens.
        (_, "socket") if !has_network && call.args[0] as i32 == libc::AF_UNIX => SyscallAnswer::Continue,
        (_, "connect") if has_network => SyscallAnswer::Continue,
        _ => REFUSE,
    }
}
