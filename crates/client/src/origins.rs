//! Maps names in the jail's working directory back to the user's directories.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Where a run began, and where its directory inputs came from. Symbolic links in these paths are resolved.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Origins {
    /// The directory in which the run began.
    pub start: Option<PathBuf>,
    pub directories: Vec<InputDirectory>,
    /// The run was stored by version 0.1.0, which recorded only each input's own origin. See `inferred_from`.
    #[serde(skip)]
    pub are_inferred: bool,
}

/// A directory that was given as an input.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct InputDirectory {
    /// Its name in the jail. Empty if it became the working directory itself.
    pub name: PathBuf,
    /// Its path among the user's files.
    pub origin: PathBuf,
}

/// The canonical form of `path`. `None` if there is no such file, or if the path is not UTF-8 and so cannot be stored.
pub fn canonical_utf8(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok().filter(|path| path.to_str().is_some())
}

impl Origins {
    /// For a run that begins in the current directory.
    pub fn here() -> Self {
        Self { start: canonical_utf8(Path::new(".")), ..Self::default() }
    }

    /// The placeholder for a record that has no origins.
    pub fn unrecorded() -> Self {
        Self { are_inferred: true, ..Self::default() }
    }

    /// Infers the origins from each input's name in the jail and its path. The run is assumed to have begun in the
    /// directory of its first input, or in the current directory if it had none.
    pub fn inferred_from<'a>(inputs: impl Iterator<Item = (&'a str, &'a Path)>) -> Self {
        let mut origins = Self::unrecorded();
        for (name, origin) in inputs.filter(|(name, origin)| origin.ends_with(name)) {
            let Some(base) = origin.ancestors().nth(Path::new(name).iter().count()) else { continue };
            origins.start.get_or_insert_with(|| base.to_owned());
            if let Some((top, _)) = name.split_once('/') {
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

    /// The user's path for a file that the script created: inside the innermost directory input that contains
    /// `name`, or else in the directory where the run began.
    pub fn target_for(&self, name: &str) -> Option<PathBuf> {
        let name = Path::new(name);
        let containing = self.directories.iter().filter(|directory| name != directory.name);
        let containing = containing.filter_map(|directory| Some((directory, name.strip_prefix(&directory.name).ok()?)));
        match containing.min_by_key(|(_, rest)| rest.iter().count()) {
            Some((directory, rest)) => Some(directory.origin.join(rest)),
            None => Some(self.start.as_ref()?.join(name)),
        }
    }

    /// Whether the input `name`, which was read from `origin`, came as part of a directory input.
    pub fn is_in_directory_input(&self, name: &str, origin: &Path) -> bool {
        self.directories.iter().any(|directory| {
            Path::new(name).strip_prefix(&directory.name).is_ok_and(|rest| directory.origin.join(rest) == origin)
        })
    }

    /// Whether the run began in `directory` or had it as an input. Inferred origins may be too deep, so for them a
    /// subdirectory counts as well.
    pub fn belong_to(&self, directory: &Path) -> bool {
        let mut paths = self.start.iter().chain(self.directories.iter().map(|input| &input.origin));
        paths.any(|path| path == directory || (self.are_inferred && path.starts_with(directory)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_new_file_goes_into_the_innermost_directory_input_that_contains_it(name in "(a|ab|b)(/(a|ab|b)){0,3}") {
            let directories = [("a", "/outer"), ("a/b", "/inner")]
                .map(|(name, origin)| InputDirectory { name: name.into(), origin: origin.into() });
            let origins = Origins { start: Some("/start".into()), directories: directories.into(), are_inferred: false };
            let expected = match (name.strip_prefix("a/b/"), name.strip_prefix("a/")) {
                (Some(rest), _) => format!("/inner/{rest}"),
                (_, Some(rest)) => format!("/outer/{rest}"),
                _ => format!("/start/{name}"),
            };
            prop_assert_eq!(origins.target_for(&name), Some(expected.into()));
        }
    }
}
