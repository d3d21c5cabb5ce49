//! Many concurrent clients, some of whose runs misbehave.

use std::{cell::Cell, ops::Range, time::Instant};

use futures_util::future::join_all;

use crate::{
    resources::MonitoredDaemon,
    run_alone, runs, short_or_full,
    support::{Daemon, Setup},
};

const CLIENTS: usize = 64;
/// One run in this many misbehaves.
const MISBEHAVE_EVERY: u64 = 20;

#[tokio::test]
async fn each_well_behaved_run_gets_its_own_result_and_nothing_leaks() {
    let _alone = run_alone().await;
    let preloaded = || Setup { profile: "", ..Setup::default() };
    let preloaded_count = short_or_full(300, 3000);
    for (level, setup, count) in [
        ("full", preloaded(), preloaded_count),
        ("landlock", preloaded(), preloaded_count),
        ("full", Setup::default(), short_or_full(600, 100_000)),
    ] {
        let monitored = MonitoredDaemon::start(level, setup);
        // Warm up with each of the seven kinds of misbehaving run, so that the daemon's code is paged in before the
        // snapshot.
        run_concurrently(&monitored.daemon, 0..7 * MISBEHAVE_EVERY).await;
        let before = monitored.snapshot().await;
        let started = Instant::now();
        run_concurrently(&monitored.daemon, 0..count).await;
        println!("{level}: {count} runs from {CLIENTS} clients in {:.0?}", started.elapsed());
        monitored.assert_returns_to(&before).await;
    }
}

async fn run_concurrently(daemon: &Daemon, numbers: Range<u64>) {
    let next = Cell::new(numbers.start);
    let client = async |_| {
        let mut client = daemon.client().await;
        while numbers.contains(&next.get()) {
            let number = next.replace(next.get() + 1);
            if number % MISBEHAVE_EVERY == 1 {
                // A misbehaving run gets its own connection, which closes when the run ends.
                runs::misbehaving(daemon.client().await, number / MISBEHAVE_EVERY).await;
            } else {
                runs::well_behaved(&mut client, number).await.unwrap();
            }
        }
    };
    join_all((0..CLIENTS).map(client)).await;
}
