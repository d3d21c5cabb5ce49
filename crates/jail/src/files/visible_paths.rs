//! The plan of what a jail sees of the host.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};

/// Paths keep their host spelling, links included, so that the interpreter finds its prefix as it does outside.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct View {
    /// Files and trees to mount read-only. None passes through a link, and none lies within another.
    pub read_only: BTreeSet<PathBuf>,
    /// Links to create, and their targets.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// Directories that may be listed. They hold only what is mounted below them.
    pub listable: BTreeSet<PathBuf>,
    /// The one directory in the working directory that is writable, when not all of it is.
    pub writable_subdirectory: Option<String>,
}

impl View {
    /// Plans for those of the paths that exist.
    pub fn new(readable: &[PathBuf], listable: &[PathBuf], writable_subdirectory: Option<&str>) -> Self {
        let mut links = BTreeMap::new();
        let mut resolve_all = |paths: &[PathBuf]| -> BTreeSet<PathBuf> {
            paths.iter().filter(|path| path.exists()).map(|path| resolve(PathBuf::new(), path, &mut links)).collect()
        };
        let (roots, listable) = (resolve_all(readable), resolve_all(listable));
        let is_within_a_root = |path: &Path| path.ancestors().skip(1).any(|ancestor| roots.contains(ancestor));
        links.retain(|link, _| !is_within_a_root(link));
        Self {
            read_only: roots.iter().filter(|root| !is_within_a_root(root)).cloned().collect(),
            links,
            listable,
            writable_subdirectory: writable_subdirectory.map(str::to_owned),
        }
    }
}

/// Like `realpath` from `reached`, but notes each link on the way. The path exists, so its links do not loop.
fn resolve(mut reached: PathBuf, path: &Path, links: &mut BTreeMap<PathBuf, PathBuf>) -> PathBuf {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(reached.pop()),
            part => {
                let next = reached.join(part);
                match fs::read_link(&next) {
                    Ok(target) => {
                        reached = resolve(reached, &target, links);
                        // The link's own text may lead through directories that the jail lacks.
                        links.insert(next.clone(), first_hop(&next, &target));
                    }
                    Err(_) => reached = next,
                }
            }
        }
    }
    reached
}

/// Where `link` leads, as an absolute path whose directory has been resolved.
fn first_hop(link: &Path, target: &Path) -> PathBuf {
    let target = link.parent().unwrap_or(link).join(target);
    match (target.parent().and_then(|directory| directory.canonicalize().ok()), target.file_name()) {
        (Some(directory), Some(name)) => directory.join(name),
        _ => target,
    }
}
