//! The soak tests put a daemon under load and inject faults, then look for lost runs and leaked resources. Run them
//! with `cargo test --release --test soak`. Set `SOAK=full` for the long form.

#![cfg(target_os = "linux")]

mod fault_injection;
mod forking;
mod full_disk;
mod many_clients;
mod resources;
mod runs;
mod saturation;
mod stalled_clients;
#[allow(dead_code, unused_imports)]
#[path = "../anvil/support/mod.rs"]
mod support;

use tokio::sync::{Mutex, MutexGuard};

/// Returns `full` if `SOAK=full` is set, and otherwise `short`.
fn short_or_full<T>(short: T, full: T) -> T {
    if std::env::var_os("SOAK").is_some_and(|form| form == "full") { full } else { short }
}

/// Waits until no other soak test is running. The tests measure time and memory, so each needs the whole machine.
async fn run_alone() -> MutexGuard<'static, ()> {
    static MACHINE: Mutex<()> = Mutex::const_new(());
    MACHINE.lock().await
}
