//! Moves the workbook's defined names, and carries over those that a script added, changed or removed.

use std::collections::HashMap;

use super::{
    workbook::{ORDER, WorkbookPatch},
    xml::Node,
};
use crate::{
    formula::{TokenKind, tokens, with_needed_quotes},
    model::PartKind,
};

/// Excel keeps this name for each filter, and makes it again from the filter.
const FILTER: &str = "_xlnm._filterdatabase";

/// A name in lower case, and the index of the merged sheet that it belongs to, if it belongs to one.
type Key = (String, Option<usize>);

/// A name's formula without what openpyxl changes in it: quotes, and in a print range also `$` and the order.
fn meaning(name: &str, formula: &str) -> String {
    let formula = with_needed_quotes(formula.trim());
    if !name.starts_with("_xlnm.print_") {
        return formula;
    }
    let mut ranges = Vec::from_iter(formula.split(',').map(|range| range.replace('$', "")));
    ranges.sort_unstable();
    ranges.join(",")
}

/// openpyxl drops or mangles a print range that is anything but a list of ranges.
fn survives_openpyxl(name: &str, formula: &str) -> bool {
    let is_range = |kind: &TokenKind| matches!(kind, TokenKind::Reference(range) if range.rows.is_some() && range.columns.is_some());
    match name {
        "_xlnm.print_area" => tokens(formula).all(|token| is_range(&token.kind) || token.text == ","),
        "_xlnm.print_titles" => !formula.contains("#REF!"),
        _ => !name.starts_with("_xlnm."),
    }
}

impl WorkbookPatch<'_, '_> {
    pub(super) fn merge_names(&mut self) {
        let [old, new] = [0, 1].map(|side| self.names_of(side));
        let edited: HashMap<_, _> = new.iter().map(|(key, name)| (key, *name)).collect();
        let (renames, mut names) = (self.moves[0].only_names(), Vec::new());
        let takes = |name: &str| {
            (self.takes)(if name.starts_with("_xlnm.print_") { PartKind::PrintArea } else { PartKind::Name })
        };
        let written = |name: &Node| self.moves[1].defined_name(&name.text()).into_owned();
        for (key @ (label, sheet), name) in &old {
            let formula = name.text();
            let moved = self.moves[0].defined_name(&formula);
            let may_remove = sheet.map_or(self.may_remove, |sheet| self.sheets[sheet].may_remove);
            let is_intact = survives_openpyxl(label, &formula);
            // openpyxl writes a print range with its sheet's new name.
            let is_unchanged = |edited: &Node| {
                [&formula, &renames.defined_name(&formula)]
                    .iter()
                    .any(|same| meaning(label, same) == meaning(label, &edited.text()))
                    || meaning(label, &moved) == meaning(label, &written(edited))
            };
            let text = match edited.get(key) {
                None if may_remove && is_intact && takes(label) => continue,
                Some(edited) if is_intact && !is_unchanged(edited) && takes(label) => written(edited),
                _ => {
                    self.patch.moved_references += u64::from(moved != formula);
                    moved.into_owned()
                }
            };
            names.push(((*name).clone().with_text(&text), *sheet));
        }
        let known: HashMap<_, _> = old.into_iter().collect();
        for (key @ (label, sheet), name) in &new {
            if !known.contains_key(key) && label != FILTER && takes(label) {
                names.push((name.imported(&self.sources[1].root, &self.root).with_text(&written(name)), *sheet));
            }
        }
        let names = Vec::from_iter(names.into_iter().map(|(mut name, sheet)| {
            name.assign("localSheetId", sheet);
            name
        }));
        match names.is_empty() {
            _ if names == self.root.list("definedNames") => {}
            true => self.root.remove("definedNames"),
            false => self.root.ensure("definedNames", ORDER).children = names,
        }
    }

    /// The names of the original (0) or of the edited file (1), without those of sheets that the merged file lacks.
    fn names_of<'n>(&self, side: usize) -> Vec<(Key, &'n Node)>
    where
        Self: 'n,
    {
        let positions: HashMap<_, _> = self.sheets.iter().map(|sheet| [sheet.old, sheet.new][side]).zip(0..).collect();
        let keyed = self.sources[side].root.list("definedNames").iter().filter_map(|name| {
            let sheet = match name.number("localSheetId") {
                Some(index) => Some(*positions.get(&Some(index as usize))?),
                None => None,
            };
            Some(((name.get("name").to_lowercase(), sheet), name))
        });
        keyed.collect()
    }
}
