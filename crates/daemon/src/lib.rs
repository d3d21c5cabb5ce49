//! The daemon: it serves gRPC on a Unix socket, keeps workers waiting in jails, and runs code in them.
//!
//! Each module uses only those below it in this table.
//!
//! | Module | Job |
//! |---|---|
//! | `serve` | Starts and stops the daemon |
//! | `server` | The socket, the callers' identities, and the gRPC services |
//! | `reload`, `trust` | Reading the configuration, and checking who could have written it |
//! | `probe`, `canaries` | Finding the strongest isolation that works on this host |
//! | `supervisor`, `settings` | Checking a request against its profile, and giving it a turn and a worker |
//! | `run`, `session` | One script in a jail, or one step after another |
//! | `precheck`, `log_record` | Checking code before it runs; the log line of each run |
//! | `pools` | Which template each run gets, and learning templates from callers' imports |
//! | `merging` | Merging files into their originals, with a baseline from a jail |
//! | `execution` | What runs and sessions share: files in, code through the worker, and the result out |
//! | `egress` | The proxy for runs with the network capability |
//! | `observations` | What a run was seen to do, and which line was refused |
//! | `workers` | Templates, and the pools of waiting workers |
//! | `queue`, `verdict`, `error` | Quotas and turns; why a run ended; why a request failed |

pub mod canaries;
mod egress;
mod error;
mod execution;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod log_record;
mod merging;
mod observations;
mod pools;
mod precheck;
mod probe;
mod queue;
mod reload;
mod run;
mod serve;
mod server;
mod session;
mod settings;
mod supervisor;
mod trust;
mod verdict;
mod workers;

pub use self::{error::ServeError, reload::check, serve::serve, server::Listen};
