//! One of the workbooks that a merge reads, as XML.

use encoding_rs::UTF_8;
use quick_xml::{Reader, events::Event};

use super::xml::Node;
use crate::{
    error::ReadError,
    read::{
        package::{Package, Relationship},
        xlsx::{self, content_types::ContentTypes},
    },
};

pub struct Source<'a> {
    pub package: Package<'a>,
    pub content_types: ContentTypes,
    /// The name of the part that lists the sheets, its root and its links.
    pub main_part: String,
    pub root: Node,
    pub links: Vec<Relationship>,
    /// The root of the styles.
    pub styles: Node,
    pub is_from_openpyxl: bool,
}

/// A sheet's part. The default stands for a sheet that the workbook does not have.
#[derive(Clone, Default)]
pub struct SheetXml {
    pub part: String,
    /// Its `sheetData` is empty.
    pub root: Node,
    pub links: Vec<Relationship>,
}

impl<'a> Source<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self, ReadError> {
        let package = Package::open(bytes)?;
        let main_part = xlsx::main_part(&package)?;
        let (root, links) = (Node::of_part(&package.bytes(&main_part)?)?, package.relationships(&main_part)?);
        let styles = Node::of_part(&package.bytes(target_of(&links, "styles").unwrap_or_default())?)?;
        let application = Node::of_part(&package.bytes("docProps/app.xml")?).unwrap_or_default();
        let text = |name| application.child(name).map(|node| node.text().to_lowercase()).unwrap_or_default();
        // Its older versions call themselves Excel, but give their own version.
        let is_from_openpyxl =
            text("Application").contains("openpyxl") || matches!(&*text("AppVersion"), "3.0" | "3.1");
        Ok(Self {
            content_types: ContentTypes::read(&package)?,
            package,
            main_part,
            root,
            links,
            styles,
            is_from_openpyxl,
        })
    }

    pub fn xml(&self, part: &str) -> Result<Node, ReadError> {
        Node::of_part(&self.package.bytes(part)?)
    }

    /// The root of the "core" or "custom" properties. openpyxl finds them only under these names.
    pub fn properties(&self, name: &str) -> Node {
        self.xml(&format!("docProps/{name}.xml")).unwrap_or_default()
    }

    /// That of the workbook's own elements. The Strict format has another than the usual one.
    pub fn namespace(&self) -> String {
        let declaration =
            self.root.name.split_once(':').map_or("xmlns".to_owned(), |(prefix, _)| format!("xmlns:{prefix}"));
        self.root.get(&declaration).into_owned()
    }

    /// Whether most of the other's parts are here byte for byte, as after a script has edited the XML itself.
    pub fn has_mostly_the_parts_of(&self, other: &Source) -> bool {
        let is_same = |name: &&str| self.package.checksum(name) == other.package.checksum(name);
        other.package.names().filter(is_same).count() * 2 > other.package.names().count()
    }

    pub fn sheet_named(&self, name: &str) -> Option<usize> {
        self.root.list("sheets").iter().position(|sheet| sheet.get("name") == name)
    }

    pub fn sheet_link(&self, index: usize) -> Option<&Relationship> {
        linked_by(self.root.list("sheets").get(index)?, &self.links)
    }

    /// A sheet, and the XML of its rows.
    pub fn sheet(&self, index: Option<usize>) -> Result<(SheetXml, String), ReadError> {
        let Some(link) = index.and_then(|index| self.sheet_link(index)) else { return Ok(Default::default()) };
        let (root, rows) = split_off(&self.package.bytes(&link.target)?, "sheetData")?;
        Ok((SheetXml { part: link.target.clone(), root, links: self.package.relationships(&link.target)? }, rows))
    }
}

/// Parses a part, except for the content of the first element with this name. That is returned as it is.
pub fn split_off(bytes: &[u8], name: &str) -> Result<(Node, String), ReadError> {
    let xml = UTF_8.decode(bytes).0;
    let mut reader = Reader::from_str(&xml);
    loop {
        match reader.read_event().map_err(ReadError::damaged)? {
            Event::Start(tag) if tag.local_name().as_ref() == name => {
                let start = reader.buffer_position() as usize;
                let end = xml.rfind(&format!("</{}", tag.name().as_ref())).unwrap_or(start).max(start);
                return Ok((Node::parse(&[&xml[..start], &xml[end..]].concat())?, xml[start..end].to_owned()));
            }
            Event::Eof => return Ok((Node::parse(&xml)?, String::new())),
            _ => {}
        }
    }
}

/// The part that the first link of this kind leads to.
pub fn target_of<'a>(links: &'a [Relationship], kind: &str) -> Option<&'a str> {
    links.iter().find(|link| link.kind == kind).map(|link| link.target.as_str())
}

/// The link that an element names.
pub fn linked_by<'a>(node: &Node, links: &'a [Relationship]) -> Option<&'a Relationship> {
    let id = node.link();
    links.iter().find(|link| link.id == id)
}

impl SheetXml {
    /// The link that the sheet's element with this name uses, such as that of its `drawing`.
    pub fn link_of(&self, element: &str) -> Option<&Relationship> {
        linked_by(self.root.child(element)?, &self.links)
    }
}
