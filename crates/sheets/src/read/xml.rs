//! Walks XML, by local names.

use std::{borrow::Cow, io::BufRead};

use quick_xml::{
    Reader, XmlVersion,
    escape::resolve_xml_entity,
    events::{BytesStart, Event},
};

use super::Problem;

pub enum Node<'a> {
    Open(&'a str, Element<'a>),
    Text(&'a str),
    Close(&'a str),
}

#[derive(Clone, Copy)]
pub struct Element<'a>(&'a BytesStart<'a>);

impl<'a> Element<'a> {
    /// An attribute, by its name without a prefix.
    pub fn get(self, name: &str) -> Option<Cow<'a, str>> {
        self.all(name).next()
    }

    pub fn all(self, name: &str) -> impl Iterator<Item = Cow<'a, str>> {
        let mut attributes = self.0.attributes();
        attributes.with_checks(false);
        let named = attributes.flatten().filter(move |each| each.key.local_name().as_ref() == name);
        named.filter_map(|each| each.normalized_value(XmlVersion::Implicit1_0).ok())
    }

    pub fn text(self, name: &str) -> String {
        self.get(name).unwrap_or_default().into_owned()
    }

    pub fn is(self, name: &str, value: &str) -> bool {
        self.get(name).is_some_and(|found| found == value)
    }

    pub fn is_set(self, name: &str) -> bool {
        matches!(self.get(name).as_deref(), Some("1" | "true"))
    }

    pub fn number<T: std::str::FromStr>(self, name: &str) -> Option<T> {
        self.get(name)?.parse().ok()
    }

    pub fn has_prefix(self, prefix: &str) -> bool {
        self.0.name().prefix().is_some_and(|found| found.as_ref() == prefix)
    }
}

/// Leaves out each `Fallback`, which repeats its sibling for older programs.
pub fn walk(source: impl BufRead, mut visit: impl FnMut(Node) -> Result<(), Problem>) -> Result<(), Problem> {
    let mut reader = Reader::from_reader(source);
    reader.config_mut().expand_empty_elements = true;
    let (mut buffer, mut skipped, mut depth) = (Vec::new(), Vec::new(), 0u64);
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer).map_err(Problem::damaged)? {
            Event::Start(start) if start.local_name().as_ref() == "Fallback" => {
                reader.read_to_end_into(start.name(), &mut skipped).map_err(Problem::damaged)?;
            }
            Event::Start(start) => {
                depth += 1;
                visit(Node::Open(start.local_name().as_ref(), Element(&start)))?;
            }
            Event::End(end) => {
                depth = depth.saturating_sub(1);
                visit(Node::Close(end.local_name().as_ref()))?;
            }
            Event::Text(text) => visit(Node::Text(&text.xml10_content()))?,
            Event::CData(text) => visit(Node::Text(&text.xml10_content()))?,
            Event::GeneralRef(entity) => match entity.resolve_char_ref().map_err(Problem::damaged)? {
                Some(character) => visit(Node::Text(character.encode_utf8(&mut [0; 4])))?,
                None => visit(Node::Text(resolve_xml_entity(entity.as_ref()).unwrap_or_default()))?,
            },
            Event::Eof if depth > 0 => return Err(Problem::damaged("its XML is cut short")),
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}
