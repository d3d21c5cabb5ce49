//! The resource limits of a run, and the size limits of a request.

use std::{collections::BTreeMap, fmt, time::Duration};

use serde::{Deserialize, Serialize};

pub const MB: u64 = 1 << 20;

pub const MAX_CODE_BYTES: u64 = MB;
pub(crate) const MAX_ARGS_BYTES: u64 = MB;
pub(crate) const MAX_ENVIRONMENT_BYTES: u64 = MB;
pub const MAX_STDIN_BYTES: u64 = 128 * MB;
/// The largest value that can pass between a session and its caller, as JSON.
pub const MAX_VALUE_BYTES: usize = 128 * MB as usize;

/// The name of a limit, as profiles and requests write it. The name gives the unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    TimeoutSeconds,
    CpuSeconds,
    CpuShare,
    MemoryMb,
    FileSizeMb,
    DiskMb,
    FileCount,
    Threads,
    Processes,
    Descriptors,
    OutputMb,
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The limits that a request sets. The others keep the profile's defaults.
pub type RequestedLimits = BTreeMap<Limit, f64>;

/// The limits of one run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub timeout: Duration,
    pub cpu_time: Duration,
    pub cpu_share: f64,
    pub memory_bytes: u64,
    pub file_size_bytes: u64,
    pub disk_bytes: u64,
    pub file_count: u64,
    pub threads: u64,
    /// At once, besides the worker.
    pub processes: u64,
    pub descriptors: u64,
    pub output_bytes: u64,
}

/// Shows bytes as `200 MB` or `475.3 MB`.
pub struct Megabytes(pub u64);

impl fmt::Display for Megabytes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Round to three decimals below 1 MB, and to one decimal otherwise.
        let scale = if self.0 < MB { 1000.0 } else { 10.0 };
        write!(formatter, "{} MB", (self.0 as f64 / MB as f64 * scale).round() / scale)
    }
}
