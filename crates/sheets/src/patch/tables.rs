//! Keeps a sheet's tables in step with their cells, and carries over those that a script added or removed.

use std::collections::HashSet;

use super::{
    sheet::{ORDER, SheetPatch, SheetSide},
    source::linked_by,
    three_way::ThreeWay,
    xml::Node,
};
use crate::{
    error::{MergeError, ReadError},
    model::{Address, Area, PartKind},
    read::{
        package::Relationship,
        xlsx::strings::{escape, unescape},
    },
};

/// What becomes of one of the original's tables.
pub struct TablePlan {
    pub name: String,
    /// `None` if the table is removed.
    pub area: Option<Area>,
    /// Each column's index in the original's table, if it was there, and its name.
    pub columns: Vec<(Option<usize>, String)>,
}

/// The sheet's tables, each with the element that links to it.
fn tables_of<'a>(side: &'a SheetSide) -> Result<Vec<(&'a Node, &'a Relationship, Node)>, ReadError> {
    let linked = |element| Some((element, linked_by(element, &side.xml.links)?));
    let links = side.xml.root.list("tableParts").iter().filter_map(linked);
    links.map(|(element, link)| Ok((element, link, side.source.xml(&link.target)?))).collect()
}

fn is_named(table: &Node, name: &str) -> bool {
    table.get("displayName").to_lowercase() == name.to_lowercase()
}

/// A table without its ranges and columns, which follow from the cells, and without the formats of new rows.
fn settings(table: &Node) -> Node {
    let mut settings = table.create("table");
    for name in ["headerRowCount", "totalsRowCount", "totalsRowShown", "comment"] {
        settings.assign(name, table.attribute(name));
    }
    let columns = table.list("tableColumns").iter().map(|column| {
        let mut kept = column.create("tableColumn");
        for name in ["totalsRowFunction", "totalsRowLabel"] {
            kept.assign(name, column.attribute(name));
        }
        // Its name keeps it from being paired with another column.
        kept.with("id", 0).with("name", column.get("name"))
    });
    settings.children.extend(table.child("autoFilter").map(|filter| filter.clone().with("ref", "A1")));
    settings.children.push(table.create("tableColumns").with_children(columns.collect()));
    settings.children.extend(table.child("tableStyleInfo").cloned());
    settings
}

impl SheetPatch<'_, '_> {
    pub(super) fn merge_tables(&mut self, plans: &[TablePlan]) -> Result<(), MergeError> {
        let (old, new) = (tables_of(&self.old)?, tables_of(&self.new)?);
        let mut list = self.target.root.child("tableParts").cloned().unwrap_or(self.target.root.create("tableParts"));
        let editor = &mut self.patch.editor;
        for (_, link, table) in &old {
            let Some(plan) = plans.iter().find(|plan| is_named(table, &plan.name)) else { continue };
            let Some(area) = plan.area else {
                editor.unlink(&self.target.part, &link.id)?;
                list.children.retain(|element| element.link() != link.id);
                continue;
            };
            if let Some((.., edited)) = new.iter().find(|(.., edited)| is_named(edited, &plan.name)) {
                let versions = [table, edited].map(settings);
                let [before, after] = versions.each_ref().map(|table| table.normal_form("tables").hash);
                if before != after && (self.takes)(PartKind::Table) {
                    editor.edit(&link.target, |root| {
                        let is_removal = |name: &str| name != "tableColumn" && name != "extLst";
                        ThreeWay { roots: [edited, &root.shallow()], is_removal: &is_removal }.merge(
                            "tables",
                            root,
                            versions.each_ref(),
                        );
                    })?;
                }
            }
            editor.edit(&link.target, |root| fit_table(root, table, area, &plan.columns))?;
        }
        for (element, link, table) in &new {
            if plans.iter().any(|plan| is_named(table, &plan.name)) || !(self.takes)(PartKind::Table) {
                continue;
            }
            let Some(mut table) = self.new.moved(table) else { continue };
            table.set("id", self.patch.editor.unused_table_id()?);
            table.visit_mut(&mut |node| {
                for name in
                    Vec::from_iter(node.attribute_names().filter(|name| name.ends_with("DxfId")).map(str::to_owned))
                {
                    node.assign(&name, node.number(&name).and_then(|index| self.patch.styles.import("dxfs", index)));
                }
            });
            let part =
                self.patch.editor.add(&link.target, self.new.source.content_types.of(&link.target), table.to_part())?;
            let mut element = self.import(element);
            element.set_link(&self.patch.editor.link(&self.target.part, link, &part)?);
            list.children.push(element);
        }
        if list.children != self.target.root.list("tableParts") {
            self.target.root.remove("tableParts");
            if let count @ 1.. = list.children.len() {
                self.target.root.insert(list.with("count", count), ORDER);
            }
        }
        Ok(())
    }
}

/// Gives a table its range, and one column for each of that range's. `original` is the table before any edit.
fn fit_table(table: &mut Node, original: &Node, area: Area, columns: &[(Option<usize>, String)]) {
    if Area::parse(&table.get("ref")) != Some(area) || Area::parse(&original.get("ref")) != Some(area) {
        table.set("ref", area);
        let last_data_row = area.last.row.saturating_sub(table.number("totalsRowCount").unwrap_or_default());
        let filtered = Area { last: Address { row: last_data_row, ..area.last }, ..area };
        table.child_mut("autoFilter").into_iter().for_each(|filter| filter.set("ref", filtered));
    }
    let Some(list) = table.child_mut("tableColumns") else { return };
    let mut ids: HashSet<_> = list.children.iter().filter_map(|column| column.number("id")).collect();
    let mut next_id = 0;
    let column = |(origin, name): &(Option<usize>, String)| match origin.and_then(|index| list.children.get(index)) {
        Some(kept) if unescape(&kept.get("name")) == *name => kept.clone(),
        kept => {
            while !ids.insert(next_id + 1) && kept.is_none() {
                next_id += 1;
            }
            let column = kept.cloned().unwrap_or_else(|| list.create("tableColumn").with("id", next_id + 1));
            column.with("name", escape(name).replace('\n', "_x000a_"))
        }
    };
    list.children = Vec::from_iter(columns.iter().map(column));
    list.recount();
}
