//! Puts all that is known of a run into its result, with the timed trace and the blast-radius card.

use std::time::{Duration, Instant};

use anvil_jail::Exit;
use anvil_policy::{Layer, Limit, Limits, MB, Rules};
use anvil_protocol::{BlastRadius, CapabilityDecision, Diff, Outcome, Peak, Stage, mirrors::RunResult};

use super::{Execution, collect::Collected, limit_monitor::Verdict};
use crate::observations::Observed;

pub struct Trace {
    started: Instant,
    reached: Duration,
    stages: Vec<Stage>,
}

impl Trace {
    pub fn start() -> Self {
        Self { started: Instant::now(), reached: Duration::ZERO, stages: Vec::new() }
    }

    /// Ends the stage that began when the last one ended.
    pub fn finish(&mut self, stage: &str) {
        let (start, end) = (self.reached, self.started.elapsed());
        self.stages.push(Stage {
            stage: stage.into(),
            start_ms: milliseconds(start),
            duration_ms: milliseconds(end - start),
        });
        self.reached = end;
    }
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

pub struct Account {
    pub run_id: String,
    pub execution: Execution,
    pub collected: Collected,
    pub diffs: Vec<Diff>,
    pub observed: Observed,
    pub trace: Trace,
}

impl Account {
    pub fn into_result(self, rules: &Rules, limits: &Limits, mut notices: Vec<String>) -> RunResult {
        let Self { run_id, execution, collected, diffs, mut observed, trace } = self;
        let changed = collected.artifacts.iter().map(|artifact| artifact.path.as_str());
        changed.chain(collected.deleted.iter().map(String::as_str)).for_each(|path| observed.note_file(path, true));
        notices.extend(observed.notices().chain(rules.isolation.notice()));
        let blast_radius = blast_radius(&observed, &execution, rules, limits);
        let Execution { verdict: Verdict(mut outcome, mut reason), exit, usage, stdout, stderr, .. } = execution;
        let (exit_code, signal) = match exit {
            Some(Exit::Code(code)) => (Some(code), None),
            Some(Exit::Signal(signal)) => (None, Some(signal)),
            None => (None, None),
        };
        if collected.is_past_disk_limit && matches!(outcome, Outcome::Ok | Outcome::Error | Outcome::Blocked) {
            Verdict(outcome, reason) = Verdict::disk(limits);
        }
        RunResult {
            run_id,
            outcome,
            reason,
            exit_code,
            signal,
            stdout: stdout.kept,
            stderr: stderr.kept,
            stdout_dropped_bytes: stdout.dropped_bytes,
            stderr_dropped_bytes: stderr.dropped_bytes,
            denials: observed.denials,
            artifacts: collected.artifacts,
            diffs,
            deleted: collected.deleted,
            output_directory: rules.output_directory(),
            left_out: collected.left_out,
            usage,
            isolation: rules.isolation.to_string(),
            notices,
            capabilities: capability_decisions(rules),
            connections: observed.connections,
            trace: trace.stages,
            blast_radius,
        }
    }
}

fn blast_radius(observed: &Observed, execution: &Execution, rules: &Rules, limits: &Limits) -> BlastRadius {
    let megabytes = |bytes: u64| bytes as f64 / MB as f64;
    let usage = execution.usage;
    let peaks = [
        (Limit::TimeoutSeconds, usage.wall_ms / 1000.0, limits.timeout.as_secs_f64()),
        (Limit::CpuSeconds, usage.cpu_ms / 1000.0, limits.cpu_time.as_secs_f64()),
        (Limit::MemoryMb, megabytes(usage.peak_memory_bytes), megabytes(limits.memory_bytes)),
        (Limit::DiskMb, megabytes(execution.peak_disk_bytes), megabytes(limits.disk_bytes)),
    ];
    let peak = |(limit, peak, cap): (Limit, f64, f64)| Peak {
        limit: limit.to_string(),
        peak: (peak * 1e3).round() / 1e3,
        cap,
    };
    let reached = observed.connections.iter().filter(|connection| connection.address.is_some());
    let mut hosts_reached: Vec<_> = reached.map(|connection| connection.target.clone()).collect();
    hosts_reached.sort();
    hosts_reached.dedup();
    let explaining = [Layer::Precheck, Layer::Hook].into_iter().filter(|layer| rules.applies(*layer));
    BlastRadius {
        files_read: observed.files_read.iter().cloned().collect(),
        files_written: observed.files_written.iter().cloned().collect(),
        hosts_reached,
        capabilities: capability_decisions(rules)
            .into_iter()
            .filter(|each| each.granted)
            .map(|each| each.name)
            .collect(),
        denials: observed.denial_count,
        peaks: peaks.map(peak).into(),
        layers: explaining
            .map(|layer| layer.to_string())
            .chain(rules.isolation.mechanisms().map(String::from))
            .collect(),
    }
}

/// Whether each capability that the request asked for was granted, and why.
pub fn capability_decisions(rules: &Rules) -> Vec<CapabilityDecision> {
    let decide = |capability| {
        let granted = || format!("the '{}' profile grants it on request", rules.profile.name);
        let reason = rules.reason_to_refuse(capability).unwrap_or_else(granted);
        CapabilityDecision { name: capability.to_string(), granted: rules.grants(capability), reason }
    };
    rules.requested_capabilities().map(decide).collect()
}
