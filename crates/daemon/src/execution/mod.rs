//! What runs and sessions share: files in, code through a worker, and the result out.
//!
//! An [`Executor`] holds the worker and its [`Workspace`]. While code runs, an [`EventLoop`] reads the output and asks
//! the [`LimitMonitor`] every 20 ms. The loop ends in a [`CodeEnd`], which `result_builder` turns into a `RunResult`.

mod code_end;
mod collect;
mod event_loop;
mod executor;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod internal_run;
mod limit_monitor;
mod output;
mod responses;
mod result_builder;
mod saved_files;
mod script_end;
mod single_script;
mod trace;
mod workspace;

#[cfg(target_os = "linux")]
pub use self::event_loop::WorkerMessage;
pub use self::{
    code_end::CodeEnd,
    collect::{Collected, PastDiskLimit},
    event_loop::{EventLoop, LoopExit, WorkerEvent},
    executor::{Executor, Grant},
    limit_monitor::LimitMonitor,
    output::OutputCapture,
    responses::{send, send_unsent_output},
    result_builder::capability_decisions,
    single_script::{RunMessage, Script},
    trace::{Trace, milliseconds},
    workspace::Workspace,
};
