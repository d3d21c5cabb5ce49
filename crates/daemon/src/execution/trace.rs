//! Times the stages of a run, for the `trace` in its result.

use std::time::{Duration, Instant};

use anvil_protocol::Stage;

pub struct Trace {
    started: Instant,
    last_end: Duration,
    pub stages: Vec<Stage>,
}

impl Trace {
    pub fn start() -> Self {
        Self { started: Instant::now(), last_end: Duration::ZERO, stages: Vec::new() }
    }

    /// Ends a stage, which began when the previous one ended.
    pub fn finish(&mut self, stage: &str) {
        let (start, end) = (self.last_end, self.started.elapsed());
        self.stages.push(Stage {
            stage: stage.into(),
            start_ms: milliseconds(start),
            duration_ms: milliseconds(end - start),
        });
        self.last_end = end;
    }
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}
