//! The Python side of Anvil, apart from the lockdown code in the jail crate.
//!
//! `python/_anvil/` runs in templates and workers: it preloads libraries, runs scripts and sessions, and explains
//! denials. Nothing in it is part of the security boundary. The Rust here embeds that code, finds an interpreter, and
//! builds the private environment.
//!
//! | Module | Job |
//! |---|---|
//! | `modules` | The embedded Python, and a jail's environment variables. `_anvil/__init__.py` maps that Python |
//! | `interpreter` | What `python/locate.py` reports about an interpreter |
//! | `startup` | The files that an interpreter loads as it starts, for checking who can write to them |
//! | `environment` | Building the private virtual environment, and managing its packages |
//! | `baseline` | The script that saves a workbook with no edit, for a merge |

mod baseline;
mod environment;
mod interpreter;
mod modules;
mod startup;

pub use baseline::{BASELINE_INPUT, baseline_script};
pub use environment::{Environment, EnvironmentError, Package, Progress, ProgressLine};
pub use interpreter::Interpreter;
pub use modules::{ENVIRONMENT_VARIABLES, MODULES};
pub use startup::StartupPaths;
