//! File names that cross the jail's boundary, in either direction.

use std::fmt;

use serde::Serialize;

use crate::BadInput;

const MAX_BYTES: usize = 1024;
const MAX_PART_BYTES: usize = 255;
const MAX_PARTS: usize = 32;

/// A path that stays below any directory that it is joined to. It is normalised, so `./a//b` becomes `a/b`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct RelativePath(String);

impl RelativePath {
    pub fn new(path: &str) -> Result<Self, BadInput> {
        let parts = || path.split('/').filter(|part| !matches!(*part, "" | "."));
        let problem = if path.len() > MAX_BYTES {
            "is longer than 1024 bytes"
        } else if path.starts_with('/') {
            "is absolute"
        } else if path.contains('\0') {
            "contains a NUL character"
        } else if parts().any(|part| part == "..") {
            "contains '..'"
        } else if parts().any(|part| part.len() > MAX_PART_BYTES) {
            "has a part longer than 255 bytes"
        } else if parts().count() > MAX_PARTS {
            "has more than 32 parts"
        } else if parts().next().is_none() {
            "is empty"
        } else {
            return Ok(Self(parts().collect::<Vec<_>>().join("/")));
        };
        Err(BadInput::FileName { name: path[..path.floor_char_boundary(200)].to_owned(), problem })
    }

    /// Whether this is `other`, or lies below it.
    pub fn is_within(&self, other: &Self) -> bool {
        std::path::Path::new(&self.0).starts_with(&other.0)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The directories, outermost first, and the file's own name.
    pub fn split(&self) -> (impl Iterator<Item = &str>, &str) {
        let mut parts = self.0.split('/');
        let name = parts.next_back().unwrap_or_default();
        (parts, name)
    }
}

impl fmt::Display for RelativePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_name_is_accepted_exactly_when_it_stays_below_its_directory(name in "[./aé ]{0,9}") {
            let parts: Vec<_> = Path::new(&name).components().filter(|part| *part != Component::CurDir).collect();
            let stays_below = !parts.is_empty() && parts.iter().all(|part| matches!(part, Component::Normal(_)));
            let accepted = RelativePath::new(&name).ok();
            prop_assert_eq!(accepted.is_some(), stays_below);
            if let Some(path) = accepted {
                prop_assert_eq!(Path::new(path.as_str()).components().collect::<Vec<_>>(), parts);
            }
        }
    }
}
