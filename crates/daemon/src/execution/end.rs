//! How one piece of code ended, and what it printed and used.

pub mod collect;
pub mod ending;
pub mod event_loop;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod limit_monitor;
pub mod log_record;
pub mod output;
pub mod precheck;
pub mod result_builder;
pub mod workspace;

use std::time::Duration;

use anvil_jail::Exit;
use anvil_policy::{Layer, Rules};
use anvil_protocol::{Outcome, Usage};
use futures_util::FutureExt;
use tokio::{net::unix::pipe, time};

use self::{
    ending::judge_exit,
    event_loop::{End, Message, Watch, Words},
    limit_monitor::Verdict,
    output::{Capture, Output},
};
use crate::workers::{Death, Worker};

const DEATH_DEADLINE: Duration = Duration::from_secs(5);

pub struct Execution {
    pub verdict: Verdict,
    pub exit: Option<Exit>,
    pub usage: Usage,
    pub peak_disk_bytes: u64,
    pub stdout: Output,
    pub stderr: Output,
    pub value_json: String,
    pub is_worker_alive: bool,
}

impl Execution {
    /// For code that was never sent.
    pub fn blocked(reason: String) -> Self {
        let (usage, peak_disk_bytes, stdout, stderr, value_json) = Default::default();
        let verdict = Verdict(Outcome::Blocked, reason);
        Self { verdict, exit: None, usage, peak_disk_bytes, stdout, stderr, value_json, is_worker_alive: true }
    }

    /// Watches code that has been sent. The worker outlives it only in a session, and only within its limits.
    pub async fn of(mut watch: Watch<'_>, rules: &Rules, words: Words<'_>) -> Self {
        let end = watch.until_the_end(words).await;
        let Watch { worker, watchdog, calls, mut stdout, mut stderr, .. } = watch;
        let (journal, limits) = (worker.observer.journal.clone(), watchdog.limits);
        let last_sample = worker.process.sample();
        let passed = watchdog.judge(worker, last_sample);
        let is_worker_alive = calls.is_some()
            && matches!(end, End::Finished(..) | End::Interrupted(_))
            && matches!(passed, None | Some(Verdict(Outcome::CpuLimit, _)));
        if calls.is_none() && passed.is_none() && matches!(end, End::Finished(..)) && rules.isolation.has_seccomp() {
            // It cannot resume itself, and its death would take a processor from the reply.
            worker.set_paused(true);
        } else if !is_worker_alive {
            worker.process.kill();
        }
        let mut value_json = String::new();
        let (exit, verdict) = match end {
            End::Finished(ending, value) => {
                value_json = value;
                let exit = Some(Exit::Code(ending.exit_code.into()));
                (exit, passed.unwrap_or_else(|| ending.judge(&journal, rules, &limits)))
            }
            End::Interrupted(verdict) => (None, passed.filter(|_| !is_worker_alive).unwrap_or(verdict)),
            // Memory may have grown since the sample that it was stopped for.
            End::Stopped(first @ Verdict(Outcome::MemoryLimit, _)) => {
                (death(worker).await.exit, passed.unwrap_or(first))
            }
            End::Stopped(verdict) => (death(worker).await.exit, verdict),
            End::Died => {
                let Death { exit, usage } = death(worker).await;
                let was_stopped_hard = || worker.cgroup.as_ref().is_some_and(|cgroup| cgroup.has_killed());
                let passed = watchdog.judge(worker, usage).or_else(|| was_stopped_hard().then(|| watchdog.hard_stop()));
                (exit, passed.unwrap_or_else(|| judge_exit(exit, &limits)))
            }
        };
        let verdict = if is_worker_alive { verdict.survived() } else { verdict };
        let (usage, peak_disk_bytes) = (watchdog.usage(), watchdog.peak_disk_bytes);
        // What it said just before it died or was stopped.
        while !is_worker_alive && let Some(Ok(Message::Refused(refusal))) = worker.control.receive().now_or_never() {
            journal.note(Layer::Hook, refusal);
        }
        drain(&worker.stdout, &mut stdout);
        drain(&worker.stderr, &mut stderr);
        let (stdout, stderr) = (stdout.finish(), stderr.finish());
        Self { verdict, exit, usage, peak_disk_bytes, stdout, stderr, value_json, is_worker_alive }
    }
}

async fn death(worker: &mut Worker) -> Death {
    let announced = time::timeout(DEATH_DEADLINE, worker.death.wait_for(Option::is_some)).await;
    announced.ok().and_then(|death| *death.ok()?).unwrap_or(Death { exit: None, usage: None })
}

/// Reads what the pipe holds now, which one read does. A session's threads may go on writing.
fn drain(pipe: &pipe::Receiver, capture: &mut Capture) {
    let mut buffer = Vec::with_capacity(rustix::io::ioctl_fionread(pipe).unwrap_or_default() as usize);
    if buffer.capacity() > 0 && rustix::io::read(pipe, rustix::buffer::spare_capacity(&mut buffer)).is_ok() {
        capture.push(&buffer);
    }
}
