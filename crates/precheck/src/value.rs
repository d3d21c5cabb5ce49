//! What can be known about an expression's value without running the code.

use serde::{Deserialize, Serialize};

/// Longer strings count as unknown. No real path or module name is longer, and the limit keeps repeated `p = p + p`
/// from using up memory.
const MAX_BYTES: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub enum StaticValue {
    #[default]
    Unknown,
    /// A module or a member of one, by its full name, such as `os.path.join` or `builtins.open`.
    Symbol(String),
    /// A `str` or `bytes`.
    Text(String),
    /// A `pathlib.Path`.
    Path(String),
}

impl StaticValue {
    pub fn text(text: &str) -> Self {
        if text.len() > MAX_BYTES { Self::Unknown } else { Self::Text(text.to_owned()) }
    }

    pub fn symbol(module: &str, name: &str) -> Self {
        // `os` re-exports the functions of `posix`, so `posix.fork` is `os.fork`.
        let module = if module == "posix" { "os" } else { module };
        if module.len() + name.len() > MAX_BYTES { Self::Unknown } else { Self::Symbol([module, name].join(".")) }
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Path(text) => Some(text),
            Self::Unknown | Self::Symbol(_) => None,
        }
    }

    pub fn attribute(&self, name: &str) -> Self {
        match self {
            Self::Symbol(module) => Self::symbol(module, name),
            _ => Self::Unknown,
        }
    }

    pub fn concatenate(&self, other: &Self) -> Self {
        match (self.as_text(), other.as_text()) {
            (Some(start), Some(end)) => Self::text(&[start, end].concat()),
            _ => Self::Unknown,
        }
    }

    /// Joins path components as `os.path.join` does.
    pub fn join<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut path = std::path::PathBuf::new();
        for part in parts {
            let Some(part) = part.as_text().filter(|_| path.as_os_str().len() <= MAX_BYTES) else {
                return Self::Unknown;
            };
            path.push(part);
        }
        Self::text(&path.to_string_lossy())
    }

    pub fn into_path(self) -> Self {
        match self {
            Self::Text(path) | Self::Path(path) => Self::Path(path),
            _ => Self::Unknown,
        }
    }
}
