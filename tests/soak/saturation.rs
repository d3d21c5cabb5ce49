//! A daemon with every place taken.

use std::time::{Duration, Instant};

use tokio::{sync::mpsc, time::sleep};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Streaming, transport::Channel};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::{
    census::Subject,
    runs, scale,
    support::{
        Samples, Setup,
        grpc::{self, session_request::Message, session_response::Event, sessions_client::SessionsClient},
    },
    turn,
};

const SESSIONS: usize = 200;
const HOGS: [&str; 4] = [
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
        let (messages, unsent) = mpsc::unbounded_channel();
        messages.send(grpc::SessionRequest { message: Some(Message::Open(Default::default())) }).unwrap();
        let events = SessionsClient::new(channel).session(UnboundedReceiverStream::new(unsent)).await;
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
async fn health_is_answered_beside_idle_sessions_while_hogs_fill_every_slot() {
    let _turn = turn().await;
    let subject = Subject::start("full", Setup { profile: "", ..Setup::default() });
    let daemon = &subject.daemon;
    Session::open(daemon.channel().await).await.step("1".into()).await;
    let (before, mut sessions, mut hogs) = (subject.census().await, Vec::new(), Vec::new());
    for number in 0..SESSIONS {
        sessions.push(Session::open(daemon.channel().await).await);
        sessions[number].step(format!("own = {number}")).await;
    }
    println!("with {SESSIONS} sessions the daemon has {:.1} MB", subject.memory_mb());
    let slots = daemon.status()["max_running"].as_u64().unwrap();
    for code in HOGS.iter().cycle().take(slots as usize) {
        let limits = grpc::Limits { timeout_seconds: Some(3600.0), ..Default::default() };
        let request = runs::limited(&format!("print('begun')\n{code}"), limits);
        hogs.push(runs::begin(&mut daemon.client().await, request).await.unwrap());
        runs::await_output(hogs.last_mut().unwrap()).await;
    }

    let (mut health, mut times) = (HealthClient::new(daemon.channel().await), Samples::default());
    for _ in 0..scale(200, 2000) {
        let started = Instant::now();
        health.check(HealthCheckRequest::default()).await.unwrap();
        times.extend([started.elapsed()]);
        sleep(Duration::from_millis(10)).await;
    }
    let status = daemon.status();
    assert_eq!((&status["running"], &status["sessions"]), (&slots.into(), &SESSIONS.into()));
    println!("beside {slots} hogs, health takes {:.2} ms, and {:.2} ms at p99", times.median(), times.p99());
    // The short form shares its machine with who knows what.
    assert!(times.p99() <= scale(2000.0, 50.0));

    drop((hogs, health));
    for (number, mut session) in sessions.into_iter().enumerate() {
        assert_eq!(session.step("own".into()).await, number.to_string());
    }
    subject.assert_back_at(&before).await;
}
