//! Many clients, and some of their runs nasty.

use std::{cell::Cell, ops::Range, time::Instant};

use futures_util::future::join_all;

use crate::{
    census::Subject,
    runs, scale,
    support::{Daemon, Setup},
    turn,
};

const CLIENTS: usize = 64;
/// One run in so many.
const NASTY: u64 = 20;

#[tokio::test]
async fn every_honest_run_in_a_crowd_gets_its_own_answer_and_nothing_is_kept() {
    let _turn = turn().await;
    let (bare, warm) = (Setup::default, || Setup { profile: "", ..Setup::default() });
    let few = scale(300, 3000);
    for (level, setup, count) in
        [("full", warm(), few), ("landlock", warm(), few), ("full", bare(), scale(600, 100_000))]
    {
        let subject = Subject::start(level, setup);
        // So that the daemon's own code has been paged in.
        crowd(&subject.daemon, 0..7 * NASTY).await;
        let (before, started) = (subject.census().await, Instant::now());
        crowd(&subject.daemon, 0..count).await;
        println!("{level}: {count} runs from {CLIENTS} clients in {:.0?}", started.elapsed());
        subject.assert_back_at(&before).await;
    }
}

async fn crowd(daemon: &Daemon, numbers: Range<u64>) {
    let next = Cell::new(numbers.start);
    let client = async |_| {
        let mut client = daemon.client().await;
        while let Some(number) = Some(next.replace(next.get() + 1)).filter(|number| numbers.contains(number)) {
            if number % NASTY == 1 {
                // On a connection of its own, which ends with it.
                runs::nasty(daemon.client().await, number / NASTY).await;
            } else {
                runs::honest(&mut client, number).await.unwrap();
            }
        }
    };
    join_all((0..CLIENTS).map(client)).await;
}
