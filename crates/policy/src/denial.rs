//! What a layer refused, and the record of it that a caller reads.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Longer targets are cut, since the code chooses them.
const MAX_TARGET_BYTES: usize = 1024;
/// How many different denials one result lists.
pub const MAX_DENIALS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    Precheck,
    Hook,
    Kernel,
    Capability,
}

impl fmt::Display for Layer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The rule that was broken. Each has one wording, whichever layer saw it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    Read,
    Write,
    NetworkImport,
    ProcessImport,
    UnlistedImport,
    NotInstalled,
    DynamicImport,
    Process,
    Signal,
    Eval,
    Traversal,
    Connect,
    Listen,
    UnlistedHost,
    PrivateAddress,
    Capability,
    Syntax,
    Uncheckable,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Refusal {
    pub rule: Rule,
    /// A path here is absolute and resolved.
    pub target: String,
    /// The path as the code gave it.
    pub written: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
}

impl Refusal {
    pub fn new(rule: Rule, target: impl fmt::Display) -> Self {
        Self { rule, target: target.to_string(), written: None, line: None, column: None }.truncated()
    }

    pub fn truncated(mut self) -> Self {
        for text in self.written.iter_mut().chain([&mut self.target]) {
            text.truncate(text.floor_char_boundary(MAX_TARGET_BYTES));
        }
        self
    }
}
