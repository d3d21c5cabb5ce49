//! Confines a helper that only computes: it can use its channel and its memory, and nothing else.

use std::{os::fd::OwnedFd, process::Stdio};

use nix::sys::{
    prctl,
    resource::{Resource, getrlimit, setrlimit},
    signal::Signal,
};
use tokio::process::Child;

use super::{JailUser, helper, seccomp, sys};
use crate::jail::{Step, StepError};

/// A syntax tree is thousands of small blocks. By default glibc merges them when freed, at a fifth of a check's time.
const MALLOC_SETTINGS: &str = "glibc.malloc.tcache_count=8192:glibc.malloc.top_pad=1048576";

/// Starts this binary as `name`, with `channel` as its stdin and stdout. It is killed when the child is dropped.
pub fn spawn(name: &str, user: JailUser, channel: OwnedFd) -> Result<Child, StepError> {
    let step = format!("start {name}");
    let output = Stdio::from(channel.try_clone().step(&step)?);
    let mut command = helper::command(name, channel);
    command.args([user.uid, user.gid].map(|id| id.to_string())).env("GLIBC_TUNABLES", MALLOC_SETTINGS);
    command.stdout(output).spawn().step(step)
}

/// Locks in a helper that `spawn` started.
pub fn confine(memory_bytes: u64, stack_bytes: u64) -> Result<(), StepError> {
    sys::close_stray_descriptors().step("close stray descriptors")?;
    let id = |position| std::env::args().nth(position).unwrap_or_default().parse().step("read the helper's ids");
    JailUser { uid: id(1)?, gid: id(2)? }.assume()?;
    // It holds a user's code, which must reach no core file.
    prctl::set_dumpable(false).step("become non-dumpable")?;
    prctl::set_pdeathsig(Signal::SIGKILL).step("tie this process to the daemon")?;
    for (resource, bytes) in [(Resource::RLIMIT_AS, memory_bytes), (Resource::RLIMIT_STACK, stack_bytes)] {
        let capped = getrlimit(resource).and_then(|(_, most)| setrlimit(resource, bytes.min(most), bytes.min(most)));
        capped.step("cap the helper's memory")?;
    }
    seccomp::allow_only_computation()
}
