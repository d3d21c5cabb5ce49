//! Updates the parts that hold no edit, but that an edit makes wrong.

use std::collections::{HashMap, HashSet};

use super::{
    package::PackageEditor,
    source::{Source, split_off, target_of},
    workbook::ORDER,
    xml::Slice,
};
use crate::{error::ReadError, model::Address, read::xlsx::strings::read_shared_strings};

/// Empties the shared strings with these texts, which no cell uses any more. Text that was deleted from the cells must
/// not stay in the file. The other strings keep their indexes.
pub fn erase_strings(editor: &mut PackageEditor, original: &Source, unused: &HashSet<&str>) -> Result<(), ReadError> {
    let Some(part) = target_of(&original.links, "sharedStrings").filter(|_| !unused.is_empty()) else { return Ok(()) };
    let strings = read_shared_strings(&original.package, part)?;
    if !strings.iter().any(|string| unused.contains(string.text.as_str())) {
        return Ok(());
    }
    let (mut root, entries) = split_off(&original.package.bytes(part)?, "sst")?;
    let mut xml = String::with_capacity(entries.len());
    for (entry, string) in Slice::all(&entries)?.iter().zip(&strings) {
        match unused.contains(string.text.as_str()) {
            true => root.create("si").with_children(vec![root.create("t")]).write(&mut xml),
            false => xml.push_str(entry.xml),
        }
    }
    root.set_inner_xml(xml);
    editor.put(part, root.to_part());
    Ok(())
}

/// Removes all the shared strings, for a copy of the workbook that has no cells.
pub fn drop_strings(editor: &mut PackageEditor, original: &Source) {
    if let Some(part) = target_of(&original.links, "sharedStrings") {
        editor.put(part, format!(r#"<sst xmlns="{}"/>"#, original.namespace()).into_bytes());
    }
}

/// Excel repairs a file whose calculation chain names a cell without a formula. `follow` is given an entry's sheet in
/// the original and its address, and returns its new address if it still has a formula.
pub fn update_calculation_chain(
    editor: &mut PackageEditor,
    original: &Source,
    follow: impl Fn(usize, Address) -> Option<Address>,
) -> Result<(), ReadError> {
    let Some(link) = original.links.iter().find(|link| link.kind == "calcChain") else { return Ok(()) };
    let by_id: HashMap<_, _> =
        original.root.list("sheets").iter().map(|sheet| sheet.number("sheetId")).zip(0..).collect();
    let is_emptied = editor.edit(&link.target, |root| {
        // An entry that names no sheet has that of the entry before it.
        let (mut current, mut written) = (None, None);
        let was_empty = root.children.is_empty();
        root.children.retain_mut(|entry| {
            current = entry.number("i").or(current);
            let Some((&sheet, at)) = by_id.get(&current).zip(Address::parse(&entry.get("r"))) else { return true };
            let Some(moved) = follow(sheet, at) else { return false };
            entry.set("r", moved);
            if written != current {
                entry.assign("i", current);
            }
            written = current;
            true
        });
        root.children.is_empty() && !was_empty
    })?;
    if is_emptied { editor.unlink(&original.main_part, &link.id) } else { Ok(()) }
}

/// Has Excel calculate when it opens the file, because some results are missing.
pub fn ask_to_calculate(editor: &mut PackageEditor, original: &Source) -> Result<(), ReadError> {
    editor.edit(&original.main_part, |root| root.ensure("calcPr", ORDER).set("fullCalcOnLoad", 1))
}

/// A signature is invalid once anything has changed. Returns whether there was one.
pub fn remove_signature(editor: &mut PackageEditor) -> Result<bool, ReadError> {
    let links = editor.links("")?;
    let origin = links.iter().find(|link| link.kind == "origin");
    origin.map(|link| editor.unlink("", &link.id)).transpose().map(|removed| removed.is_some())
}
