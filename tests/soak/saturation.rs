//! A daemon whose run slots and session slots are all in use.

use std::time::{Duration, Instant};

use tokio::{sync::mpsc, time::sleep};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Streaming, transport::Channel};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::{
    resources::MonitoredDaemon,
    run_alone, runs, short_or_full,
    support::{
        Samples, Setup,
        grpc::{self, session_request::Message, session_response::Event, sessions_client::SessionsClient},
    },
};

const SESSIONS: usize = 200;
const BUSY_PROGRAMS: [&str; 4] = [
    "while True: pass",
    "while True: print('x' * 9999)",
    "while True: held = b'x' * 100_000_000",
    "while True: open('file', 'w').close()",
];

struct Session {
    messages: mpsc::UnboundedSender<grpc::SessionRequest>,
    events: Streaming<grpc::SessionResponse>,
}

impl Session {
    async fn open(channel: Channel) -> Self {
        let (messages, outgoing) = mpsc::unbounded_channel();
        messages.send(grpc::SessionRequest { message: Some(Message::Open(Default::default())) }).unwrap();
        let events = SessionsClient::new(channel).session(UnboundedReceiverStream::new(outgoing)).await;
        Self { messages, events: events.unwrap().into_inner() }
    }

    async fn step(&mut self, code: String) -> String {
        let step = Message::Step(grpc::Step { code, ..Default::default() });
        self.messages.send(grpc::SessionRequest { message: Some(step) }).unwrap();
        loop {
            if let Some(Event::Result(step)) = self.events.message().await.unwrap().unwrap().event {
                return step.value_json;
            }
        }
    }
}

#[tokio::test]
async fn health_checks_stay_fast_with_many_idle_sessions_and_every_run_slot_busy() {
    let _alone = run_alone().await;
    let monitored = MonitoredDaemon::start("full", Setup { profile: "", ..Setup::default() });
    let daemon = &monitored.daemon;
    Session::open(daemon.channel().await).await.step("1".into()).await;
    let before = monitored.snapshot().await;
    let mut sessions = Vec::new();
    for number in 0..SESSIONS {
        sessions.push(Session::open(daemon.channel().await).await);
        sessions[number].step(format!("own = {number}")).await;
    }
    println!("with {SESSIONS} sessions the daemon has {:.1} MB", monitored.memory_mb());
    let slots = daemon.status()["max_running"].as_u64().unwrap();
    let mut busy_runs = Vec::new();
    for code in BUSY_PROGRAMS.iter().cycle().take(slots as usize) {
        let limits = grpc::Limits { timeout_seconds: Some(3600.0), ..Default::default() };
        let request = runs::limited(&format!("print('begun')\n{code}"), limits);
        busy_runs.push(runs::start_run(&mut daemon.client().await, request).await.unwrap());
        runs::wait_for_output(busy_runs.last_mut().unwrap()).await;
    }

    let mut health = HealthClient::new(daemon.channel().await);
    let mut times = Samples::default();
    for _ in 0..short_or_full(200, 2000) {
        let started = Instant::now();
        health.check(HealthCheckRequest::default()).await.unwrap();
        times.extend([started.elapsed()]);
        sleep(Duration::from_millis(10)).await;
    }
    let status = daemon.status();
    assert_eq!((&status["running"], &status["sessions"]), (&slots.into(), &SESSIONS.into()));
    println!("beside {slots} busy runs, health takes {:.2} ms, and {:.2} ms at p99", times.median(), times.p99());
    // The short form has a loose bound, because it may share its machine with other work.
    assert!(times.p99() <= short_or_full(2000.0, 50.0));

    drop((busy_runs, health));
    for (number, mut session) in sessions.into_iter().enumerate() {
        assert_eq!(session.step("own".into()).await, number.to_string());
    }
    monitored.assert_returns_to(&before).await;
}
