//! Tells a daemon that is at work from one that is stopped or stuck, so that no call waits for ever.

use std::{path::PathBuf, time::Duration};

use anvil_protocol::{PingRequest, sandbox_client::SandboxClient};
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tonic::transport::Channel;

use crate::ClientError;

const SECONDS_BETWEEN_PINGS: u32 = 2;
pub const SECONDS_TO_ANSWER: u32 = 10;

#[derive(Clone)]
pub struct Liveness {
    pub sandbox: SandboxClient<Channel>,
    pub socket: PathBuf,
    pub pid: Option<u32>,
}

impl Liveness {
    /// Lets `call` take as long as it needs, while the daemon answers pings.
    pub async fn watch<T>(&self, call: impl Future<Output = Result<T, ClientError>>) -> Result<T, ClientError> {
        tokio::select! {
            biased;
            answer = call => answer,
            () = self.silence() => Err(ClientError::Unresponsive { socket: self.socket.clone(), pid: self.pid }),
        }
    }

    async fn silence(&self) {
        let mut sandbox = self.sandbox.clone();
        loop {
            seconds(SECONDS_BETWEEN_PINGS).await;
            tokio::select! {
                biased;
                // A refusal is an answer too.
                _ = sandbox.ping(PingRequest {}) => {}
                () = seconds(SECONDS_TO_ANSWER) => return,
            }
        }
    }
}

/// Counts only the time in which this process ran, so that a client which was itself suspended blames nobody.
pub async fn seconds(count: u32) {
    let second = Duration::from_secs(1);
    let mut ticks = interval_at(Instant::now() + second, second);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for _ in 0..count {
        ticks.tick().await;
    }
}
