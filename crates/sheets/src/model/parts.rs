//! All that a workbook holds besides its cells: charts, comments, defined names, settings and so on.

use std::{collections::BTreeMap, sync::Arc};

use super::{Element, PartKind};

/// One thing that can be added, lost or changed as a whole.
#[derive(Clone, Default)]
pub struct Part {
    /// The index of the sheet that it belongs to. `None` if it belongs to the whole workbook.
    pub sheet: Option<usize>,
    /// The cells, rows or columns that it is attached to, such as `A1:B2 D4` or `3:3`. May be empty.
    pub anchor: String,
    /// The text by which a person would recognise it, such as a comment's text or a table's name. May be empty.
    pub label: String,
    /// Everything else about it.
    pub content: Arc<Element>,
}

impl Part {
    /// The formulas in the part, such as those that say where a chart's data is.
    pub fn formulas(&self) -> impl Iterator<Item = String> {
        let formulas = self.content.descendants().filter_map(|element| match element.name.as_str() {
            // A pivot table's source is a name, or a sheet and a range.
            "worksheetSource" if element.get("ref").is_empty() => Some(element.get("name").to_owned()),
            "worksheetSource" => Some(format!("'{}'!{}", element.get("sheet").replace('\'', "''"), element.get("ref"))),
            name => Element::holds_formula(name).then(|| element.text.clone()),
        });
        formulas.filter(|formula| !formula.is_empty())
    }
}

#[derive(Clone, Default)]
pub struct Parts(BTreeMap<PartKind, Vec<Part>>);

impl Parts {
    pub fn add(&mut self, kind: PartKind, part: Part) {
        self.0.entry(kind).or_default().push(part);
    }

    /// Adds the parts of one sheet.
    pub fn add_all(&mut self, sheet: Option<usize>, others: Self) {
        for (kind, parts) in others.0 {
            self.0.entry(kind).or_default().extend(parts.into_iter().map(|part| Part { sheet, ..part }));
        }
    }

    /// Adds a part that is only counted.
    pub fn add_one(&mut self, kind: PartKind) {
        self.add(kind, Part::default());
    }

    pub fn of(&self, kind: PartKind) -> &[Part] {
        self.0.get(&kind).map_or(&[], Vec::as_slice)
    }

    /// The parts on one sheet. This is only for kinds that are always on a sheet, which are read in the sheets' order.
    pub fn on_sheet(&self, kind: PartKind, sheet: Option<usize>) -> &[Part] {
        let all = self.of(kind);
        &all[all.partition_point(|part| part.sheet < sheet)..all.partition_point(|part| part.sheet <= sheet)]
    }

    pub fn kinds(&self) -> impl Iterator<Item = PartKind> {
        self.0.keys().copied()
    }
}
