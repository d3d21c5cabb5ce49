//! Which of the user's directories a run's working directory stood for.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::record::StoredFile;

/// Its paths have their links resolved.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Origins {
    /// Where the run began.
    pub start: Option<PathBuf>,
    pub directories: Vec<InputDirectory>,
    /// The record has none, and only says where each input came from.
    #[serde(skip)]
    pub are_inferred: bool,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct InputDirectory {
    /// Its name in the jail. Empty if it is the working directory itself.
    pub name: PathBuf,
    pub origin: PathBuf,
}

/// With links resolved. The store holds only paths that are UTF-8.
pub fn resolved(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok().filter(|path| path.to_str().is_some())
}

impl Origins {
    pub fn here() -> Self {
        Self { start: resolved(Path::new(".")), ..Self::default() }
    }

    pub fn unrecorded() -> Self {
        Self { are_inferred: true, ..Self::default() }
    }

    /// The run is taken to have begun beside its first input, or else here.
    pub fn inferred_from(inputs: &[StoredFile]) -> Self {
        let mut origins = Self::unrecorded();
        for input in inputs {
            let name = Path::new(&input.name);
            let origin = input.origin.as_ref().filter(|origin| origin.ends_with(name));
            let Some(base) = origin.and_then(|origin| origin.ancestors().nth(name.iter().count())) else { continue };
            origins.start.get_or_insert_with(|| base.to_owned());
            if let Some((top, _)) = input.name.split_once('/') {
                origins.add(InputDirectory { name: top.into(), origin: base.join(top) });
            }
        }
        Self { start: origins.start.or_else(|| Self::here().start), ..origins }
    }

    pub fn add(&mut self, directory: InputDirectory) {
        if !self.directories.contains(&directory) {
            self.directories.push(directory);
        }
    }

    /// Where a name lies in the innermost directory input that holds it.
    fn within_a_directory(&self, name: &str) -> Option<PathBuf> {
        let name = Path::new(name);
        let below =
            |directory: &InputDirectory| name.strip_prefix(&directory.name).ok().filter(|_| name != directory.name);
        let found = self.directories.iter().filter_map(|directory| Some((directory, below(directory)?)));
        found.min_by_key(|(_, rest)| rest.iter().count()).map(|(directory, rest)| directory.origin.join(rest))
    }

    /// Where a file that the script created belongs.
    pub fn place_of(&self, name: &str) -> Option<PathBuf> {
        self.within_a_directory(name).or_else(|| Some(self.start.as_ref()?.join(name)))
    }

    /// Whether an input is a file of a directory input.
    pub fn holds(&self, input: &StoredFile) -> bool {
        let place_in = |directory: &InputDirectory| {
            Some(directory.origin.join(Path::new(&input.name).strip_prefix(&directory.name).ok()?))
        };
        input.origin.is_some() && self.directories.iter().any(|directory| place_in(directory) == input.origin)
    }

    /// Whether the run began in this directory, or was given it.
    pub fn belong_to(&self, directory: &Path) -> bool {
        let mut own = self.start.iter().chain(self.directories.iter().map(|input| &input.origin));
        own.any(|own| own == directory || (self.are_inferred && own.starts_with(directory)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_new_file_lies_in_the_innermost_directory_that_is_named_whole(name in "(a|ab|b)(/(a|ab|b)){0,3}") {
            let directories = [("a", "/outer"), ("a/b", "/inner")]
                .map(|(name, origin)| InputDirectory { name: name.into(), origin: origin.into() });
            let origins = Origins { start: Some("/start".into()), directories: directories.into(), are_inferred: false };
            let expected = match (name.strip_prefix("a/b/"), name.strip_prefix("a/")) {
                (Some(rest), _) => format!("/inner/{rest}"),
                (_, Some(rest)) => format!("/outer/{rest}"),
                _ => format!("/start/{name}"),
            };
            prop_assert_eq!(origins.place_of(&name), Some(expected.into()));
        }
    }
}
