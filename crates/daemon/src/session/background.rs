//! Holds a session's jail to its limits between steps.

use anvil_jail::ProcessSet;

use super::interpreter::Interpreter;

impl Interpreter {
    /// Returns once the worker is alone and paused, so that there is nothing left to check.
    ///
    /// Until then, the processes that earlier steps have started go on, such as a server. This is cancel-safe.
    pub async fn wait_until_at_rest(&mut self) {
        let (executor, monitor) = (&mut self.executor, &mut self.monitor);
        let Some(tree) = executor.worker.jail.tree.clone() else { return executor.worker.set_paused(true) };
        while !tree.is_at_rest() {
            if tree.others().is_empty() {
                tree.set_paused(true);
            } else if let Some(cause) = monitor.tick(&executor.worker, executor.slot.as_ref()) {
                executor.notices.push(format!("the processes in the background were {}", cause.killed().reason));
                tree.kill(&ProcessSet::default()).await;
            }
            monitor.ticks.tick().await;
        }
    }
}
