//! Runs an async command on a single-threaded runtime.

use std::process::ExitCode;

use super::failure::Failure;

/// The future is made in here. In `main`, every command would have to touch the stack that the largest one needs.
#[inline(never)]
pub fn block_on(command: impl AsyncFnOnce() -> Result<ExitCode, Failure>) -> Result<ExitCode, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Failure::internal)?;
    let result = runtime.block_on(command());
    // An ordinary shutdown would wait for any thread that is still blocked on reading stdin.
    runtime.shutdown_background();
    result
}
