//! Collects durations, and reports their percentiles in milliseconds.

use std::time::Duration;

#[derive(Clone, Default)]
pub struct Samples(Vec<Duration>);

impl Extend<Duration> for Samples {
    fn extend<T: IntoIterator<Item = Duration>>(&mut self, times: T) {
        self.0.extend(times);
    }
}

impl Samples {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    pub fn p99(&self) -> f64 {
        self.percentile(99)
    }

    /// Uses the nearest-rank method.
    fn percentile(&self, percent: usize) -> f64 {
        let rank = (self.0.len() * percent).div_ceil(100);
        self.0.clone().select_nth_unstable(rank - 1).1.as_secs_f64() * 1000.0
    }
}
