//! What a caller asks for, and the ways in which that can be wrong.

use std::collections::BTreeSet;

use super::{Capability, DiffOptions, Layer, Limit, MB, Megabytes, RelativePath, RequestedLimits};

pub const MAX_CODE_BYTES: u64 = MB;
const MAX_ARGS_BYTES: u64 = MB;

#[derive(Clone, Debug)]
pub struct RunSpec {
    pub code: String,
    pub script_name: String,
    pub args: Vec<String>,
    pub profile: String,
    pub limits: RequestedLimits,
    pub capabilities: Vec<String>,
    pub skip: Vec<String>,
    /// Set if outputs are to be compared with inputs.
    pub diff: Option<DiffOptions>,
    /// Set if all of stdout is to be sent, and not only its head and tail.
    pub whole_stdout: bool,
    /// The size of the inputs that will follow, if the caller knows it.
    pub input_bytes: u64,
    /// Set for a session, whose code comes in its steps: the kinds of value that its caller can decode.
    pub rich_values: Option<Vec<String>>,
}

impl RunSpec {
    pub const DEFAULT_SCRIPT_NAME: &str = "script.py";
    pub const DEFAULT_PROFILE: &str = "default";

    /// `code` with every default.
    pub fn new(code: &str) -> Self {
        Self {
            code: code.to_owned(),
            script_name: Self::DEFAULT_SCRIPT_NAME.to_owned(),
            args: Vec::new(),
            profile: Self::DEFAULT_PROFILE.to_owned(),
            limits: RequestedLimits::new(),
            capabilities: Vec::new(),
            skip: Vec::new(),
            diff: None,
            whole_stdout: false,
            input_bytes: 0,
            rich_values: None,
        }
    }

    pub fn check(&self) -> Result<(), BadInput> {
        if self.rich_values.is_none() {
            check_code(&self.code)?;
        }
        if self.args.iter().map(|arg| arg.len() as u64 + 1).sum::<u64>() > MAX_ARGS_BYTES {
            return Err(BadInput::ArgsTooLarge);
        }
        self.requested_capabilities()?;
        self.skipped_layers()?;
        RelativePath::new(&self.script_name).map(drop)
    }

    pub(super) fn requested_capabilities(&self) -> Result<BTreeSet<Capability>, BadInput> {
        self.capabilities.iter().map(|name| name.parse()).collect()
    }

    pub(super) fn skipped_layers(&self) -> Result<Vec<Layer>, BadInput> {
        let skippable =
            |name: &String| [Layer::Precheck, Layer::Hook].into_iter().find(|layer| layer.to_string() == *name);
        self.skip.iter().map(|name| skippable(name).ok_or_else(|| BadInput::UnknownLayer(name.clone()))).collect()
    }
}

/// The code as Python is to read it.
pub fn as_source(code: &str) -> &str {
    code.strip_prefix('\u{feff}').unwrap_or(code)
}

pub(super) fn check_code(code: &str) -> Result<(), BadInput> {
    if code.len() as u64 > MAX_CODE_BYTES {
        return Err(BadInput::CodeTooLarge);
    }
    if as_source(code).trim().is_empty() { Err(BadInput::EmptyCode) } else { Ok(()) }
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
    DuplicateInput(RelativePath),
    #[error("the input '{0}' uses one name for both a file and a directory")]
    FileAndDirectory(RelativePath),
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
    Name(String),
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
