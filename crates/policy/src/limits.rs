//! What a run may use: a profile's ranges, a request's wishes, and the limits that result.

use std::{collections::BTreeMap, fmt, time::Duration};

use serde::{Deserialize, Serialize};

use crate::BadInput;

pub const MB: u64 = 1 << 20;

/// No limit is larger, which keeps arithmetic on bytes and durations clear of overflow.
const CEILING: f64 = 1e9;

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
    Descriptors,
    OutputMb,
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

pub type RequestedLimits = BTreeMap<Limit, f64>;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Range {
    default: f64,
    max: f64,
}

/// A profile's default and maximum for each limit.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "BTreeMap<Limit, Range>")]
pub struct LimitRanges(BTreeMap<Limit, Range>);

impl TryFrom<BTreeMap<Limit, Range>> for LimitRanges {
    type Error = String;

    fn try_from(ranges: BTreeMap<Limit, Range>) -> Result<Self, String> {
        for (limit, Range { default, max }) in &ranges {
            if !(0.0 < *default && default <= max && *max <= CEILING) {
                return Err(format!("{limit} needs 0 < default <= max <= {CEILING}, but has {default} and {max}"));
            }
        }
        Ok(Self(ranges))
    }
}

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
    pub descriptors: u64,
    pub output_bytes: u64,
}

impl LimitRanges {
    pub fn defaults(&self) -> Limits {
        self.overridden_by(&RequestedLimits::new())
    }

    pub fn resolve(&self, requested: &RequestedLimits) -> Result<Limits, BadInput> {
        for (&limit, &value) in requested {
            let max = self.0[&limit].max;
            if value.is_nan() || value <= 0.0 {
                return Err(BadInput::LimitNotPositive { limit, value });
            }
            if value > max {
                return Err(BadInput::LimitAboveMaximum { limit, value, max });
            }
        }
        Ok(self.overridden_by(requested))
    }

    fn overridden_by(&self, requested: &RequestedLimits) -> Limits {
        // Every profile is laid over the default one, which has every limit.
        let value = |limit| requested.get(&limit).copied().unwrap_or(self.0[&limit].default);
        let count = |limit| value(limit).ceil() as u64;
        let bytes = |limit| (value(limit) * MB as f64).ceil() as u64;
        Limits {
            timeout: Duration::from_secs_f64(value(Limit::TimeoutSeconds)),
            cpu_time: Duration::from_secs_f64(value(Limit::CpuSeconds)),
            cpu_share: value(Limit::CpuShare),
            memory_bytes: bytes(Limit::MemoryMb),
            file_size_bytes: bytes(Limit::FileSizeMb).min(bytes(Limit::DiskMb)),
            disk_bytes: bytes(Limit::DiskMb),
            file_count: count(Limit::FileCount),
            threads: count(Limit::Threads),
            descriptors: count(Limit::Descriptors),
            output_bytes: bytes(Limit::OutputMb),
        }
    }
}

/// Shows bytes as `200 MB` or `475.3 MB`.
pub struct Megabytes(pub u64);

impl fmt::Display for Megabytes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = if self.0 < MB { 1000.0 } else { 10.0 };
        write!(formatter, "{} MB", (self.0 as f64 / MB as f64 * steps).round() / steps)
    }
}
