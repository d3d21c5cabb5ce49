//! The code that runs inside an inspector process. It confines itself, and then parses what its parent sends.
//!
//! An inspector is the `anvil` binary, started under one of the names below. Messages on stdin and stdout are JSON, each
//! preceded by its length as four big-endian bytes.

use std::{
    io::{self, Read, Write},
    process::ExitCode,
    thread,
};

use anvil_jail::{Step, StepError, parser_sandbox};
use anvil_policy::MB;
use anvil_protocol::{DiffFile, PIECE_BYTES};
use anvil_sheets::{
    CompareRequest, MergeRequest, SplitRequest,
    grid::{Grid, GridFiles, GridRequest},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// Runs the precheck.
pub const CHECKER: &str = "anvil-inspector";
/// Compares one file with its possible originals, or merges it into one.
pub const DIFFER: &str = "anvil-differ";
/// Forks a `DIFFER` for each small comparison.
#[cfg(target_os = "linux")]
pub const DIFFER_SERVER: &str = "anvil-differ-server";
/// Previews one file.
pub const PREVIEWER: &str = "anvil-previewer";
/// Keeps one file, or one pair, as a grid, and answers queries about it.
pub const VIEWER: &str = "anvil-viewer";
const CHECKER_MEMORY_BYTES: u64 = 1024 * MB;
/// A limit on address space. A growing table reserves up to twice the memory that it uses.
pub const DIFFER_MEMORY_BYTES: u64 = 6144 * MB;
/// Enough for the most deeply nested code that CPython compiles. Deeper code overflows the stack, which ends only the
/// inspector.
const STACK_BYTES: u64 = 64 * MB;
const MAX_THREADS: usize = 8;

#[derive(Deserialize, Serialize)]
pub enum DifferRequest {
    Compare(CompareRequest),
    Merge(MergeRequest),
    BaselineInput(DiffFile),
    FindSplit(SplitRequest),
}

/// If this process was started as an inspector, serves its parent and returns the exit code. Otherwise returns `None`.
pub fn run_if_inspector() -> Option<ExitCode> {
    let served = match std::env::args_os().next()?.to_str()? {
        CHECKER => confine(CHECKER_MEMORY_BYTES, || Ok(())).and_then(|()| serve_prechecks()),
        DIFFER => confine(DIFFER_MEMORY_BYTES, || start_threads(MAX_THREADS)).and_then(|()| serve_comparison()),
        #[cfg(target_os = "linux")]
        DIFFER_SERVER => confine(DIFFER_MEMORY_BYTES, fork_differs).and_then(|()| serve_comparison()),
        PREVIEWER => confine(DIFFER_MEMORY_BYTES, || start_threads(1)).and_then(|()| serve_preview()),
        VIEWER => confine(DIFFER_MEMORY_BYTES, || start_threads(MAX_THREADS)).and_then(|()| serve_grid()),
        _ => return None,
    };
    Some(if served.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Confines this process, and tells the parent whether that worked.
fn confine(memory_bytes: u64, prepare: fn() -> Result<(), StepError>) -> io::Result<()> {
    let confined = parser_sandbox::confine(memory_bytes, STACK_BYTES, prepare);
    send(&confined)?;
    confined.map_err(io::Error::other)
}

/// Serves requests until the parent closes the channel. A request without a policy uses the previous policy.
fn serve_prechecks() -> io::Result<()> {
    let mut policy = None;
    loop {
        let (request, new_policy): (_, Option<_>) = receive()?;
        policy = new_policy.or(policy);
        anvil_precheck::check(&request, policy.as_ref().ok_or(io::ErrorKind::InvalidData)?, |report| send(&report))?;
    }
}

/// Serves one request, which the files' bytes follow.
fn serve_comparison() -> io::Result<()> {
    let content = |file: &DiffFile| read(file.size as usize);
    match receive()? {
        DifferRequest::Compare(request) => reply(&anvil_sheets::compare(&request, content)?, None),
        DifferRequest::Merge(request) => {
            let (review, bytes) =
                anvil_sheets::merge(&request, content)?.map(|merged| (merged.review, merged.bytes)).unzip();
            reply(&review, bytes.flatten())
        }
        DifferRequest::BaselineInput(file) => reply(&(), anvil_sheets::baseline_input(&content(&file)?)),
        DifferRequest::FindSplit(request) => reply(&anvil_sheets::find_split(&request, content)?, None),
    }
}

/// Serves one request, which the file's bytes follow.
fn serve_preview() -> io::Result<()> {
    let (file, limits): (DiffFile, _) = receive()?;
    let bytes = (file.size <= anvil_sheets::MAX_FILE_BYTES).then(|| read(file.size as usize)).transpose()?;
    reply(&anvil_sheets::preview(&file, bytes.as_deref(), limits), None)
}

/// Serves one request, which the files' bytes follow, and then queries until the parent closes the channel.
fn serve_grid() -> io::Result<()> {
    let request: GridRequest = receive()?;
    let files = match GridFiles::read(&request, |file| read(file.size as usize))? {
        Ok(files) => files,
        Err(reason) => return reply(&Some(reason), None),
    };
    let mut grid = Grid::new(&files, &request);
    reply(&None::<String>, None)?;
    loop {
        send(&grid.answer(receive()?))?;
    }
}

/// Answers a request with files. The answer comes with the size of any file that the inspector has made. That file
/// follows, as messages of base64.
fn reply(answer: &impl Serialize, file: Option<Vec<u8>>) -> io::Result<()> {
    send(&(answer, file.as_ref().map(Vec::len)))?;
    file.iter().flat_map(|file| file.chunks(PIECE_BYTES)).try_for_each(|piece| send(&BASE64_STANDARD.encode(piece)))
}

/// Sets up rayon's pool, with this thread as one of its members. A confined process could start no thread.
fn start_threads(max_threads: usize) -> Result<(), StepError> {
    let count =
        if max_threads == 1 { 1 } else { thread::available_parallelism().map_or(1, usize::from).min(max_threads) };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(count).stack_size(STACK_BYTES as usize).use_current_thread();
    pool.build_global().step("start the inspector's threads")?;
    // A thread that is still starting makes system calls that the filter would refuse.
    rayon::broadcast(|_| ());
    Ok(())
}

#[cfg(target_os = "linux")]
fn fork_differs() -> Result<(), StepError> {
    start_threads(1)?;
    anvil_sheets::warm_up();
    anvil_jail::parser_server::fork_for_each_request()
}

fn read(length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    io::stdin().read_exact(&mut bytes).map(|()| bytes)
}

fn receive<T: DeserializeOwned>() -> io::Result<T> {
    let mut length = [0; 4];
    io::stdin().read_exact(&mut length)?;
    Ok(serde_json::from_slice(&read(u32::from_be_bytes(length) as usize)?)?)
}

fn send(message: &impl Serialize) -> io::Result<()> {
    let mut framed = vec![0; 4];
    serde_json::to_writer(&mut framed, message)?;
    let length = framed.len() as u32 - 4;
    framed[..4].copy_from_slice(&length.to_be_bytes());
    io::stdout().write_all(&framed)?;
    io::stdout().flush()
}
