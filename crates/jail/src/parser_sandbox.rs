//! Confines a helper that only computes: it can use its channel and its memory, and nothing else.

use std::{os::fd::OwnedFd, process::Stdio};

use tokio::process::Child;

use crate::{JailUser, Step, StepError, helper, platform};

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
    platform::close_stray_descriptors().step("close stray descriptors")?;
    let id = |position| std::env::args().nth(position).unwrap_or_default().parse().step("read the helper's ids");
    platform::allow_only_computation(JailUser::new(id(1)?, id(2)?), memory_bytes, stack_bytes)
}
