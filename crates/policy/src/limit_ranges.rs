//! A profile's `[limits]` table, and how a request's limits are checked against it.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;

use crate::{BadInput, Limit, Limits, MB, RequestedLimits};

/// The largest value of any limit. It keeps arithmetic on bytes and durations from overflowing.
const CEILING: f64 = 1e9;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct LimitRange {
    default: f64,
    max: f64,
}

/// A profile's default and maximum for each limit.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "BTreeMap<Limit, LimitRange>")]
pub struct LimitRanges(BTreeMap<Limit, LimitRange>);

impl TryFrom<BTreeMap<Limit, LimitRange>> for LimitRanges {
    type Error = String;

    fn try_from(ranges: BTreeMap<Limit, LimitRange>) -> Result<Self, String> {
        for (limit, LimitRange { default, max }) in &ranges {
            if !(0.0 < *default && default <= max && *max <= CEILING) {
                return Err(format!("{limit} needs 0 < default <= max <= {CEILING}, but has {default} and {max}"));
            }
        }
        Ok(Self(ranges))
    }
}

impl LimitRanges {
    pub fn defaults(&self) -> Limits {
        self.overridden_by(&RequestedLimits::new())
    }

    /// The profile's defaults with `requested` in their place. It is an error to ask for more than a maximum.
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
        // Indexing cannot fail: every profile inherits from the default profile, which sets every limit.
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
            processes: count(Limit::Processes),
            descriptors: count(Limit::Descriptors),
            output_bytes: bytes(Limit::OutputMb),
        }
    }
}
