//! Hands code to a worker and watches it to its end.

use std::{pin::pin, time::Duration};

use futures_util::FutureExt;
use serde::Deserialize;
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe,
    sync::mpsc::Sender,
    time::{self, MissedTickBehavior},
};

use super::{
    Event,
    briefing::Briefing,
    ending::{Ending, judge_exit},
    output::{Capture, Output},
    watchdog::{SAMPLE_INTERVAL, Verdict, Watchdog},
    worker::{Death, Worker},
};
use crate::{
    api::PIECE_BYTES,
    jail::{Exit, Step, StepError},
    policy::{Layer, Limits, Outcome, Refusal, Rules, RunSpec, Stream, Usage},
};

const PIPE_BYTES: usize = 64 * 1024;
const DEATH_DEADLINE: Duration = Duration::from_secs(5);

pub struct Execution {
    pub outcome: Outcome,
    pub reason: String,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub usage: Usage,
    pub peak_disk_bytes: u64,
    pub stdout: Output,
    pub stderr: Output,
}

impl Execution {
    /// For code that was never sent.
    pub fn blocked(reason: String) -> Self {
        let (stdout, stderr, usage) = Default::default();
        Self {
            outcome: Outcome::Blocked,
            reason,
            exit_code: None,
            signal: None,
            usage,
            peak_disk_bytes: 0,
            stdout,
            stderr,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Message {
    Refused(Refusal),
    Ended(Ending),
}

enum End {
    Finished(Ending),
    Died,
    Stopped(Verdict),
}

pub async fn execute(
    worker: &mut Worker,
    spec: &RunSpec,
    rules: &Rules,
    limits: Limits,
    events: &Sender<Event>,
    cancelled: impl Future<Output = ()>,
) -> Result<Execution, StepError> {
    let (briefing, journal) = (Briefing::new(spec, rules, &limits), worker.observer.journal.clone());
    journal.follow(&briefing.path);
    let mut watchdog = Watchdog::start(worker, limits)?;
    worker.control.send(&briefing).await.step("send the code to the worker")?;
    let (mut stdout, mut stderr) = (Capture::new(limits.output_bytes), Capture::new(limits.output_bytes));
    let end = watch(worker, &mut watchdog, &limits, [&mut stdout, &mut stderr], events, cancelled).await;

    let last_sample = worker.process.sample();
    worker.process.kill();
    let verdict = watchdog.judge(worker, last_sample);
    let (exit, Verdict(outcome, reason)) = match end {
        // The reply does not wait for the kernel to take a finished interpreter down.
        End::Finished(ending) => (
            Some(Exit::Code(ending.exit_code.into())),
            verdict.unwrap_or_else(|| ending.judge(&journal, rules, &limits)),
        ),
        // Memory may have grown since the sample that it was stopped for.
        End::Stopped(first @ Verdict(Outcome::MemoryLimit, _)) => (death(worker).await.exit, verdict.unwrap_or(first)),
        End::Stopped(verdict) => (death(worker).await.exit, verdict),
        End::Died => {
            let Death { exit, usage } = death(worker).await;
            let was_stopped_hard = || worker.cgroup.as_ref().is_some_and(|cgroup| cgroup.has_killed());
            let verdict = watchdog.judge(worker, usage).or_else(|| was_stopped_hard().then(|| watchdog.hard_stop()));
            (exit, verdict.unwrap_or_else(|| judge_exit(exit, &limits)))
        }
    };
    let usage = watchdog.usage();
    // What it said just before it died or was stopped.
    while let Some(Ok(Message::Refused(refusal))) = worker.control.receive().now_or_never() {
        journal.note(Layer::Hook, refusal);
    }
    drain(&worker.stdout, &mut stdout);
    drain(&worker.stderr, &mut stderr);
    let (stdout, stderr) = (stdout.finish(), stderr.finish());
    let (exit_code, signal) = match exit {
        Some(Exit::Code(code)) => (Some(code), None),
        Some(Exit::Signal(signal)) => (None, Some(signal)),
        None => (None, None),
    };
    Ok(Execution {
        outcome,
        reason,
        exit_code,
        signal,
        usage,
        peak_disk_bytes: watchdog.peak_disk_bytes,
        stdout,
        stderr,
    })
}

async fn watch(
    worker: &mut Worker,
    watchdog: &mut Watchdog,
    limits: &Limits,
    [stdout, stderr]: [&mut Capture; 2],
    events: &Sender<Event>,
    cancelled: impl Future<Output = ()>,
) -> End {
    let mut ticks = time::interval_at(time::Instant::now() + SAMPLE_INTERVAL, SAMPLE_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut cancelled, mut deadline) = (pin!(cancelled), pin!(time::sleep_until(watchdog.deadline().into())));
    let (mut out, mut err) = (Vec::with_capacity(PIPE_BYTES), Vec::with_capacity(PIPE_BYTES));
    let (mut stdout_is_open, mut stderr_is_open, mut control_is_open) = (true, true, true);
    loop {
        tokio::select! {
            read = worker.stdout.read_buf(&mut out), if stdout_is_open => {
                stdout_is_open = matches!(read, Ok(1..));
                stdout.push(&out);
                out.clear();
            }
            read = worker.stderr.read_buf(&mut err), if stderr_is_open => {
                stderr_is_open = matches!(read, Ok(1..));
                stderr.push(&err);
                err.clear();
            }
            // A caller that reads slowly falls behind. It never holds up the watchdog.
            Ok(place) = events.reserve(), if stdout.has_unsent() || stderr.has_unsent() => {
                place.send(if stdout.has_unsent() {
                    Event::Output(Stream::Stdout, stdout.take_unsent(PIECE_BYTES))
                } else {
                    Event::Output(Stream::Stderr, stderr.take_unsent(PIECE_BYTES))
                });
            }
            message = worker.control.receive(), if control_is_open => match message {
                Ok(Message::Refused(refusal)) => worker.observer.journal.note(Layer::Hook, refusal),
                Ok(Message::Ended(ending)) => return End::Finished(ending),
                // The script closed the channel or wrote to it. Its exit status will still tell.
                Err(_) => {
                    control_is_open = false;
                    worker.control.close();
                }
            },
            _ = worker.death.changed() => return End::Died,
            _ = ticks.tick() => {
                if let Some(verdict) = watchdog.tick(worker) {
                    return End::Stopped(verdict);
                }
            }
            () = &mut deadline => return End::Stopped(Verdict::timeout(limits)),
            () = &mut cancelled => return End::Stopped(Verdict(Outcome::Cancelled, "killed: cancelled by the caller".into())),
        }
    }
}

async fn death(worker: &mut Worker) -> Death {
    let announced = time::timeout(DEATH_DEADLINE, worker.death.wait_for(Option::is_some)).await;
    announced.ok().and_then(|death| *death.ok()?).unwrap_or(Death { exit: None, usage: None })
}

/// Reads what the pipe still holds, without waiting for its writer to be gone.
fn drain(pipe: &pipe::Receiver, capture: &mut Capture) {
    let mut buffer = Vec::with_capacity(PIPE_BYTES);
    while let Ok(1..) = rustix::io::read(pipe, rustix::buffer::spare_capacity(&mut buffer)) {
        capture.push(&buffer);
        buffer.clear();
    }
}
