//! The inspector's process: parses what it is sent, with no file system and no network.

use std::{
    io::{self, Read, Write},
    process::ExitCode,
};

use serde::Serialize;

use crate::{jail::computation, policy::MB, precheck};

pub const NAME: &str = "anvil-inspector";
const MEMORY_BYTES: u64 = 1024 * MB;
/// Ample for the deepest code that CPython compiles. Deeper code overflows it, which ends this process and no other.
const STACK_BYTES: u64 = 64 * MB;

/// Serves the daemon, if this process was started as an inspector.
pub fn run_helper() -> Option<ExitCode> {
    let is_inspector = std::env::args_os().next()? == NAME;
    is_inspector.then(|| if serve().is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn serve() -> io::Result<()> {
    let confined = computation::confine(MEMORY_BYTES, STACK_BYTES);
    send(&confined)?;
    confined.map_err(io::Error::other)?;
    let (mut length, mut policy) = ([0; 4], None);
    while io::stdin().read_exact(&mut length).is_ok() {
        let mut request = vec![0; u32::from_be_bytes(length) as usize];
        io::stdin().read_exact(&mut request)?;
        let (request, new_policy): (_, Option<_>) = serde_json::from_slice(&request)?;
        policy = new_policy.or(policy);
        precheck::check(&request, policy.as_ref().ok_or(io::ErrorKind::InvalidData)?, |report| send(&report))?;
    }
    Ok(())
}

fn send(message: &impl Serialize) -> io::Result<()> {
    let message = serde_json::to_vec(message)?;
    io::stdout().write_all(&[&(message.len() as u32).to_be_bytes()[..], &message].concat())?;
    io::stdout().flush()
}
