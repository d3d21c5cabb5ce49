//! Writes a sheet's `<cols>`: the width, the format and the state of each column.

use super::{cells::LineEdits, sheet::ORDER, xml::Node};
use crate::{align::Mapping, model::LAST_COLUMN};

/// Excel gives a `<col>` without a width the width 0.
const DEFAULT_WIDTH: &str = "9.140625";

/// `root` is the sheet's. `columns` leads from the original to the merged sheet.
pub fn patch_columns(root: &mut Node, columns: &Mapping, edits: &LineEdits) {
    if edits.is_empty() && (columns.is_identity() || root.child("cols").is_none()) {
        return;
    }
    let mut old = vec![None; LAST_COLUMN as usize + 1];
    for group in root.children.iter().filter(|child| child.is("cols")).flat_map(|list| &list.children) {
        let [first, last] =
            ["min", "max"].map(|name| group.number(name).unwrap_or(1).clamp(1, LAST_COLUMN + 1) as usize);
        old[first - 1..last.max(first)].fill(Some(group));
    }
    let default_width = root.child("sheetFormatPr").and_then(|format| format.attribute("defaultColWidth"));
    let mut list = root.create("cols");
    let mut previous = None;
    for column in 0..=LAST_COLUMN {
        // The columns that appear at the right edge are like the last one.
        let origin = columns.origin(column).and_then(|origin| old[origin.min(LAST_COLUMN) as usize]);
        let own_edits = edits.get(&column);
        let current = Some((origin.map(std::ptr::from_ref), own_edits));
        match list.children.last_mut() {
            _ if origin.is_none() && own_edits.is_none() => {}
            Some(last) if previous == current => last.set("max", column + 1),
            _ => {
                let mut group =
                    origin.cloned().unwrap_or(list.create("col")).with("min", column + 1).with("max", column + 1);
                for (name, value) in own_edits.into_iter().flatten() {
                    group.assign(name, value.as_ref());
                }
                if own_edits.is_some() && group.attribute("width").is_none() {
                    group.set("width", default_width.as_deref().unwrap_or(DEFAULT_WIDTH));
                }
                list.children.push(group);
            }
        }
        previous = current;
    }
    root.remove("cols");
    if !list.children.is_empty() {
        root.insert(list, ORDER);
    }
}
