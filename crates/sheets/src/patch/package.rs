//! Edits the parts of a package. Those that no edit touches are copied byte for byte.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io::{Cursor, Write},
};

use zip::{CompressionMethod, DateTime, ZipWriter, write::SimpleFileOptions};

use super::{source::Source, xml::Node};
use crate::{
    error::{MergeError, ReadError},
    read::package::{Relationship, normalize_name, parse_relationships, relationships_part},
};

const CONTENT_TYPES: &str = "[content_types].xml";
const NO_RELATIONSHIPS: &str =
    r#"<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships"/>"#;
/// A larger part is compressed at a low level. That is several times as fast, and gives a file that is a fifth larger.
const LARGE_PART_BYTES: usize = 4 << 20;
const LOW_LEVEL: i64 = 2;

#[derive(Clone)]
pub struct PackageEditor<'a> {
    original: &'a Source<'a>,
    /// The parts that were changed or added, by their normalised name.
    changed: BTreeMap<String, Content>,
    /// The new name of each part that was copied from the edited file.
    imported: HashMap<String, String>,
    /// The last number that was given to a new part, by the rest of its name.
    numbers: HashMap<String, u32>,
    last_table_id: Option<u32>,
    has_lost_links: bool,
}

#[derive(Clone)]
enum Content {
    Xml(Node),
    Bytes(Vec<u8>),
}

impl<'a> PackageEditor<'a> {
    pub fn new(original: &'a Source) -> Self {
        let (changed, imported, numbers) = Default::default();
        Self { original, changed, imported, numbers, last_table_id: None, has_lost_links: false }
    }

    pub fn is_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn is_part_changed(&self, part: &str) -> bool {
        self.changed.contains_key(part)
    }

    /// An id that no table has, and that this has not returned before.
    pub fn unused_table_id(&mut self) -> Result<u32, ReadError> {
        let Source { package, content_types, .. } = self.original;
        if self.last_table_id.is_none() {
            let is_table = |name: &&str| {
                ["table+xml", "tableSingleCells+xml"].iter().any(|end| content_types.of(name).ends_with(end))
            };
            for part in package.names().filter(is_table) {
                let root = self.original.xml(part)?;
                let ids = root.descendants().filter(|node| node.is("table") || node.is("singleXmlCell"));
                self.last_table_id = self.last_table_id.max(ids.filter_map(|node| node.number("id")).max());
            }
        }
        Ok(*self.last_table_id.insert(self.last_table_id.unwrap_or_default().saturating_add(1)))
    }

    fn bytes(&self, part: &str) -> Result<Vec<u8>, ReadError> {
        match self.changed.get(part) {
            Some(Content::Xml(root)) => Ok(root.to_part()),
            Some(Content::Bytes(bytes)) => Ok(bytes.clone()),
            None => self.original.package.bytes(part),
        }
    }

    /// A part's root, with the edits so far.
    pub fn xml(&self, part: &str) -> Result<Node, ReadError> {
        match self.changed.get(part) {
            Some(Content::Xml(root)) => Ok(root.clone()),
            _ => Node::of_part(&self.bytes(part)?),
        }
    }

    pub fn put(&mut self, part: &str, bytes: Vec<u8>) {
        self.changed.insert(part.to_owned(), Content::Bytes(bytes));
    }

    /// Lets `edit` change a part's root. The part counts as changed only if the root then differs.
    pub fn edit<T>(&mut self, part: &str, edit: impl FnOnce(&mut Node) -> T) -> Result<T, ReadError> {
        if let Some(Content::Xml(root)) = self.changed.get_mut(part) {
            return Ok(edit(root));
        }
        let before = self.xml(part)?;
        let mut root = before.clone();
        let result = edit(&mut root);
        if root != before {
            self.changed.insert(part.to_owned(), Content::Xml(root));
        }
        Ok(result)
    }

    pub fn links(&self, part: &str) -> Result<Vec<Relationship>, ReadError> {
        parse_relationships(part, &self.bytes(&relationships_part(part))?)
    }

    /// Adds a link like `model` to a part, and returns its id. It gets the model's own id if that is free.
    pub fn link(&mut self, part: &str, model: &Relationship, target: &str) -> Result<String, ReadError> {
        let name = relationships_part(part);
        if !(self.changed.contains_key(&name) || self.original.package.has(&name)) {
            self.put(&name, NO_RELATIONSHIPS.into());
        }
        self.edit(&name, |root| {
            let is_free = |id: &String| root.children.iter().all(|link| link.get("Id") != *id);
            let others = (root.children.len() + 1..).map(|number| format!("rId{number}"));
            let id = [model.id.clone()].into_iter().chain(others).find(is_free).unwrap_or_default();
            let mut link = root.create("Relationship").with("Id", &id).with("Type", &model.type_uri);
            link.set("Target", if model.is_external { target.to_owned() } else { format!("/{target}") });
            link.assign("TargetMode", model.is_external.then_some("External"));
            root.children.push(link);
            id
        })
    }

    /// Removes a link. A part that nothing links to any more is left out of the package.
    pub fn unlink(&mut self, part: &str, id: &str) -> Result<(), ReadError> {
        self.has_lost_links = true;
        self.edit(&relationships_part(part), |root| root.children.retain(|link| link.get("Id") != id))
    }

    /// Adds a part with a name like `model`, and returns that name.
    pub fn add(&mut self, model: &str, content_type: &str, bytes: Vec<u8>) -> Result<String, ReadError> {
        let (stem, extension) = model.rsplit_once('.').unwrap_or((model, "bin"));
        let stem = stem.trim_end_matches(|last: char| last.is_ascii_digit());
        let number = self.numbers.entry(stem.to_owned()).or_default();
        let name = loop {
            *number += 1;
            let name = format!("{stem}{number}.{extension}");
            if !self.original.package.has(&name) {
                break name;
            }
        };
        self.put(&name, bytes);
        self.edit(CONTENT_TYPES, |root| {
            let entry = root.create("Override").with("PartName", format!("/{name}")).with("ContentType", content_type);
            root.children.push(entry);
        })?;
        Ok(name)
    }

    /// Copies what a link of another workbook leads to, with all that this links to in turn. Then links `part` to the
    /// copy, and returns the link's id.
    pub fn import(&mut self, part: &str, from: &Source, link: &Relationship) -> Result<String, MergeError> {
        if link.is_external {
            return Ok(self.link(part, link, &link.target)?);
        }
        if !self.imported.contains_key(&link.target) {
            let name =
                self.add(&link.target, from.content_types.of(&link.target), from.package.bytes(&link.target)?)?;
            self.imported.insert(link.target.clone(), name.clone());
            for inner in from.package.relationships(&link.target)? {
                self.import(&name, from, &inner)?;
            }
        }
        Ok(self.link(part, link, &self.imported[&link.target].clone())?)
    }

    /// The name of the copy that `import` made of a part.
    pub fn copy_of(&self, part: &str) -> String {
        self.imported.get(part).cloned().unwrap_or_default()
    }

    /// The zip file. The same edits always give the same bytes.
    pub fn finish(mut self) -> Result<Vec<u8>, ReadError> {
        let mut dropped = BTreeSet::new();
        if self.has_lost_links {
            dropped = &Self::new(self.original).reachable()? - &self.reachable()?;
            self.edit(CONTENT_TYPES, |root| {
                root.children.retain(|entry| !dropped.contains(&normalize_name(&entry.get("PartName"))));
            })?;
        }
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Deflated)
            .last_modified_time(DateTime::default());
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        let write = |zip: &mut ZipWriter<_>, name: &str, content: Content| {
            let bytes = match content {
                Content::Xml(root) => root.to_part(),
                Content::Bytes(bytes) => bytes,
            };
            let level = (bytes.len() > LARGE_PART_BYTES).then_some(LOW_LEVEL);
            zip.start_file(name, options.compression_level(level)).map_err(ReadError::damaged)?;
            zip.write_all(&bytes).map_err(ReadError::damaged)
        };
        let mut archive = self.original.package.archive();
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index).map_err(ReadError::damaged)?;
            let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
            match self.changed.remove(&normalize_name(&name)) {
                _ if dropped.contains(&normalize_name(&name)) => {}
                Some(content) => write(&mut zip, &name, content)?,
                None => zip.raw_copy_file(entry).map_err(ReadError::damaged)?,
            }
        }
        for (name, content) in self.changed.into_iter().filter(|(name, _)| !dropped.contains(name)) {
            write(&mut zip, &self.original.package.with_original_case(&name), content)?;
        }
        Ok(zip.finish().map_err(ReadError::damaged)?.into_inner())
    }

    /// The parts that links lead to, and the parts that hold their links.
    fn reachable(&self) -> Result<BTreeSet<String>, ReadError> {
        let (mut reached, mut pending) = (BTreeSet::new(), vec![String::new()]);
        while let Some(part) = pending.pop() {
            if reached.insert(part.clone()) {
                reached.insert(relationships_part(&part));
                pending.extend(self.links(&part)?.into_iter().filter(|link| !link.is_external).map(|link| link.target));
            }
        }
        Ok(reached)
    }
}
