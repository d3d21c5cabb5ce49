//! Builds elements from XML in a normal form, in which two ways to write the same thing are equal.
//!
//! Only what `no_meaning.txt` and `defaults.txt` list is dropped. So anything that Anvil has never heard of is kept,
//! and is compared.

use std::sync::{Arc, LazyLock};

use encoding_rs::UTF_8;
use regex::Regex;
use rustc_hash::FxHashMap;

use super::styles::FORMAT_LISTS;
use crate::{
    error::ReadError,
    formula::with_needed_quotes,
    model::{Attributes, Element, PartKind},
    read::xml::{self, Node, Tag},
};

/// The name given to each attribute that holds the id of a relationship, such as `r:id` or `r:embed`.
pub const LINK: &str = "r:id";
const LINK_NAMES: [&str; 9] = ["id", "embed", "link", "relid", "pict", "dm", "lo", "qs", "cs"];
const MAX_DEPTH: usize = 256;

static FONT_SIZE: LazyLock<Regex> = LazyLock::new(|| Regex::new("(&[0-9]+) ").expect("the pattern is fixed"));

/// The words of both lists, by the parent and the name of the element that they are about. The parent may be empty.
static RULES: LazyLock<FxHashMap<(&str, &str), Vec<&str>>> = LazyLock::new(|| {
    let lines = include_str!("no_meaning.txt").lines().chain(include_str!("defaults.txt").lines());
    let mut rules = FxHashMap::<_, Vec<_>>::default();
    for (element, words) in lines.filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' ')) {
        rules.entry(element.split_once('/').unwrap_or(("", element))).or_default().extend(words.split(' '));
    }
    rules
});

fn rules<'a>(parent: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> + Clone {
    let rules: &FxHashMap<(&str, &str), Vec<&str>> = &RULES;
    [(parent, name), ("", name), ("", "*")].map(|key| rules.get(&key)).into_iter().flatten().flatten().copied()
}

/// Whether a part with this type of relationship carries no meaning.
pub fn is_meaningless_part(kind: &str) -> bool {
    RULES.get(&("", "part")).is_some_and(|kinds| kinds.contains(&kind))
}

/// Whether the element is empty, and is one of those that then mean nothing.
pub fn says_nothing(parent: &str, element: &Element) -> bool {
    element.is_empty() && rules(parent, &element.name).any(|word| word == "()")
}

/// The value that an attribute has when it is left out, if that is known.
pub fn default_value<'a>(element: &'a str, attribute: &str) -> Option<&'a str> {
    rules("", element).find_map(|word| word.strip_prefix(attribute)?.strip_prefix('='))
}

/// The attributes of a tag that carry meaning, except those named in `known`.
pub fn attributes(parent: &str, name: &str, tag: Tag, known: &[&str]) -> Result<Attributes, ReadError> {
    let mut kept = Vec::new();
    for attribute in tag.attributes() {
        let (prefix, key, value) = attribute?;
        if !prefix.is_empty() && LINK_NAMES.contains(&key) {
            kept.extend((!value.is_empty()).then(|| (LINK.to_owned(), value.into_owned())));
        } else if !known.contains(&key) {
            let value = normal_value(key, &value);
            let drops = |word: &str| word == key || word.split_once('=') == Some((key, &value));
            if !rules(parent, name).any(drops) {
                kept.push((key.to_owned(), value));
            }
        }
    }
    Ok(kept)
}

fn normal_value(key: &str, value: &str) -> String {
    match (key, value) {
        ("formatCode" | "name", _) => value.to_owned(),
        // Excel ignores the alpha channel, which comes first.
        ("rgb", _) => value.get(value.len().saturating_sub(6)..).unwrap_or(value).to_uppercase(),
        ("sqref", _) => {
            let mut areas: Vec<_> = value.split_whitespace().map(|area| area.replace('$', "")).collect();
            areas.sort_unstable();
            areas.dedup();
            areas.join(" ")
        }
        (_, "true") => "1".to_owned(),
        (_, "false") => "0".to_owned(),
        // Programs write 0.7 as 0.69999999999999996, and differ in the last digits.
        _ => (value.parse::<f64>().ok().filter(|_| value.contains(['.', '-'])))
            .and_then(|number| format!("{number:.13e}").parse::<f64>().ok())
            .map_or_else(|| value.to_owned(), |number| number.to_string()),
    }
}

/// Turns a stream of nodes into elements.
#[derive(Default)]
pub struct TreeBuilder {
    /// The elements whose end has not been seen yet. Their hashes are not set.
    open: Vec<Element>,
    /// The outermost elements that have ended.
    pub finished: Vec<Arc<Element>>,
}

impl TreeBuilder {
    /// How many elements are open.
    pub fn depth(&self) -> usize {
        self.open.len()
    }

    pub fn visit(&mut self, node: &Node) -> Result<(), ReadError> {
        match *node {
            Node::Open(..) if self.open.len() == MAX_DEPTH => return Err(ReadError::damaged("its XML is too deep")),
            Node::Open(name, tag) => {
                let attributes = attributes(self.parent(), name, tag, &[])?;
                self.open.push(Element { name: name.to_owned(), attributes, ..Element::default() });
            }
            Node::Text(text) => self.open.last_mut().into_iter().for_each(|element| element.text.push_str(text)),
            Node::Close(_) => {
                let finished = self.open.pop().map(|element| finish(self.parent(), element)).unwrap_or_default();
                self.open.last_mut().map_or(&mut self.finished, |parent| &mut parent.children).extend(finished);
            }
        }
        Ok(())
    }

    fn parent(&self) -> &str {
        self.open.last().map_or("", |parent| &parent.name)
    }
}

/// What takes an element's place in its parent: nothing, the element in normal form, or its children.
fn finish(parent: &str, Element { name, attributes, text, mut children, .. }: Element) -> Vec<Arc<Element>> {
    if rules(parent, &name).any(|word| word == "*") {
        return Vec::new();
    }
    let text = match name.as_str() {
        // These only wrap content that older programs should skip. In a list, that and its fallback are one entry.
        "AlternateContent" if FORMAT_LISTS.contains(&parent) => return children.into_iter().take(1).collect(),
        "AlternateContent" | "Choice" => return children,
        "t" => text,
        // openpyxl puts a space after each font size.
        _ if PartKind::named(&name) == Some(PartKind::HeaderFooter) => FONT_SIZE.replace_all(&text, "$1").into_owned(),
        _ if rules(parent, &name).any(|word| word.strip_prefix('=') == Some(&text)) => String::new(),
        _ if Element::holds_formula(&name) => with_needed_quotes(text.trim()),
        _ => text.trim().to_owned(),
    };
    // A font's properties may come in any order.
    if matches!(name.as_str(), "font" | "rPr") {
        children.sort_by(|one, other| one.name.cmp(&other.name));
    }
    let element = Element::new(name, attributes, text, children);
    if says_nothing(parent, &element) { Vec::new() } else { vec![element] }
}

/// The root element of a whole part. It has no name if the part says nothing.
pub fn parse(bytes: &[u8]) -> Result<Arc<Element>, ReadError> {
    let mut builder = TreeBuilder::default();
    xml::walk(UTF_8.decode(bytes).0.as_bytes(), |node| builder.visit(&node))?;
    Ok(builder.finished.pop().unwrap_or_default())
}

/// What becomes of an attribute that only points at something else.
pub enum Resolved {
    Kept,
    Dropped,
    /// It is replaced by this child element.
    Into(Arc<Element>),
}

/// Replaces attributes by what they point at, throughout an element. `resolve` is given a name and a value.
pub fn resolve_attributes(
    element: &Arc<Element>,
    resolve: &mut impl FnMut(&str, &str) -> Result<Resolved, ReadError>,
) -> Result<Arc<Element>, ReadError> {
    let children = element.children.iter().map(|child| resolve_attributes(child, resolve));
    let mut children = children.collect::<Result<Vec<_>, _>>()?;
    let mut kept = Vec::new();
    for attribute in &element.attributes {
        match resolve(&attribute.0, &attribute.1)? {
            Resolved::Kept => kept.push(attribute),
            Resolved::Dropped => {}
            Resolved::Into(child) => children.push(child),
        }
    }
    let is_same = kept.len() == element.attributes.len()
        && children.iter().zip(&element.children).all(|(new, old)| Arc::ptr_eq(new, old));
    let rebuilt = || Element::new(&element.name, kept.into_iter().cloned().collect(), element.text.clone(), children);
    Ok(if is_same { element.clone() } else { rebuilt() })
}
