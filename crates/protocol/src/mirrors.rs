//! Structs that repeat a message's fields, with their conversions.

use std::{collections::BTreeMap, fmt};

use anvil_policy::{
    BadInput, RelativePath, RequestedLimits, check_args, check_code, parse_capabilities, parse_skipped_layers,
};
use bytes::Bytes;
use serde::{Serialize, Serializer};

use crate::{
    self as v1, BlastRadius, CapabilityDecision, Connection, Denial, Diff, DiffOptions, LeftOut, Outcome, Stage, Tool,
    Usage,
};

fn convert_all<T, U: From<T>>(items: Vec<T>) -> Vec<U> {
    items.into_iter().map(U::from).collect()
}

#[derive(Clone, Debug)]
pub struct RunSpec {
    pub code: String,
    pub script_name: String,
    pub args: Vec<String>,
    pub profile: String,
    pub limits: RequestedLimits,
    pub capabilities: Vec<String>,
    pub skip: Vec<String>,
    /// Set if outputs are to be compared with inputs.
    pub diff: Option<DiffOptions>,
    /// Set if all of stdout is to be sent, and not only its head and tail.
    pub whole_stdout: bool,
    /// The size of the inputs that will follow, if the caller knows it.
    pub input_bytes: u64,
    /// Set for a session, whose code comes in its steps: the kinds of value that its caller can decode.
    pub rich_values: Option<Vec<String>>,
}

impl RunSpec {
    pub const DEFAULT_SCRIPT_NAME: &str = "script.py";
    pub const DEFAULT_PROFILE: &str = "default";

    /// `code` with every default.
    pub fn new(code: &str) -> Self {
        Self {
            code: code.to_owned(),
            script_name: Self::DEFAULT_SCRIPT_NAME.to_owned(),
            args: Vec::new(),
            profile: Self::DEFAULT_PROFILE.to_owned(),
            limits: RequestedLimits::new(),
            capabilities: Vec::new(),
            skip: Vec::new(),
            diff: None,
            whole_stdout: false,
            input_bytes: 0,
            rich_values: None,
        }
    }

    pub fn check(&self) -> Result<(), BadInput> {
        if self.rich_values.is_none() {
            check_code(&self.code)?;
        }
        check_args(&self.args)?;
        parse_capabilities(&self.capabilities)?;
        parse_skipped_layers(&self.skip)?;
        RelativePath::new(&self.script_name).map(drop)
    }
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

fn as_text<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&String::from_utf8_lossy(bytes))
}
const MAX_NAME_BYTES: usize = 200;
pub struct StepSpec {
    pub code: String,
    pub timeout_seconds: Option<f64>,
    pub tools: Vec<Tool>,
    /// Each as JSON.
    pub variables: BTreeMap<String, String>,
}

impl StepSpec {
    /// The names that it defines before its code runs.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.tools.iter().map(|tool| &tool.name).chain(self.variables.keys())
    }

    pub fn check(&self) -> Result<(), BadInput> {
        check_code(&self.code)?;
        let is_bad = |name: &&String| name.is_empty() || name.len() > MAX_NAME_BYTES;
        self.names().find(is_bad).map_or(Ok(()), |name| Err(BadInput::Name(name.clone())))
    }
}

pub struct StepResult {
    pub result: RunResult,
    pub value_json: String,
    pub state_lost: bool,
}
impl From<v1::RunRequest> for RunSpec {
    fn from(request: v1::RunRequest) -> Self {
        let or = |given: String, default: &str| if given.is_empty() { default.to_owned() } else { given };
        Self {
            code: request.code,
            script_name: or(request.script_name, Self::DEFAULT_SCRIPT_NAME),
            args: request.args,
            profile: or(request.profile, Self::DEFAULT_PROFILE),
            limits: request.limits.unwrap_or_default().into(),
            capabilities: request.capabilities,
            skip: request.skip,
            diff: (!request.no_diff).then(|| request.diff.unwrap_or_default()),
            whole_stdout: request.whole_stdout,
            input_bytes: request.input_bytes,
            rich_values: None,
        }
    }
}

impl From<RunSpec> for v1::RunRequest {
    fn from(spec: RunSpec) -> Self {
        Self {
            code: spec.code,
            files: Vec::new(),
            profile: spec.profile,
            limits: Some(spec.limits.into()),
            args: spec.args,
            script_name: spec.script_name,
            capabilities: spec.capabilities,
            skip: spec.skip,
            no_diff: spec.diff.is_none(),
            diff: spec.diff,
            whole_stdout: spec.whole_stdout,
            input_bytes: spec.input_bytes,
        }
    }
}

impl From<RunResult> for v1::RunResult {
    fn from(result: RunResult) -> Self {
        Self {
            run_id: result.run_id,
            outcome: result.outcome.into(),
            reason: result.reason,
            exit_code: result.exit_code,
            signal: result.signal,
            stdout: result.stdout,
            stderr: result.stderr,
            stdout_dropped_bytes: result.stdout_dropped_bytes,
            stderr_dropped_bytes: result.stderr_dropped_bytes,
            denials: convert_all(result.denials),
            artifacts: convert_all(result.artifacts),
            diffs: convert_all(result.diffs),
            deleted: result.deleted,
            output_directory: result.output_directory,
            left_out: convert_all(result.left_out),
            usage: result.usage,
            isolation: result.isolation,
            notices: result.notices,
            capabilities: convert_all(result.capabilities),
            connections: convert_all(result.connections),
            trace: convert_all(result.trace),
            blast_radius: result.blast_radius,
        }
    }
}

impl TryFrom<v1::RunResult> for RunResult {
    type Error = anvil_policy::BadInput;

    fn try_from(result: v1::RunResult) -> Result<Self, Self::Error> {
        Ok(Self {
            outcome: result.outcome(),
            run_id: result.run_id,
            reason: result.reason,
            exit_code: result.exit_code,
            signal: result.signal,
            stdout: result.stdout,
            stderr: result.stderr,
            stdout_dropped_bytes: result.stdout_dropped_bytes,
            stderr_dropped_bytes: result.stderr_dropped_bytes,
            denials: convert_all(result.denials),
            artifacts: result.artifacts.into_iter().map(Artifact::try_from).collect::<Result<_, _>>()?,
            // The client makes its own, from the very bytes that it would apply.
            diffs: Vec::new(),
            deleted: result.deleted,
            output_directory: result.output_directory,
            left_out: convert_all(result.left_out),
            usage: result.usage,
            isolation: result.isolation,
            notices: result.notices,
            capabilities: convert_all(result.capabilities),
            connections: convert_all(result.connections),
            trace: convert_all(result.trace),
            blast_radius: result.blast_radius,
        })
    }
}

impl From<Artifact> for v1::Artifact {
    fn from(Artifact { path, change, size, sha256, .. }: Artifact) -> Self {
        Self { path: path.to_string(), change: change.to_string(), size, sha256, ..Self::default() }
    }
}

impl TryFrom<v1::Artifact> for Artifact {
    type Error = anvil_policy::BadInput;

    fn try_from(v1::Artifact { path, change, size, sha256, .. }: v1::Artifact) -> Result<Self, Self::Error> {
        let change = if change == "created" { Change::Created } else { Change::Modified };
        Ok(Self { path: RelativePath::new(&path)?, change, size, sha256, saved_to: None, unfinished: false })
    }
}

impl From<CheckResult> for v1::CheckResult {
    fn from(CheckResult { outcome, denials, capabilities, notices, duration_ms }: CheckResult) -> Self {
        let outcome = outcome.into();
        Self { outcome, denials: convert_all(denials), capabilities: convert_all(capabilities), notices, duration_ms }
    }
}

impl From<v1::CheckResult> for CheckResult {
    fn from(result: v1::CheckResult) -> Self {
        Self {
            outcome: result.outcome(),
            denials: convert_all(result.denials),
            capabilities: convert_all(result.capabilities),
            notices: result.notices,
            duration_ms: result.duration_ms,
        }
    }
}

impl From<v1::OpenSession> for RunSpec {
    fn from(v1::OpenSession { profile, limits, capabilities, skip, rich_values, .. }: v1::OpenSession) -> Self {
        let request =
            v1::RunRequest { profile, limits, capabilities, skip, no_diff: true, ..v1::RunRequest::default() };
        Self { rich_values: Some(rich_values), ..request.into() }
    }
}

impl From<v1::Step> for StepSpec {
    fn from(v1::Step { code, timeout_seconds, tools, variables }: v1::Step) -> Self {
        Self { code, timeout_seconds, tools: convert_all(tools), variables: variables.into_iter().collect() }
    }
}

impl From<StepResult> for v1::StepResult {
    fn from(StepResult { result, value_json, state_lost }: StepResult) -> Self {
        Self { result: result.into(), value_json, state_lost }
    }
}
