//! The error for a request that is wrong in itself, whatever its code would have done.

use crate::limits::{Limit, MAX_ARGS_BYTES, MAX_CODE_BYTES, MAX_ENVIRONMENT_BYTES, MAX_STDIN_BYTES, Megabytes};

/// A mistake in a request. A precision such as `{0:.100}` cuts a name short, because the caller chooses its length.
#[derive(Debug, thiserror::Error)]
pub enum BadInput {
    #[error("No code was received: the code is empty")]
    EmptyCode,
    #[error("the code is larger than the limit of {}; pass data as a file", Megabytes(MAX_CODE_BYTES))]
    CodeTooLarge,
    #[error("the arguments are larger than the limit of {}; pass data as a file", Megabytes(MAX_ARGS_BYTES))]
    ArgsTooLarge,
    #[error("a command needs the name of a program, and can have no NUL")]
    InvalidCommand,
    #[error("give either code or a command, and not both")]
    CodeAndCommand,
    #[error("the profile '{0}' does not allow processes, so it cannot run a command; use the profile 'workbench'")]
    CommandNotAllowed(String),
    #[error("the standard input is larger than the limit of {}; pass data as a file", Megabytes(MAX_STDIN_BYTES))]
    StdinTooLarge,
    #[error("the environment is larger than the limit of {}; pass data as a file", Megabytes(MAX_ENVIRONMENT_BYTES))]
    EnvironmentTooLarge,
    #[error(
        "cannot set the environment variable '{0:.100}': a name is not empty and has no '=', and neither part has a NUL"
    )]
    InvalidVariable(String),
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
    #[error("tool_timeout_seconds must be above zero and at most {max}, not {seconds}")]
    ToolTimeout { seconds: f64, max: f64 },
    #[error("'{given:.100}' cannot be the {what}, which is {wanted}")]
    Dialect { what: &'static str, given: String, wanted: &'static str },
    #[error("there is no input named '{0:.200}' to compare against")]
    NoSuchInput(String),
    #[error("the run has no output named '{0:.200}'")]
    NoSuchOutput(String),
    #[error("there is no group with the id '{0:.100}'; the review gives each group's id in square brackets")]
    NoSuchGroup(String),
    #[error("the stream is out of order: {0}")]
    OutOfOrder(&'static str),
}
