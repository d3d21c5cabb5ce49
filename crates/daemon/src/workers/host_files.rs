//! Notices when the host's files are no longer those that a template mounted and imported, as after `apt upgrade`.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anvil_guest::Interpreter;

const PACKAGE_DIRECTORIES: [&str; 2] = ["site-packages", "dist-packages"];

/// Its device, number and time of birth. The number alone may be given to the next file of that name.
type Inode = (u64, u64, Option<SystemTime>);

pub struct HostFiles {
    /// A mount, like a Landlock rule, stays with a file that has been replaced by another of its name.
    inodes: Vec<(PathBuf, Option<Inode>)>,
    /// A template would otherwise mix the modules that it has with those of another version.
    packages: Vec<(PathBuf, Option<SystemTime>)>,
}

impl HostFiles {
    pub fn as_they_are(interpreter: &Interpreter, read_only: &[PathBuf]) -> Self {
        let mounted = interpreter.readable.iter().chain(&interpreter.listable).chain(read_only);
        let is_of_packages = |path: &&PathBuf| PACKAGE_DIRECTORIES.iter().any(|name| path.ends_with(name));
        let packages = interpreter.import_path.iter().filter(is_of_packages);
        let mut inodes = Vec::from_iter(mounted.map(|path| (path.clone(), inode(path))));
        inodes.sort();
        inodes.dedup();
        Self { inodes, packages: packages.map(|path| (path.clone(), modified(path))).collect() }
    }

    /// One that has been replaced, created or deleted since, if any has.
    pub fn changed(&self) -> Option<&Path> {
        let replaced = self.inodes.iter().filter(|(path, then)| inode(path) != *then).map(|(path, _)| path);
        let upgraded = self.packages.iter().filter(|(path, then)| modified(path) != *then).map(|(path, _)| path);
        replaced.chain(upgraded).next().map(PathBuf::as_path)
    }
}

fn inode(path: &Path) -> Option<Inode> {
    path.metadata().ok().map(|found| (found.dev(), found.ino(), found.created().ok()))
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|found| found.modified()).ok()
}
