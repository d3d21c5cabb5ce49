//! Converts between the `Limits` message and the map that `anvil_policy` resolves against a profile.

use anvil_policy::{Limit, RequestedLimits};

use crate::Limits;

impl From<Limits> for RequestedLimits {
    fn from(limits: Limits) -> Self {
        [
            (Limit::TimeoutSeconds, limits.timeout_seconds),
            (Limit::CpuSeconds, limits.cpu_seconds),
            (Limit::CpuShare, limits.cpu_share),
            (Limit::MemoryMb, limits.memory_mb),
            (Limit::FileSizeMb, limits.file_size_mb),
            (Limit::DiskMb, limits.disk_mb),
            (Limit::FileCount, limits.file_count.map(f64::from)),
            (Limit::Threads, limits.threads.map(f64::from)),
            (Limit::Processes, limits.processes.map(f64::from)),
            (Limit::Descriptors, limits.descriptors.map(f64::from)),
            (Limit::OutputMb, limits.output_mb),
        ]
        .into_iter()
        .filter_map(|(limit, value)| Some((limit, value?)))
        .collect()
    }
}

impl From<RequestedLimits> for Limits {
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
            processes: count(Limit::Processes),
            descriptors: count(Limit::Descriptors),
            output_mb: value(Limit::OutputMb),
        }
    }
}
