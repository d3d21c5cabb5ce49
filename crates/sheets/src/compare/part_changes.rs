//! Says how two versions of one part differ, and whether that deserves a warning.

use std::{collections::HashMap, sync::Arc};

use crate::{
    formula::FormulaRefs,
    model::{Element, Part, PartKind},
    read::default_value,
    wording::{QUOTED_CHARACTERS, excerpt, excerpt_start},
};

const LISTED_DIFFERENCES: usize = 3;

pub struct PartChange {
    pub description: String,
    /// False if the part only follows its data, or only looks different.
    pub is_serious: bool,
}

/// One attribute, text or child element that differs. A side that lacks it is `None`.
struct Difference<'a> {
    element: &'a str,
    /// Empty for an element's text, or for a whole element.
    attribute: &'a str,
    values: [Option<String>; 2],
}

pub fn describe(kind: PartKind, [old, new]: [&Part; 2], formula_refs: &FormulaRefs) -> PartChange {
    let mut differences = Vec::new();
    find_differences(&old.content, &new.content, &mut differences);
    let follows =
        |before: &str, after: &str| before == after || formula_refs.is_adjusted_or_extended(before, after, old.sheet);
    let do_formulas_follow = old.formulas().count() == new.formulas().count()
        && old.formulas().zip(new.formulas()).all(|(old, new)| follows(&old, &new));
    let is_harmless = |Difference { element, attribute, values }: &Difference| match values {
        _ if Element::holds_formula(element) || *element == "worksheetSource" => {
            do_formulas_follow && *attribute != "hidden"
        }
        [Some(before), Some(after)] if *attribute == "ref" => follows(before, after),
        // A table that grew has new columns.
        [None, _] if old.anchor != new.anchor => true,
        // Rules are numbered again when one is added.
        _ if *attribute == "priority" => true,
        // These are the formats that a table gives to new rows.
        _ => element.ends_with("DxfId"),
    };
    let is_same_content = match kind.is_drawn() {
        true => do_formulas_follow && essence(old).0 == essence(new).0,
        false => differences.iter().all(is_harmless),
    };

    if kind.is_drawn() && is_same_content && old.anchor == new.anchor && old.formulas().eq(new.formulas()) {
        return PartChange { description: "its look or its place differs".to_owned(), is_serious: false };
    }

    let mut phrases = Vec::new();
    for (what, before, after) in [("range", &old.anchor, &new.anchor), ("text", &old.label, &new.label)] {
        phrases.extend((before != after).then(|| from_to(what, before, after)));
    }
    differences.sort_by_key(|difference| !Element::holds_formula(difference.element));
    phrases.extend(differences.iter().take(LISTED_DIFFERENCES).map(Difference::describe));
    phrases.extend((differences.len() > LISTED_DIFFERENCES).then(|| "…".to_owned()));
    PartChange { description: phrases.join(", "), is_serious: !(is_same_content && follows(&old.anchor, &new.anchor)) }
}

/// What a chart, an image, a shape or a comment says, without its look: its texts, pictures, links and types of chart,
/// and then its formulas.
pub fn essence(part: &Part) -> (Vec<String>, Vec<String>) {
    let facts = part.content.descendants().filter_map(|element| match element.name.as_str() {
        "image" => Some(element.get("SHA-256").to_owned()),
        "target" => Some(element.text.clone()),
        name => name.ends_with("Chart").then(|| name.to_owned()),
    });
    let mut facts: Vec<_> = facts.collect();
    facts.sort_unstable();
    facts.push(part.content.visible_text().split_whitespace().collect());
    (facts, part.formulas().collect())
}

fn find_differences<'a>(old: &'a Element, new: &'a Element, found: &mut Vec<Difference<'a>>) {
    let count = found.len();
    let element = new.name.as_str();
    let only_new = new.attributes.iter().filter(|(name, _)| old.attributes.iter().all(|old| old.0 != *name));
    for (attribute, _) in old.attributes.iter().chain(only_new) {
        let values =
            [old, new].map(|side| side.attributes.iter().find(|own| own.0 == *attribute).map(|own| own.1.clone()));
        found.extend((values[0] != values[1]).then_some(Difference { element, attribute, values }));
    }
    if old.text != new.text {
        found.push(Difference { element, attribute: "", values: [old, new].map(|side| Some(side.text.clone())) });
    }
    // Children that differ are paired by name, in order.
    let mut added = HashMap::<_, Vec<_>>::new();
    for child in surplus(&new.children, &old.children).into_iter().rev() {
        added.entry(child.name.as_str()).or_default().push(child);
    }
    let whole = |child: &'a Element, values| Difference { element: &child.name, attribute: "", values };
    for child in surplus(&old.children, &new.children) {
        match added.get_mut(child.name.as_str()).and_then(Vec::pop) {
            Some(partner) => find_differences(child, partner, found),
            None => found.push(whole(child, [Some(summary(child)), None])),
        }
    }
    for child in &new.children {
        found.extend(
            added
                .remove(child.name.as_str())
                .into_iter()
                .flatten()
                .map(|child| whole(child, [None, Some(summary(child))])),
        );
    }
    if found.len() == count && old.hash != new.hash {
        let order = |side: &Element| Some(format!("{} {}", side.name, summary(side)));
        found.push(Difference { element: "order", attribute: "", values: [old, new].map(order) });
    }
}

/// The elements that `others` lacks, or has fewer copies of.
fn surplus<'a>(elements: &'a [Arc<Element>], others: &[Arc<Element>]) -> Vec<&'a Element> {
    let mut copies = HashMap::<u64, i64>::new();
    others.iter().for_each(|other| *copies.entry(other.hash).or_default() += 1);
    let is_surplus = |element: &&Element| {
        let left = copies.entry(element.hash).or_default();
        *left -= 1;
        *left < 0
    };
    elements.iter().map(Arc::as_ref).filter(is_surplus).collect()
}

/// The first few attributes and texts inside an element, such as "orientation landscape".
pub fn summary(element: &Element) -> String {
    let words = element.descendants().flat_map(|element| {
        let attributes = element.attributes.iter().filter(|(name, _)| name != "SHA-256");
        attributes
            .map(|(name, value)| format!("{name} {value}"))
            .chain((!element.text.is_empty()).then(|| element.text.clone()))
    });
    Vec::from_iter(words.take(4)).join(", ")
}

fn shown(text: &str, start: usize) -> String {
    let excerpt = excerpt(text, start, QUOTED_CHARACTERS);
    if text.is_empty() || text.contains([' ', ',']) { format!("\"{excerpt}\"") } else { excerpt }
}

fn from_to(name: &str, old: &str, new: &str) -> String {
    let start = excerpt_start(old, new, QUOTED_CHARACTERS);
    format!("{name} {} → {}", shown(old, start), shown(new, start))
}

impl Difference<'_> {
    /// Such as "operator greaterThan → lessThan".
    fn describe(&self) -> String {
        let name = match (self.element, self.attribute) {
            (_, "SHA-256") => return "its content differs".to_owned(),
            ("dxfId", _) => "format",
            (element, "") if Element::holds_formula(element) => "formula",
            (element, "" | "val") => element,
            (_, attribute) => attribute,
        };
        let name = excerpt(name, 0, QUOTED_CHARACTERS);
        let default = default_value(self.element, self.attribute).filter(|_| !self.attribute.is_empty());
        let detail = |value: &str| if value.is_empty() { String::new() } else { format!(" {}", shown(value, 0)) };
        match self.values.each_ref().map(|value| value.as_deref().or(default)) {
            [Some(old), Some(new)] => from_to(&name, old, new),
            [Some(old), None] => format!("{name}{} removed", detail(old)),
            [None, new] => format!("{name}{} added", detail(new.unwrap_or_default())),
        }
    }
}
