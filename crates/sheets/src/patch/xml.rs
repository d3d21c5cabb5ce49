//! An XML tree that keeps all that it was given, so that what Anvil does not know passes through an edit.

use std::{borrow::Cow, sync::Arc};

use encoding_rs::UTF_8;
use quick_xml::{
    Reader,
    escape::{escape, partial_escape, unescape},
    events::{BytesStart, Event},
};

use crate::{
    error::ReadError,
    model::Element,
    read::{xlsx::normal_form, xml},
};

const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\" standalone=\"yes\"?>\r\n";
const MAX_DEPTH: usize = 256;

/// An element. Its methods find elements by their local name, and attributes by their full name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// With its prefix.
    pub name: String,
    /// The values are still escaped.
    attributes: Vec<(String, String)>,
    pub children: Vec<Node>,
    /// What comes before the first child, and what comes after this element, as it is in the file.
    lead: String,
    tail: String,
}

fn local(name: &str) -> &str {
    name.rsplit(':').next().unwrap_or(name)
}

impl Node {
    /// The root of a part. It has no name if the part is empty.
    pub fn of_part(bytes: &[u8]) -> Result<Self, ReadError> {
        Self::parse(&UTF_8.decode(bytes).0)
    }

    pub fn parse(xml: &str) -> Result<Self, ReadError> {
        let mut reader = Reader::from_str(xml);
        reader.config_mut().check_end_names = false;
        let (mut open, mut current) = (Vec::new(), Self::default());
        loop {
            let start = reader.buffer_position() as usize;
            match reader.read_event().map_err(ReadError::damaged)? {
                Event::Start(_) if open.len() == MAX_DEPTH => return Err(ReadError::damaged("its XML is too deep")),
                // In VML, Excel writes `<br>` with no end tag.
                Event::Start(tag) if tag.name().as_ref() != "br" => {
                    open.push(std::mem::replace(&mut current, Self::of_tag(&tag)?));
                }
                Event::Empty(tag) => current.children.push(Self::of_tag(&tag)?),
                Event::End(tag) if tag.name().as_ref() == current.name => {
                    let mut parent = open.pop().unwrap_or_default();
                    parent.children.push(current);
                    current = parent;
                }
                Event::Eof if open.is_empty() => break,
                Event::Eof => return Err(ReadError::damaged("its XML is not well-formed")),
                _ => {
                    let text = current.children.last_mut().map_or(&mut current.lead, |last| &mut last.tail);
                    text.push_str(&xml[start..reader.buffer_position() as usize]);
                }
            }
        }
        Ok(Self { tail: String::new(), ..current.children.pop().unwrap_or_default() })
    }

    /// An element with the name and attributes of a start tag.
    pub fn of_tag(tag: &BytesStart) -> Result<Self, ReadError> {
        let mut attributes = Vec::new();
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(ReadError::damaged)?;
            attributes.push((attribute.key.as_ref().to_owned(), attribute.value.replace('"', "&quot;")));
        }
        Ok(Self { name: tag.name().as_ref().to_owned(), attributes, ..Self::default() })
    }

    /// A new element in the namespace of this one.
    pub fn create(&self, name: &str) -> Self {
        Self { name: format!("{}{name}", &self.name[..self.name.len() - self.local_name().len()]), ..Self::default() }
    }

    /// A copy without its children and its text.
    pub fn shallow(&self) -> Self {
        Self { name: self.name.clone(), attributes: self.attributes.clone(), ..Self::default() }
    }

    /// A copy with other children.
    pub fn with_children(&self, children: Vec<Self>) -> Self {
        Self { children, ..self.shallow() }
    }

    pub fn is_empty(&self) -> bool {
        self.attributes.is_empty() && self.children.is_empty()
    }

    pub fn local_name(&self) -> &str {
        local(&self.name)
    }

    pub fn is(&self, name: &str) -> bool {
        self.local_name() == name
    }

    pub fn attribute(&self, name: &str) -> Option<Cow<'_, str>> {
        let (_, value) = self.attributes.iter().find(|attribute| attribute.0 == name)?;
        Some(unescape(value).unwrap_or(value.into()))
    }

    /// The value of an attribute, or the empty string.
    pub fn get(&self, name: &str) -> Cow<'_, str> {
        self.attribute(name).unwrap_or_default()
    }

    pub fn number(&self, name: &str) -> Option<u32> {
        self.get(name).trim().parse().ok()
    }

    pub fn attribute_names(&self) -> impl Iterator<Item = &str> {
        self.attributes.iter().map(|attribute| attribute.0.as_str())
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        let value = value.to_string();
        if self.attribute(name).is_some_and(|old| old == value) {
            return;
        }
        // A parser turns white space in an attribute into spaces, unless it is escaped.
        let value = escape(value).replace('\n', "&#10;").replace('\t', "&#9;");
        match self.attributes.iter_mut().find(|attribute| attribute.0 == name) {
            Some(attribute) => attribute.1 = value,
            None => self.attributes.push((name.to_owned(), value)),
        }
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.set(name, value);
        self
    }

    pub fn unset(&mut self, name: &str) {
        self.attributes.retain(|attribute| attribute.0 != name);
    }

    /// Sets an attribute, or removes it.
    pub fn assign(&mut self, name: &str, value: Option<impl ToString>) {
        match value {
            Some(value) => self.set(name, value),
            None => self.unset(name),
        }
    }

    /// The name of the attribute that holds the id of a relationship, such as `r:id`.
    pub fn link_attribute(&self) -> Option<&str> {
        let is_link = |name: &&str| !name.starts_with("xmlns:") && (name.ends_with(":id") || name.ends_with(":embed"));
        self.attribute_names().find(is_link)
    }

    /// The id of the relationship that this element names, or the empty string.
    pub fn link(&self) -> Cow<'_, str> {
        self.get(self.link_attribute().unwrap_or_default())
    }

    pub fn set_link(&mut self, id: &str) {
        if let Some(name) = self.link_attribute().map(str::to_owned) {
            self.set(&name, id);
        }
    }

    /// The text before the first child.
    pub fn text(&self) -> Cow<'_, str> {
        if !self.lead.contains(['&', '<']) {
            return self.lead.as_str().into();
        }
        let mut text = String::new();
        let _ = xml::walk(format!("<a>{}</a>", self.lead).as_bytes(), |node| {
            text.push_str(if let xml::Node::Text(piece) = node { piece } else { "" });
            Ok(())
        });
        text.into()
    }

    pub fn set_text(&mut self, text: &str) {
        if self.text() != text {
            self.lead = partial_escape(text).into_owned();
        }
    }

    pub fn with_text(mut self, text: &str) -> Self {
        self.set_text(text);
        self
    }

    /// Sets content that is already XML.
    pub fn set_inner_xml(&mut self, xml: String) {
        self.lead = xml;
    }

    pub fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.is(name))
    }

    pub fn child_mut(&mut self, name: &str) -> Option<&mut Self> {
        self.children.iter_mut().find(|child| child.is(name))
    }

    /// The children of the child with this name, such as each `font` in `fonts`.
    pub fn list(&self, name: &str) -> &[Self] {
        self.child(name).map_or(&[], |list| &list.children)
    }

    pub fn remove(&mut self, name: &str) {
        self.children.retain(|child| !child.is(name));
    }

    /// This element and all that are inside it, in document order.
    pub fn descendants(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            pending.extend(next.children.iter().rev());
            Some(next)
        })
    }

    pub fn find(&self, name: &str) -> Option<&Self> {
        self.descendants().find(|node| node.is(name))
    }

    /// Calls `visit` for this element and for all that are inside it.
    pub fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Self)) {
        visit(self);
        self.children.iter_mut().for_each(|child| child.visit_mut(visit));
    }

    /// Inserts a child where the schema wants it, and returns it. `order` lists the names of the possible children.
    pub fn insert(&mut self, child: Self, order: &str) -> &mut Self {
        let rank = |node: &Self| order.split(' ').position(|name| node.is(name));
        let index = self.children.iter().position(|other| rank(other) > rank(&child)).unwrap_or(self.children.len());
        self.children.insert(index, child);
        &mut self.children[index]
    }

    /// The child with this name, which is created if it is missing.
    pub fn ensure(&mut self, name: &str, order: &str) -> &mut Self {
        match self.children.iter().position(|child| child.is(name)) {
            Some(index) => &mut self.children[index],
            None => self.insert(self.create(name), order),
        }
    }

    /// Updates the attribute that counts the children, if there is one.
    pub fn recount(&mut self) {
        if self.attribute("count").is_some() {
            self.set("count", self.children.len());
        }
    }

    /// A copy for another document. It declares the namespaces that it uses and that `to` lacks. `from` and `to` are
    /// the roots of the two documents.
    pub fn imported(&self, from: &Self, to: &Self) -> Self {
        let mut copy = Self { tail: String::new(), ..self.clone() };
        for (declaration, uri) in from.attributes.iter().filter(|(name, _)| name.starts_with("xmlns")) {
            let prefix = declaration.strip_prefix("xmlns:").unwrap_or_default();
            let has_prefix = |name: &str| name.split_once(':').map_or("", |(prefix, _)| prefix) == prefix;
            let is_used =
                |node: &Self| has_prefix(&node.name) || (!prefix.is_empty() && node.attribute_names().any(has_prefix));
            if to.get(declaration) != *uri && copy.attribute(declaration).is_none() && self.descendants().any(is_used) {
                copy.attributes.push((declaration.clone(), uri.clone()));
            }
        }
        copy
    }

    /// The element in the form that is compared. It has no name if it says nothing.
    pub fn normal_form(&self, parent: &str) -> Arc<Element> {
        let mut xml = format!("<{parent} kept=\"1\">");
        self.write(&mut xml);
        let wrapper = normal_form::parse(format!("{xml}</{parent}>").as_bytes()).unwrap_or_default();
        wrapper.children.first().cloned().unwrap_or_default()
    }

    pub fn write(&self, xml: &mut String) {
        self.write_tag(xml);
        if self.lead.is_empty() && self.children.is_empty() {
            xml.push_str("/>");
            return;
        }
        xml.extend([">", &self.lead]);
        for child in &self.children {
            child.write(xml);
            xml.push_str(&child.tail);
        }
        xml.extend(["</", &self.name, ">"]);
    }

    /// The start tag without its `>`.
    pub fn write_tag(&self, xml: &mut String) {
        xml.extend(["<", &self.name]);
        for (name, value) in &self.attributes {
            xml.extend([" ", name, "=\"", value, "\""]);
        }
    }

    pub fn to_part(&self) -> Vec<u8> {
        // Excel writes VML without a declaration.
        let mut xml = if self.is("xml") { "" } else { DECLARATION }.to_owned();
        self.write(&mut xml);
        xml.into_bytes()
    }
}

/// An element that has been found but not parsed. A sheet has too many rows to build a tree of them.
pub struct Slice<'a> {
    pub tag: BytesStart<'a>,
    /// The whole element, and what is between its tags.
    pub xml: &'a str,
    pub inner: &'a str,
}

impl<'a> Slice<'a> {
    /// The outermost elements in some XML. None may hold an element of its own name, which is true of rows, cells and
    /// strings. So an element's end can be searched for, without parsing what is inside.
    pub fn all(mut xml: &'a str) -> Result<Vec<Self>, ReadError> {
        let mut slices = Vec::new();
        loop {
            let mut reader = Reader::from_str(xml);
            let event = reader.read_event().map_err(ReadError::damaged)?;
            let mut end = reader.buffer_position() as usize;
            match event {
                Event::Start(tag) => {
                    let rest = &xml[end..];
                    let (inner, length) =
                        content(rest, tag.name().as_ref()).ok_or_else(|| ReadError::damaged("its XML is cut short"))?;
                    end += length;
                    slices.push(Self { tag, xml: &xml[..end], inner });
                }
                Event::Empty(tag) => slices.push(Self { tag, xml: &xml[..end], inner: "" }),
                Event::Eof => return Ok(slices),
                _ => {}
            }
            xml = &xml[end..];
        }
    }

    pub fn is(&self, name: &str) -> bool {
        self.tag.local_name().as_ref() == name
    }

    /// The value of an attribute that needs no unescaping.
    pub fn get(&self, name: &str) -> Option<Cow<'_, str>> {
        let mut attributes = self.tag.attributes();
        attributes.with_checks(false).flatten().find(|found| found.key.as_ref() == name).map(|found| found.value)
    }
}

/// What comes before the end tag with this name, and the length up to the end of that tag.
fn content<'a>(xml: &'a str, name: &str) -> Option<(&'a str, usize)> {
    memchr::memchr_iter(b'/', xml.as_bytes()).find_map(|slash| {
        let rest = xml[slash + 1..].strip_prefix(name)?.trim_ascii_start().strip_prefix('>')?;
        Some((xml[..slash].strip_suffix('<')?, xml.len() - rest.len()))
    })
}
