use super::v1;
use crate::policy::{Limit, RequestedLimits, RunSpec};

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
            diff: (!request.no_diff).then(|| request.diff.unwrap_or_default().into()),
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
            diff: spec.diff.map(Into::into),
            whole_stdout: spec.whole_stdout,
            input_bytes: spec.input_bytes,
        }
    }
}

impl From<v1::Limits> for RequestedLimits {
    fn from(limits: v1::Limits) -> Self {
        [
            (Limit::TimeoutSeconds, limits.timeout_seconds),
            (Limit::CpuSeconds, limits.cpu_seconds),
            (Limit::CpuShare, limits.cpu_share),
            (Limit::MemoryMb, limits.memory_mb),
            (Limit::FileSizeMb, limits.file_size_mb),
            (Limit::DiskMb, limits.disk_mb),
            (Limit::FileCount, limits.file_count.map(f64::from)),
            (Limit::Threads, limits.threads.map(f64::from)),
            (Limit::Descriptors, limits.descriptors.map(f64::from)),
            (Limit::OutputMb, limits.output_mb),
        ]
        .into_iter()
        .filter_map(|(limit, value)| Some((limit, value?)))
        .collect()
    }
}

impl From<RequestedLimits> for v1::Limits {
    fn from(limits: RequestedLimits) -> Self {
        let value = |limit| limits.get(&limit).copied();
        let count = |limit| value(limit).map(|count| count as u32);
        Self {
            timeout_seconds: value(Limit::TimeoutSeconds),
            cpu_seconds: value(Limit::CpuSeconds),
            cpu_share: value(Limit::CpuShare),
            memory_mb: value(Limit::MemoryMb),
            file_size_mb: value(Limit::FileSizeMb),
            disk_mb: value(Limit::DiskMb),
            file_count: count(Limit::FileCount),
            threads: count(Limit::Threads),
            descriptors: count(Limit::Descriptors),
            output_mb: value(Limit::OutputMb),
        }
    }
}
