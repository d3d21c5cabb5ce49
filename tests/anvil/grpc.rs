//! The gRPC API, called through the client libraries that people use.

use std::process::Command;

use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};

use crate::support::{
    grpc::{run_stream_request::Message, run_stream_response::Event, *},
    *,
};

fn send(messages: &mpsc::UnboundedSender<RunStreamRequest>, message: Message) {
    messages.send(RunStreamRequest { message: Some(message) }).unwrap();
}

#[test]
fn grpcio_works_with_its_default_options() {
    let daemon = Daemon::start();
    let mut python = Command::new(tools::python());
    python
        .arg(in_checkout("tests/clients/grpcio_client.py"))
        .arg(&daemon.socket)
        .env("PYTHONPATH", in_checkout("proto"));
    assert_eq!(run_ok(&mut python), "unary OUTCOME_OK b'HELLO'\nstream b'42\\n' OUTCOME_OK\n".repeat(2));
}

#[test]
fn grpc_js_works() {
    if let Some(mut node) = tools::node() {
        let daemon = Daemon::start();
        assert_eq!(run_ok(node.arg("examples/clients/session.js").arg(&daemon.socket)), "40\n50.0\n");
    }
}

#[test]
fn a_value_of_5_mb_reaches_grpc_js() {
    if let Some(mut node) = tools::node() {
        let daemon = Daemon::start();
        let example = std::fs::read_to_string(in_checkout("examples/clients/session.js")).unwrap();
        let script = example.replace("total * exchange_rate('EUR')", "'x' * (5 << 20)");
        node.current_dir(in_checkout("examples/clients")).args(["-e", &script, "session.js"]).arg(&daemon.socket);
        assert!(run_ok(&mut node) == format!("40\n\"{}\"\n", "x".repeat(5 << 20)));
    }
}

#[test]
#[ignore = "run by .ci/full conda"]
fn grpcurl_works_by_reflection() {
    let Some(prefix) = tools::conda() else { return };
    let daemon = Daemon::start();
    let grpcurl = |data: &str, method: &str| {
        let address = format!("unix://{}", daemon.socket.display());
        run_ok(Command::new(prefix.join("bin/grpcurl")).args(["-plaintext", "-d", data, &address, method]))
    };
    // "NDIK" is "42\n" in base64.
    assert!(grpcurl(r#"{"code": "print(42)"}"#, "anvil.v1.Sandbox/Run").contains(r#""stdout": "NDIK""#));
    assert!(grpcurl(r#"{"run": {"code": "print(42)"}}"#, "anvil.v1.Sandbox/RunStream").contains("OUTCOME_OK"));
    assert!(grpcurl("{}", "grpc.health.v1.Health/Check").contains("SERVING"));
    let mut example = Command::new(in_checkout("examples/clients/session.sh"));
    example.arg(&daemon.socket).env("PATH", format!("{}:/usr/bin:/bin", prefix.join("bin").display()));
    let printed = run_ok(&mut example);
    assert_eq!(printed.lines().map(str::trim).collect::<Vec<_>>(), [r#""valueJson": "40""#, r#""valueJson": "50.0""#]);
}

#[tokio::test]
async fn the_health_check_reports_the_sandbox_service() {
    let daemon = Daemon::start();
    let response = HealthClient::new(daemon.channel().await)
        .check(HealthCheckRequest { service: "anvil.v1.Sandbox".into() })
        .await;
    assert_eq!(response.unwrap().into_inner().status(), ServingStatus::Serving);
}

#[tokio::test]
async fn the_unary_reply_fits_the_default_message_size_and_says_what_it_left_out() {
    let daemon = Daemon::start();
    let mut client = daemon.client().await;
    let flood = "import sys\nfor s in sys.stdout, sys.stderr: print('x' * (9 << 20), file=s)\n";
    let mut big = request(
        &format!("{flood}for n, mb in ('a', 5), ('b', 1), ('c', 2), ('d', 0): open(n, 'wb').write(bytes(mb << 20))"),
        &[],
    );
    big.limits = Some(Limits { output_mb: Some(16.0), ..Limits::default() });
    let result = client.run(big).await.unwrap().into_inner();
    let files: Vec<_> =
        result.artifacts.iter().map(|file| (file.size >> 20, file.content.len() >> 20, file.content_omitted)).collect();
    assert_eq!(files, [(5, 0, true), (1, 1, false), (2, 0, true), (0, 0, false)]);
    assert!(result.notices[0].contains("2 files' content; use RunStream"));

    let names = "import os; d = ('d' * 250 + '/') * 3; os.makedirs(d)\nfor n in range(9000): open(d + str(n), 'w')";
    let result = client.run(request(names, &[])).await.unwrap().into_inner();
    assert!(result.notices.concat().contains(&format!("{} entries", 9000 - result.artifacts.len())));
}

#[tokio::test]
async fn a_large_result_comes_in_pieces_and_then_shortened() {
    let daemon = Daemon::start();
    let code = "import os; d = ('d' * 250 + '/') * 3; os.makedirs(d)\nfor n in range(9000): open(d + str(n), 'w')\n\
                print('x' * (9 << 20), end='')";
    let run = RunRequest { limits: Some(Limits { output_mb: Some(16.0), ..Limits::default() }), ..request(code, &[]) };
    let messages = tokio_stream::once(RunStreamRequest { message: Some(Message::Run(run)) });
    let mut responses = daemon.client().await.run_stream(messages).await.unwrap().into_inner();
    let (mut joiner, mut last) = (PieceJoiner::default(), None);
    while let Some(message) = responses.message().await.unwrap() {
        last = joiner.add(message.clone()).map(|whole| (whole.unwrap().event.unwrap(), message.event.unwrap()));
    }
    let Some((Event::Result(whole), Event::Result(shortened))) = last else { panic!("the result must come last") };
    assert_eq!((whole.stdout.len(), whole.stdout_dropped_bytes, whole.artifacts.len()), (9 << 20, 0, 9000));
    assert_eq!((shortened.outcome(), shortened.stdout_dropped_bytes), (Outcome::Ok, 8 << 20));
    assert!(shortened.artifacts.len() < 9000 && shortened.notices.concat().contains("`piece` events"));
}

#[tokio::test]
async fn long_names_in_the_code_do_not_make_a_reply_too_large() {
    let daemon = Daemon::start();
    let mut client = daemon.client().await;
    let long = "n".repeat(1_000_000);
    let each = |statement: &str| format!("for n in range(200):\n try: {statement}\n except BaseException: pass");
    for code in [
        format!("import {long}"),
        format!("open('/etc/{long}')"),
        format!("{long}.__globals__; ("),
        each("open('/etc/' + '\\x01' * 100_000 + str(n), 'w')"),
        each("__import__('m' * 100_000 + str(n))"),
        "raise type('E' * 5_000_000, (Exception,), {})('\\x01' * 5_000_000)".to_owned(),
        "import sys\nfor s in sys.stdout, sys.stderr: print('\\U000e0001' * 2_000_000, file=s)".to_owned(),
    ] {
        let for_model = Some(ModelTextOptions { output_characters: 100_000 });
        let run = RunRequest { for_model, ..request(&code, &[]) };
        let start = &code[..code.len().min(60)];
        client.check(run.clone()).await.unwrap_or_else(|status| panic!("{start}: {status}"));
        client.run(run).await.unwrap_or_else(|status| panic!("{start}: {status}"));
    }
}

#[tokio::test]
async fn a_stream_carries_live_output_and_a_cancellation() {
    let daemon = Daemon::start();
    let (messages, outgoing) = mpsc::unbounded_channel();
    send(&messages, Message::Run(request("print(open('in').read()); import time; time.sleep(600)", &[])));
    send(&messages, Message::File(File::piece("in", "one ")));
    send(&messages, Message::File(File::piece("", "two")));
    send(&messages, Message::Start(Start {}));
    let mut events =
        daemon.client().await.run_stream(UnboundedReceiverStream::new(outgoing)).await.unwrap().into_inner();
    let mut next = async || events.message().await.unwrap().unwrap().event.unwrap();
    let Event::RunId(run_id) = next().await else { panic!("the id must come first") };
    assert_eq!(next().await, Event::Stdout("one two\n".into()));
    send(&messages, Message::Cancel(Cancel {}));
    let Event::Result(result) = next().await else { panic!("the result must come last") };
    assert_eq!((result.outcome(), result.run_id, result.stdout), (Outcome::Cancelled, run_id, "one two\n".into()));
}

#[tokio::test(flavor = "multi_thread")]
async fn limits_hold_while_the_client_reads_nothing() {
    let daemon = Daemon::start();
    let (messages, outgoing) = mpsc::unbounded_channel();
    let mut run = request("import threading; threading.Timer(600, id).start()\nwhile True: print('x' * 60000)", &[]);
    run.limits = Some(Limits { timeout_seconds: Some(3.0), output_mb: Some(64.0), ..Limits::default() });
    send(&messages, Message::Run(run));
    send(&messages, Message::Start(Start {}));
    let _unread = daemon.client().await.run_stream(UnboundedReceiverStream::new(outgoing)).await.unwrap();
    let is_running =
        || processes::descendants(daemon.process.id()).into_iter().any(|pid| processes::thread_count(pid) == 2);
    eventually("the run starts", is_running);
    eventually("the run is killed", || !is_running());
    assert!(!daemon.log().contains("run_id"), "the run ended only because the daemon dropped its stalled caller");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_unary_caller_that_gives_up_cancels_its_run() {
    let daemon = Daemon::start();
    let mut client = daemon.client().await;
    let call = tokio::spawn(async move { client.run(request("import time; time.sleep(600)", &[])).await });
    eventually("the run starts", || daemon.status()["running"] == 1);
    call.abort();
    eventually("the run is cancelled", || daemon.log().contains("outcome=cancelled"));
}

#[test]
fn every_field_of_the_api_is_commented() {
    let proto = std::fs::read_to_string(in_checkout("proto/anvil/v1/sandbox.proto")).unwrap();
    let lines: Vec<_> = proto.lines().map(str::trim).skip(3).collect();
    for pair in lines.windows(2).filter(|pair| pair[1].ends_with([';', '{']) && !pair[1].starts_with("//")) {
        assert!(pair[0].starts_with("//"), "{} has no comment", pair[1]);
    }
}

#[tokio::test]
async fn a_huge_diff_fits_the_default_message_size_and_keeps_exact_counts() {
    let daemon = Daemon::start();
    let mut client = daemon.client().await;
    let table = |word: &str| (0..100_000).map(|row| format!("{row},{word} {row}\n")).collect::<String>();
    let code = "text = open('t.csv').read(); open('t.csv', 'w').write(text.replace('old', 'new')); print('x' * 2**21)";
    let result = client.run(request(code, &[("t.csv", table("old").as_bytes())])).await.unwrap().into_inner();
    let [old, new] = ["old", "new"].map(|word| Some(File::piece("t.csv", table(word))));
    let direct = client.diff(DiffRequest { old, new, options: None }).await.unwrap().into_inner();
    for diff in [&result.diffs[0], &direct] {
        assert_eq!((diff.summary.cells_changed, diff.truncated), (100_000, true));
        assert_eq!(diff.sheets[0].edits[0].description, r#""old" replaced by "new""#);
    }
    assert_eq!(client.diff(DiffRequest::default()).await.unwrap_err().code(), tonic::Code::InvalidArgument);
}
