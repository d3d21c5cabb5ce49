//! Brings back what a run created or changed. All of it is hostile: names, kinds, modes and sizes.

use std::{
    collections::BTreeSet,
    io::{self, Read},
    os::fd::{AsFd, BorrowedFd},
    time::{Duration, SystemTime},
};

use anvil_jail::open_subdirectory;
use anvil_policy::{Fingerprint, RelativePath};
use anvil_protocol::{
    LeftOut, PIECE_BYTES,
    mirrors::{Artifact, Change},
};
use bytes::Bytes;
use rustix::fs::{AtFlags, Dir, FileType, Stat, fstat, statat};

use super::workspace::{KnownFile, Stamp, Workspace};
use crate::supervisor::RunError;

/// Longer than a tick of the kernel's clock, within which a second change would leave a file's stamp as it was.
const SETTLING_TIME: Duration = Duration::from_millis(20);
/// So few are listed sooner than another thread is woken to do it.
const FEW_FILES: u64 = 64;
/// Fewer are read again sooner than they settle.
const LARGE_INPUT_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Collected {
    pub artifacts: Vec<Artifact>,
    pub deleted: Vec<String>,
    pub left_out: Vec<LeftOut>,
    /// Holes or hard links made the files larger than the disk that holds them.
    pub is_past_disk_limit: bool,
}

struct Found {
    path: RelativePath,
    size: u64,
    is_larger_than_stored: bool,
    stamp: Stamp,
}

/// Takes each piece of each artifact. Only a file's first piece has its path.
type Deliver<'a> = &'a mut dyn FnMut(Option<RelativePath>, Bytes) -> Result<(), RunError>;

/// Lets their stamps show afterwards that they have not changed. No code may have run yet.
pub async fn stamp_large_inputs(workspace: &mut Workspace) {
    if !workspace.files.values().any(|file| file.content.size >= LARGE_INPUT_BYTES) {
        return;
    }
    tokio::time::sleep(SETTLING_TIME).await;
    let _ids = workspace.user.for_files();
    for (path, file) in workspace.files.iter_mut().filter(|(_, file)| file.content.size >= LARGE_INPUT_BYTES) {
        let stat =
            anvil_jail::open_beneath(workspace.directory.as_fd(), &path).ok().and_then(|opened| fstat(opened).ok());
        file.stamp = stat.as_ref().map(stamp);
    }
}

fn stamp(stat: &Stat) -> Stamp {
    (stat.st_ino, Duration::new(stat.st_ctime as u64, stat.st_ctime_nsec as u32))
}

/// True if a quick look shows that there is nothing to collect.
pub fn is_untouched(workspace: &Workspace) -> bool {
    let _ids = workspace.user.for_files();
    let (mut collected, mut files) = (Collected::default(), Vec::new());
    workspace.disk.sample().is_ok_and(|disk| disk.used_files <= FEW_FILES)
        && collected.list(workspace.directory.as_fd(), "", &mut files).is_ok()
        && collected.left_out.is_empty()
        && files.len() == workspace.files.len()
        && files.iter().all(|file| file.is_known(workspace))
}

pub fn collect(workspace: &mut Workspace, deliver: Deliver) -> Result<Collected, RunError> {
    let _ids = workspace.user.for_files();
    let (mut collected, mut files) = (Collected::default(), Vec::new());
    if let Err(error) = collected.list(workspace.directory.as_fd(), "", &mut files) {
        collected.leave_out(".", unreadable(&error));
    }
    files.sort_by(|one, other| one.path.cmp(&other.path));
    collected.note_deleted(workspace, &files);
    let total_bytes = files.iter().fold(0u64, |total, file| total.saturating_add(file.size));
    collected.is_past_disk_limit = total_bytes > workspace.limits.disk_bytes;
    for file in files {
        if file.is_known(workspace) {
            continue;
        }
        if collected.is_past_disk_limit && file.is_larger_than_stored {
            collected.leave_out(file.path.as_str(), "it is sparse or hard-linked, past the disk limit".to_owned());
            continue;
        }
        match bring_back(workspace, &file, deliver) {
            Ok(artifact) => collected.artifacts.extend(artifact),
            Err(Failure::Read(error)) => collected.leave_out(file.path.as_str(), unreadable(&error)),
            Err(Failure::Deliver(error)) => return Err(error),
        }
    }
    collected.left_out.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(collected)
}

impl Found {
    fn is_known(&self, workspace: &Workspace) -> bool {
        workspace.files.get(&self.path).is_some_and(|known| known.stamp == Some(self.stamp))
    }
}

impl Collected {
    /// The depth is bounded, because `RelativePath` bounds the number of parts.
    fn list(&mut self, directory: BorrowedFd, prefix: &str, files: &mut Vec<Found>) -> io::Result<()> {
        for entry in Dir::read_from(directory)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy();
            if name == "." || name == ".." {
                continue;
            }
            let shown = format!("{prefix}{name}");
            let listed = match (entry.file_name().to_str(), RelativePath::new(&shown)) {
                (Ok(name), Ok(path)) => self.list_entry(directory, name, path, files),
                (Err(_), _) => Err("its name is not UTF-8".to_owned()),
                (_, Err(_)) => Err("its path is longer than 1024 bytes or deeper than 32 parts".to_owned()),
            };
            if let Err(reason) = listed {
                self.leave_out(&shown, reason);
            }
        }
        Ok(())
    }

    fn list_entry(
        &mut self,
        at: BorrowedFd,
        name: &str,
        path: RelativePath,
        files: &mut Vec<Found>,
    ) -> Result<(), String> {
        let stat = statat(at, name, AtFlags::SYMLINK_NOFOLLOW).map_err(|errno| unreadable(&errno.into()))?;
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => {
                let is_larger_than_stored = stat.st_nlink > 1 || stat.st_size > stat.st_blocks * 512;
                files.push(Found { path, size: stat.st_size as u64, is_larger_than_stored, stamp: stamp(&stat) });
                Ok(())
            }
            FileType::Directory => open_subdirectory(at, name)
                .and_then(|directory| self.list(directory.as_fd(), &format!("{path}/"), files))
                .map_err(|error| unreadable(&error)),
            FileType::Symlink => Err("it is a symbolic link".to_owned()),
            FileType::Fifo => Err("it is a FIFO".to_owned()),
            _ => Err("it is not a regular file".to_owned()),
        }
    }

    fn note_deleted(&mut self, workspace: &mut Workspace, files: &[Found]) {
        let present: BTreeSet<_> = files.iter().map(|file| &file.path).collect();
        let hidden: BTreeSet<_> = self.left_out.iter().map(|entry| entry.path.as_str()).collect();
        // An input below a directory that could not be read may well be there still.
        let may_remain = |path: &str| {
            hidden.contains(".")
                || hidden.contains(path)
                || path.match_indices('/').any(|(end, _)| hidden.contains(&path[..end]))
        };
        let missing = workspace.files.extract_if(.., |path, _| !present.contains(path) && !may_remain(path.as_str()));
        self.deleted = missing.map(|(path, _)| path.to_string()).collect();
    }

    fn leave_out(&mut self, path: &str, reason: String) {
        self.left_out.push(LeftOut { path: path.to_owned(), reason });
    }
}

enum Failure {
    Read(io::Error),
    Deliver(RunError),
}

fn bring_back(workspace: &mut Workspace, file: &Found, deliver: Deliver) -> Result<Option<Artifact>, Failure> {
    let has_settled = SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now > file.stamp.1 + SETTLING_TIME);
    let known = workspace.files.get(&file.path).map(|known| &known.content);
    let (content, artifact) = if let Some(known) = known.filter(|known| known.size == file.size)
        && read(workspace, file, &mut |_, _| Ok(()))?.sha256() == known.sha256()
    {
        (known.clone(), None)
    } else {
        let content = read(workspace, file, deliver)?;
        let (path, change) = (file.path.clone(), if known.is_some() { Change::Modified } else { Change::Created });
        let artifact =
            Artifact { path, change, size: content.size, sha256: content.sha256(), saved_to: None, unfinished: false };
        (content, Some(artifact))
    };
    workspace.files.insert(file.path.clone(), KnownFile { content, stamp: has_settled.then_some(file.stamp) });
    Ok(artifact)
}

fn read(workspace: &Workspace, file: &Found, deliver: Deliver) -> Result<Fingerprint, Failure> {
    let mut reader =
        anvil_jail::open_beneath(workspace.directory.as_fd(), &file.path).map_err(Failure::Read)?.take(file.size);
    let (mut content, mut path) = (Fingerprint::default(), Some(file.path.clone()));
    loop {
        let mut piece = Vec::with_capacity(PIECE_BYTES.min(reader.limit() as usize));
        reader.by_ref().take(PIECE_BYTES as u64).read_to_end(&mut piece).map_err(Failure::Read)?;
        if piece.is_empty() && path.is_none() {
            return Ok(content);
        }
        content.update(&piece);
        deliver(path.take(), piece.into()).map_err(Failure::Deliver)?;
    }
}

fn unreadable(error: &io::Error) -> String {
    format!("it is unreadable: {}", error.kind())
}
