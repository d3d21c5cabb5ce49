//! Tells the client that a long call is still running. Some clients give up on a call that stays silent.

use std::time::Duration;

use rmcp::{RoleServer, model::ProgressNotificationParam, service::RequestContext};
use tokio::time::{Instant, sleep};

const INTERVAL: Duration = Duration::from_secs(2);

/// Awaits a call of `tool`, and sends progress notifications meanwhile if the client gave a token for them.
pub async fn with_progress<T>(tool: &str, context: &RequestContext<RoleServer>, call: impl Future<Output = T>) -> T {
    let Some(token) = context.meta.get_progress_token() else { return call.await };
    let started = Instant::now();
    let notify = async {
        loop {
            sleep(INTERVAL).await;
            let seconds = started.elapsed().as_secs_f64().floor();
            let progress = ProgressNotificationParam::new(token.clone(), seconds);
            // This fails only if the call was cancelled or the client has gone, and the call sees that itself.
            let _ = context.peer.notify_progress(progress.with_message(format!("{tool} has taken {seconds} s"))).await;
        }
    };
    tokio::select! {
        biased;
        result = call => result,
        never = notify => never,
    }
}
