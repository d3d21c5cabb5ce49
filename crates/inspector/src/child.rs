//! The code that runs inside an inspector process. It confines itself, and then parses what its parent sends.
//!
//! An inspector is the `anvil` binary, started under one of four names. Messages on stdin and stdout are JSON, each
//! preceded by its length as four big-endian bytes.

use std::{
    io::{self, Read, Write},
    process::ExitCode,
};

use anvil_jail::parser_sandbox;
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

#[derive(Deserialize, Serialize)]
pub enum DifferRequest {
    WarmUp,
    Compare(CompareRequest),
    Merge(MergeRequest),
    BaselineInput(DiffFile),
    FindSplit(SplitRequest),
}

/// If this process was started as an inspector, serves its parent and returns the exit code. Otherwise returns `None`.
pub fn run_if_inspector() -> Option<ExitCode> {
    let served = match std::env::args_os().next()?.to_str()? {
        CHECKER => confine(CHECKER_MEMORY_BYTES).and_then(|()| serve_prechecks()),
        DIFFER => confine(DIFFER_MEMORY_BYTES).and_then(|()| serve_comparison()),
        PREVIEWER => confine(DIFFER_MEMORY_BYTES).and_then(|()| serve_preview()),
        VIEWER => confine(DIFFER_MEMORY_BYTES).and_then(|()| serve_grid()),
        _ => return None,
    };
    Some(if served.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Confines this process, and tells the parent whether that worked.
fn confine(memory_bytes: u64) -> io::Result<()> {
    let confined = parser_sandbox::confine(memory_bytes, STACK_BYTES);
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

/// Serves one request, which the files' bytes follow. Requests to warm up may come before it.
fn serve_comparison() -> io::Result<()> {
    disable_threads()?;
    let content = |file: &DiffFile| read(file.size as usize);
    loop {
        match receive()? {
            DifferRequest::WarmUp => anvil_sheets::warm_up(),
            DifferRequest::Compare(request) => return reply(&anvil_sheets::compare(&request, content)?, None),
            DifferRequest::Merge(request) => {
                let (review, bytes) =
                    anvil_sheets::merge(&request, content)?.map(|merged| (merged.review, merged.bytes)).unzip();
                return reply(&review, bytes.flatten());
            }
            DifferRequest::BaselineInput(file) => return reply(&(), anvil_sheets::baseline_input(&content(&file)?)),
            DifferRequest::FindSplit(request) => return reply(&anvil_sheets::find_split(&request, content)?, None),
        }
    }
}

/// Serves one request, which the file's bytes follow.
fn serve_preview() -> io::Result<()> {
    disable_threads()?;
    let (file, limits): (DiffFile, _) = receive()?;
    let bytes = (file.size <= anvil_sheets::MAX_FILE_BYTES).then(|| read(file.size as usize)).transpose()?;
    reply(&anvil_sheets::preview(&file, bytes.as_deref(), limits), None)
}

/// Serves one request, which the files' bytes follow, and then queries until the parent closes the channel.
fn serve_grid() -> io::Result<()> {
    disable_threads()?;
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

/// The CSV sniffer uses rayon, which would start threads. An inspector is not allowed to.
fn disable_threads() -> io::Result<()> {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().map_err(io::Error::other)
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
