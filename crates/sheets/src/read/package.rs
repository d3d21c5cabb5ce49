//! The zip file that holds the parts of an xlsx, xlsb or ods workbook.

use std::{
    collections::HashMap,
    io::{BufReader, Cursor, Read},
    path::Path,
};

use anvil_policy::resolve_lexically;
use sha2::{Digest, Sha256};
use zip::ZipArchive;

use super::xml::{self, Node};
use crate::{error::ReadError, limits::MAX_UNPACKED_BYTES};

pub struct Package<'a> {
    zip: ZipArchive<Cursor<&'a [u8]>>,
    /// Each part's index in the zip file, by its normalised name.
    indexes: HashMap<String, usize>,
}

/// A link from one part to another, or to something outside the package.
pub struct Relationship {
    pub id: String,
    /// The last segment of the relationship's type URI, which is the same in strict and transitional files.
    pub kind: String,
    /// A part's name, or an external URL.
    pub target: String,
}

/// Part names are case-insensitive, and some programs write them with backslashes.
fn normalize_name(name: &str) -> String {
    name.replace('\\', "/").trim_start_matches('/').to_lowercase()
}

impl<'a> Package<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self, ReadError> {
        let mut zip = ZipArchive::new(Cursor::new(bytes)).map_err(ReadError::damaged)?;
        let mut indexes = HashMap::new();
        let mut unpacked_bytes = 0u64;
        for index in 0..zip.len() {
            let entry = zip.by_index_raw(index).map_err(ReadError::damaged)?;
            if entry.encrypted() {
                return Err(ReadError::Encrypted);
            }
            unpacked_bytes = unpacked_bytes.saturating_add(entry.size());
            indexes.insert(normalize_name(&String::from_utf8_lossy(entry.name_raw())), index);
        }
        if unpacked_bytes > MAX_UNPACKED_BYTES { Err(ReadError::TooLargeUnpacked) } else { Ok(Self { zip, indexes }) }
    }

    pub fn has(&self, name: &str) -> bool {
        self.indexes.contains_key(&normalize_name(name))
    }

    fn reader(&mut self, name: &str) -> Result<Option<impl Read>, ReadError> {
        let Some(&index) = self.indexes.get(&normalize_name(name)) else { return Ok(None) };
        let entry = self.zip.by_index(index).map_err(ReadError::damaged)?;
        // `open` checked the declared sizes against the limit, but a declared size can be false. Stop reading just past
        // it.
        let size = entry.size();
        Ok(Some(entry.take(size + 1)))
    }

    /// Calls `visit` for each XML node of a part. A missing part is treated as empty.
    pub fn walk(&mut self, name: &str, visit: impl FnMut(Node) -> Result<(), ReadError>) -> Result<(), ReadError> {
        self.reader(name)?.map_or(Ok(()), |reader| xml::walk(BufReader::with_capacity(1 << 16, reader), visit))
    }

    /// The SHA-256 of a part, in hex.
    pub fn digest(&mut self, name: &str) -> Result<String, ReadError> {
        let mut content = Vec::new();
        if let Some(mut reader) = self.reader(name)? {
            reader.read_to_end(&mut content).map_err(ReadError::damaged)?;
        }
        Ok(hex::encode(Sha256::digest(content)))
    }

    /// The links that start at a part. The part "" is the package itself.
    pub fn relationships(&mut self, part: &str) -> Result<Vec<Relationship>, ReadError> {
        let (directory, name) = part.rsplit_once('/').unwrap_or(("", part));
        let mut relationships = Vec::new();
        self.walk(&format!("{directory}/_rels/{name}.rels"), |node| {
            if let Node::Open("Relationship", element) = node {
                let (kind, target) = (element.text("Type"), element.text("Target"));
                let target = if element.is("TargetMode", "External") { target } else { resolve(directory, &target) };
                let kind = kind.rsplit('/').next().unwrap_or_default().to_owned();
                relationships.push(Relationship { id: element.text("Id"), kind, target });
            }
            Ok(())
        })?;
        Ok(relationships)
    }
}

fn resolve(directory: &str, target: &str) -> String {
    normalize_name(&resolve_lexically(&Path::new("/").join(directory), Path::new(target)).to_string_lossy())
}
