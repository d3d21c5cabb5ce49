//! Checks of the limits, and of how quickly things fail. Each script ends by itself even if no limit stops it.

use std::time::{Duration, Instant};

use anvil_policy::{Limit, MB, Megabytes};
use anvil_protocol::Outcome;

use super::{
    assertions::{PassOrFail, describe_outcome, require, stdout_text},
    verifier::Verifier,
};

const BUSY_LOOP: &str = "import time\nend = time.monotonic() + 8\nwhile time.monotonic() < end: pass";
/// The longest delay that still counts as immediate. It is far below a connection's timeout, but allows for a slow machine.
const MAX_DELAY: Duration = Duration::from_secs(1);

pub async fn timeout(verifier: &Verifier<'_>) -> PassOrFail {
    let result = verifier.run(verifier.request("import time; time.sleep(8)", &[(Limit::TimeoutSeconds, 0.5)])).await?;
    let milliseconds = result.usage.wall_ms;
    require(result.outcome() == Outcome::Timeout && (500.0..4000.0).contains(&milliseconds), || {
        format!("after {milliseconds:.0} ms {}", describe_outcome(&result))
    })?;
    Ok(format!("{}, at {milliseconds:.0} ms", result.reason))
}

pub async fn cpu(verifier: &Verifier<'_>) -> PassOrFail {
    let result =
        verifier.run(verifier.request(BUSY_LOOP, &[(Limit::CpuSeconds, 0.3), (Limit::TimeoutSeconds, 10.0)])).await?;
    require(result.outcome() == Outcome::CpuLimit, || describe_outcome(&result))?;
    Ok(format!("{}, at {:.0} ms of the 10 s on the clock", result.reason, result.usage.wall_ms))
}

pub async fn memory(verifier: &Verifier<'_>) -> PassOrFail {
    let code = "import os, time\nkept = [os.urandom(1 << 12) * 1024 for _ in range(64)]\ntime.sleep(1)";
    let result = verifier.run(verifier.request(code, &[(Limit::MemoryMb, 64.0)])).await?;
    let peak = result.usage.peak_memory_bytes;
    require(result.outcome() == Outcome::MemoryLimit && peak > 64 * MB, || {
        format!("at a peak of {} {}", Megabytes(peak), describe_outcome(&result))
    })?;
    Ok(result.reason)
}

/// Passes if a connection is refused immediately, and does not hang until it times out.
pub async fn network_fails_at_once(verifier: &Verifier<'_>) -> PassOrFail {
    let listener = verifier.canaries.listener()?;
    let connect = listener.attempt();
    let code = format!(
        "import socket, time\nstarted = time.monotonic()\ntry: {connect}\n\
         except OSError: print(time.monotonic() - started)"
    );
    let result = verifier.run(verifier.kernel_only_request(&code)).await?;
    require(!listener.was_reached(&result.stdout), || "the connection went through".into())?;
    let seconds: f64 = stdout_text(&result).parse().map_err(|_| describe_outcome(&result))?;
    require(seconds < MAX_DELAY.as_secs_f64(), || format!("it failed only after {seconds:.1} s"))?;
    Ok(format!("a connection failed in {:.1} ms", seconds * 1000.0))
}

/// Passes if the daemon answers status requests quickly while a run keeps a processor busy.
pub async fn answers_under_load(verifier: &Verifier<'_>) -> PassOrFail {
    let mut slowest = Duration::ZERO;
    let mut answers = 0;
    let poll_status = async {
        loop {
            tokio::time::sleep(Duration::from_millis(50)).await;
            let asked = Instant::now();
            match verifier.client.status().await {
                Ok(status) if status.running > 0 => {
                    slowest = slowest.max(asked.elapsed());
                    answers += 1;
                }
                Ok(_) => {}
                Err(error) => break error.to_string(),
            }
        }
    };
    let result = tokio::select! {
        result = verifier.run(verifier.request(BUSY_LOOP, &[(Limit::TimeoutSeconds, 1.0)])) => result?,
        failure = poll_status => return Err(failure),
    };
    require(result.outcome() == Outcome::Timeout, || format!("no hog was running: {}", describe_outcome(&result)))?;
    let detail =
        format!("{answers} answers while a busy loop ran, the slowest in {:.1} ms", slowest.as_secs_f64() * 1000.0);
    if answers > 1 && slowest < MAX_DELAY { Ok(detail) } else { Err(detail) }
}
