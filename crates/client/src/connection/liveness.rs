//! Pings the daemon during a call, so that the call fails if the daemon is stopped or stuck but not if it is busy.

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
    /// The daemon's process, if it is in this pid namespace.
    pub pid: Option<u32>,
}

impl Liveness {
    /// Lets `call` take any time, as long as the daemon keeps answering pings.
    pub async fn watch<T>(&self, call: impl Future<Output = Result<T, ClientError>>) -> Result<T, ClientError> {
        tokio::select! {
            biased;
            answer = call => answer,
            () = self.until_unresponsive() => Err(ClientError::Unresponsive { socket: self.socket.clone(), pid: self.pid }),
        }
    }

    async fn until_unresponsive(&self) {
        let mut sandbox = self.sandbox.clone();
        loop {
            sleep_running_seconds(SECONDS_BETWEEN_PINGS).await;
            tokio::select! {
                biased;
                // An error status also shows that the daemon is alive.
                _ = sandbox.ping(PingRequest {}) => {}
                () = sleep_running_seconds(SECONDS_TO_ANSWER) => return,
            }
        }
    }
}

/// Sleeps, but counts only the seconds in which this process was running. Otherwise a client that was suspended with
/// Ctrl-Z would time out as soon as it resumed, and blame the daemon.
pub async fn sleep_running_seconds(count: u32) {
    let second = Duration::from_secs(1);
    let mut ticks = interval_at(Instant::now() + second, second);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for _ in 0..count {
        ticks.tick().await;
    }
}
