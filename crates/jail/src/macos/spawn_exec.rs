//! Starts a worker as an interpreter of its own. macOS needs this: it cannot fork once it has loaded its frameworks.

use std::{os::unix::process::ExitStatusExt, process::Stdio, sync::Arc, time::Duration};

use anvil_policy::Isolation;
use tokio::{io::AsyncReadExt, process::Command, sync::watch, time::timeout};
use tokio_util::task::TaskTracker;

use super::seatbelt;
use crate::{
    control::Control,
    error::{Step, StepError},
    files::VisiblePaths,
    jail::Jail,
    lockdown::{self, Guest},
    processes::{Exit, Process},
    workers::worker::{MAX_MESSAGE_BYTES, Worker, WorkerExit, output_pipe},
};

const STEP: &str = "start the interpreter";
const STDERR_BYTES_IN_ERROR: u64 = 2000;

impl Worker {
    /// Returns a worker that is waiting for code, under Seatbelt unless `isolation` is `rlimit-only`.
    pub async fn spawn_exec(
        mut jail: Jail,
        isolation: Isolation,
        paths: &VisiblePaths,
        guest: Guest<'_>,
        deadline: Duration,
        cleanup: &TaskTracker,
    ) -> Result<Self, StepError> {
        let mut program = guest.program("standalone", &jail.layout.temporary[0]);
        if isolation != Isolation::RlimitOnly {
            program = seatbelt::wrap(program, guest.executables, paths, &jail.layout)?;
        }
        let (mut control, control_end) = Control::pair(MAX_MESSAGE_BYTES).step(STEP)?;
        let ((stdout, stdout_end), (mut stderr, stderr_end)) = (output_pipe().step(STEP)?, output_pipe().step(STEP)?);
        let mut command = Command::new(&program.path);
        command
            .args(program.args)
            .env_clear()
            .envs(program.environment)
            .current_dir(&jail.layout.work)
            .process_group(0);
        jail.user.apply_to(command.stdin(control_end).stdout(Stdio::from(stdout_end)).stderr(Stdio::from(stderr_end)));
        let mut child = command.kill_on_drop(true).spawn().step(format_args!("start {}", program.path.display()))?;
        // The command holds the worker's ends open.
        drop(command);

        let process = Arc::new(Process::open(child.id().unwrap_or_default()).step(STEP)?);
        let until_reaped = jail.register_worker(&process)?;
        let (announce_exit, exit) = watch::channel(None);
        #[cfg(target_os = "macos")]
        let reaped = process.clone();
        cleanup.spawn(async move {
            let status = child.wait().await.ok();
            #[cfg(target_os = "macos")]
            reaped.note_reaped();
            drop(until_reaped);
            let exit = status.and_then(|status| status.code().map(Exit::Code).or(status.signal().map(Exit::Signal)));
            announce_exit.send_replace(Some(WorkerExit { exit, usage: None }));
        });
        guest
            .startup_messages(lockdown::directories(&jail.layout, paths))
            .iter()
            .for_each(|message| control.queue(message));
        let Ok(ready) = timeout(deadline, control.receive::<Result<(), StepError>>()).await.step(STEP)? else {
            let mut printed = Vec::new();
            process.kill();
            let _ = (&mut stderr).take(STDERR_BYTES_IN_ERROR).read_to_end(&mut printed).await;
            return Err(StepError::new(STEP, format_args!("it ended: {}", String::from_utf8_lossy(&printed).trim())));
        };
        ready?;
        Ok(Self {
            process,
            jail,
            control,
            stdout,
            stderr,
            exit,
            stack_pipe: None,
            prefaulted_bytes: 0,
            cgroup: None,
            #[cfg(target_os = "linux")]
            handler: Default::default(),
            #[cfg(target_os = "linux")]
            copies: None,
        })
    }
}
