//! Puts everything that is known of a run or step into its `RunResult`.

use std::{collections::BTreeSet, mem};

use anvil_jail::Exit;
use anvil_policy::{Layer, Limit, Limits, MB, Rules};
use anvil_protocol::{BlastRadius, CapabilityDecision, ModelText, ModelTextOptions, Outcome, Peak, RunResult};

use super::{code_end::CodeEnd, collect::Collected, executor::Executor, trace::Trace};
use crate::{observations::Observations, verdict::StopCause};

impl Executor {
    /// Adds the text for a model. Call this once the result is complete.
    pub fn add_model_text(&self, result: &mut RunResult, value: &str, options: Option<ModelTextOptions>) {
        let work = self.worker.jail.layout.script_path("");
        result.for_model = options.map(|options| ModelText::new(result, value, &work, options));
    }

    /// Takes the observations since the previous result. The result has no diffs.
    pub fn build_result(&mut self, run_id: &str, end: CodeEnd, collected: Collected, trace: &mut Trace) -> RunResult {
        let rules = &self.grant.rules;
        self.log.list_lookups_named_in(&end.stderr.kept);
        let mut observed = self.log.take(rules);
        for path in collected.artifacts.iter().map(|artifact| &artifact.path).chain(&collected.deleted) {
            observed.note_file(path, true);
        }
        let mut notices = mem::take(&mut self.notices);
        notices.extend(observed.notices().into_iter().chain(rules.isolation.notice()));
        let blast_radius = blast_radius(&observed, &end, rules, &self.limits);
        notices.extend(end.shown.notices);
        let was_within_limits = matches!(end.verdict.outcome, Outcome::Ok | Outcome::Error | Outcome::Blocked);
        let verdict = if collected.is_past_disk_limit && was_within_limits {
            StopCause::past_disk_limit("files", &self.limits).killed()
        } else {
            end.verdict
        };
        let (exit_code, signal) = match end.exit {
            Some(Exit::Code(code)) => (Some(code), None),
            Some(Exit::Signal(signal)) => (None, Some(signal)),
            None => (None, None),
        };
        RunResult {
            run_id: run_id.to_owned(),
            outcome: verdict.outcome.into(),
            reason: verdict.reason,
            exit_code,
            signal,
            stdout: end.stdout.kept,
            stderr: end.stderr.kept,
            stdout_dropped_bytes: end.stdout.dropped_bytes,
            stderr_dropped_bytes: end.stderr.dropped_bytes,
            denials: observed.denials,
            artifacts: collected.artifacts,
            diffs: Vec::new(),
            splits: Vec::new(),
            merged: Vec::new(),
            deleted: collected.deleted,
            output_directory: rules.output_directory(),
            left_out: collected.left_out,
            usage: end.usage,
            isolation: rules.isolation.to_string(),
            notices,
            capabilities: capability_decisions(rules),
            connections: observed.connections,
            trace: mem::take(&mut trace.stages),
            blast_radius,
            for_model: None,
        }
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

fn blast_radius(observed: &Observations, end: &CodeEnd, rules: &Rules, limits: &Limits) -> BlastRadius {
    let megabytes = |bytes: u64| bytes as f64 / MB as f64;
    let peak = |limit: Limit, peak: f64, cap| Peak { limit: limit.to_string(), peak: (peak * 1e3).round() / 1e3, cap };
    let reached = observed.connections.iter().filter(|connection| connection.address.is_some());
    let hosts_reached: BTreeSet<_> = reached.map(|connection| connection.target.clone()).collect();
    let granted = rules.requested_capabilities().filter(|capability| rules.grants(*capability));
    let explaining_layers =
        [Layer::Precheck, Layer::Hook].into_iter().filter(|layer| rules.applies(*layer) && !end.is_command);
    BlastRadius {
        files_read: observed.files_read.iter().cloned().collect(),
        files_written: observed.files_written.iter().cloned().collect(),
        hosts_reached: hosts_reached.into_iter().collect(),
        capabilities: granted.map(|capability| capability.to_string()).collect(),
        denials: observed.denial_count,
        peaks: vec![
            peak(Limit::TimeoutSeconds, end.usage.wall_ms / 1000.0, limits.timeout.as_secs_f64()),
            peak(Limit::CpuSeconds, end.usage.cpu_ms / 1000.0, limits.cpu_time.as_secs_f64()),
            peak(Limit::MemoryMb, megabytes(end.usage.peak_memory_bytes), megabytes(limits.memory_bytes)),
            peak(Limit::DiskMb, megabytes(end.peak_disk_bytes), megabytes(limits.disk_bytes)),
        ],
        layers: explaining_layers
            .map(|layer| layer.to_string())
            .chain(rules.isolation.mechanisms().map(String::from))
            .collect(),
    }
}
