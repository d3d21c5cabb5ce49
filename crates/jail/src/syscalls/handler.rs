//! Decides the answer to each system call that the filter passes to the daemon. Each worker has a thread for this.

use std::{
    io,
    sync::{Arc, OnceLock},
    thread,
};

use anvil_policy::{Capability, Rules};
use rustix::io::Errno;

use super::{
    broker,
    filter::{self, Action},
    listener::{Listener, Syscall, SyscallAnswer},
    worker_memory::WorkerMemory,
};
use crate::user::JailUser;

const REFUSE: SyscallAnswer = SyscallAnswer::Refuse(Errno::PERM);

/// Sees each call with its answer, so that the daemon can explain denials. It cannot allow a call that was refused.
pub trait SyscallObserver: Send + Sync {
    fn observe(&self, call: &Syscall, answer: SyscallAnswer, memory: &WorkerMemory) -> Advice;
}

/// What an observer may ask for in place of `SyscallAnswer::Continue`.
pub enum Advice {
    None,
    /// Fail the call with an error that libraries cope with better than with the kernel's own.
    Refuse(Errno),
    /// Open the worker's own memory map, for a jail that has no `/proc`.
    OwnMemoryMap,
}

/// Set once, just before the worker is sent any code.
pub type RunPolicy = Arc<OnceLock<(Arc<Rules>, Box<dyn SyscallObserver>)>>;

/// Starts the thread, which ends when the worker does.
pub fn start(listener: Listener, memory: WorkerMemory, user: JailUser, policy: RunPolicy) -> io::Result<()> {
    let serve = move || {
        let _ids = user.use_for_files();
        while let Some(call) = listener.next() {
            let Some((rules, observer)) = policy.get() else {
                // Only Anvil's own code has run so far, and it needs nothing but files.
                let is_observed = filter::action_in_daemon(call.name) == Action::Observe;
                listener.answer(&call, if is_observed { SyscallAnswer::Continue } else { REFUSE });
                continue;
            };
            let answer = decide(&call, rules, &memory);
            match (answer, observer.observe(&call, answer, &memory)) {
                (SyscallAnswer::Continue, Advice::OwnMemoryMap) if listener.answer_with_memory_map(&call).is_ok() => {}
                (SyscallAnswer::Continue, Advice::OwnMemoryMap) => {
                    listener.answer(&call, SyscallAnswer::Refuse(Errno::NOENT))
                }
                (SyscallAnswer::Continue, Advice::Refuse(errno)) => {
                    listener.answer(&call, SyscallAnswer::Refuse(errno))
                }
                _ => listener.answer(&call, answer),
            }
        }
    };
    thread::Builder::new().name("syscalls".into()).spawn(serve).map(drop)
}

fn decide(call: &Syscall, rules: &Rules, memory: &WorkerMemory) -> SyscallAnswer {
    let has_network = rules.grants(Capability::Network);
    match (filter::action_in_daemon(call.name), call.name) {
        (Action::Observe, _) => SyscallAnswer::Continue,
        // With namespaces, every host path is on a read-only mount.
        (Action::Broker, _) if rules.isolation.has_namespaces() => SyscallAnswer::Continue,
        (Action::Broker, _) => broker::perform(call, &rules.roots, memory),
        // A worker can create Unix sockets or it can connect, but never both. The network capability needs
        // namespaces, so a connection reaches only the jail's own network, where nothing but the proxy listens.
        (_, "socket") if !has_network && call.args[0] as i32 == libc::AF_UNIX => SyscallAnswer::Continue,
        (_, "connect") if has_network => SyscallAnswer::Continue,
        _ => REFUSE,
    }
}
