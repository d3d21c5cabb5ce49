//! Saves all of a jail's files, and sets them back.

use std::{io, sync::Arc};

use anvil_jail::{FileSnapshot, WorkDir};
use anvil_policy::MB;
use tokio::task::spawn_blocking;

use super::{collect::FEW_FILES, executor::Executor};

impl Executor {
    /// The new snapshot shares the content of unchanged files with `previous`.
    pub async fn save_files(&mut self, previous: Arc<FileSnapshot>) -> io::Result<FileSnapshot> {
        let (trusts_stamps, max_bytes) = (!self.log.may_have_shared_mapping(), self.limits.disk_bytes);
        // Otherwise one run of git or pip would make each later step read all the installed packages again.
        let is_alone = self.worker.jail.tree.as_ref().is_some_and(|tree| tree.others().is_empty());
        if is_alone && self.log.forget_programs_mappings() {
            self.workspace.forget_stamps();
        }
        let save = move |work_dir: &WorkDir, max_bytes| work_dir.snapshot(&previous, trusts_stamps, max_bytes);
        // Saving this little is quicker than waking another thread to do it.
        if self.workspace.disk.sample().is_ok_and(|disk| disk.used_files <= FEW_FILES && disk.used_bytes <= MB)
            && let Ok(snapshot) = save(&self.workspace.work_dir, MB.min(max_bytes))
        {
            return Ok(snapshot);
        }
        self.while_paused(move |work_dir| save(work_dir, max_bytes)).await
    }

    pub async fn restore_files(&mut self, snapshot: Arc<FileSnapshot>) -> io::Result<()> {
        let trusts_stamps = !self.log.may_have_shared_mapping();
        let disk = self.workspace.disk.clone();
        // Without namespaces, the last count would otherwise be taken for the next step's.
        self.while_paused(move |work_dir| work_dir.restore(&snapshot, trusts_stamps).and(disk.measure().map(drop)))
            .await
    }

    /// The limits are not checked during `work`, so the jail's threads must not run.
    pub async fn while_paused<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&WorkDir) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        self.worker.set_paused(true);
        let work_dir = self.workspace.work_dir.clone();
        spawn_blocking(move || work(&work_dir)).await?
    }
}
