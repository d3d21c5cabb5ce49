//! Reads the text files that a command is given.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anvil_policy::{BadInput, MAX_CODE_BYTES};
use anvil_protocol::RunRequest;

use super::failure::Failure;

/// Reads a script, has `build` make a request from its code, and checks that request. `-` means stdin.
pub fn read_script(path: &Path, build: impl FnOnce(&str) -> RunRequest) -> Result<RunRequest, Failure> {
    let mut request = build(&read_text(path, MAX_CODE_BYTES)?.ok_or(BadInput::CodeTooLarge)?);
    if let Some(name) = path.file_name().filter(|_| !is_stdin(path)) {
        request.script_name = name.to_string_lossy().into_owned();
    }
    request.check()?;
    Ok(request)
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Reads UTF-8, or the encoding that a byte-order mark names. Returns `None` if the file is larger than `max_bytes`.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<Option<String>, Failure> {
    let unreadable = |error: io::Error| Failure::usage(format_args!("cannot read {}: {error}", path.display()));
    let reader: Box<dyn Read> =
        if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path).map_err(unreadable)?) };
    let mut bytes = Vec::new();
    if reader.take(max_bytes + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > max_bytes {
        return Ok(None);
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(Some(text.into_owned())),
        (_, encoding, true) => {
            Err(Failure::usage(format_args!("{} is not valid {}; save it as UTF-8", path.display(), encoding.name())))
        }
    }
}
