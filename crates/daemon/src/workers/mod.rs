//! Keeps workers waiting in their jails, so that a request does not wait for one to be built.
//!
//! Each profile has a `WorkerFactory`, which on Linux forks workers from a template. Each caller has a [`Pool`] of
//! waiting workers for each profile that it has used.

mod factory;
mod font_cache;
mod host;
mod host_files;
mod pool;
mod pools;
mod run_config;
#[cfg(target_os = "linux")]
mod template;
mod worker_spec;

pub use self::{
    host::Host,
    pool::Pool,
    pools::Pools,
    run_config::{CodeMessage, CodeOptions, RunConfig, Stdin, WorkerMode},
    worker_spec::ReadyWorker,
};
