//! Notices when the host's files are no longer those that a template mounted and imported, as after `apt upgrade`.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anvil_guest::Interpreter;

const PACKAGE_DIRECTORIES: [&str; 2] = ["site-packages", "dist-packages"];

/// A file's device, inode number and creation time. The number alone is not enough, because a new file may reuse it.
type Inode = (u64, u64, Option<SystemTime>);

pub struct HostFiles {
    /// When a file is replaced, a mount or a Landlock rule keeps referring to the old one.
    inodes: Vec<(PathBuf, Option<Inode>)>,
    /// The mtime of each package directory. After an upgrade, a template would mix modules of two versions.
    packages: Vec<(PathBuf, Option<SystemTime>)>,
}

impl HostFiles {
    pub fn snapshot(interpreter: &Interpreter, read_only: &[PathBuf]) -> Self {
        let mounted = interpreter.readable.iter().chain(&interpreter.listable).chain(read_only);
        let is_package_directory = |path: &&PathBuf| PACKAGE_DIRECTORIES.iter().any(|name| path.ends_with(name));
        let packages = interpreter.import_path.iter().filter(is_package_directory);
        let mut inodes = Vec::from_iter(mounted.map(|path| (path.clone(), inode(path))));
        inodes.sort();
        inodes.dedup();
        Self { inodes, packages: packages.map(|path| (path.clone(), modified(path))).collect() }
    }

    /// A path that has been replaced, created or deleted since the snapshot, if there is one.
    pub fn first_changed(&self) -> Option<&Path> {
        let replaced = self.inodes.iter().filter(|(path, before)| inode(path) != *before).map(|(path, _)| path);
        let upgraded = self.packages.iter().filter(|(path, before)| modified(path) != *before).map(|(path, _)| path);
        replaced.chain(upgraded).next().map(PathBuf::as_path)
    }
}

fn inode(path: &Path) -> Option<Inode> {
    path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino(), metadata.created().ok()))
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|metadata| metadata.modified()).ok()
}
