//! What a finished run reports. The field names are the keys of `--json`.

use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize, Serializer};

use super::{BlastRadius, CapabilityDecision, Connection, Denial, Diff, RelativePath, Stage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    Error,
    Crashed,
    Blocked,
    Timeout,
    CpuLimit,
    MemoryLimit,
    DiskLimit,
    Cancelled,
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Debug, Serialize)]
pub struct RunResult {
    pub run_id: String,
    pub outcome: Outcome,
    pub reason: String,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    #[serde(serialize_with = "as_text")]
    pub stdout: Bytes,
    #[serde(serialize_with = "as_text")]
    pub stderr: Bytes,
    pub stdout_dropped_bytes: u64,
    pub stderr_dropped_bytes: u64,
    pub denials: Vec<Denial>,
    pub artifacts: Vec<Artifact>,
    pub diffs: Vec<Diff>,
    pub deleted: Vec<String>,
    /// The one directory that the profile lets code write in. Empty if it may write anywhere.
    #[serde(skip)]
    pub output_directory: String,
    pub left_out: Vec<LeftOut>,
    pub usage: Usage,
    pub isolation: String,
    pub notices: Vec<String>,
    pub capabilities: Vec<CapabilityDecision>,
    pub connections: Vec<Connection>,
    pub trace: Vec<Stage>,
    pub blast_radius: BlastRadius,
}

/// What the precheck makes of code that is not run.
#[derive(Debug, Serialize)]
pub struct CheckResult {
    pub outcome: Outcome,
    pub denials: Vec<Denial>,
    pub capabilities: Vec<CapabilityDecision>,
    pub notices: Vec<String>,
    pub duration_ms: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Artifact {
    pub path: RelativePath,
    pub change: Change,
    pub size: u64,
    pub sha256: String,
    /// Where the client wrote it.
    pub saved_to: Option<String>,
    /// Set by the client, if the code that last wrote it did not end well.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unfinished: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Created,
    Modified,
}

impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Debug, Serialize)]
pub struct LeftOut {
    pub path: String,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Usage {
    pub wall_ms: f64,
    pub cpu_ms: f64,
    pub peak_memory_bytes: u64,
}

fn as_text<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&String::from_utf8_lossy(bytes))
}
