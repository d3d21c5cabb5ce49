//! Validates the options for a comparison. The daemon and the client both check them before any code runs.

use std::collections::BTreeSet;

use anvil_policy::BadInput;
use anvil_protocol::{Dialect, DiffOptions};

/// Checks both dialects, and that every input named in `options.against` is one of `inputs`.
pub fn check_diff_options<'a>(
    options: &DiffOptions,
    inputs: impl IntoIterator<Item = &'a str>,
) -> Result<(), BadInput> {
    check_dialect(&options.old)?;
    check_dialect(&options.new)?;
    let inputs: BTreeSet<_> = inputs.into_iter().collect();
    match options.against.values().find(|input| !inputs.contains(input.as_str())) {
        Some(unknown) => Err(BadInput::NoSuchInput(unknown.clone())),
        None => Ok(()),
    }
}

/// An empty field is valid, and means that the value is detected from the file.
fn check_dialect(Dialect { delimiter, encoding, decimal }: &Dialect) -> Result<(), BadInput> {
    let invalid = |what, given: &String, wanted| Err(BadInput::Dialect { what, given: given.clone(), wanted });
    if delimiter.len() > 1 || delimiter.contains(['"', '\r', '\n']) {
        return invalid("delimiter", delimiter, "one ASCII character");
    }
    if !encoding.is_empty() && encoding_rs::Encoding::for_label_no_replacement(encoding.as_bytes()).is_none() {
        return invalid("encoding", encoding, "a name such as utf-8, utf-16le, latin1 or windows-1252");
    }
    if !["", ".", ","].contains(&decimal.as_str()) {
        return invalid("decimal mark", decimal, "a point or a comma");
    }
    Ok(())
}
