//! The zip file that holds a workbook's parts.

use std::{
    collections::HashMap,
    io::{BufReader, Cursor, Read},
    path::Path,
};

use anvil_policy::{MB, resolve_lexically};
use sha2::{Digest, Sha256};
use zip::ZipArchive;

use super::{
    Problem,
    xml::{self, Node},
};

pub const MAX_UNPACKED_BYTES: u64 = 2048 * MB;

pub struct Package<'a> {
    zip: ZipArchive<Cursor<&'a [u8]>>,
    /// Part names ignore case, and some writers use backslashes.
    indexes: HashMap<String, usize>,
}

pub struct Relationship {
    pub id: String,
    /// The last word of its type, which is the same in strict and transitional files.
    pub kind: String,
    /// A part's name, or an outside address.
    pub target: String,
}

fn normal(name: &str) -> String {
    name.replace('\\', "/").trim_start_matches('/').to_lowercase()
}

impl<'a> Package<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self, Problem> {
        let mut zip = ZipArchive::new(Cursor::new(bytes)).map_err(Problem::damaged)?;
        let (mut indexes, mut unpacked_bytes) = (HashMap::new(), 0u64);
        for index in 0..zip.len() {
            let entry = zip.by_index_raw(index).map_err(Problem::damaged)?;
            if entry.encrypted() {
                return Err(Problem::Encrypted);
            }
            unpacked_bytes = unpacked_bytes.saturating_add(entry.size());
            indexes.insert(normal(&String::from_utf8_lossy(entry.name_raw())), index);
        }
        if unpacked_bytes > MAX_UNPACKED_BYTES { Err(Problem::TooLargeUnpacked) } else { Ok(Self { zip, indexes }) }
    }

    pub fn has(&self, name: &str) -> bool {
        self.indexes.contains_key(&normal(name))
    }

    fn reader(&mut self, name: &str) -> Result<Option<impl Read>, Problem> {
        let Some(&index) = self.indexes.get(&normal(name)) else { return Ok(None) };
        let entry = self.zip.by_index(index).map_err(Problem::damaged)?;
        // The limit was checked against this size, which could be a lie.
        let size = entry.size();
        Ok(Some(entry.take(size + 1)))
    }

    /// A part that is missing has no nodes.
    pub fn walk(&mut self, name: &str, visit: impl FnMut(Node) -> Result<(), Problem>) -> Result<(), Problem> {
        self.reader(name)?.map_or(Ok(()), |reader| xml::walk(BufReader::with_capacity(1 << 16, reader), visit))
    }

    pub fn digest(&mut self, name: &str) -> Result<String, Problem> {
        let mut content = Vec::new();
        if let Some(mut reader) = self.reader(name)? {
            reader.read_to_end(&mut content).map_err(Problem::damaged)?;
        }
        Ok(hex::encode(Sha256::digest(content)))
    }

    /// What a part refers to. The part "" is the package itself.
    pub fn relationships(&mut self, part: &str) -> Result<Vec<Relationship>, Problem> {
        let (directory, name) = part.rsplit_once('/').unwrap_or(("", part));
        let mut found = Vec::new();
        self.walk(&format!("{directory}/_rels/{name}.rels"), |node| {
            if let Node::Open("Relationship", element) = node {
                let (kind, target) = (element.text("Type"), element.text("Target"));
                let target = if element.is("TargetMode", "External") { target } else { resolve(directory, &target) };
                let kind = kind.rsplit('/').next().unwrap_or_default().to_owned();
                found.push(Relationship { id: element.text("Id"), kind, target });
            }
            Ok(())
        })?;
        Ok(found)
    }
}

fn resolve(directory: &str, target: &str) -> String {
    normal(&resolve_lexically(&Path::new("/").join(directory), Path::new(target)).to_string_lossy())
}
