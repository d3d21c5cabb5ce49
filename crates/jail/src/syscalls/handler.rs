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
    connections::Connection,
    filter::{self, Action},
    listener::{Listener, Syscall, SyscallAnswer},
    processes, renames,
    worker_memory::WorkerMemory,
};
use crate::{files::WorkDir, jail::Jail, processes::ProcessTree, sys};

const REFUSE: SyscallAnswer = SyscallAnswer::Refuse(Errno::PERM);
const ABSENT: SyscallAnswer = SyscallAnswer::Refuse(Errno::NOSYS);
/// Each holds a thread of the daemon.
const MAX_WAITING_CONNECTIONS: usize = 128;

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

struct Handler {
    listener: Listener,
    work_dir: Arc<WorkDir>,
    tree: Option<Arc<ProcessTree>>,
    state: Arc<HandlerState>,
}

/// Starts the thread, which ends when all the jail's processes have.
pub fn start(listener: Listener, mut memory: WorkerMemory, jail: &Jail, state: Arc<HandlerState>) -> io::Result<()> {
    let handler = Arc::new(Handler { listener, work_dir: jail.work_dir.clone(), tree: jail.tree.clone(), state });
    let serve = move || {
        let _ids = handler.work_dir.user.use_for_files();
        while let Some(call) = handler.listener.next() {
            if let Some(next) = handler.state.next_worker.lock().unwrap_or_else(PoisonError::into_inner).take() {
                memory = next;
            }
            handler.handle(call, &memory);
        }
    };
    thread::Builder::new().name("syscalls".into()).spawn(serve).map(drop)
}

impl Handler {
    fn handle(self: &Arc<Self>, call: Syscall, memory: &WorkerMemory) {
        let Self { listener, work_dir, tree, state } = &**self;
        let Some((rules, _)) = state.policy.get() else {
            // Only Anvil's own code has run so far, and it needs nothing but files.
            let answer = match filter::action_in_daemon(call.name) {
                Action::Observe => SyscallAnswer::Continue,
                Action::Absent => ABSENT,
                _ => REFUSE,
            };
            return listener.answer(&call, answer);
        };
        if is_fork(&call) && call.thread == memory.pid && state.may_fork.swap(false, Ordering::SeqCst) {
            return listener.answer(&call, SyscallAnswer::Continue);
        }
        let Some(tree) = tree.as_ref().filter(|_| rules.allows_processes) else {
            return self.observe_and_answer(&call, decide(&call, rules, memory, work_dir), memory);
        };
        // A process gets new memory with each program that it starts, so no handle is kept.
        let memory = memory.of_thread(call.thread);
        if !listener.is_waiting(&call) {
            return;
        }
        if call.name == "connect" {
            return self.connect(call, rules, memory);
        }
        let answer = processes::decide(&call, tree, &memory).unwrap_or_else(|| decide(&call, rules, &memory, work_dir));
        self.observe_and_answer(&call, answer, &memory);
    }

    /// Connecting can wait for a server whose own calls need this handler, so another thread does it.
    fn connect(self: &Arc<Self>, call: Syscall, rules: &Rules, memory: WorkerMemory) {
        let connection = match Connection::prepare(&call, &self.listener, &rules.roots, &memory, &self.work_dir) {
            Ok(connection) => connection,
            Err(errno) => return self.observe_and_answer(&call, SyscallAnswer::Refuse(errno), &memory),
        };
        let handler = self.clone();
        let connect = move || {
            let _ids = handler.work_dir.user.use_for_files();
            handler.observe_and_answer(&call, SyscallAnswer::Emulated(connection.make()), &memory);
        };
        if Arc::strong_count(self) > MAX_WAITING_CONNECTIONS || thread::Builder::new().spawn(connect).is_err() {
            self.listener.answer(&call, SyscallAnswer::Refuse(Errno::AGAIN));
        }
    }

    fn observe_and_answer(&self, call: &Syscall, answer: SyscallAnswer, memory: &WorkerMemory) {
        let listener = &self.listener;
        let advice =
            self.state.policy.get().map_or(Advice::None, |(_, observer)| observer.observe(call, answer, memory));
        let opened = match (answer, advice) {
            (SyscallAnswer::Continue, Advice::OwnProcFile(name)) => listener.answer_with_own_proc_file(call, &name),
            (SyscallAnswer::Continue, Advice::Text(text)) if self.tree.is_some() => {
                listener.answer_with_text_file(call, &text, &self.work_dir)
            }
            (SyscallAnswer::Continue, Advice::Text(text)) => listener.answer_with_text(call, &text),
            (SyscallAnswer::Continue, Advice::Refuse(errno)) => {
                return listener.answer(call, SyscallAnswer::Refuse(errno));
            }
            _ => return listener.answer(call, answer),
        };
        if opened.is_err() {
            listener.answer(call, SyscallAnswer::Refuse(Errno::NOENT));
        }
    }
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
        (_, "kill" | "tkill" | "tgkill") if call.args[0] as i32 == memory.inner_ids().0 => SyscallAnswer::Continue,
        (_, "kill")
            if call.args[1] as i32 == libc::SIGKILL && [0, -memory.inner_ids().1].contains(&(call.args[0] as i32)) =>
        {
            sys::signal_thread(memory.pid, call.thread, libc::SIGKILL);
            SyscallAnswer::Emulated(Ok(()))
        }
        // A worker can create Unix sockets or it can connect, but never both. The network capability needs
        // namespaces, so a connection reaches only the jail's own network, where nothing but the proxy listens.
        (_, "socket") if !has_network && !rules.profile.processes.allow && call.args[0] as i32 == libc::AF_UNIX => {
            SyscallAnswer::Continue
        }
        (_, "connect") if has_network => SyscallAnswer::Continue,
        _ => REFUSE,
    }
}
