//! Without namespaces, nothing ends a jail when the daemon is killed. This helper outlives the daemon to kill its
//! workers and delete their files.
//!
//! Each line on its stdin is a worker's pid: positive when the worker starts, and negative when it has ended.

use std::{
    collections::HashSet,
    io::{self, PipeWriter, Write},
    path::Path,
    process::ExitCode,
    thread::sleep,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};

use super::walk::remove_tree;
use crate::{
    error::{Step, StepError},
    processes::helper,
    sys,
};

pub const NAME: &str = "anvil-cleanup";
/// A worker that has been killed may still be writing for a moment.
const REMOVAL_TRIES: u32 = 50;

/// The daemon's end. The helper cleans up when this pipe closes.
pub struct CleanupProcess(PipeWriter);

impl CleanupProcess {
    pub fn start(directory: &Path) -> Result<Self, StepError> {
        const STEP: &str = "start the cleanup process";
        let (reader, writer) = io::pipe().step(STEP)?;
        helper::command(NAME, reader.into()).arg(directory).kill_on_drop(false).spawn().step(STEP)?;
        Ok(Self(writer))
    }

    pub fn add_worker(&self, pid: u32) -> Result<(), StepError> {
        (&self.0).write_all(format!("{pid}\n").as_bytes()).step("register the worker for cleanup")
    }

    /// Also kills the worker's process group, which holds any process that it was able to start.
    pub fn remove_worker(&self, pid: u32) {
        let _ = killpg(Pid::from_raw(pid as i32), Signal::SIGKILL);
        let _ = (&self.0).write_all(format!("-{pid}\n").as_bytes());
    }
}

pub fn main() -> ExitCode {
    let _ = sys::close_stray_descriptors();
    let mut workers = HashSet::new();
    for pid in io::stdin().lines().map_while(|line| line.ok()?.parse::<i32>().ok()) {
        if pid > 0 {
            workers.insert(Pid::from_raw(pid));
        } else {
            workers.remove(&Pid::from_raw(-pid));
        }
    }
    for pid in workers {
        let _ = killpg(pid, Signal::SIGKILL);
        let _ = kill(pid, Signal::SIGKILL);
    }
    let Some(directory) = std::env::args_os().nth(1) else { return ExitCode::FAILURE };
    for _ in 0..REMOVAL_TRIES {
        if remove_tree(directory.as_ref()).is_ok() {
            return ExitCode::SUCCESS;
        }
        sleep(Duration::from_millis(20));
    }
    ExitCode::FAILURE
}
