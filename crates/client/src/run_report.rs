//! A run's result together with what only the client knows about it, and the JSON form of the two.

use std::{
    collections::{BTreeSet, HashMap},
    mem,
};

use anvil_inspector::Comparison;
use anvil_policy::{BadInput, RelativePath};
use anvil_protocol::{Artifact, Outcome, RunResult};
use serde::{Serialize, Serializer, ser::SerializeStruct};

/// The result of a run or of a session's step. It serializes as `--json` prints it, and as the store records it.
pub struct RunReport {
    /// The daemon's message. Its artifact paths have been validated, and its `diffs` are the client's own.
    pub result: RunResult,
    /// Where the client wrote each artifact, by the artifact's path.
    pub(crate) saved_to: HashMap<String, String>,
    /// The files that were last written or deleted by code that failed or was stopped.
    pub(crate) unfinished: BTreeSet<String>,
}

impl RunReport {
    /// Fails if an artifact's path could lead out of the directory that it is joined to.
    pub fn new(mut result: RunResult) -> Result<Self, BadInput> {
        for artifact in &mut result.artifacts {
            artifact.path = RelativePath::new(&artifact.path)?.to_string();
        }
        // The client shows only diffs that it made itself, from the stored bytes that `apply` would write.
        result.diffs.clear();
        result.splits.clear();
        let mut report = Self { result, saved_to: HashMap::new(), unfinished: BTreeSet::new() };
        if report.result.outcome() != Outcome::Ok {
            report.unfinished = report.changed_paths().cloned().collect();
        }
        Ok(report)
    }

    /// Adds notices that only the client knows of.
    pub(crate) fn add_notices(&mut self, notices: impl IntoIterator<Item = String>) {
        for notice in notices {
            self.result.for_model.iter_mut().for_each(|text| text.add_notice(&notice));
            self.result.notices.push(notice);
        }
    }

    /// Adds what another step of the same job used and touched.
    pub fn add_totals(&mut self, step: &Self) {
        let (usage, radius) = (&mut self.result.usage, &mut self.result.blast_radius);
        let (other_usage, other) = (&step.result.usage, &step.result.blast_radius);
        usage.wall_ms += other_usage.wall_ms;
        usage.cpu_ms += other_usage.cpu_ms;
        usage.peak_memory_bytes = usage.peak_memory_bytes.max(other_usage.peak_memory_bytes);
        radius.denials += other.denials;
        for (names, more) in [
            (&mut radius.files_read, &other.files_read),
            (&mut radius.files_written, &other.files_written),
            (&mut radius.hosts_reached, &other.hosts_reached),
        ] {
            *names = BTreeSet::from_iter(names.drain(..).chain(more.iter().cloned())).into_iter().collect();
        }
        // A limit applies to each step, so its peak is that of the highest one.
        for peak in &mut radius.peaks {
            let same_limit = other.peaks.iter().filter(|other| other.limit == peak.limit);
            peak.peak = same_limit.map(|other| other.peak).fold(peak.peak, f64::max);
        }
        self.result.connections.extend_from_slice(&step.result.connections);
    }

    /// The text for a model. It is empty unless the request asked for it.
    pub fn for_model(&self) -> String {
        self.result.for_model.as_ref().map(ToString::to_string).unwrap_or_default()
    }

    /// The paths of the files that the code created, modified or deleted.
    pub fn changed_paths(&self) -> impl Iterator<Item = &String> {
        self.result.artifacts.iter().map(|artifact| &artifact.path).chain(&self.result.deleted)
    }

    /// Takes the diffs and the splits out of the result.
    pub fn take_comparison(&mut self) -> Comparison {
        let (diffs, splits) = (mem::take(&mut self.result.diffs), mem::take(&mut self.result.splits));
        Comparison { diffs, splits, is_incomplete: false }
    }

    pub fn has_changed_files(&self) -> bool {
        self.changed_paths().next().is_some()
    }

    /// Where the client wrote the artifact: in the `--out` directory, or else in the store.
    pub fn saved_to(&self, artifact: &Artifact) -> Option<&str> {
        self.saved_to.get(&artifact.path).map(String::as_str)
    }

    /// Whether the code that last wrote the artifact failed or was stopped.
    pub fn is_unfinished(&self, artifact: &Artifact) -> bool {
        self.unfinished.contains(&artifact.path)
    }

    fn artifact_json<'a>(&'a self, artifact: &'a Artifact) -> ArtifactJson<'a> {
        ArtifactJson {
            path: &artifact.path,
            change: &artifact.change,
            size: artifact.size,
            sha256: &artifact.sha256,
            saved_to: self.saved_to(artifact),
            unfinished: self.is_unfinished(artifact),
        }
    }
}

#[derive(Serialize)]
struct ArtifactJson<'a> {
    path: &'a str,
    change: &'a str,
    size: u64,
    sha256: &'a str,
    saved_to: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unfinished: bool,
}

/// Unlike the message, the JSON has the outcome by name, the output as text, and no `output_directory`.
impl Serialize for RunReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let result = &self.result;
        let artifacts: Vec<_> = result.artifacts.iter().map(|artifact| self.artifact_json(artifact)).collect();
        let mut json = serializer.serialize_struct("RunReport", 22)?;
        json.serialize_field("run_id", &result.run_id)?;
        json.serialize_field("outcome", &result.outcome())?;
        json.serialize_field("reason", &result.reason)?;
        json.serialize_field("exit_code", &result.exit_code)?;
        json.serialize_field("signal", &result.signal)?;
        json.serialize_field("stdout", &String::from_utf8_lossy(&result.stdout))?;
        json.serialize_field("stderr", &String::from_utf8_lossy(&result.stderr))?;
        json.serialize_field("stdout_dropped_bytes", &result.stdout_dropped_bytes)?;
        json.serialize_field("stderr_dropped_bytes", &result.stderr_dropped_bytes)?;
        json.serialize_field("denials", &result.denials)?;
        json.serialize_field("artifacts", &artifacts)?;
        json.serialize_field("diffs", &result.diffs)?;
        json.serialize_field("splits", &result.splits)?;
        json.serialize_field("deleted", &result.deleted)?;
        json.serialize_field("left_out", &result.left_out)?;
        json.serialize_field("usage", &result.usage)?;
        json.serialize_field("isolation", &result.isolation)?;
        json.serialize_field("notices", &result.notices)?;
        json.serialize_field("capabilities", &result.capabilities)?;
        json.serialize_field("connections", &result.connections)?;
        json.serialize_field("trace", &result.trace)?;
        json.serialize_field("blast_radius", &result.blast_radius)?;
        json.end()
    }
}
