//! Keeps workers waiting in their jails, so that a request does not wait for one to be built.
//!
//! A [`WorkerFactory`] starts workers, which on Linux it forks from a template. A [`Pool`] holds one caller's waiting
//! workers from one factory. `crate::pools` decides which factories and pools there are.

mod factory;
mod font_cache;
mod generated_files;
mod host;
mod host_files;
mod pool;
mod run_config;
#[cfg(target_os = "linux")]
mod template;
mod worker_spec;

pub use self::{
    factory::WorkerFactory,
    host::Host,
    pool::{FirstFill, Pool},
    run_config::{CodeMessage, CodeOptions, RunConfig, Stdin, WorkerMode, time_zone_to_set},
    worker_spec::ReadyWorker,
};
