//! The runs that the soak tests use as load.

use futures_util::stream;
use tonic::{Status, Streaming, transport::Channel};

use crate::support::grpc::{
    self, Limits, Outcome, RunRequest, RunResult, run_stream_request::Message, run_stream_response::Event,
};

pub type Client = grpc::SandboxClient<Channel>;

/// Starts a streaming run. Dropping the returned stream disconnects from it.
pub async fn start_run(client: &mut Client, request: RunRequest) -> Result<Streaming<grpc::RunStreamResponse>, Status> {
    let messages = [Message::Run(request), Message::Start(grpc::Start {})];
    let messages = messages.map(|message| grpc::RunStreamRequest { message: Some(message) });
    Ok(client.run_stream(stream::iter(messages)).await?.into_inner())
}

/// Returns once the code has printed something.
pub async fn wait_for_output(events: &mut Streaming<grpc::RunStreamResponse>) {
    while !matches!(events.message().await.unwrap().unwrap().event.unwrap(), Event::Stdout(_)) {}
}

pub fn limited(code: &str, limits: Limits) -> RunRequest {
    RunRequest { limits: Some(limits), ..grpc::request(code, &[]) }
}

/// Makes a run whose code, input, stdout and output file all depend on `number`, and checks the result. So a result
/// that is mixed up with another run's is detected. Returns the daemon's message if the run failed through no fault of
/// its own.
pub async fn well_behaved(client: &mut Client, number: u64) -> Result<(), String> {
    well_behaved_with(client, number, "os").await
}

/// The same, in a script that also imports `library`.
pub async fn well_behaved_with(client: &mut Client, number: u64, library: &str) -> Result<(), String> {
    let code = format!(
        "import builtins, os, {library}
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
        _ => panic!("a well-behaved run was blamed: {result:#?}"),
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

/// Makes one of seven kinds of misbehaving run, chosen by `number`, and checks that it ends with the right outcome.
pub async fn misbehaving(mut client: Client, number: u64) {
    let short_timeout = Limits { timeout_seconds: Some(0.1), ..Limits::default() };
    let (code, limits, outcome) = match number % 7 {
        0 => ("while True: pass", Limits { cpu_seconds: Some(0.05), ..Limits::default() }, Outcome::CpuLimit),
        1 => (
            "held = []\nwhile True: held.append(b'x' * 100_000)",
            Limits { memory_mb: Some(16.0), ..Limits::default() },
            Outcome::MemoryLimit,
        ),
        2 => (
            "for name in range(10**6): open(str(name), 'w').write('x' * 100_000)",
            Limits { disk_mb: Some(2.0), ..Limits::default() },
            Outcome::DiskLimit,
        ),
        3 => ("import time; time.sleep(3600)", short_timeout, Outcome::Timeout),
        4 => ("while True: print('x' * 9999)", short_timeout, Outcome::Timeout),
        5 => ("import ctypes; ctypes.string_at(0)", Limits::default(), Outcome::Crashed),
        _ => return disconnect(client, number).await,
    };
    let result: RunResult = client.run(limited(code, limits)).await.unwrap().into_inner();
    assert_eq!(result.outcome(), outcome, "{code}: {}", result.reason);
}

/// Starts a run and disconnects: for an even `number` once the code is running, otherwise at once.
async fn disconnect(mut client: Client, number: u64) {
    let request = grpc::request("import time; print('begun'); time.sleep(3600)", &[]);
    let mut events = start_run(&mut client, request).await.unwrap();
    if number.is_multiple_of(2) {
        wait_for_output(&mut events).await;
    }
}
