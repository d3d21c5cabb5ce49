//! Follows the relationships of a package from part to part, so that each part is read once.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use sha2::{Digest, Sha256};

use super::{
    content_types::ContentTypes,
    normal_form::{self, LINK, Resolved, is_meaningless_part, resolve_attributes},
    splitting::PartSplitter,
};
use crate::{
    error::ReadError,
    model::{Defect, Element, PartKind},
    read::package::{Package, Relationship},
    wording::quoted,
};

/// A larger part, such as a pivot table's copy of its data, is compared by its hash.
const MAX_PARSED_BYTES: usize = 16 << 20;
/// Excel does not pass over a missing part of these types, as it does with others.
const REQUIRED: [&str; 10] = [
    "worksheet",
    "styles",
    "drawing",
    "chart",
    "table",
    "comments",
    "externalLink",
    "pivotTable",
    "pivotCacheDefinition",
    "pivotCacheRecords",
];
/// Excel uses a relationship of these types only if the XML names its id.
const NAMED_BY_ID: [&str; 10] = [
    "drawing",
    "vmlDrawing",
    "table",
    "chart",
    "image",
    "hyperlink",
    "externalLink",
    "externalLinkPath",
    "xlPathMissing",
    "printerSettings",
];

pub struct LinkFollower<'a> {
    package: &'a Package<'a>,
    pub content_types: ContentTypes,
    pub splitter: PartSplitter,
    pub defects: Vec<Defect>,
    /// The parts that were reached.
    seen: HashSet<String>,
    /// Charts and images, which become part of each object that shows them.
    embedded: HashMap<String, Arc<Element>>,
}

impl<'a> LinkFollower<'a> {
    pub fn new(package: &'a Package<'a>) -> Result<Self, ReadError> {
        let (splitter, defects, seen, embedded) = Default::default();
        Ok(Self { package, content_types: ContentTypes::read(package)?, splitter, defects, seen, embedded })
    }

    /// Checks the part that a link leads to. Returns false if it is missing, or was reached before.
    pub fn claim(&mut self, Relationship { kind, target, .. }: &Relationship) -> bool {
        if !self.package.has(target) {
            if REQUIRED.contains(&kind.as_str()) {
                self.defects.push(Defect::Invalid(format!("the part {} is missing", quoted(target))));
            }
            return false;
        }
        let is_new = self.seen.insert(target.clone());
        if is_new && !self.content_types.fits(target, kind) {
            self.defects.push(Defect::Invalid(format!("the part {} has the wrong content type", quoted(target))));
        }
        is_new
    }

    /// Reads all that the part `name` links to, and returns its root with the ids of those links replaced. `root` is
    /// `None` if the part is not XML.
    pub fn follow_links(&mut self, name: &str, root: Option<&Arc<Element>>) -> Result<Arc<Element>, ReadError> {
        let links = self.package.relationships(name)?;
        let by_id: HashMap<_, _> = links.iter().map(|link| (link.id.as_str(), link)).collect();
        let mut named = HashSet::new();
        let mut resolve = |attribute: &str, id: &str| match by_id.get(id) {
            _ if attribute != LINK => Ok(Resolved::Kept),
            Some(link) => {
                named.insert(&link.id);
                self.resolve(link)
            }
            None => Ok(Resolved::Dropped),
        };
        let resolved = root.map(|root| resolve_attributes(root, &mut resolve)).transpose()?;
        let needs_link = |element: &&Element| !matches!(element.get(LINK), "") && element.name != "pageSetup";
        let mut linking = root.iter().flat_map(|root| root.descendants()).filter(needs_link);
        if let Some(element) = linking.find(|element| !by_id.contains_key(element.get(LINK))) {
            self.defects.push(Defect::Invalid(format!("an element {} links to nothing", quoted(&element.name))));
        }
        let is_pivot_table = root.is_some_and(|root| root.name == "pivotTableDefinition");
        if is_pivot_table && links.iter().all(|link| link.kind != "pivotCacheDefinition") {
            self.defects.push(Defect::Invalid("a pivot table has no source".to_owned()));
        }
        for link in links.iter().filter(|link| !named.contains(&link.id)) {
            if root.is_none() || !NAMED_BY_ID.contains(&link.kind.as_str()) {
                self.read_linked(link)?;
            }
        }
        Ok(resolved.unwrap_or_default())
    }

    fn resolve(&mut self, link: &Relationship) -> Result<Resolved, ReadError> {
        let Relationship { kind, target, is_external, .. } = link;
        if *is_external || kind == "hyperlink" {
            // A linked image or object is fetched when the file is opened.
            if matches!(kind.as_str(), "image" | "oleObject" | "package") {
                self.read_linked(link)?;
            }
            let attributes = vec![("type".to_owned(), kind.clone())];
            return Ok(Resolved::Into(Element::new("target", attributes, target.clone(), Vec::new())));
        }
        if !matches!(kind.as_str(), "chart" | "chartEx" | "image") {
            self.read_linked(link)?;
            // The part is compared by itself. If it would be read without this link too, the link is compared here.
            let mark = || Resolved::Into(Element::leaf(kind, Vec::new()));
            return Ok(if NAMED_BY_ID.contains(&kind.as_str()) { Resolved::Dropped } else { mark() });
        }
        if self.claim(link) {
            let content = self.read_content(link)?;
            self.embedded.insert(target.clone(), content);
        }
        Ok(self.embedded.get(target).cloned().map_or(Resolved::Dropped, Resolved::Into))
    }

    fn read_linked(&mut self, link: &Relationship) -> Result<(), ReadError> {
        let kind = PartKind::named(&link.kind);
        if link.is_external {
            let kind = if link.kind == "hyperlink" { PartKind::Hyperlink } else { PartKind::ExternalLink };
            self.splitter.add(kind, "", &link.target, Arc::default());
            return Ok(());
        }
        if !self.claim(link) || is_meaningless_part(&link.kind) {
            return Ok(());
        }
        let content = self.read_content(link)?;
        match link.kind.as_str() {
            _ if content.name.is_empty() => {}
            "comments" => self.splitter.split_comments(&content),
            "core-properties" | "extended-properties" | "extendedProperties" => {
                self.splitter.split(&content, "", PartKind::Property);
            }
            "drawing" | "chartUserShapes" | "vmlDrawing" | "table" | "threadedComment" | "custom-properties"
            | "connections" | "person" => self.splitter.split(&content, "", PartKind::Other),
            _ => {
                let target = content.find("target").map_or("", |target| &target.text);
                let unknown = format!("{} ({})", link.target, link.kind);
                let label = match kind {
                    None => &unknown,
                    Some(PartKind::ExternalLink) => target,
                    Some(PartKind::PivotTable) => content.get("name"),
                    Some(_) => "",
                };
                // Pivot tables on several sheets can share one source.
                let is_shared = matches!(kind, Some(PartKind::PivotSource | PartKind::PivotData));
                let sheet = self.splitter.sheet.take_if(|_| is_shared);
                self.splitter.add(kind.unwrap_or(PartKind::Other), "", label, content.clone());
                self.splitter.sheet = self.splitter.sheet.or(sheet);
            }
        }
        Ok(())
    }

    /// A part's root element. For a part that is not XML, an element that holds its hash.
    fn read_content(&mut self, Relationship { kind, target, .. }: &Relationship) -> Result<Arc<Element>, ReadError> {
        let bytes = self.package.bytes(target)?;
        // Custom XML is the user's own data, to which the rules about Excel's elements do not apply.
        let is_xml = (target.ends_with(".xml") && kind != "customXml")
            || matches!(kind.as_str(), "vmlDrawing" | "core-properties");
        let root = (is_xml && bytes.len() <= MAX_PARSED_BYTES).then(|| normal_form::parse(&bytes));
        // Excel itself writes VML that is not well-formed.
        if matches!(root, Some(Err(_))) && kind != "vmlDrawing" {
            self.defects.push(Defect::Invalid(format!("the part {} is not well-formed XML", quoted(target))));
        }
        let root = root.and_then(Result::ok);
        let resolved = self.follow_links(target, root.as_ref())?;
        Ok(if root.is_some() { resolved } else { digest(kind, &bytes) })
    }

    /// Adds the files of the package that no link leads to.
    pub fn add_unused_files(&mut self) -> Result<(), ReadError> {
        let is_bookkeeping = |name: &str| name.ends_with(".rels") || name.starts_with('[');
        for name in self.package.names().filter(|name| !self.seen.contains(*name) && !is_bookkeeping(name)) {
            self.splitter.add(PartKind::Unused, "", name, digest("file", &self.package.bytes(name)?));
        }
        Ok(())
    }
}

fn digest(name: &str, bytes: &[u8]) -> Arc<Element> {
    Element::leaf(name, vec![("SHA-256".to_owned(), hex::encode(Sha256::digest(bytes)))])
}
