//! A temporary file that is written beside its target, and renamed to the target once it is complete.

use std::{
    fs::File,
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use tempfile::TempPath;

pub struct TempFile {
    pub file: File,
    /// The temporary name that the file has, or will be given just before the rename.
    path: PathBuf,
    /// `None` for a file made with `O_TMPFILE`. That has no name while it is written, so a crash leaves nothing behind.
    name: Option<TempPath>,
}

impl TempFile {
    pub fn create(directory: &Path, name: String, mode: u32) -> io::Result<Self> {
        let path = directory.join(name);
        if let Ok(file) = unnamed::create(directory, mode) {
            return Ok(Self { file, path, name: None });
        }
        let file = File::options().write(true).create_new(true).mode(mode).open(&path)?;
        Ok(Self { file, name: Some(TempPath::try_from_path(&path)?), path })
    }

    pub fn rename_to(self, target: &Path, may_replace: bool) -> io::Result<()> {
        let name = match self.name {
            Some(name) => name,
            None => unnamed::link(&self.file, &self.path).and_then(|()| TempPath::try_from_path(self.path))?,
        };
        Ok(if may_replace { name.persist(target) } else { name.persist_noclobber(target) }?)
    }
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, linkat};

    use super::*;

    pub fn create(directory: &Path, mode: u32) -> io::Result<File> {
        File::options().write(true).custom_flags(libc::O_TMPFILE).mode(mode).open(directory)
    }

    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        Ok(linkat(CWD, format!("/proc/self/fd/{}", file.as_raw_fd()), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::*;

    pub fn create(_: &Path, _: u32) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
