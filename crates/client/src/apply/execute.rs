//! Makes the changes that a person has approved, and undoes them. The run's journal records each step.

use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    path::Path,
};

use anvil_policy::Fingerprint;

use super::target::FileTransition;
use crate::{
    ClientError,
    error::ChangeError,
    store::{
        CODE, ChangeState, FileChange, Journal, ModeAndOwner, RECORD, Store, StoredFile, StoredRun, open_verified,
    },
};

#[derive(Clone, Copy)]
enum Direction {
    Apply,
    Undo,
}

impl Direction {
    fn transition(self, change: &FileChange) -> FileTransition<'_> {
        match self {
            Self::Apply => FileTransition {
                target: &change.target,
                from: change.input.as_ref(),
                to: change.output.as_ref(),
                mode_and_owner: change.mode_and_owner.map(ModeAndOwner::non_executable),
                since: "the run read it; run the script again",
            },
            Self::Undo => FileTransition {
                target: &change.target,
                from: change.output.as_ref(),
                to: change.input.as_ref(),
                mode_and_owner: change.mode_and_owner,
                since: if change.input.is_none() { "it was created" } else { "it was replaced or deleted" },
            },
        }
    }

    /// The changes that are still to be made. Fails if any one of them cannot be made.
    fn pending<'a>(self, changes: impl Iterator<Item = &'a FileChange>) -> Result<Vec<FileChange>, ClientError> {
        let mut pending = Vec::new();
        for change in changes {
            if self.transition(change).is_pending().map_err(|cause| not_changed(change, cause))? {
                pending.push(change.clone());
            }
        }
        Ok(pending)
    }

    fn describe(self, change: &FileChange) -> String {
        let verb = match (self, &change.input, &change.output) {
            (Self::Apply, None, _) => "created",
            (Self::Apply, _, None) | (Self::Undo, None, _) => "deleted",
            (Self::Apply, ..) => "replaced",
            (Self::Undo, ..) => "restored",
        };
        format!("{verb} {}", change.target.display())
    }
}

fn not_changed(change: &FileChange, cause: ChangeError) -> ClientError {
    ClientError::NotChanged { path: change.target.clone(), cause }
}

/// Whether any change is still to be made. It fails where `apply` would, so call it before asking for approval.
pub fn has_pending_changes(changes: &[FileChange]) -> Result<bool, ClientError> {
    Ok(!Direction::Apply.pending(changes.iter())?.is_empty())
}

impl StoredRun {
    /// Makes changes that a person has approved. `on_changed` gets a line for each file, such as "replaced /a/b.csv".
    ///
    /// All files are checked, and their originals are backed up, before the first one is changed.
    pub fn apply(&self, changes: &[FileChange], on_changed: impl FnMut(String)) -> Result<(), ClientError> {
        let (_lock, mut journal) = self.lock_journal()?;
        let pending = Direction::Apply.pending(changes.iter())?;
        for change in &pending {
            if let Some(original) = &change.input {
                self.back_up(original, &change.target).map_err(|cause| not_changed(change, cause))?;
            }
            let missing_directories = change.target.ancestors().skip(1).take_while(|path| !path.exists());
            journal.directories.extend(missing_directories.map(Path::to_owned));
        }
        journal.directories.sort();
        journal.directories.dedup();
        let targets: HashSet<_> = pending.iter().map(|change| &change.target).collect();
        journal.files.retain(|earlier| !targets.contains(&earlier.target));
        journal.files.extend(pending.iter().cloned());
        self.execute(Direction::Apply, journal, &pending, on_changed)
    }

    /// Undoes the changes that are in effect, last first. `on_changed` is as for `apply`.
    pub fn undo(&self, on_changed: impl FnMut(String)) -> Result<(), ClientError> {
        let (_lock, mut journal) = self.lock_journal()?;
        if journal.done().next().is_none() {
            self.finish_journal(&journal)?;
            return Err(ClientError::NotApplied(self.record.run_id.clone()));
        }
        let pending = Direction::Undo.pending(journal.done().rev())?;
        // A file that is not pending already has its old content. `execute` marks the others.
        for change in &mut journal.files {
            change.state = ChangeState::NotDone;
        }
        self.execute(Direction::Undo, journal, &pending, on_changed)
    }

    /// Allows one apply or undo of a run at a time, since a second would overwrite the first one's journal. Also
    /// removes the temporary files of an earlier one that crashed.
    fn lock_journal(&self) -> Result<(File, Journal), ClientError> {
        // Saving replaces the journal's file, so the lock is taken on a file that stays.
        let path = self.directory.path.join(CODE);
        let lock = File::options().append(true).open(&path).map_err(|cause| ClientError::Stored { path, cause })?;
        // Not every file system has such locks.
        let _ = lock.lock();
        let journal = self.journal()?;
        for change in &journal.files {
            let _ = Direction::Apply.transition(change).lock_and_remove_temp_files();
        }
        Ok((lock, journal))
    }

    /// Makes the changes in order, and stops at the first failure. The journal is saved before and after.
    fn execute(
        &self,
        direction: Direction,
        mut journal: Journal,
        pending: &[FileChange],
        mut on_changed: impl FnMut(String),
    ) -> Result<(), ClientError> {
        journal.mark(pending, ChangeState::InDoubt);
        self.save_journal(&journal)?;
        let open = |file: &StoredFile| match direction {
            Direction::Apply => self.open_stored_output(file),
            Direction::Undo => self.open_original(file),
        };
        let mut executed = Ok(());
        let mut count = 0;
        for change in pending {
            if let Err(cause) = direction.transition(change).execute(open) {
                executed = Err(not_changed(change, cause));
                break;
            }
            count += 1;
            on_changed(direction.describe(change));
        }
        let (changed, unchanged) = match direction {
            Direction::Apply => (ChangeState::Done, ChangeState::NotDone),
            Direction::Undo => (ChangeState::NotDone, ChangeState::Done),
        };
        journal.mark(&pending[..count], changed);
        journal.mark(&pending[count..], unchanged);
        let saved = self.finish_journal(&journal);
        executed.and(saved)
    }

    /// Removes the directories that `apply` created and that are now empty, and saves the journal.
    fn finish_journal(&self, journal: &Journal) -> Result<(), ClientError> {
        for directory in journal.directories.iter().rev() {
            let _ = fs::remove_dir(directory);
        }
        self.save_journal(journal)
    }

    /// Makes sure that the store has a copy of `original` that survives a power cut, since that is about to become
    /// the only copy. If the store has none, the file is copied from `target`.
    fn back_up(&self, original: &StoredFile, target: &Path) -> Result<(), ChangeError> {
        let store = Store::containing(self);
        let path = self.original_path(original);
        if open_verified(&path, &original.sha256).is_err() {
            let directory = path.parent().unwrap_or(&path);
            fs::create_dir_all(directory)?;
            let copy = tempfile::NamedTempFile::new_in(directory)?;
            if Fingerprint::of_copy(File::open(target)?, copy.as_file())?.sha256() != original.sha256 {
                return Err(ChangeError::Changed("it was shown"));
            }
            copy.persist(&path).map_err(io::Error::from)?;
            store.forget_usage();
        }
        // `undo` needs the copy, each directory that leads to it, and the record.
        let record = self.directory.path.join(RECORD);
        for needed in path.ancestors().take_while(|path| path.starts_with(&store.root)).chain([record.as_path()]) {
            File::open(needed)?.sync_all()?;
        }
        Ok(())
    }
}
