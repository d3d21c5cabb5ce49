//! The inspector's process: parses what it is sent, with no file system and no network.

use std::{
    io::{self, Read, Write},
    process::ExitCode,
};

use anvil_jail::computation;
use anvil_policy::MB;
use anvil_protocol::DiffFile;
use serde::{Serialize, de::DeserializeOwned};

pub const CHECKER: &str = "anvil-inspector";
pub const DIFFER: &str = "anvil-differ";
pub const PREVIEWER: &str = "anvil-previewer";
const CHECKER_MEMORY_BYTES: u64 = 1024 * MB;
/// Address space, of which growing tables reserve up to twice what they use.
pub const DIFFER_MEMORY_BYTES: u64 = 6144 * MB;
/// Ample for the deepest code that CPython compiles. Deeper code overflows it, which ends this process and no other.
const STACK_BYTES: u64 = 64 * MB;

/// Serves the process that started this one, if it was started as an inspector.
pub fn run_helper() -> Option<ExitCode> {
    let served = match std::env::args_os().next()?.to_str()? {
        CHECKER => confine(CHECKER_MEMORY_BYTES).and_then(|()| check()),
        DIFFER => confine(DIFFER_MEMORY_BYTES).and_then(|()| compare()),
        PREVIEWER => confine(DIFFER_MEMORY_BYTES).and_then(|()| preview()),
        _ => return None,
    };
    Some(if served.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn confine(memory_bytes: u64) -> io::Result<()> {
    let confined = computation::confine(memory_bytes, STACK_BYTES);
    send(&confined)?;
    confined.map_err(io::Error::other)
}

fn check() -> io::Result<()> {
    let mut policy = None;
    loop {
        let (request, new_policy): (_, Option<_>) = receive()?;
        policy = new_policy.or(policy);
        anvil_precheck::check(&request, policy.as_ref().ok_or(io::ErrorKind::InvalidData)?, |report| send(&report))?;
    }
}

/// The files' bytes follow the request.
fn compare() -> io::Result<()> {
    forgo_threads()?;
    let request = loop {
        match receive()? {
            Some(request) => break request,
            None => anvil_sheets::warm_up(),
        }
    };
    send(&anvil_sheets::compare(&request, |file| read(file.size as usize))?)
}

/// Likewise.
fn preview() -> io::Result<()> {
    forgo_threads()?;
    let (file, extent): (DiffFile, _) = receive()?;
    let bytes = (file.size <= anvil_sheets::MAX_FILE_BYTES).then(|| read(file.size as usize)).transpose()?;
    send(&anvil_sheets::preview(&file, bytes.as_deref(), extent))
}

/// The CSV sniffer would start some, which an inspector cannot.
fn forgo_threads() -> io::Result<()> {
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
    let message = serde_json::to_vec(message)?;
    io::stdout().write_all(&[&(message.len() as u32).to_be_bytes()[..], &message].concat())?;
    io::stdout().flush()
}
