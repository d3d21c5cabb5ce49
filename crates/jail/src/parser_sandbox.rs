//! Confines a helper that parses untrusted files. It can use its channel and its memory, and nothing else.

use std::os::fd::OwnedFd;

use tokio::process::Child;

#[cfg(target_os = "macos")]
use crate::macos::confine_parser as confine_as;
use crate::{
    error::{Step, StepError},
    processes::helper,
    sys,
    user::JailUser,
};

/// A syntax tree is thousands of small blocks. By default glibc merges them when freed, at a fifth of a check's time.
/// With huge pages, a large table takes fewer page faults.
const MALLOC_SETTINGS: &str = "glibc.malloc.tcache_count=8192:glibc.malloc.top_pad=1048576:glibc.malloc.hugetlb=1";

/// Starts this binary as `name`, with `channel` as its stdin and stdout. Dropping the child kills it.
pub fn spawn(name: &str, user: JailUser, channel: OwnedFd) -> Result<Child, StepError> {
    let step = format!("start {name}");
    let stdout = channel.try_clone().step(&step)?;
    let mut command = helper::command(name, channel);
    command.args([user.uid, user.gid].map(|id| id.to_string())).env("GLIBC_TUNABLES", MALLOC_SETTINGS);
    command.stdout(stdout).spawn().step(step)
}

/// A helper that `spawn` started calls this before it reads anything. `prepare` runs once the helper has given up root.
/// It is the last chance to start a thread or a process, and what it starts is confined too.
pub fn confine(
    memory_bytes: u64,
    stack_bytes: u64,
    prepare: impl FnOnce() -> Result<(), StepError>,
) -> Result<(), StepError> {
    sys::close_stray_descriptors().step("close stray descriptors")?;
    let id = |position| std::env::args().nth(position).unwrap_or_default().parse().step("read the helper's ids");
    confine_as(JailUser::new(id(1)?, id(2)?), memory_bytes, stack_bytes, prepare)
}

#[cfg(target_os = "linux")]
fn confine_as(
    user: JailUser,
    memory_bytes: u64,
    stack_bytes: u64,
    prepare: impl FnOnce() -> Result<(), StepError>,
) -> Result<(), StepError> {
    use nix::sys::{
        prctl,
        resource::{Resource, getrlimit, setrlimit},
        signal::Signal,
    };

    user.drop_root(None)?;
    // The helper holds users' code and data, which must not reach a core file.
    prctl::set_dumpable(false).step("become non-dumpable")?;
    prctl::set_pdeathsig(Signal::SIGKILL).step("tie this process to the daemon")?;
    for (resource, bytes) in [(Resource::RLIMIT_AS, memory_bytes), (Resource::RLIMIT_STACK, stack_bytes)] {
        let capped = getrlimit(resource).and_then(|(_, hard)| setrlimit(resource, bytes.min(hard), bytes.min(hard)));
        capped.step("cap the helper's memory")?;
    }
    let filter = crate::syscalls::filter::compile_for_parser()?;
    prepare()?;
    seccompiler::apply_filter_all_threads(&filter).step("load the seccomp filter")
}
