//! What a caller asks for, and the ways in which that can be wrong.

use std::collections::BTreeSet;

use crate::{Capability, Layer, Limit, MB, Megabytes};

pub const MAX_CODE_BYTES: u64 = MB;
const MAX_ARGS_BYTES: u64 = MB;
/// The largest value that can pass between a session and its caller, as JSON.
pub const MAX_VALUE_BYTES: usize = 128 * MB as usize;

/// The code as Python is to read it.
pub fn strip_bom(code: &str) -> &str {
    code.strip_prefix('\u{feff}').unwrap_or(code)
}

pub fn check_code(code: &str) -> Result<(), BadInput> {
    if code.len() as u64 > MAX_CODE_BYTES {
        return Err(BadInput::CodeTooLarge);
    }
    if strip_bom(code).trim().is_empty() { Err(BadInput::EmptyCode) } else { Ok(()) }
}

pub fn check_args(args: &[String]) -> Result<(), BadInput> {
    let total_bytes: u64 = args.iter().map(|arg| arg.len() as u64 + 1).sum();
    if total_bytes > MAX_ARGS_BYTES { Err(BadInput::ArgsTooLarge) } else { Ok(()) }
}

pub fn parse_capabilities(names: &[String]) -> Result<BTreeSet<Capability>, BadInput> {
    names.iter().map(|name| name.parse()).collect()
}

/// Only the layers that explain can be skipped. The kernel's rules always apply.
pub fn parse_skipped_layers(names: &[String]) -> Result<Vec<Layer>, BadInput> {
    let skippable = |name: &String| [Layer::Precheck, Layer::Hook].into_iter().find(|layer| layer.to_string() == *name);
    names.iter().map(|name| skippable(name).ok_or_else(|| BadInput::UnknownLayer(name.clone()))).collect()
}

#[derive(Debug, thiserror::Error)]
pub enum BadInput {
    #[error("No code was received: the code is empty")]
    EmptyCode,
    #[error("the code is larger than the limit of {}; pass data as a file", Megabytes(MAX_CODE_BYTES))]
    CodeTooLarge,
    #[error("the arguments are larger than the limit of {}; pass data as a file", Megabytes(MAX_ARGS_BYTES))]
    ArgsTooLarge,
    #[error("the file name '{name}' {problem}")]
    FileName { name: String, problem: &'static str },
    #[error("two inputs have the same name, '{0}'")]
    DuplicateInput(String),
    #[error("the input '{0}' uses one name for both a file and a directory")]
    FileAndDirectory(String),
    #[error("the inputs are larger than the disk limit of {}", Megabytes(*.0))]
    InputsTooLarge(u64),
    #[error("the inputs are more than the limit of {0} files and directories")]
    TooManyInputs(u64),
    #[error("{limit} must be above zero, not {value}")]
    LimitNotPositive { limit: Limit, value: f64 },
    #[error("{limit} = {value} is above the profile's maximum of {max}")]
    LimitAboveMaximum { limit: Limit, value: f64, max: f64 },
    #[error("there is no profile named '{name:.100}'; there are: {known}")]
    UnknownProfile { name: String, known: String },
    #[error("there is no capability named '{0:.100}'; there are: network, eval, process")]
    UnknownCapability(String),
    #[error("'{0:.100}' cannot be skipped; only precheck and hook can")]
    UnknownLayer(String),
    #[error("the profile '{0}' does not allow layers to be skipped")]
    SkipNotAllowed(String),
    #[error("'{0:.100}' is empty or too long to be the name of a tool or a variable")]
    InvalidName(String),
    #[error("a session can have at most {0} tools")]
    TooManyTools(usize),
    #[error("'{given:.100}' cannot be the {what}, which is {wanted}")]
    Dialect { what: &'static str, given: String, wanted: &'static str },
    #[error("there is no input named '{0:.200}' to compare against")]
    NoSuchInput(String),
    #[error("the run has no output named '{0:.200}'")]
    NoSuchOutput(String),
    #[error("the stream is out of order: {0}")]
    OutOfOrder(&'static str),
}
