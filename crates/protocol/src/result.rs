use super::{convert_all, v1};
use crate::policy::{Artifact, Change, CheckResult, Denial, LeftOut, Outcome, RelativePath, RunResult, Usage};

impl From<Outcome> for v1::Outcome {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Ok => Self::Ok,
            Outcome::Error => Self::Error,
            Outcome::Crashed => Self::Crashed,
            Outcome::Blocked => Self::Blocked,
            Outcome::Timeout => Self::Timeout,
            Outcome::CpuLimit => Self::CpuLimit,
            Outcome::MemoryLimit => Self::MemoryLimit,
            Outcome::DiskLimit => Self::DiskLimit,
            Outcome::Cancelled => Self::Cancelled,
        }
    }
}

impl From<v1::Outcome> for Outcome {
    fn from(outcome: v1::Outcome) -> Self {
        match outcome {
            v1::Outcome::Ok => Self::Ok,
            // An outcome that only a newer daemon knows reads as unspecified. It is no success.
            v1::Outcome::Error | v1::Outcome::Unspecified => Self::Error,
            v1::Outcome::Crashed => Self::Crashed,
            v1::Outcome::Blocked => Self::Blocked,
            v1::Outcome::Timeout => Self::Timeout,
            v1::Outcome::CpuLimit => Self::CpuLimit,
            v1::Outcome::MemoryLimit => Self::MemoryLimit,
            v1::Outcome::DiskLimit => Self::DiskLimit,
            v1::Outcome::Cancelled => Self::Cancelled,
        }
    }
}

impl From<RunResult> for v1::RunResult {
    fn from(result: RunResult) -> Self {
        let Usage { wall_ms, cpu_ms, peak_memory_bytes } = result.usage;
        Self {
            run_id: result.run_id,
            outcome: v1::Outcome::from(result.outcome).into(),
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
            usage: Some(v1::Usage { wall_ms, cpu_ms, peak_memory_bytes }),
            isolation: result.isolation,
            notices: result.notices,
            capabilities: convert_all(result.capabilities),
            connections: convert_all(result.connections),
            trace: convert_all(result.trace),
            blast_radius: Some(result.blast_radius.into()),
        }
    }
}

impl TryFrom<v1::RunResult> for RunResult {
    type Error = crate::policy::BadInput;

    fn try_from(result: v1::RunResult) -> Result<Self, Self::Error> {
        let v1::Usage { wall_ms, cpu_ms, peak_memory_bytes } = result.usage.unwrap_or_default();
        Ok(Self {
            outcome: result.outcome().into(),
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
            usage: Usage { wall_ms, cpu_ms, peak_memory_bytes },
            isolation: result.isolation,
            notices: result.notices,
            capabilities: convert_all(result.capabilities),
            connections: convert_all(result.connections),
            trace: convert_all(result.trace),
            blast_radius: result.blast_radius.unwrap_or_default().into(),
        })
    }
}

impl From<Artifact> for v1::Artifact {
    fn from(Artifact { path, change, size, sha256, .. }: Artifact) -> Self {
        Self { path: path.to_string(), change: change.to_string(), size, sha256, ..Self::default() }
    }
}

impl TryFrom<v1::Artifact> for Artifact {
    type Error = crate::policy::BadInput;

    fn try_from(v1::Artifact { path, change, size, sha256, .. }: v1::Artifact) -> Result<Self, Self::Error> {
        let change = if change == "created" { Change::Created } else { Change::Modified };
        Ok(Self { path: RelativePath::new(&path)?, change, size, sha256, saved_to: None, unfinished: false })
    }
}

impl From<CheckResult> for v1::CheckResult {
    fn from(CheckResult { outcome, denials, capabilities, notices, duration_ms }: CheckResult) -> Self {
        let outcome = v1::Outcome::from(outcome).into();
        Self { outcome, denials: convert_all(denials), capabilities: convert_all(capabilities), notices, duration_ms }
    }
}

impl From<v1::CheckResult> for CheckResult {
    fn from(result: v1::CheckResult) -> Self {
        Self {
            outcome: result.outcome().into(),
            denials: convert_all(result.denials),
            capabilities: convert_all(result.capabilities),
            notices: result.notices,
            duration_ms: result.duration_ms,
        }
    }
}

super::same_fields!(Denial { layer, operation, target, line, column, message, hint, count });
super::same_fields!(LeftOut { path, reason });
