//! Reads the text files that a command is given.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anvil_policy::{BadInput, MAX_CODE_BYTES};
use anvil_protocol::mirrors::RunSpec;

use super::Failure;

/// The request that `spec` makes of a script's code, under the script's own name.
pub fn read_script(path: &Path, spec: impl FnOnce(&str) -> RunSpec) -> Result<RunSpec, Failure> {
    let mut spec = spec(&read_text(path, MAX_CODE_BYTES)?.ok_or(BadInput::CodeTooLarge)?);
    if let Some(name) = path.file_name().filter(|_| !is_stdin(path)) {
        spec.script_name = name.to_string_lossy().into_owned();
    }
    spec.check()?;
    Ok(spec)
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Reads UTF-8, or whatever a byte-order mark says. `None` when the file is larger than `most_bytes`.
pub fn read_text(path: &Path, most_bytes: u64) -> Result<Option<String>, Failure> {
    let unreadable = |error: io::Error| Failure::usage(format_args!("cannot read {}: {error}", path.display()));
    let reader: Box<dyn Read> =
        if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path).map_err(unreadable)?) };
    let mut bytes = Vec::new();
    if reader.take(most_bytes + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > most_bytes {
        return Ok(None);
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(Some(text.into_owned())),
        (_, encoding, true) => {
            Err(Failure::usage(format_args!("{} is not valid {}; save it as UTF-8", path.display(), encoding.name())))
        }
    }
}
