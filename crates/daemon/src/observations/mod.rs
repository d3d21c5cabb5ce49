//! What a run was seen to do and was refused, for its result. Nothing here decides what a jail may do.

mod log;
#[cfg(target_os = "linux")]
mod proc_files;
#[cfg(target_os = "linux")]
mod programs;
mod stacks;
mod summary;
#[cfg(target_os = "linux")]
mod syscall_arguments;
#[cfg(target_os = "linux")]
mod syscall_observer;

use std::sync::Arc;

use anvil_jail::Worker;
use anvil_policy::{Limits, Rules};

use self::stacks::StackReader;
pub use self::{log::ObservationLog, summary::Observations};

/// Gives a worker its rules, and starts to observe it. Call this before any code is sent.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn observe(worker: &mut Worker, rules: &Arc<Rules>, limits: &Limits) -> Arc<ObservationLog> {
    let stacks = worker.stack_pipe.take().map(|pipe| StackReader::new(worker.process.pid, pipe, &worker.jail.layout));
    let log = Arc::new(ObservationLog::new(rules, stacks));
    #[cfg(target_os = "linux")]
    worker.set_rules(
        rules.clone(),
        Box::new(syscall_observer::DenialExplainer {
            log: log.clone(),
            rules: rules.clone(),
            worker: worker.process.pid,
            proc_files: proc_files::ProcFiles::new(limits.memory_bytes, worker.process.sample().unwrap_or_default()),
        }),
    );
    log
}
