//! The zip file that holds the parts of an xlsx, xlsb or ods workbook.

use std::{
    collections::{BTreeMap, HashSet},
    io::{self, BufReader, Cursor, Read},
    path::Path,
};

use anvil_policy::{Fingerprint, resolve_lexically};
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

/// A part's CRC-32, as the zip file states it.
pub type Checksum = u32;

/// A link from one part to another, or to something outside the package.
#[derive(Clone)]
pub struct Relationship {
    pub id: String,
    pub type_uri: String,
    /// The last segment of `type_uri`, which is the same in strict and transitional files.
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
        parse_relationships(part, &self.bytes(&relationships_part(part))?)
    }

    pub fn checksum(&self, name: &str) -> Option<Checksum> {
        Some(self.zip.clone().by_index_raw(*self.indexes.get(name)?).ok()?.crc32())
    }

    pub fn checksums(&self) -> HashSet<Checksum> {
        self.names().filter_map(|name| self.checksum(name)).collect()
    }

    pub fn sha256(&self, name: &str) -> Result<String, ReadError> {
        self.read(name, |reader| Ok(Fingerprint::of(reader).map_err(ReadError::damaged)?.sha256()))
    }

    pub fn archive(&self) -> ZipArchive<Cursor<&'a [u8]>> {
        self.zip.clone()
    }

    /// The name for a new part. If it holds the links of an existing part, it is spelt as that part is, because some
    /// programs look it up in that way.
    pub fn with_original_case(&self, name: &str) -> String {
        let owner = name.replace("_rels/", "");
        let spelt =
            owner.strip_suffix(".rels").and_then(|owner| self.zip.name_for_index(*self.indexes.get(owner)?)?.ok());
        spelt.map_or_else(|| name.to_owned(), |owner| relationships_part(&owner))
    }
}

/// The name of the part that holds a part's links.
pub fn relationships_part(part: &str) -> String {
    let (directory, name) = part.split_at(part.rfind('/').map_or(0, |slash| slash + 1));
    format!("{directory}_rels/{name}.rels")
}

/// `xml` is the content of the `relationships_part` of `part`.
pub fn parse_relationships(part: &str, xml: &[u8]) -> Result<Vec<Relationship>, ReadError> {
    let directory = part.rsplit_once('/').map_or("", |(directory, _)| directory);
    let mut relationships = Vec::new();
    xml::walk(xml, |node| {
        if let Node::Open("Relationship", element) = node {
            let (type_uri, target) = (element.text("Type"), element.text("Target"));
            let is_external = element.is("TargetMode", "External");
            let target = if is_external { target } else { resolve(directory, &target) };
            let kind = type_uri.rsplit('/').next().unwrap_or_default().to_owned();
            relationships.push(Relationship { id: element.text("Id"), type_uri, kind, target, is_external });
        }
        Ok(())
    })?;
    Ok(relationships)
}

fn resolve(directory: &str, target: &str) -> String {
    normalize_name(
        &resolve_lexically(&Path::new("/").join(directory), Path::new(&target.replace('\\', "/"))).to_string_lossy(),
    )
}
