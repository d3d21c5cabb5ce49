//! Decodes text, and records its encoding and line ends.

use std::{borrow::Cow, fmt};

use encoding_rs::{Encoding, UTF_8};

use crate::error::ReadError;

#[derive(Clone, Copy)]
pub enum DetectedEncoding {
    /// The user named it.
    Named(&'static Encoding),
    Guessed(&'static Encoding),
}

impl DetectedEncoding {
    /// `label` is the encoding that the user named, or empty.
    pub fn of(bytes: &[u8], label: &str) -> Self {
        let by_label = |label: &str| Encoding::for_label(label.as_bytes());
        match by_label(label) {
            Some(encoding) => Self::Named(encoding),
            None => Self::Guessed(by_label(csv_nose::detect_encoding(bytes).name).unwrap_or(UTF_8)),
        }
    }

    /// The encoding to decode with. `old` is the format of the file's old version, if that is text.
    ///
    /// Guessing a single-byte code page is unreliable: the same file can look like windows-1252 before an edit and like
    /// windows-1250 after it, which would show as changed text. So the old version's code page overrides such a guess.
    pub fn resolve(self, old: Option<&TextFormat>) -> &'static Encoding {
        match (self, old) {
            (Self::Guessed(guess), Some(old)) if guess.is_single_byte() && old.encoding.is_single_byte() => {
                old.encoding
            }
            (Self::Named(encoding) | Self::Guessed(encoding), _) => encoding,
        }
    }
}

pub struct DecodedText<'a> {
    pub content: Cow<'a, str>,
    pub format: TextFormat,
}

/// How a text was stored.
pub struct TextFormat {
    pub encoding: &'static Encoding,
    pub has_bom: bool,
    /// ASCII text has the same bytes in every encoding but UTF-16, so it does not show which one its writer used.
    pub is_ascii: bool,
    /// `None` if the text has no line break.
    pub line_ends: Option<LineEnds>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LineEnds {
    Lf,
    Cr,
    CrLf,
    Mixed,
}

impl<'a> DecodedText<'a> {
    /// A byte-order mark overrides `encoding`.
    pub fn decode(bytes: &'a [u8], encoding: &'static Encoding) -> Result<Self, ReadError> {
        let (content, encoding, is_malformed) = encoding.decode(bytes);
        if is_malformed {
            return Err(ReadError::Encoding(encoding.name()));
        }
        let format = TextFormat {
            encoding,
            has_bom: Encoding::for_bom(bytes).is_some(),
            is_ascii: encoding == UTF_8 && bytes.is_ascii(),
            line_ends: LineEnds::of(&content),
        };
        Ok(Self { content, format })
    }

    pub fn into_owned(self) -> DecodedText<'static> {
        DecodedText { content: self.content.into_owned().into(), format: self.format }
    }
}

impl LineEnds {
    fn of(text: &str) -> Option<Self> {
        match (text.contains('\r'), text.contains('\n')) {
            (false, false) => None,
            (false, true) => Some(Self::Lf),
            (true, false) => Some(Self::Cr),
            (true, true) => {
                let is_uniform = text.split_inclusive('\n').all(|line| line.ends_with("\r\n") || !line.ends_with('\n'));
                Some(if is_uniform { Self::CrLf } else { Self::Mixed })
            }
        }
    }
}

impl fmt::Display for LineEnds {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Lf => "LF",
            Self::Cr => "CR",
            Self::CrLf => "CRLF",
            Self::Mixed => "mixed",
        })
    }
}

impl TextFormat {
    fn encoding_name(&self) -> String {
        format!("{}{}", self.encoding.name(), if self.has_bom { " with a byte-order mark" } else { "" })
    }

    pub fn describe(&self) -> String {
        let line_ends = self.line_ends.map(|ends| format!(", {ends} line ends")).unwrap_or_default();
        format!("{}{line_ends}", self.encoding_name())
    }

    /// A phrase for each way in which `new` is stored differently.
    pub fn changes(&self, new: &Self) -> Vec<String> {
        let extends_ascii = |format: &Self| format.encoding.is_ascii_compatible() && !format.has_bom;
        let could_be_same = (self.is_ascii || new.is_ascii) && extends_ascii(self) && extends_ascii(new);
        let mut changes = Vec::new();
        if !could_be_same && (self.encoding != new.encoding || self.has_bom != new.has_bom) {
            changes.push(format!("encoding from {} to {}", self.encoding_name(), new.encoding_name()));
        }
        changes.extend(describe_change("line ends", self.line_ends, new.line_ends));
        changes
    }
}

/// A phrase such as "line ends from LF to CRLF", if both values are known and they differ.
pub fn describe_change<T: PartialEq + fmt::Display>(what: &str, old: Option<T>, new: Option<T>) -> Option<String> {
    old.zip(new).filter(|(old, new)| old != new).map(|(old, new)| format!("{what} from {old} to {new}"))
}
