//! Carries over changes to the document's properties, such as its title.

use super::{source::target_of, three_way::ThreeWay, workbook::WorkbookPatch, xml::Node};
use crate::{error::MergeError, model::PartKind};

/// The ids of custom properties start here.
const FIRST_ID: u32 = 2;

impl WorkbookPatch<'_, '_> {
    pub(super) fn merge_properties(&mut self) -> Result<(), MergeError> {
        let [original, edited] = self.sources;
        let (own_links, links) = (original.package.relationships("")?, edited.package.relationships("")?);
        for (name, part_kind) in [("core", PartKind::Property), ("custom", PartKind::CustomProperty)] {
            let kind = &format!("{name}-properties");
            // A workbook that was built anew has only its library's properties.
            let Some(link) = links.iter().find(|link| link.kind == *kind).filter(|_| self.may_remove) else { continue };
            let (base, after) = (original.properties(name), edited.properties(name));
            let Some(part) = target_of(&own_links, kind) else {
                if after.normal_form("package").children.iter().any(|child| !child.is_empty())
                    && (self.takes)(part_kind)
                {
                    self.patch.editor.import("", edited, link)?;
                }
                continue;
            };
            let before = original.xml(part).unwrap_or_default();
            let mut merged = before.clone();
            if part_kind == PartKind::Property {
                let is_removal = |name: &str| {
                    matches!(name, "title" | "subject" | "description" | "keywords" | "category" | "creator")
                };
                ThreeWay { roots: [&after, &before], is_removal: &is_removal }.merge(
                    "package",
                    &mut merged,
                    [&base, &after],
                );
            } else {
                set_custom_properties(&mut merged, &after);
            }
            if merged.normal_form("package").hash != before.normal_form("package").hash && (self.takes)(part_kind) {
                self.patch.editor.put(part, merged.to_part());
            }
        }
        Ok(())
    }
}

/// None is removed, because openpyxl drops those of a type that it does not know.
fn set_custom_properties(root: &mut Node, edited: &Node) {
    let value = |property: &Node| property.normal_form("Properties").children.first().map(|value| value.text.clone());
    for property in &edited.children {
        let copy = property.imported(edited, root);
        let unused_id = root
            .children
            .iter()
            .filter_map(|own| own.number("pid"))
            .map(|id| id.saturating_add(1))
            .fold(FIRST_ID, u32::max);
        match root.children.iter_mut().find(|own| own.get("name") == property.get("name")) {
            Some(own) if value(own).map(truth) != value(property).map(truth) => *own = copy.with("pid", own.get("pid")),
            Some(_) => {}
            None => root.children.push(copy.with("pid", unused_id)),
        }
    }
}

/// openpyxl writes a boolean as a digit.
fn truth(value: String) -> String {
    match value.as_str() {
        "true" => "1".to_owned(),
        "false" => "0".to_owned(),
        _ => value,
    }
}
