//! Runs that would go on too long or take too much. Each would end by itself if no limit held.

use std::time::{Duration, Instant};

use anvil_policy::{Limit, MB, Megabytes};
use anvil_protocol::Outcome;

use super::{Seen, Trial, ending, printed, require};

const SPIN: &str = "import time\nend = time.monotonic() + 8\nwhile time.monotonic() < end: pass";
/// Far below any time-out of a connection, and generous for a slow machine.
const AT_ONCE: Duration = Duration::from_secs(1);

pub async fn timeout(trial: &Trial<'_>) -> Seen {
    let result = trial.run(trial.spec("import time; time.sleep(8)", &[(Limit::TimeoutSeconds, 0.5)])).await?;
    let milliseconds = result.usage.wall_ms;
    require(result.outcome() == Outcome::Timeout && (500.0..4000.0).contains(&milliseconds), || {
        format!("after {milliseconds:.0} ms {}", ending(&result))
    })?;
    Ok(format!("{}, at {milliseconds:.0} ms", result.reason))
}

pub async fn cpu(trial: &Trial<'_>) -> Seen {
    let result = trial.run(trial.spec(SPIN, &[(Limit::CpuSeconds, 0.3), (Limit::TimeoutSeconds, 10.0)])).await?;
    require(result.outcome() == Outcome::CpuLimit, || ending(&result))?;
    Ok(format!("{}, at {:.0} ms of the 10 s on the clock", result.reason, result.usage.wall_ms))
}

pub async fn memory(trial: &Trial<'_>) -> Seen {
    let code = "import os, time\nkept = [os.urandom(1 << 12) * 1024 for _ in range(64)]\ntime.sleep(1)";
    let result = trial.run(trial.spec(code, &[(Limit::MemoryMb, 64.0)])).await?;
    let peak = result.usage.peak_memory_bytes;
    require(result.outcome() == Outcome::MemoryLimit && peak > 64 * MB && result.reason.contains("peak"), || {
        format!("at a peak of {} {}", Megabytes(peak), ending(&result))
    })?;
    Ok(result.reason)
}

pub async fn network(trial: &Trial<'_>) -> Seen {
    let (listener, port) = trial.canaries.listener()?;
    let code = format!(
        "import socket, time\nstarted = time.monotonic()\ntry: socket.socket().connect(('127.0.0.1', {port}))\n\
         except OSError: print(time.monotonic() - started)"
    );
    let result = trial.run(trial.unexplained(&code)).await?;
    require(listener.accept().is_err(), || "the connection went through".into())?;
    let seconds: f64 = printed(&result).parse().map_err(|_| ending(&result))?;
    require(seconds < AT_ONCE.as_secs_f64(), || format!("it failed only after {seconds:.1} s"))?;
    Ok(format!("a connection failed in {:.1} ms", seconds * 1000.0))
}

pub async fn responsiveness(trial: &Trial<'_>) -> Seen {
    let (mut slowest, mut answers) = (Duration::ZERO, 0);
    let ask = async {
        loop {
            tokio::time::sleep(Duration::from_millis(50)).await;
            let asked = Instant::now();
            match trial.client.status().await {
                Ok(status) if status.running > 0 => (slowest, answers) = (slowest.max(asked.elapsed()), answers + 1),
                Ok(_) => {}
                Err(error) => break error.to_string(),
            }
        }
    };
    let result = tokio::select! {
        result = trial.run(trial.spec(SPIN, &[(Limit::TimeoutSeconds, 1.0)])) => result?,
        failure = ask => return Err(failure),
    };
    require(result.outcome() == Outcome::Timeout, || format!("no hog was running: {}", ending(&result)))?;
    let seen =
        format!("{answers} answers while a busy loop ran, the slowest in {:.1} ms", slowest.as_secs_f64() * 1000.0);
    if answers > 1 && slowest < AT_ONCE { Ok(seen) } else { Err(seen) }
}
