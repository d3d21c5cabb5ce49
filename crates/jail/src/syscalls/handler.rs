//! Decides the answer to each system call that the filter passes to the daemon. Each worker has a thread for this.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, OnceLock},
    thread,
};

use anvil_policy::{Capability, PROXY, Rules};
use rustix::io::Errno;

use super::{
    broker, filter,
    listener::{Listener, Syscall, SyscallAnswer},
    worker_memory::{SocketAddress, WorkerMemory},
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
    /// Fail the call with ENOENT. Libraries cope with a missing file, but often not with a forbidden one.
    NotFound,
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
                listener.answer(&call, if filter::is_observed(call.name) { SyscallAnswer::Continue } else { REFUSE });
                continue;
            };
            let answer = decide(&call, rules, &memory);
            match (answer, observer.observe(&call, answer, &memory)) {
                (SyscallAnswer::Continue, Advice::OwnMemoryMap) if listener.answer_with_memory_map(&call).is_ok() => {}
                (SyscallAnswer::Continue, Advice::OwnMemoryMap | Advice::NotFound) => {
                    listener.answer(&call, SyscallAnswer::Refuse(Errno::NOENT));
                }
                _ => listener.answer(&call, answer),
            }
        }
    };
    thread::Builder::new().name("syscalls".into()).spawn(serve).map(drop)
}

fn decide(call: &Syscall, rules: &Rules, memory: &WorkerMemory) -> SyscallAnswer {
    // A worker can create Unix sockets or it can connect, but never both. So if it swaps the address of a `connect`
    // after the check below, it still reaches only its own network namespace, where nothing but the proxy listens.
    let has_network = rules.grants(Capability::Network);
    match call.name {
        name if filter::is_observed(name) => SyscallAnswer::Continue,
        // With namespaces, every host path is on a read-only mount.
        name if filter::is_brokered(name) && rules.isolation.has_namespaces() => SyscallAnswer::Continue,
        name if filter::is_brokered(name) => broker::perform(call, &rules.roots, memory),
        "socket" if !has_network && call.args[0] as i32 == libc::AF_UNIX => SyscallAnswer::Continue,
        "connect" if has_network => match memory.socket_address(call.args[1], call.args[2]) {
            None | Some(SocketAddress::Internet(SocketAddr::V4(PROXY))) => SyscallAnswer::Continue,
            Some(_) => REFUSE,
        },
        _ => REFUSE,
    }
}
