//! The warden outlives a daemon that is killed, to end its workers and delete their files where no namespace would.
//!
//! Each line on its stdin is a worker's pid: positive when it begins, and negative when it has ended.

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

use crate::{Step, StepError, disk, helper, platform};

pub const NAME: &str = "anvil-warden";
/// A worker that has been killed may still be writing for a moment.
const REMOVAL_TRIES: u32 = 50;

pub struct Warden(PipeWriter);

impl Warden {
    pub fn start(directory: &Path) -> Result<Self, StepError> {
        const STEP: &str = "start the warden";
        let (reader, writer) = io::pipe().step(STEP)?;
        helper::command(NAME, reader.into()).arg(directory).kill_on_drop(false).spawn().step(STEP)?;
        Ok(Self(writer))
    }

    pub fn tell(&self, pid: i64) -> io::Result<()> {
        (&self.0).write_all(format!("{pid}\n").as_bytes())
    }
}

/// A worker leads a process group, which holds whatever it could start.
pub fn end_worker(pid: u32) {
    let _ = killpg(Pid::from_raw(pid as i32), Signal::SIGKILL);
}

pub fn main() -> ExitCode {
    let _ = platform::close_stray_descriptors();
    let mut workers = HashSet::new();
    for pid in io::stdin().lines().map_while(|line| line.ok()?.parse::<i32>().ok()) {
        if pid > 0 {
            workers.insert(pid)
        } else {
            workers.remove(&-pid)
        };
    }
    for pid in workers {
        end_worker(pid as u32);
        let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
    }
    let Some(directory) = std::env::args_os().nth(1) else { return ExitCode::FAILURE };
    for _ in 0..REMOVAL_TRIES {
        if disk::remove(directory.as_ref()).is_ok() {
            return ExitCode::SUCCESS;
        }
        sleep(Duration::from_millis(20));
    }
    ExitCode::FAILURE
}
