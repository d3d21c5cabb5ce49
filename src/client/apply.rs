//! Carries out an approval, and takes it back.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use super::{
    ClientError,
    record::{self, Replacement, StoredFile},
    replace::{Hindrance, inspect, replace},
    review::open_unchanged,
    store::{APPLIED, ORIGINALS, OUTPUTS, StoredRun},
};

#[derive(Clone, Copy)]
enum Direction {
    Apply,
    Undo,
}

impl Direction {
    /// What the user's file must hold, what it is to hold, and the part of the store where that is.
    fn ends(self, replacement: &Replacement) -> (&StoredFile, &StoredFile, &'static str) {
        match self {
            Self::Apply => (&replacement.input, &replacement.output, OUTPUTS),
            Self::Undo => (&replacement.output, &replacement.input, ORIGINALS),
        }
    }

    fn since(self) -> &'static str {
        match self {
            Self::Apply => "the run read it; run the script again",
            Self::Undo => "it was replaced",
        }
    }

    /// Those that are still to do. One that cannot be done stops all.
    fn pending(self, replacements: &[Replacement]) -> Result<Vec<&Replacement>, ClientError> {
        let mut pending = Vec::new();
        for replacement in replacements {
            let (from, to, _) = self.ends(replacement);
            match inspect(&replacement.target).map_err(|cause| hindered(replacement, cause))? {
                now if now == to.sha256 => {}
                now if now == from.sha256 => pending.push(replacement),
                _ => return Err(hindered(replacement, Hindrance::Changed(self.since()))),
            }
        }
        Ok(pending)
    }
}

fn hindered(replacement: &Replacement, cause: Hindrance) -> ClientError {
    ClientError::NotReplaced { path: replacement.target.clone(), cause }
}

/// Fails as `apply` would, so that nobody is asked in vain. Gives those that have not been applied yet.
pub fn still_to_apply(replacements: &[Replacement]) -> Result<Vec<&Replacement>, ClientError> {
    Direction::Apply.pending(replacements)
}

impl StoredRun {
    /// Only for replacements whose diff a person has approved. `done` hears of each file as it is replaced.
    pub fn apply(&self, replacements: &[Replacement], done: impl FnMut(&Path)) -> Result<(), ClientError> {
        let (pending, mut applied) = (still_to_apply(replacements)?, self.applied()?);
        for replacement in &pending {
            self.secure_original(&replacement.input).map_err(|cause| hindered(replacement, cause))?;
        }
        applied.files.retain(|earlier| pending.iter().all(|replacement| replacement.target != earlier.target));
        applied.files.extend(pending.iter().copied().cloned());
        let path = self.entry.path.join(APPLIED);
        record::save(&path, &applied, true).map_err(|cause| ClientError::Output { path, cause })?;
        self.replace_all(Direction::Apply, &pending, done)
    }

    pub fn undo(&self, done: impl FnMut(&Path)) -> Result<(), ClientError> {
        let applied = self.applied()?;
        if applied.files.is_empty() {
            return Err(ClientError::NotApplied(self.record.run_id.clone()));
        }
        self.replace_all(Direction::Undo, &Direction::Undo.pending(&applied.files)?, done)?;
        let path = self.entry.path.join(APPLIED);
        fs::remove_file(&path).map_err(|cause| ClientError::Output { path, cause })
    }

    fn replace_all(
        &self,
        direction: Direction,
        pending: &[&Replacement],
        mut done: impl FnMut(&Path),
    ) -> Result<(), ClientError> {
        for replacement in pending {
            let (from, to, part) = direction.ends(replacement);
            let (target, source) = (&replacement.target, self.entry.file(part, &to.name));
            replace((target, &from.sha256), (&source, &to.sha256), direction.since())
                .map_err(|cause| hindered(replacement, cause))?;
            done(target);
        }
        Ok(())
    }

    /// It is about to become the only copy.
    fn secure_original(&self, original: &StoredFile) -> Result<(), Hindrance> {
        let path = self.entry.file(ORIGINALS, &original.name);
        open_unchanged(&path, &original.sha256)?;
        let store = self.entry.path.parent().unwrap_or(&self.entry.path);
        let record = self.entry.path.join(super::store::RECORD);
        let mut needed = path.ancestors().take_while(|path| path.starts_with(store)).chain([record.as_path()]);
        Ok(needed.try_for_each(|path| -> io::Result<()> { File::open(path)?.sync_all() })?)
    }
}
