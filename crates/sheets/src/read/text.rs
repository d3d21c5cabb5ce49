//! Decodes text, and notes how it was stored.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

use super::Problem;

pub struct Text<'a> {
    pub content: Cow<'a, str>,
    pub storage: Storage,
}

pub struct Storage {
    encoding: &'static Encoding,
    has_mark: bool,
    /// Then every encoding but UTF-16 would have stored it alike.
    is_ascii: bool,
    /// `None` for a single line.
    pub line_ends: Option<&'static str>,
}

impl<'a> Text<'a> {
    /// `like` is the old file's storage: two guesses at one code page could differ, and make up changes.
    pub fn decode(bytes: &'a [u8], label: &str, like: Option<&Storage>) -> Result<Self, Problem> {
        let named = |label: &str| Encoding::for_label(label.as_bytes());
        let encoding = named(label).unwrap_or_else(|| {
            let guess = named(csv_nose::detect_encoding(bytes).name).unwrap_or(UTF_8);
            like.map(|like| like.encoding).filter(|old| old.is_single_byte() && guess.is_single_byte()).unwrap_or(guess)
        });
        let (content, encoding, is_malformed) = encoding.decode(bytes);
        if is_malformed {
            return Err(Problem::Encoding(encoding.name()));
        }
        let (has_mark, is_ascii) = (Encoding::for_bom(bytes).is_some(), encoding == UTF_8 && bytes.is_ascii());
        Ok(Self { storage: Storage { encoding, has_mark, is_ascii, line_ends: line_ends(&content) }, content })
    }

    pub fn into_owned(self) -> Text<'static> {
        Text { content: self.content.into_owned().into(), storage: self.storage }
    }
}

fn line_ends(text: &str) -> Option<&'static str> {
    match (text.contains('\r'), text.contains('\n')) {
        (false, false) => None,
        (false, true) => Some("LF"),
        (true, false) => Some("CR"),
        (true, true) => {
            let is_uniform = text.split_inclusive('\n').all(|line| line.ends_with("\r\n") || !line.ends_with('\n'));
            Some(if is_uniform { "CRLF" } else { "mixed" })
        }
    }
}

impl Storage {
    pub fn is_code_page(&self) -> bool {
        self.encoding.is_single_byte()
    }

    /// Whether decoding it `like` the old file would give other text.
    pub fn yields_to(&self, old: &Self) -> bool {
        self.is_code_page() && old.is_code_page() && self.encoding != old.encoding
    }

    fn encoding_name(&self) -> String {
        format!("{}{}", self.encoding.name(), if self.has_mark { " with a byte-order mark" } else { "" })
    }

    pub fn describe(&self) -> String {
        let line_ends = self.line_ends.map(|ends| format!(", {ends} line ends")).unwrap_or_default();
        format!("{}{line_ends}", self.encoding_name())
    }

    pub fn changes(&self, new: &Self) -> Vec<String> {
        let extends_ascii = |storage: &Self| storage.encoding.is_ascii_compatible() && !storage.has_mark;
        let could_be_same = (self.is_ascii || new.is_ascii) && extends_ascii(self) && extends_ascii(new);
        let encodings = (!could_be_same).then(|| (self.encoding_name(), new.encoding_name()));
        let mut changes = Vec::from_iter(change("encoding", encodings));
        changes.extend(change("line ends", self.line_ends.zip(new.line_ends)));
        changes
    }
}

pub fn change<T: PartialEq + std::fmt::Display>(what: &str, both: Option<(T, T)>) -> Option<String> {
    both.filter(|(old, new)| old != new).map(|(old, new)| format!("{what} from {old} to {new}"))
}
