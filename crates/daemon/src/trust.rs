//! A system daemon runs no interpreter, and obeys no file, that someone other than root could have written.

use std::{
    collections::BTreeSet,
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anvil_guest::{Interpreter, Startup};
use anvil_policy::{Config, Profile};
use walkdir::WalkDir;

const CODE_EXTENSIONS: [&str; 7] = ["dylib", "egg", "pth", "py", "pyc", "so", "zip"];

#[derive(Debug, thiserror::Error)]
#[error("{} can be changed by a user other than root, so a daemon that serves others will not use it", .0.display())]
pub struct Untrusted(PathBuf);

pub fn check_policy(config: &Config, profiles: &[Arc<Profile>]) -> Result<(), Untrusted> {
    let files = profiles.iter().flat_map(|profile| &profile.file);
    config.file.iter().chain(&config.profiles).chain(files).try_for_each(|path| check_path(path))
}

/// What the interpreter loads before it runs any code of Anvil's.
pub fn check_startup(python: &Path) -> Result<(), Untrusted> {
    // If there is none, running it says so.
    let Ok(python) = which::which(python) else { return Ok(()) };
    let Startup { files, libraries } = Startup::of(&python);
    files.iter().try_for_each(|path| check_path(path))?;
    check_code(libraries)
}

/// All that the interpreter has said it uses, which for a wrapper script is known only then.
pub fn check_installation(python: &Path, interpreter: &Interpreter) -> Result<(), Untrusted> {
    let named = which::which(python).ok();
    interpreter.readable.iter().chain(&interpreter.listable).chain(&named).try_for_each(|path| check_path(path))?;
    check_code(interpreter.import_path.iter().cloned().collect())
}

/// The directories, and the code that they hold.
fn check_code(directories: BTreeSet<PathBuf>) -> Result<(), Untrusted> {
    let is_within_another = |path: &Path| path.ancestors().skip(1).any(|above| directories.contains(above));
    directories.iter().try_for_each(|directory| check_path(directory))?;
    for entry in directories.iter().filter(|path| !is_within_another(path)).flat_map(WalkDir::new).flatten() {
        let (path, is_link) = (entry.path(), entry.path_is_symlink());
        let is_code = path.extension().is_some_and(|own| CODE_EXTENSIONS.iter().any(|code| own == *code));
        if is_link && (is_code || path.is_dir()) {
            check_path(path)?;
        } else if (is_code || entry.file_type().is_dir()) && path.metadata().is_ok_and(|found| is_open(&found)) {
            return Err(Untrusted(path.to_owned()));
        }
    }
    Ok(())
}

/// The path, and each directory and link on the way to it.
fn check_path(path: &Path) -> Result<(), Untrusted> {
    for spelling in [path.to_owned()].into_iter().chain(path.canonicalize()) {
        let mut holds_it = false;
        for place in spelling.ancestors() {
            let (Ok(found), Ok(link)) = (place.metadata(), place.symlink_metadata()) else { continue };
            // Others may add to a sticky directory such as /tmp, but cannot replace what root has put there.
            let is_protected = holds_it && found.uid() == 0 && found.mode() & 0o1000 != 0;
            if link.uid() != 0 || (is_open(&found) && !is_protected) {
                return Err(Untrusted(place.to_owned()));
            }
            holds_it = true;
        }
    }
    Ok(())
}

fn is_open(found: &Metadata) -> bool {
    found.uid() != 0 || found.mode() & if found.gid() == 0 { 0o002 } else { 0o022 } != 0
}
