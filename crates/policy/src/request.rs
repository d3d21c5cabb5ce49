//! The checks on a request that need no profile.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    BadInput, Capability, Layer, MAX_CODE_BYTES,
    limits::{MAX_ARGS_BYTES, MAX_ENVIRONMENT_BYTES, MAX_STDIN_BYTES},
};

/// Removes a leading byte order mark. Python accepts one in a file, but not in a string that it compiles.
pub fn strip_bom(code: &str) -> &str {
    code.strip_prefix('\u{feff}').unwrap_or(code)
}

/// Rejects code that is too large, or that is only white space.
pub fn check_code(code: &str) -> Result<(), BadInput> {
    if code.len() as u64 > MAX_CODE_BYTES {
        return Err(BadInput::CodeTooLarge);
    }
    if strip_bom(code).trim().is_empty() { Err(BadInput::EmptyCode) } else { Ok(()) }
}

/// Rejects arguments that are too large in total.
pub fn check_args(args: &[String]) -> Result<(), BadInput> {
    let total_bytes: u64 = args.iter().map(|arg| arg.len() as u64 + 1).sum();
    if total_bytes > MAX_ARGS_BYTES { Err(BadInput::ArgsTooLarge) } else { Ok(()) }
}

/// Rejects a command that no process could be started with.
pub fn check_command(argv: &[String]) -> Result<(), BadInput> {
    if argv.first().is_none_or(String::is_empty) || argv.iter().any(|arg| arg.contains('\0')) {
        return Err(BadInput::InvalidCommand);
    }
    check_args(argv)
}

pub fn check_stdin(stdin: &[u8]) -> Result<(), BadInput> {
    if stdin.len() as u64 > MAX_STDIN_BYTES { Err(BadInput::StdinTooLarge) } else { Ok(()) }
}

/// Rejects variables that a process cannot have, or that are too large in total.
pub fn check_environment(variables: &BTreeMap<String, String>, time_zone: &str) -> Result<(), BadInput> {
    let mut total_bytes = 0;
    for (name, value) in variables.iter().map(|(name, value)| (&**name, &**value)).chain([("TZ", time_zone)]) {
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            return Err(BadInput::InvalidVariable(name.to_owned()));
        }
        total_bytes += (name.len() + value.len() + 2) as u64;
    }
    if total_bytes > MAX_ENVIRONMENT_BYTES { Err(BadInput::EnvironmentTooLarge) } else { Ok(()) }
}

pub fn parse_capabilities(names: &[String]) -> Result<BTreeSet<Capability>, BadInput> {
    names.iter().map(|name| name.parse()).collect()
}

/// Only the precheck and the audit hook can be skipped. The kernel's rules always apply.
pub fn parse_skipped_layers(names: &[String]) -> Result<Vec<Layer>, BadInput> {
    let skippable = |name: &String| [Layer::Precheck, Layer::Hook].into_iter().find(|layer| layer.to_string() == *name);
    names.iter().map(|name| skippable(name).ok_or_else(|| BadInput::UnknownLayer(name.clone()))).collect()
}
