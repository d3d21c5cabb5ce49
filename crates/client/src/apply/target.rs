//! Replaces, creates or deletes one of the user's files, all at once or not at all.

use std::{
    ffi::OsString,
    fs::{self, File, Metadata, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use anvil_policy::Fingerprint;
use nix::unistd::Uid;
use rustix::fs::{Access, XattrFlags, fgetxattr, flistxattr, fsetxattr};
use serde::{Deserialize, Serialize};

use crate::{draft::Draft, record::StoredFile};

/// Linux's limit, both for a list of attributes and for one's value.
const MAX_ATTRIBUTE_BYTES: usize = 64 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum Hindrance {
    #[error("it has changed since {0}")]
    Changed(&'static str),
    #[error("it is open in {program}; close it there, or if it is not, delete {}", lock.display())]
    Open { program: &'static str, lock: PathBuf },
    #[error("it is no longer the regular file that it was")]
    Moved,
    #[error("{} is a symbolic link, and nothing is written through one", .0.display())]
    Link(PathBuf),
    #[error("{} is in the way", .0.display())]
    InTheWay(PathBuf),
    #[error("it is read-only (mode {0:04o})")]
    ReadOnly(u32),
    #[error("it belongs to another user (uid {0})")]
    NotOwned(u32),
    #[error("cannot write in {}: {cause}", directory.display())]
    Directory { directory: PathBuf, cause: io::Error },
    #[error("the stored copy has been changed since the run")]
    Tampered,
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Rights {
    mode: u32,
    uid: u32,
    gid: u32,
}

impl Rights {
    pub fn of(file: &Metadata) -> Self {
        Self { mode: file.mode() & 0o7777, uid: file.uid(), gid: file.gid() }
    }

    pub fn without_execution(self) -> Self {
        Self { mode: self.mode & 0o666, ..self }
    }

    /// Owner and group as far as this user may, and then the mode.
    fn give_to(self, file: &File) -> io::Result<()> {
        let _ = fchown(file, Some(self.uid), Some(self.gid)).or_else(|_| fchown(file, None, Some(self.gid)));
        file.set_permissions(Permissions::from_mode(self.mode))
    }
}

/// What the file holds now. `None` if there is no such file.
pub fn content_of(target: &Path) -> Result<Option<Fingerprint>, Hindrance> {
    // Its links were resolved when the run began, so one that is there now leads somewhere that nobody chose.
    if let Some(link) = target.ancestors().find(|path| path.is_symlink()) {
        return Err(Hindrance::Link(link.to_owned()));
    }
    match target.metadata() {
        Ok(found) if found.is_file() => Ok(Some(Fingerprint::of(File::open(target)?)?)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) if error.kind() != ErrorKind::NotADirectory => Err(error.into()),
        _ => Err(Hindrance::InTheWay(nearest_existing(target).to_owned())),
    }
}

fn nearest_existing(path: &Path) -> &Path {
    path.ancestors().find(|path| path.exists()).unwrap_or(path)
}

/// A rename needs only the directory's permission, so the file's own is checked here.
pub fn check_changeable(target: &Path) -> Result<(), Hindrance> {
    let name = target.file_name().unwrap_or_default();
    for (program, before, after) in [("Excel", "~$", ""), ("LibreOffice", ".~lock.", "#")] {
        let lock = target.with_file_name(OsString::from_iter([before.as_ref(), name, after.as_ref()]));
        if lock.symlink_metadata().is_ok() {
            return Err(Hindrance::Open { program, lock });
        }
    }
    if let Ok(Rights { mode, uid, .. }) = target.metadata().map(|found| Rights::of(&found)) {
        // Only root can give the new file the old one's owner.
        if uid != Uid::effective().as_raw() && !Uid::effective().is_root() {
            return Err(Hindrance::NotOwned(uid));
        }
        if mode & 0o200 == 0 {
            return Err(Hindrance::ReadOnly(mode));
        }
    }
    let directory = nearest_existing(directory_of(target));
    rustix::fs::access(directory, Access::WRITE_OK)
        .map_err(|errno| Hindrance::Directory { directory: directory.to_owned(), cause: errno.into() })
}

fn directory_of(target: &Path) -> &Path {
    target.parent().unwrap_or(target)
}

/// One file on its way from one content to another. `None` stands for no file.
pub struct Transition<'a> {
    pub target: &'a Path,
    pub from: Option<&'a StoredFile>,
    pub to: Option<&'a StoredFile>,
    /// In place of those that the target has.
    pub rights: Option<Rights>,
    /// Completes "it has changed since".
    pub since: &'static str,
}

impl Transition<'_> {
    /// False if it has been done already.
    pub fn is_pending(&self) -> Result<bool, Hindrance> {
        let now = match content_of(self.target) {
            Err(Hindrance::Link(path) | Hindrance::InTheWay(path)) if self.from.is_some() && path == self.target => {
                return Err(Hindrance::Moved);
            }
            now => now?.map(|content| content.sha256()),
        };
        let is_now = |file: Option<&StoredFile>| now.as_ref() == file.map(|file| &file.sha256);
        match now {
            _ if is_now(self.to) => Ok(false),
            _ if is_now(self.from) => check_changeable(self.target).map(|()| true),
            None => Err(io::Error::from_raw_os_error(libc::ENOENT).into()),
            Some(_) => Err(Hindrance::Changed(self.since)),
        }
    }

    /// `open` gives the content that the target is to have.
    pub fn carry_out(&self, open: impl FnOnce(&StoredFile) -> io::Result<File>) -> Result<(), Hindrance> {
        fs::create_dir_all(directory_of(self.target))?;
        let directory = self.lock_and_remove_drafts()?;
        let draft = self.to.map(|to| self.write_draft(open(to)?, to)).transpose()?;
        if self.is_pending()? {
            match draft {
                Some(draft) => draft.put_at(self.target, self.from.is_some())?,
                None => fs::remove_file(self.target)?,
            }
        }
        // The file has been changed, also where a directory cannot be synced.
        let _ = directory.sync_all();
        Ok(())
    }

    /// Clears what a crash left. The lock keeps another apply from between the last check and the rename.
    pub fn lock_and_remove_drafts(&self) -> io::Result<File> {
        let directory = File::open(directory_of(self.target))?;
        // Not every file system has such locks.
        let _ = directory.lock();
        for file in self.from.iter().chain(&self.to) {
            let _ = fs::remove_file(self.target.with_file_name(draft_name(file)));
        }
        Ok(directory)
    }

    fn write_draft(&self, source: File, to: &StoredFile) -> Result<Draft, Hindrance> {
        let mode = if self.from.is_some() || self.rights.is_some() { 0o600 } else { 0o666 };
        let draft = Draft::create(directory_of(self.target), draft_name(to), mode)?;
        if Fingerprint::of_copy(source, &draft.file)?.sha256() != to.sha256 {
            return Err(Hindrance::Tampered);
        }
        let original = self.from.map(|_| File::open(self.target)).transpose()?;
        let found = original.as_ref().map(File::metadata).transpose()?;
        original.iter().for_each(|original| copy_attributes(original, &draft.file));
        self.rights.or(found.as_ref().map(Rights::of)).map_or(Ok(()), |rights| rights.give_to(&draft.file))?;
        draft.file.sync_all()?;
        Ok(draft)
    }
}

/// Always the same, so that the next try finds it.
fn draft_name(content: &StoredFile) -> String {
    format!(".anvil-{:.16}.tmp", content.sha256)
}

/// Extended attributes, ACLs among them, as far as this user may.
fn copy_attributes(original: &File, copy: &File) {
    let (mut names, mut value) = (vec![0u8; MAX_ATTRIBUTE_BYTES], vec![0u8; MAX_ATTRIBUTE_BYTES]);
    let length = flistxattr(original, &mut names[..]).unwrap_or_default();
    for name in names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        let length = fgetxattr(original, name, &mut value[..]);
        let _ = length.and_then(|length| fsetxattr(copy, name, &value[..length], XattrFlags::empty()));
    }
}
