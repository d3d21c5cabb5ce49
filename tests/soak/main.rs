//! Wears a daemon down, and looks for what it has lost or kept. `SOAK=full` is the long form.

#![cfg(target_os = "linux")]

mod census;
mod crowd;
mod neglect;
mod occupancy;
mod runs;
mod sabotage;
#[allow(dead_code, unused_imports)]
#[path = "../anvil/support/mod.rs"]
mod support;

use tokio::sync::{Mutex, MutexGuard};

/// Chooses by the form.
fn scale<T>(short: T, full: T) -> T {
    if std::env::var_os("SOAK").is_some_and(|form| form == "full") { full } else { short }
}

/// Each test has the machine to itself.
async fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::const_new(());
    TURN.lock().await
}
