//! Finds the files that code created, changed or deleted, and sends their content to the caller.

use std::{collections::BTreeSet, io};

use anvil_jail::{FileListing, ListedFile, SkipReason};
use anvil_policy::Fingerprint;
use anvil_protocol::{Artifact, File, LeftOut};
use rustix::fs::FileType;

use super::workspace::{KnownFile, Workspace};
use crate::error::RunError;

/// Listing this many files is quicker than waking another thread to do it.
pub const FEW_FILES: u64 = 64;

#[derive(Default)]
pub struct Collected {
    pub artifacts: Vec<Artifact>,
    pub deleted: Vec<String>,
    pub left_out: Vec<LeftOut>,
    /// Sparse files or hard links have made the files larger than the disk that holds them.
    pub is_past_disk_limit: bool,
}

/// What to do if the files turn out to be larger than the disk limit.
#[derive(Clone, Copy, PartialEq)]
pub enum PastDiskLimit {
    CollectWhatFits,
    /// For a step that will then be rolled back.
    CollectNothing,
}

/// Takes each piece of each artifact.
type Deliver<'a> = &'a mut dyn FnMut(File) -> Result<(), RunError>;

enum CollectError {
    /// This file is left out, and the others are still collected.
    Read(io::Error),
    Deliver(RunError),
}

/// True if a quick look shows that there is nothing to collect.
pub fn is_unchanged(workspace: &Workspace) -> bool {
    if !workspace.disk.sample().is_ok_and(|disk| disk.used_files <= FEW_FILES) {
        return false;
    }
    let FileListing { files, skipped } = workspace.work_dir.list();
    skipped.is_empty()
        && files.len() == workspace.files.len()
        && files.iter().all(|file| has_known_stamp(workspace, file))
}

pub fn collect(workspace: &mut Workspace, past_limit: PastDiskLimit, deliver: Deliver) -> Result<Collected, RunError> {
    let FileListing { mut files, skipped } = workspace.work_dir.list();
    let total_bytes = files.iter().fold(0u64, |total, file| total.saturating_add(file.size));
    let is_past_disk_limit = total_bytes > workspace.limits.disk_bytes;
    if is_past_disk_limit && past_limit == PastDiskLimit::CollectNothing {
        return Ok(Collected { is_past_disk_limit, ..Collected::default() });
    }
    files.sort_by(|one, other| one.path.cmp(&other.path));
    let deleted = take_deleted(workspace, &files, &skipped);
    let mut left_out: Vec<_> =
        skipped.into_iter().map(|(path, why)| LeftOut { path, reason: describe(&why) }).collect();
    let mut artifacts = Vec::new();
    for file in files {
        let mut leave_out = |reason| left_out.push(LeftOut { path: file.path.to_string(), reason });
        if has_known_stamp(workspace, &file) {
            continue;
        }
        if is_past_disk_limit && file.is_sparse_or_linked {
            leave_out("it is sparse or hard-linked, past the disk limit".to_owned());
            continue;
        }
        match collect_file(workspace, &file, deliver) {
            Ok(artifact) => artifacts.extend(artifact),
            Err(CollectError::Read(error)) => leave_out(describe(&SkipReason::Unreadable(error))),
            Err(CollectError::Deliver(error)) => return Err(error),
        }
    }
    left_out.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(Collected { artifacts, deleted, left_out, is_past_disk_limit })
}

fn has_known_stamp(workspace: &Workspace, file: &ListedFile) -> bool {
    workspace.files.get(&file.path).is_some_and(|known| known.stamp == Some(file.stamp))
}

/// Removes the files that are gone from the workspace, and returns their paths.
fn take_deleted(workspace: &mut Workspace, files: &[ListedFile], skipped: &[(String, SkipReason)]) -> Vec<String> {
    let present: BTreeSet<_> = files.iter().map(|file| &file.path).collect();
    let skipped: BTreeSet<_> = skipped.iter().map(|(path, _)| path.as_str()).collect();
    // A file below a directory that could not be read may still be there.
    let may_remain = |path: &str| {
        let mut ancestors = path.match_indices('/').map(|(end, _)| &path[..end]).chain([".", path]);
        ancestors.any(|ancestor| skipped.contains(ancestor))
    };
    let deleted = workspace.files.extract_if(.., |path, _| !present.contains(path) && !may_remain(path.as_str()));
    deleted.map(|(path, _)| path.to_string()).collect()
}

/// Delivers the file and returns its artifact, unless its content is what the caller already has.
fn collect_file(
    workspace: &mut Workspace,
    file: &ListedFile,
    deliver: Deliver,
) -> Result<Option<Artifact>, CollectError> {
    let has_settled = file.stamp.has_settled();
    let known = workspace.files.get(&file.path).map(|known| &known.content);
    let (content, artifact) = if let Some(known) = known.filter(|known| known.size == file.size)
        && read_in_pieces(workspace, file, &mut |_| Ok(()))?.sha256() == known.sha256()
    {
        (known.clone(), None)
    } else {
        let content = read_in_pieces(workspace, file, deliver)?;
        let artifact = Artifact {
            path: file.path.to_string(),
            change: if known.is_some() { "modified" } else { "created" }.to_owned(),
            size: content.size,
            sha256: content.sha256(),
            ..Artifact::default()
        };
        (content, Some(artifact))
    };
    workspace.files.insert(file.path.clone(), KnownFile { content, stamp: has_settled.then_some(file.stamp) });
    Ok(artifact)
}

/// Reads no more than the size that was listed.
fn read_in_pieces(workspace: &Workspace, file: &ListedFile, deliver: Deliver) -> Result<Fingerprint, CollectError> {
    let reader = workspace.work_dir.open(&file.path).map_err(CollectError::Read)?;
    let mut fingerprint = Fingerprint::default();
    for piece in File::read_pieces(file.path.to_string(), file.is_executable, reader, file.size) {
        let piece = piece.map_err(CollectError::Read)?;
        fingerprint.update(&piece.content);
        deliver(piece).map_err(CollectError::Deliver)?;
    }
    Ok(fingerprint)
}

fn describe(reason: &SkipReason) -> String {
    match reason {
        SkipReason::NameNotUtf8 => "its name is not UTF-8".to_owned(),
        SkipReason::PathTooLong => "its path is longer than 1024 bytes or deeper than 32 parts".to_owned(),
        SkipReason::NotRegular(FileType::Symlink) => "it is a symbolic link".to_owned(),
        SkipReason::NotRegular(FileType::Fifo) => "it is a FIFO".to_owned(),
        SkipReason::NotRegular(_) => "it is not a regular file".to_owned(),
        SkipReason::Unreadable(error) => format!("it is unreadable: {}", error.kind()),
    }
}
