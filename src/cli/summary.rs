//! A run's result as lines for a person: denials, files, the blast radius and the outcome.

use std::io::{self, IsTerminal};

use anvil_client::{RunReport, is_cache, is_git_record};
use anvil_policy::Megabytes;
use anvil_protocol::{Artifact, Denial, Outcome, RunResult};
use indicatif::HumanBytes;

/// The lines that follow a script's own output.
pub fn run_summary(report: &RunReport, script: &str, with_blast_radius: bool) -> Vec<String> {
    let result = &report.result;
    let mut lines: Vec<_> = denial_lines(script, &result.denials).chain(result.notices.clone()).collect();
    // These are not applied, and a test run or a commit makes dozens.
    let is_listed = |artifact: &&Artifact| !is_cache(&artifact.path) && !is_git_record(&artifact.path);
    lines.extend(result.artifacts.iter().filter(is_listed).map(|artifact| {
        let saved_to = report.saved_to(artifact).unwrap_or("nowhere");
        let mark = if report.is_unfinished(artifact) { ", unfinished" } else { "" };
        format!("{} {} ({}{mark}), saved to {saved_to}", artifact.change, artifact.path, HumanBytes(artifact.size))
    }));
    lines.extend(result.deleted.iter().map(|path| format!("the script deleted its copy of {path}")));
    lines.extend(result.left_out.iter().map(|entry| format!("left out {}: {}", entry.path, entry.reason)));
    if with_blast_radius {
        lines.extend(blast_radius_lines(result));
    }
    if let Some(reason) = failure_reason(result) {
        lines.push(reason.to_owned());
    }
    if result.outcome() == Outcome::Ok && io::stderr().is_terminal() {
        let peak = Megabytes(result.usage.peak_memory_bytes);
        lines.push(format!("ok in {:.0} ms, peak {peak}, isolation {}", result.usage.wall_ms, result.isolation));
    }
    lines
}

/// Why the run failed. `None` if it succeeded, or if it was blocked, in which case `denial_lines` gives the reason.
pub fn failure_reason(result: &RunResult) -> Option<&str> {
    let is_shown_as_denial = result.outcome() == Outcome::Blocked && !result.denials.is_empty();
    (result.outcome() != Outcome::Ok && !is_shown_as_denial).then_some(&result.reason)
}

/// A line for each denial, in a compiler's `file:line:column` form. Consecutive denials with one hint share its line.
pub fn denial_lines(script: &str, denials: &[Denial]) -> impl Iterator<Item = String> {
    denials.iter().enumerate().flat_map(move |(index, Denial { layer, line, column, message, hint, count, .. })| {
        let position: String = [line, column].into_iter().flatten().map(|number| format!(":{number}")).collect();
        let repeats = if *count > 1 { format!(", {count} times") } else { String::new() };
        let is_last_with_this_hint = denials.get(index + 1).is_none_or(|next| next.hint != *hint);
        let hint = is_last_with_this_hint.then(|| format!("  hint: {hint}"));
        [format!("{script}{position}: {message} [{layer}{repeats}]")].into_iter().chain(hint)
    })
}

/// What `--card` prints: what the run touched, and how long each stage took.
fn blast_radius_lines(result: &RunResult) -> impl Iterator<Item = String> {
    let radius = &result.blast_radius;
    let capabilities = result
        .capabilities
        .iter()
        .map(|each| format!("{} {} ({})", each.name, if each.granted { "granted" } else { "refused" }, each.reason));
    let peaks = radius.peaks.iter().map(|each| format!("{} {} of {}", each.limit, each.peak, each.cap));
    let stages = result.trace.iter().map(|each| format!("{} {:.1} ms", each.stage, each.duration_ms));
    // Temporary files have absolute paths, and matter less.
    let mut written = radius.files_written.clone();
    written.sort_by_key(|path| path.starts_with('/'));
    [
        ("read", radius.files_read.clone()),
        ("written", written),
        ("hosts", radius.hosts_reached.clone()),
        ("capabilities", capabilities.collect()),
        ("denials", vec![radius.denials.to_string()]),
        ("peaks", peaks.collect()),
        ("layers", radius.layers.clone()),
        ("trace", stages.collect()),
    ]
    .into_iter()
    .map(|(label, items)| format!("{label:<13}{}", if items.is_empty() { "none".into() } else { items.join(", ") }))
}
