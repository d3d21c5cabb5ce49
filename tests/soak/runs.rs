//! Runs that behave, and runs that do not.

use futures_util::stream;
use tonic::{Status, Streaming, transport::Channel};

use crate::support::grpc::{
    self, Limits, Outcome, RunRequest, RunResult, run_stream_request::Message, run_stream_response::Event,
};

pub type Client = grpc::SandboxClient<Channel>;

/// Dropping it is a disconnect.
pub async fn begin(client: &mut Client, request: RunRequest) -> Result<Streaming<grpc::RunStreamResponse>, Status> {
    let messages = [Message::Run(request), Message::Start(grpc::Start {})];
    let messages = messages.map(|message| grpc::RunStreamRequest { message: Some(message) });
    Ok(client.run_stream(stream::iter(messages)).await?.into_inner())
}

/// Returns once the code has printed something.
pub async fn await_output(events: &mut Streaming<grpc::RunStreamResponse>) {
    while !matches!(events.message().await.unwrap().unwrap().event.unwrap(), Event::Stdout(_)) {}
}

pub fn limited(code: &str, limits: Limits) -> RunRequest {
    RunRequest { limits: Some(limits), ..grpc::request(code, &[]) }
}

/// Its code, its input, what it prints and what it writes all depend on `number`. An error is what the caller was told.
pub async fn honest(client: &mut Client, number: u64) -> Result<(), String> {
    let code = format!(
        "import builtins, os
assert os.listdir() == ['n.csv'] and not hasattr(builtins, 'mark')
builtins.mark = given = int(open('n.csv').read().split()[1])
print(given + {number})
if given % 4 == 0:
    open('n.csv', 'w').write(f'n\\n{{3 * given + 1}}\\n')"
    );
    let request = grpc::request(&code, &[("n.csv", format!("n\n{number}\n").as_bytes())]);
    let result = client.run(request).await.map_err(|status| status.message().to_owned())?.into_inner();
    match result.outcome() {
        Outcome::Ok => {}
        Outcome::Crashed => return Err(result.reason),
        _ => panic!("an honest run was blamed: {result:#?}"),
    }
    assert_eq!((&result.stdout[..], &result.stderr[..]), (format!("{}\n", 2 * number).as_bytes(), &b""[..]));
    let written = Vec::from_iter(number.is_multiple_of(4).then(|| format!("n\n{}\n", 3 * number + 1)));
    assert_eq!(Vec::from_iter(result.artifacts.iter().map(|artifact| artifact.content.clone())), written);
    assert_eq!((result.diffs.len(), result.denials.len()), (written.len(), 0), "{result:#?}");
    for diff in result.diffs {
        if !diff.error.is_empty() {
            return Err(diff.error);
        }
        assert!(!diff.same, "{diff:#?}");
    }
    Ok(())
}

/// Each kind in turn, which must end as it deserves.
pub async fn nasty(mut client: Client, number: u64) {
    let (brief, small) = (Some(0.1), Some(16.0));
    let (code, limits, outcome) = match number % 7 {
        0 => ("while True: pass", Limits { cpu_seconds: Some(0.05), ..Limits::default() }, Outcome::CpuLimit),
        1 => (
            "held = []\nwhile True: held.append(b'x' * 100_000)",
            Limits { memory_mb: small, ..Limits::default() },
            Outcome::MemoryLimit,
        ),
        2 => (
            "for name in range(10**6): open(str(name), 'w').write('x' * 100_000)",
            Limits { disk_mb: Some(2.0), ..Limits::default() },
            Outcome::DiskLimit,
        ),
        3 => {
            ("import time; time.sleep(3600)", Limits { timeout_seconds: brief, ..Limits::default() }, Outcome::Timeout)
        }
        4 => {
            ("while True: print('x' * 9999)", Limits { timeout_seconds: brief, ..Limits::default() }, Outcome::Timeout)
        }
        5 => ("import ctypes; ctypes.string_at(0)", Limits::default(), Outcome::Crashed),
        _ => return disconnect(client, number).await,
    };
    let result: RunResult = client.run(limited(code, limits)).await.unwrap().into_inner();
    assert_eq!(result.outcome(), outcome, "{code}: {}", result.reason);
}

/// Goes away once the code is running, or before.
async fn disconnect(mut client: Client, number: u64) {
    let request = grpc::request("import time; print('begun'); time.sleep(3600)", &[]);
    let mut events = begin(&mut client, request).await.unwrap();
    if number.is_multiple_of(2) {
        await_output(&mut events).await;
    }
}
