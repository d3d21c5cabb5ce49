//! The Python side: finding an interpreter, building the private environment, and the code that runs in a jail.

mod environment;
mod guest;
mod interpreter;
mod startup;

pub use environment::{Environment, EnvironmentError, Progress};
pub use guest::{BOOTSTRAP, GUEST_MODULES};
pub use interpreter::Interpreter;
pub use startup::Startup;
