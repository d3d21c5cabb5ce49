//! The zip file that holds the parts of an xlsx, xlsb or ods workbook.

use std::{
    collections::BTreeMap,
    io::{self, BufReader, Cursor, Read},
    path::Path,
};

use anvil_policy::resolve_lexically;
use zip::ZipArchive;

use super::xml::{self, Node};
use crate::{error::ReadError, limits::MAX_UNPACKED_BYTES};

pub struct Package<'a> {
    zip: ZipArchive<Cursor<&'a [u8]>>,
    /// Each part's index in the zip file, by its normalised name.
    indexes: BTreeMap<String, usize>,
    /// Two parts have the same name, as happens when a script appends to a zip file. The later one is read.
    pub has_duplicates: bool,
}

/// A link from one part to another, or to something outside the package.
#[derive(Clone)]
pub struct Relationship {
    pub id: String,
    /// The last segment of the relationship's type URI, which is the same in strict and transitional files.
    pub kind: String,
    /// A part's name, or an external URL.
    pub target: String,
    pub is_external: bool,
}

/// Part names are case-insensitive, and some programs write them with backslashes.
pub fn normalize_name(name: &str) -> String {
    name.replace('\\', "/").trim_start_matches('/').to_lowercase()
}

impl<'a> Package<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self, ReadError> {
        let mut zip = ZipArchive::new(Cursor::new(bytes)).map_err(ReadError::damaged)?;
        let mut indexes = BTreeMap::new();
        let mut unpacked_bytes = 0u64;
        for index in 0..zip.len() {
            let entry = zip.by_index_raw(index).map_err(ReadError::damaged)?;
            if entry.encrypted() {
                return Err(ReadError::Encrypted);
            }
            unpacked_bytes = unpacked_bytes.saturating_add(entry.size());
            indexes.insert(normalize_name(&String::from_utf8_lossy(entry.name_raw())), index);
        }
        if unpacked_bytes > MAX_UNPACKED_BYTES {
            return Err(ReadError::TooLargeUnpacked);
        }
        // The zip crate lists each name once, so count the headers in the zip file's own directory.
        let directory = bytes.get(zip.central_directory_start() as usize..).unwrap_or_default();
        let has_duplicates = directory.windows(4).filter(|window| window == b"PK\x01\x02").count() > indexes.len();
        Ok(Self { zip, indexes, has_duplicates })
    }

    pub fn has(&self, name: &str) -> bool {
        self.indexes.contains_key(&normalize_name(name))
    }

    /// The names of all the parts, in lower case and in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.indexes.keys().map(String::as_str).filter(|name| !name.ends_with('/'))
    }

    /// Hands a part's content to `read`. A missing part is treated as empty.
    fn read<T>(&self, name: &str, read: impl FnOnce(&mut dyn Read) -> Result<T, ReadError>) -> Result<T, ReadError> {
        let Some(&index) = self.indexes.get(&normalize_name(name)) else { return read(&mut io::empty()) };
        // A clone shares the zip file's directory, and lets one part be read while another is open.
        let mut zip = self.zip.clone();
        let entry = zip.by_index(index).map_err(ReadError::damaged)?;
        // `open` checked the declared sizes against the limit, but a declared size can be false. Stop reading just past
        // it.
        let size = entry.size();
        read(&mut entry.take(size + 1))
    }

    /// Calls `visit` for each XML node of a part.
    pub fn walk(&self, name: &str, visit: impl FnMut(Node) -> Result<(), ReadError>) -> Result<(), ReadError> {
        self.read(name, |reader| xml::walk(BufReader::with_capacity(1 << 16, reader), visit))
    }

    pub fn bytes(&self, name: &str) -> Result<Vec<u8>, ReadError> {
        let mut content = Vec::new();
        self.read(name, |reader| reader.read_to_end(&mut content).map_err(ReadError::damaged))?;
        Ok(content)
    }

    /// The links that start at a part. The part "" is the package itself.
    pub fn relationships(&self, part: &str) -> Result<Vec<Relationship>, ReadError> {
        let (directory, name) = part.rsplit_once('/').unwrap_or(("", part));
        let mut relationships = Vec::new();
        self.walk(&format!("{directory}/_rels/{name}.rels"), |node| {
            if let Node::Open("Relationship", element) = node {
                let (kind, target) = (element.text("Type"), element.text("Target"));
                let is_external = element.is("TargetMode", "External");
                let target = if is_external { target } else { resolve(directory, &target) };
                let kind = kind.rsplit('/').next().unwrap_or_default().to_owned();
                relationships.push(Relationship { id: element.text("Id"), kind, target, is_external });
            }
            Ok(())
        })?;
        Ok(relationships)
    }
}

fn resolve(directory: &str, target: &str) -> String {
    normalize_name(
        &resolve_lexically(&Path::new("/").join(directory), Path::new(&target.replace('\\', "/"))).to_string_lossy(),
    )
}
