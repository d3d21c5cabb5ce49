//! Decides what becomes of the original's tables. A table's columns must match the cells of its header.

use std::collections::{HashMap, HashSet};

use super::{
    choice::Choice,
    contents::{ContentJudge, Verdict, Version},
};
use crate::{
    error::MergeError,
    model::{Address, Area, Cell, Part, PartKind},
    patch::TablePlan,
    read::xlsx::strings::unescape,
};

/// The tables of one sheet.
#[derive(Default)]
pub struct Tables {
    pub plans: Vec<TablePlan>,
    /// The text that each header cell of the merged sheet must have.
    pub headers: HashMap<Address, String>,
    /// As `Moves::table_columns`.
    pub changed_columns: HashMap<String, HashMap<String, Option<String>>>,
}

pub struct TablePlanner<'a> {
    pub old: Version<'a>,
    /// `None` if the edited file lacks the sheet.
    pub judge: Option<&'a ContentJudge<'a>>,
    pub choice: &'a Choice,
    pub takes: &'a dyn Fn(PartKind) -> bool,
}

impl TablePlanner<'_> {
    pub fn plan(&self) -> Result<Tables, MergeError> {
        let mut tables = Tables::default();
        for table in self.old.workbook.parts.on_sheet(PartKind::Table, Some(self.old.index)) {
            let Some(old) = Area::parse(&table.anchor) else { continue };
            let old_names =
                Vec::from_iter(table.content.list("tableColumns").iter().map(|column| unescape(column.get("name"))));
            let area = self.area(table, old)?;
            let has_header = table.content.get("headerRowCount") != "0";
            let mut columns = area
                .map_or_else(Vec::new, |area| self.columns([old, area], &old_names, has_header, &mut tables.headers));
            if area.is_none() && self.old.moved_area(old).is_some() && self.is_referred_to(&table.label) {
                return Err(MergeError::Unsupported("a table that formulas refer to was removed or renamed"));
            }
            // A table that disagreed with its range before is not made to agree.
            if area == Some(old) && columns.len() != old_names.len() {
                columns = old_names.iter().enumerate().map(|(index, name)| (Some(index), name.to_string())).collect();
            }
            let new_names: HashMap<_, _> =
                columns.iter().filter_map(|(origin, name)| Some(((*origin)?, name))).collect();
            let changed = old_names
                .iter()
                .enumerate()
                .filter(|(index, name)| new_names.get(index).is_none_or(|new| *new != *name));
            let changed = HashMap::from_iter(
                changed.map(|(index, name)| (name.to_lowercase(), new_names.get(&index).map(|new| (*new).clone()))),
            );
            let is_reshaped = columns.iter().map(|column| column.0).ne((0..old_names.len()).map(Some));
            if is_reshaped
                && (table.content.get("tableType") == "queryTable"
                    || !self.old.workbook.parts.of(PartKind::Slicer).is_empty())
            {
                return Err(MergeError::Unsupported("the columns of a table with a query or a slicer were changed"));
            }
            tables.changed_columns.extend((!changed.is_empty()).then(|| (table.label.to_lowercase(), changed)));
            tables.plans.push(TablePlan { name: table.label.clone(), area, columns });
        }
        Ok(tables)
    }

    /// The table's range in the merged sheet. `None` if it is removed.
    fn area(&self, table: &Part, old: Area) -> Result<Option<Area>, MergeError> {
        let moved = self.old.moved_area(old);
        if let Some(judge) = self.judge {
            let mut others = judge.new.workbook.parts.on_sheet(PartKind::Table, Some(judge.new.index)).iter();
            let edited = others.find(|other| other.label.to_lowercase() == table.label.to_lowercase());
            match edited.and_then(|edited| Area::parse(&edited.anchor)) {
                None if !judge.is_rebuilt() && (self.takes)(PartKind::Table) => return Ok(None),
                Some(set) if set != old && judge.new.moved_area(set) != moved && (self.takes)(PartKind::Table) => {
                    return Ok(judge.new.moved_area(set));
                }
                _ => {}
            }
        }
        let Some(moved) = moved else { return Ok(None) };
        let rows = &self.old.sheet_move().rows;
        let count = |name, default| table.content.get(name).parse().unwrap_or(default);
        let (headers, totals): (u32, u32) = (count("headerRowCount", 1), count("totalsRowCount", 0));
        let has_moved = |count, old, new| count > 0 && rows.destination(old) != Some(new);
        if has_moved(headers, old.first.row, moved.first.row) || has_moved(totals, old.last.row, moved.last.row) {
            return Err(MergeError::Unsupported("the header or the total row of a table was removed or sorted"));
        }
        match moved.height() > headers.saturating_add(totals) || moved == old {
            true => Ok(Some(moved)),
            // A table has at least one row of data, which may be empty.
            false if totals == 0 => Ok(Some(Area { last: Address { row: moved.last.row + 1, ..moved.last }, ..moved })),
            false => Err(MergeError::Unsupported("all the rows of a table with a total row were removed")),
        }
    }

    /// Each column's origin and name. Also notes the header cells that must be given that name.
    fn columns(
        &self,
        [old, new]: [Area; 2],
        old_names: &[impl AsRef<str>],
        has_header: bool,
        headers: &mut HashMap<Address, String>,
    ) -> Vec<(Option<usize>, String)> {
        let moves = self.old.sheet_move();
        let found = Vec::from_iter(new.columns().map(|column| {
            let origin = moves.columns.origin(column).and_then(|origin| origin.checked_sub(old.first.column));
            let origin = origin.map(|index| index as usize).filter(|index| *index < old_names.len());
            let at = Address { column, row: new.first.row };
            let is_in_place = origin.is_some() && moves.rows.origin(at.row) == Some(old.first.row);
            (at, origin, has_header.then(|| self.header_text(at, is_in_place)).flatten())
        }));
        let kept =
            found.iter().filter(|(.., text)| text.is_none()).filter_map(|(_, origin, _)| old_names.get((*origin)?));
        let mut taken: HashSet<_> = kept.map(|name| name.as_ref().to_lowercase()).collect();
        let named = found.into_iter().map(|(at, origin, text)| {
            if let Some(index) = origin.filter(|_| text.is_none()) {
                return (origin, old_names[index].as_ref().to_owned());
            }
            // Excel numbers a name that is missing or taken.
            let text = text.unwrap_or_default();
            let (stem, first) = if text.is_empty() { ("Column", 1) } else { (text.as_str(), 2) };
            let numbered = (first..).map(|number: u64| format!("{stem}{number}"));
            let mut names = Some(text.clone()).filter(|text| !text.is_empty()).into_iter().chain(numbered);
            let name = names.find(|name| taken.insert(name.to_lowercase())).unwrap_or_default();
            headers.extend(has_header.then(|| (at, name.clone())));
            (origin, name)
        });
        named.collect()
    }

    /// The text of a header cell in the merged sheet. `None` if it `was_header` of the same column, and is not edited.
    fn header_text(&self, at: Address, was_header: bool) -> Option<String> {
        let old = self.old.sheet_move().origin(at).map(|at| self.old.sheet.cell(at));
        let new = self.judge.and_then(|judge| Some((judge, judge.new.sheet.cell(judge.new.sheet_move().origin(at)?))));
        let is_taken = |old: &Cell| old.is_empty() || self.choice.takes_content(self.old.index, old.at);
        let edited = new
            .filter(|(judge, new)| old.is_none_or(|old| judge.judge(&old, new) == Verdict::Edited && is_taken(&old)));
        match edited {
            Some((_, new)) => Some(new.value.text.to_owned()),
            None => (!was_header).then(|| old.map(|old| old.value.text.to_owned()).unwrap_or_default()),
        }
    }

    fn is_referred_to(&self, table: &str) -> bool {
        let Some(judge) = self.judge else { return false };
        let start = format!("{}[", table.to_lowercase());
        let with_formulas = judge.new.workbook.sheets.iter().filter(|sheet| sheet.has_formulas);
        with_formulas
            .flat_map(|sheet| sheet.cells())
            .any(|cell| cell.formula.contains('[') && cell.formula.to_lowercase().contains(&start))
    }
}
