//! A streaming XML reader that ignores namespace prefixes.

use std::{borrow::Cow, io::BufRead};

use quick_xml::{
    Reader, XmlVersion,
    escape::resolve_xml_entity,
    events::{BytesStart, Event},
};

use crate::error::ReadError;

pub enum Node<'a> {
    Open(&'a str, Tag<'a>),
    Text(&'a str),
    Close(&'a str),
}

/// A start tag. Its methods look attributes up by their local name.
#[derive(Clone, Copy)]
pub struct Tag<'a>(&'a BytesStart<'a>);

impl<'a> Tag<'a> {
    /// The value of an attribute.
    pub fn get(self, name: &str) -> Option<Cow<'a, str>> {
        self.all(name).next()
    }

    /// The values of all attributes with this local name, which may have different prefixes.
    pub fn all(self, name: &str) -> impl Iterator<Item = Cow<'a, str>> {
        let mut attributes = self.0.attributes();
        attributes.with_checks(false);
        let named = attributes.flatten().filter(move |attribute| attribute.key.local_name().as_ref() == name);
        named.filter_map(|attribute| attribute.normalized_value(XmlVersion::Implicit1_0).ok())
    }

    /// Each attribute's prefix, local name and value. Namespace declarations are left out.
    pub fn attributes(self) -> impl Iterator<Item = Result<(&'a str, &'a str, Cow<'a, str>), ReadError>> {
        let mut attributes = self.0.attributes();
        attributes.with_checks(false);
        let split = attributes.map(|attribute| {
            let attribute = attribute.map_err(ReadError::damaged)?;
            let name = attribute.key.into_inner();
            let (prefix, name) = name.split_once(':').unwrap_or(("", name));
            Ok((prefix, name, attribute.normalized_value(XmlVersion::Implicit1_0).map_err(ReadError::damaged)?))
        });
        split.filter(|attribute| !matches!(attribute, Ok(("xmlns", ..) | ("", "xmlns", _))))
    }

    /// The value of an attribute, or the empty string.
    pub fn text(self, name: &str) -> String {
        self.get(name).unwrap_or_default().into_owned()
    }

    pub fn is(self, name: &str, value: &str) -> bool {
        self.get(name).is_some_and(|actual| actual == value)
    }

    pub fn number<T: std::str::FromStr>(self, name: &str) -> Option<T> {
        self.get(name)?.parse().ok()
    }

    pub fn has_prefix(self, prefix: &str) -> bool {
        self.0.name().prefix().is_some_and(|actual| actual.as_ref() == prefix)
    }
}

/// Calls `visit` for each node in document order.
pub fn walk(source: impl BufRead, mut visit: impl FnMut(Node) -> Result<(), ReadError>) -> Result<(), ReadError> {
    let mut reader = Reader::from_reader(source);
    reader.config_mut().expand_empty_elements = true;
    let mut buffer = Vec::new();
    let mut depth = 0u64;
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer).map_err(ReadError::damaged)? {
            Event::Start(start) => {
                depth += 1;
                visit(Node::Open(start.local_name().as_ref(), Tag(&start)))?;
            }
            Event::End(end) => {
                depth = depth.saturating_sub(1);
                visit(Node::Close(end.local_name().as_ref()))?;
            }
            Event::Text(text) => visit(Node::Text(&text.xml10_content()))?,
            Event::CData(text) => visit(Node::Text(&text.xml10_content()))?,
            Event::GeneralRef(entity) => match entity.resolve_char_ref().map_err(ReadError::damaged)? {
                Some(character) => visit(Node::Text(character.encode_utf8(&mut [0; 4])))?,
                None => visit(Node::Text(resolve_xml_entity(entity.as_ref()).unwrap_or_default()))?,
            },
            Event::Eof if depth > 0 => return Err(ReadError::damaged("its XML is cut short")),
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}
