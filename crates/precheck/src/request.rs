//! The input and the output of a precheck.

use std::{collections::BTreeSet, time::Duration};

use anvil_policy::{ImportTable, Refusal, Roots};
use serde::{Deserialize, Serialize};

use crate::history::History;

/// The rules to check against.
#[derive(Deserialize, Serialize)]
pub struct PrecheckPolicy {
    /// The paths that may be read and written.
    pub roots: Roots,
    pub imports: ImportTable,
    /// Whether `eval`, `exec` and `compile` are allowed.
    pub may_eval: bool,
    pub may_start_processes: bool,
}

/// The code to check.
#[derive(Deserialize, Serialize)]
pub struct PrecheckRequest {
    pub source: String,
    /// The names of the modules among the input files. These may always be imported.
    pub local_modules: BTreeSet<String>,
    /// What earlier steps of the session defined. Empty for a script that runs alone.
    pub history: History,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct PrecheckReport {
    /// What would be refused, in source order. At most `MAX_DENIALS` are listed.
    pub findings: Vec<Refusal>,
    /// How many more findings there were.
    pub left_out: u64,
    /// The modules that the script imports unconditionally. Each comes as the refusal to report if the caller finds
    /// that the module is not installed.
    pub required_modules: Vec<Refusal>,
    pub imports: Imports,
    /// The session's history as it will be if this code runs to its end.
    pub history: History,
    pub duration: Duration,
}

/// What a script imports. The daemon chooses a template by this. It does not decide what is allowed.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Imports {
    /// The top-level names of the modules that it imports anywhere.
    pub libraries: BTreeSet<String>,
    /// Whether it may also import modules that it does not name, as `exec` and `pickle` can.
    pub may_import_others: bool,
    /// The imports that could as well happen before the script starts, in source order. They are unconditional, and
    /// come before any code that could configure a library. `from a import b` is listed as `a.b`.
    pub early: Vec<String>,
}
