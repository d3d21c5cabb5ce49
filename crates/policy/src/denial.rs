//! What was refused, by which layer, and under which rule.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The jailed code chooses the target, so its length must be limited.
const MAX_TARGET_BYTES: usize = 1024;
/// How many different denials one result lists.
pub const MAX_DENIALS: usize = 100;

/// The part of Anvil that refused something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    /// The static check of the source, before it runs. It explains, and is not part of the security boundary.
    Precheck,
    /// The audit hook in the worker. It also only explains.
    Hook,
    /// The jail itself.
    Kernel,
    /// The check of a request's capabilities against its profile, and the egress proxy.
    Capability,
}

impl fmt::Display for Layer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The rule that was broken. Each rule has one message in `explain.rs`, whichever layer applied it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    Read,
    Write,
    /// Importing a module that is useless without a network, such as `socket`.
    NetworkImport,
    /// Importing a module that is useless without processes, such as `subprocess`.
    ProcessImport,
    UnlistedImport,
    NotInstalled,
    /// Importing in a way that hides the module's name from the precheck.
    DynamicImport,
    Process,
    Signal,
    /// Making a system call that is not in `profiles/syscalls.toml`.
    SystemCall,
    Eval,
    /// Using an attribute that leads into the interpreter's classes or frames, such as `__subclasses__`.
    Traversal,
    Connect,
    Listen,
    UnlistedHost,
    PrivateAddress,
    /// Sending a secret over plain HTTP.
    UnencryptedSecret,
    /// Requesting a capability that cannot be granted.
    Capability,
    Syntax,
    /// The source is too complex for the precheck.
    Uncheckable,
}

/// One thing that a layer refused, as plain data with no wording. The precheck, the audit hook and the daemon make these.
///
/// A caller never sees a `Refusal`. The daemon turns it into the proto's `Denial`, by adding the layer, the number of
/// repeats, and the message and hints from `Rules::explain`.
///
/// The audit hook sends this as JSON, so the field names must match those in `_anvil/refusal.py`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Refusal {
    pub rule: Rule,
    /// The path, module, address or other name that was refused. A path is absolute, with its links resolved.
    pub target: String,
    /// If the target is a path, how the code wrote it: `../secret` for the target `/anvil/secret`.
    pub written: Option<String>,
    /// Set if `written` is relative to another directory than the working directory, as after a `chdir`.
    #[serde(default)]
    pub has_other_base: bool,
    /// The program that tried, unless it was the interpreter itself.
    pub program: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
}

impl Refusal {
    pub fn new(rule: Rule, target: impl fmt::Display) -> Self {
        Self {
            rule,
            target: target.to_string(),
            written: None,
            has_other_base: false,
            program: None,
            line: None,
            column: None,
        }
        .truncated()
    }

    /// Cuts each text to `MAX_TARGET_BYTES`.
    pub fn truncated(mut self) -> Self {
        for text in self.written.iter_mut().chain(&mut self.program).chain([&mut self.target]) {
            text.truncate(text.floor_char_boundary(MAX_TARGET_BYTES));
        }
        self
    }
}
