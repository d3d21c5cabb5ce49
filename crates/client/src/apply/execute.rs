//! Carries out an approval, and takes it back.

use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    path::Path,
};

use anvil_policy::Fingerprint;

use crate::{
    ClientError,
    journal::{FileChange, Journal, State},
    record::StoredFile,
    store::{APPLIED, CODE, RECORD, StoredRun, open_unchanged},
    target::{Hindrance, Rights, Transition},
};

#[derive(Clone, Copy)]
enum Direction {
    Apply,
    Undo,
}

impl Direction {
    fn transition(self, change: &FileChange) -> Transition<'_> {
        let (target, input, output) = (&*change.target, change.input.as_ref(), change.output.as_ref());
        match self {
            Self::Apply => {
                let rights = change.rights.map(Rights::without_execution);
                Transition { target, from: input, to: output, rights, since: "the run read it; run the script again" }
            }
            Self::Undo => {
                let since = if input.is_none() { "it was created" } else { "it was replaced or deleted" };
                Transition { target, from: output, to: input, rights: change.rights, since }
            }
        }
    }

    /// Those that are still to do. One that cannot be done stops all.
    fn pending<'a>(self, changes: impl Iterator<Item = &'a FileChange>) -> Result<Vec<FileChange>, ClientError> {
        let mut pending = Vec::new();
        for change in changes {
            if self.transition(change).is_pending().map_err(|cause| hindered(change, cause))? {
                pending.push(change.clone());
            }
        }
        Ok(pending)
    }

    fn report(self, change: &FileChange) -> String {
        let verb = match (self, &change.input, &change.output) {
            (Self::Apply, None, _) => "created",
            (Self::Apply, _, None) | (Self::Undo, None, _) => "deleted",
            (Self::Apply, ..) => "replaced",
            (Self::Undo, ..) => "restored",
        };
        format!("{verb} {}", change.target.display())
    }
}

fn hindered(change: &FileChange, cause: Hindrance) -> ClientError {
    ClientError::NotChanged { path: change.target.clone(), cause }
}

/// Fails as `apply` would, so that nobody is asked in vain.
pub fn is_still_to_apply(changes: &[FileChange]) -> Result<bool, ClientError> {
    Ok(!Direction::Apply.pending(changes.iter())?.is_empty())
}

impl StoredRun {
    /// Only for changes that a person has approved. `done` gets a line for each file as it is changed.
    pub fn apply(&self, changes: &[FileChange], done: impl FnMut(String)) -> Result<(), ClientError> {
        let (_lock, mut journal) = self.lock_journal()?;
        let pending = Direction::Apply.pending(changes.iter())?;
        for change in &pending {
            let secured = change.input.iter().try_for_each(|original| self.secure_original(original, &change.target));
            secured.map_err(|cause| hindered(change, cause))?;
            let missing = Vec::from_iter(change.target.ancestors().skip(1).take_while(|path| !path.exists()));
            journal.directories.extend(missing.into_iter().map(Path::to_owned));
        }
        journal.directories.sort();
        journal.directories.dedup();
        let targets: HashSet<_> = pending.iter().map(|change| &change.target).collect();
        journal.files.retain(|earlier| !targets.contains(&earlier.target));
        journal.files.extend(pending.iter().cloned());
        self.carry_out(Direction::Apply, journal, &pending, done)
    }

    pub fn undo(&self, done: impl FnMut(String)) -> Result<(), ClientError> {
        let (_lock, mut journal) = self.lock_journal()?;
        if journal.done().next().is_none() {
            self.close(&journal)?;
            return Err(ClientError::NotApplied(self.record.run_id.clone()));
        }
        let pending = Direction::Undo.pending(journal.done().rev())?;
        journal.files.iter_mut().for_each(|change| change.state = State::NotDone);
        self.carry_out(Direction::Undo, journal, &pending, done)
    }

    /// One apply or undo of a run at a time, or the second would write over the first one's journal.
    fn lock_journal(&self) -> Result<(File, Journal), ClientError> {
        let path = self.entry.path.join(CODE);
        let lock = File::options().append(true).open(&path).map_err(|cause| ClientError::Stored { path, cause })?;
        // Not every file system has such locks.
        let _ = lock.lock();
        let journal = self.journal()?;
        journal.files.iter().for_each(|change| drop(Direction::Apply.transition(change).lock_and_remove_drafts()));
        Ok((lock, journal))
    }

    fn carry_out(
        &self,
        direction: Direction,
        mut journal: Journal,
        pending: &[FileChange],
        mut done: impl FnMut(String),
    ) -> Result<(), ClientError> {
        journal.mark(pending, State::InDoubt);
        journal.save(&self.entry.path.join(APPLIED))?;
        let mut count = 0;
        let carried_out = pending.iter().try_for_each(|change| {
            let open = |file: &StoredFile| match direction {
                Direction::Apply => self.open_stored_output(file),
                Direction::Undo => self.open_original(file),
            };
            direction.transition(change).carry_out(open).map_err(|cause| hindered(change, cause))?;
            count += 1;
            done(direction.report(change));
            Ok(())
        });
        let (changed, unchanged) = match direction {
            Direction::Apply => (State::Done, State::NotDone),
            Direction::Undo => (State::NotDone, State::Done),
        };
        journal.mark(&pending[..count], changed);
        journal.mark(&pending[count..], unchanged);
        let closed = self.close(&journal);
        carried_out.and(closed)
    }

    /// Removes the directories that were made for files which are not there, and saves the journal.
    fn close(&self, journal: &Journal) -> Result<(), ClientError> {
        journal.directories.iter().rev().for_each(|directory| drop(fs::remove_dir(directory)));
        journal.save(&self.entry.path.join(APPLIED))
    }

    /// It is about to become the only copy. If the store lacks it, it is taken from `target`.
    fn secure_original(&self, original: &StoredFile, target: &Path) -> Result<(), Hindrance> {
        let path = self.original_path(original);
        let directory = path.parent().unwrap_or(&path);
        if open_unchanged(&path, &original.sha256).is_err() {
            fs::create_dir_all(directory)?;
            let copy = tempfile::NamedTempFile::new_in(directory)?;
            if Fingerprint::of_copy(File::open(target)?, copy.as_file())?.sha256() != original.sha256 {
                return Err(Hindrance::Changed("it was shown"));
            }
            copy.persist(&path).map_err(io::Error::from)?;
            self.entry.store().forget_usage();
        }
        let (store, record) = (self.entry.store().root, self.entry.path.join(RECORD));
        let mut needed = path.ancestors().take_while(|path| path.starts_with(&store)).chain([record.as_path()]);
        Ok(needed.try_for_each(|path| File::open(path)?.sync_all())?)
    }
}
