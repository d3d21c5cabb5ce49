//! Reads a cell's text: a shared string, or one that is written inside the cell.

use std::{
    borrow::Cow,
    mem,
    sync::{Arc, LazyLock},
};

use regex::{Captures, Regex};

use super::normal_form::TreeBuilder;
use crate::{
    error::ReadError,
    model::{Element, PartKind},
    read::{package::Package, xml::Node},
};

#[derive(Default)]
pub struct CellText {
    pub text: String,
    /// What the string holds besides its text, such as the formats of its runs.
    pub extras: Vec<(PartKind, Arc<Element>)>,
}

/// Takes the nodes inside one string. Most strings are a single `<t>`, for which no element is built.
#[derive(Default)]
pub struct StringReader {
    text: String,
    is_in_text: bool,
    others: TreeBuilder,
}

impl StringReader {
    pub fn visit(&mut self, node: &Node) -> Result<(), ReadError> {
        match node {
            _ if self.others.depth() > 0 => self.others.visit(node)?,
            Node::Open("t", _) => self.is_in_text = true,
            Node::Close("t") => self.is_in_text = false,
            Node::Text(text) if self.is_in_text => self.text.push_str(text),
            _ => self.others.visit(node)?,
        }
        Ok(())
    }

    pub fn finish(&mut self) -> CellText {
        let Self { mut text, others, .. } = mem::take(self);
        let (runs, rest): (Vec<_>, Vec<_>) = others.finished.into_iter().partition(|child| child.name == "r");
        text.extend(runs.iter().map(|run| run.visible_text()));
        let is_rich = runs.iter().any(|run| run.child("rPr").is_some());
        let is_phonetic = rest.iter().all(|child| matches!(child.name.as_str(), "rPh" | "phoneticPr"));
        // The settings for phonetic guides do nothing in a string that has none.
        let has_rest = rest.iter().any(|child| child.name != "phoneticPr");
        let extras = [
            is_rich.then_some((PartKind::RichText, runs)),
            has_rest.then_some((if is_phonetic { PartKind::Phonetic } else { PartKind::Other }, rest)),
        ];
        let element = |(kind, children)| (kind, Element::new("string", Vec::new(), String::new(), children));
        if let Cow::Owned(unescaped) = unescape(&text) {
            text = unescaped;
        }
        CellText { text, extras: extras.into_iter().flatten().map(element).collect() }
    }
}

pub fn read_shared_strings(package: &Package, part: &str) -> Result<Vec<CellText>, ReadError> {
    let mut strings = Vec::new();
    let mut reader = StringReader::default();
    let mut depth = 0;
    // Strings are recognised by their depth, because the beta of Excel 2007 had another name for `<si>`.
    package.walk(part, |node| {
        depth += u64::from(matches!(node, Node::Open(..)));
        match node {
            _ if depth > 2 => reader.visit(&node)?,
            Node::Close(_) if depth == 2 => strings.push(reader.finish()),
            _ => {}
        }
        depth -= u64::from(matches!(node, Node::Close(_)));
        Ok(())
    })?;
    Ok(strings)
}

/// The inverse of `unescape`.
pub fn escape(text: &str) -> Cow<'_, str> {
    static SPECIAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"([\x00-\x08\x0B-\x1F\x{FFFE}\x{FFFF}])|_(x[0-9A-Fa-f]{4})").expect("the pattern is fixed")
    });
    SPECIAL.replace_all(text, |found: &Captures| match found.get(1).and_then(|found| found.as_str().chars().next()) {
        Some(character) => format!("_x{:04X}_", u32::from(character)),
        None => format!("_x005F_{}", &found[2]),
    })
}

/// Decodes escapes such as `_x000D_`, with which a file writes characters that XML cannot hold.
pub fn unescape(text: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new("_x([0-9A-Fa-f]{4})_").expect("the pattern is fixed"));
    if !text.contains("_x") {
        return text.into();
    }
    ESCAPE.replace_all(text, |escape: &Captures| {
        let character = u32::from_str_radix(&escape[1], 16).ok().and_then(char::from_u32);
        character.map_or_else(|| escape[0].to_owned(), String::from)
    })
}
