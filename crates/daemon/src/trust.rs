//! Checks that only root could have written the interpreter and the configuration of a daemon that root runs for others.

use std::{
    collections::BTreeSet,
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anvil_guest::{Interpreter, StartupPaths};
use anvil_policy::{Config, Profile};
use walkdir::WalkDir;

use crate::error::ServeError;

const CODE_EXTENSIONS: [&str; 7] = ["dylib", "egg", "pth", "py", "pyc", "so", "zip"];

pub fn check_policy(config: &Config, profiles: &[Arc<Profile>]) -> Result<(), ServeError> {
    let files = profiles.iter().flat_map(|profile| &profile.file);
    config.file.iter().chain(&config.profiles).chain(files).try_for_each(|path| check_path(path))
}

/// Checks the files that the interpreter loads as it starts. Call this before the interpreter is first run.
pub fn check_startup(python: &Path) -> Result<(), ServeError> {
    // If there is no such program, the attempt to run it reports that.
    let Ok(python) = which::which(python) else { return Ok(()) };
    let StartupPaths { files, libraries } = StartupPaths::of(&python);
    files.iter().try_for_each(|path| check_path(path))?;
    check_code(libraries)
}

/// Checks every path that the interpreter has reported. Behind a wrapper script, these are not known any earlier.
pub fn check_installation(python: &Path, interpreter: &Interpreter) -> Result<(), ServeError> {
    let named = which::which(python).ok();
    interpreter.readable.iter().chain(&interpreter.listable).chain(&named).try_for_each(|path| check_path(path))?;
    check_code(interpreter.import_path.iter().cloned().collect())
}

/// Checks the directories, and all the code in them.
fn check_code(directories: BTreeSet<PathBuf>) -> Result<(), ServeError> {
    let is_within_another = |path: &Path| path.ancestors().skip(1).any(|above| directories.contains(above));
    directories.iter().try_for_each(|directory| check_path(directory))?;
    for entry in directories.iter().filter(|path| !is_within_another(path)).flat_map(WalkDir::new).flatten() {
        let (path, is_link) = (entry.path(), entry.path_is_symlink());
        let is_code = path.extension().is_some_and(|own| CODE_EXTENSIONS.iter().any(|code| own == *code));
        if is_link && (is_code || path.is_dir()) {
            check_path(path)?;
        } else if (is_code || entry.file_type().is_dir())
            && path.metadata().is_ok_and(|metadata| others_can_write(&metadata))
        {
            return Err(ServeError::Untrusted(path.to_owned()));
        }
    }
    Ok(())
}

/// Checks the path, and each directory and link on the way to it.
fn check_path(path: &Path) -> Result<(), ServeError> {
    for spelling in [path.to_owned()].into_iter().chain(path.canonicalize()) {
        let mut is_parent = false;
        for ancestor in spelling.ancestors() {
            let (Ok(metadata), Ok(link)) = (ancestor.metadata(), ancestor.symlink_metadata()) else { continue };
            // Others may add to a sticky directory such as /tmp, but cannot replace what root has put there.
            let is_protected = is_parent && metadata.uid() == 0 && metadata.mode() & 0o1000 != 0;
            if link.uid() != 0 || (others_can_write(&metadata) && !is_protected) {
                return Err(ServeError::Untrusted(ancestor.to_owned()));
            }
            is_parent = true;
        }
    }
    Ok(())
}

fn others_can_write(metadata: &Metadata) -> bool {
    metadata.uid() != 0 || metadata.mode() & if metadata.gid() == 0 { 0o002 } else { 0o022 } != 0
}
