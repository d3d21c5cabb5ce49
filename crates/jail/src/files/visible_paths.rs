//! The plan of which host paths a jail can see. The mounts, the Landlock rules and the Seatbelt rules all follow it.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anvil_policy::resolve;
use serde::{Deserialize, Serialize};

/// Paths are spelt as on the host, links included, so that the interpreter finds its prefix as it does outside.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct VisiblePaths {
    /// Files and trees that the jail can read. They are resolved, and none lies within another.
    pub(crate) read_only: BTreeSet<PathBuf>,
    /// The symbolic links on the way to those paths, and their targets.
    pub(crate) links: BTreeMap<PathBuf, PathBuf>,
    /// Directories that the jail can list. With namespaces they hold only what is mounted below them.
    pub(crate) listable: BTreeSet<PathBuf>,
    /// If set, this is the only part of the working directory that the jail can change.
    pub(crate) writable_subdirectory: Option<String>,
    /// Read-only files that are written for the jail, and their text. Only a jail with namespaces has them.
    pub(crate) generated: BTreeMap<PathBuf, String>,
}

impl VisiblePaths {
    /// Takes absolute paths, and skips those that do not exist.
    pub fn new(readable: &[PathBuf], listable: &[PathBuf], writable_subdirectory: Option<&str>) -> Self {
        let mut links = BTreeMap::new();
        let mut read_link = |link: &Path| {
            let target = link.read_link().ok()?;
            links.insert(link.to_owned(), direct_target(link, &target));
            Some(target)
        };
        let [roots, listable]: [BTreeSet<_>; 2] = [readable, listable].map(|paths| {
            let existing = paths.iter().filter(|path| path.exists());
            existing.map(|path| resolve(Path::new("/"), path, &mut read_link)).collect()
        });
        let is_within_a_root = |path: &Path| path.ancestors().skip(1).any(|ancestor| roots.contains(ancestor));
        links.retain(|link, _| !is_within_a_root(link));
        Self {
            read_only: roots.iter().filter(|root| !is_within_a_root(root)).cloned().collect(),
            links,
            listable,
            writable_subdirectory: writable_subdirectory.map(str::to_owned),
            generated: BTreeMap::new(),
        }
    }

    /// Adds a file, unless the jail sees a host path there.
    pub fn generate(&mut self, path: PathBuf, text: String) {
        if !path.ancestors().any(|above| self.read_only.contains(above) || self.links.contains_key(above)) {
            self.generated.insert(path, text);
        }
    }
}

/// Makes a link's target absolute and resolves its directory. As written, it may pass through one that the jail lacks.
fn direct_target(link: &Path, target: &Path) -> PathBuf {
    let target = link.parent().unwrap_or(link).join(target);
    match (target.parent().and_then(|directory| directory.canonicalize().ok()), target.file_name()) {
        (Some(directory), Some(name)) => directory.join(name),
        _ => target,
    }
}
