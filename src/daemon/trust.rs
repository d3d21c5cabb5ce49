//! A system daemon runs no interpreter, and obeys no file, that someone other than root could have written.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::Config;
use crate::{policy::Profile, runtime::Interpreter};

#[derive(Debug, thiserror::Error)]
#[error("{} can be changed by a user other than root, so a daemon that serves others will not use it", .0.display())]
pub struct Untrusted(PathBuf);

pub fn check(
    python: &Path,
    interpreter: &Interpreter,
    config: &Config,
    profiles: &[Arc<Profile>],
) -> Result<(), Untrusted> {
    let policy = config.file.iter().chain(&config.profiles).chain(profiles.iter().flat_map(|profile| &profile.file));
    let code = interpreter.readable.iter().chain(&interpreter.listable);
    for path in policy.chain(code).chain(&which::which(python).ok()) {
        for spelling in [path.clone()].into_iter().chain(path.canonicalize()) {
            // Others may add to a sticky directory such as /tmp, but cannot replace what root has put there.
            let is_open = |place: &&Path| {
                place.metadata().is_ok_and(|found| {
                    let is_sticky_parent = found.mode() & 0o1000 != 0 && *place != spelling;
                    let open_to = if found.gid() == 0 { 0o002 } else { 0o022 };
                    found.uid() != 0 || (found.mode() & open_to != 0 && !is_sticky_parent)
                })
            };
            if let Some(place) = spelling.ancestors().find(is_open) {
                return Err(Untrusted(place.to_owned()));
            }
        }
    }
    Ok(())
}
