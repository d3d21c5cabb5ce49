//! Decides which formats the script changed: those of cells, and the sizes and states of rows and columns.

use std::collections::{BTreeSet, HashMap};

use rustc_hash::FxHashMap;

use super::{
    contents::{ContentJudge, Version},
    writer::is_pandas_header,
};
use crate::{
    formula::references,
    model::{Address, Cell, CellType, NumberKind, PartKind, Style, StyleAspects, Workbook},
    patch::{StyleTable, cells::LineEdits},
};

/// The width that openpyxl gives a column when a script sets anything else about it.
const DEFAULT_WIDTH: &str = "13";

/// The aspects in which two styles differ, remembered because most cells share a few styles.
#[derive(Default)]
pub struct StyleDifferences(FxHashMap<(u32, u32), Option<StyleAspects>>);

impl StyleDifferences {
    fn between(&mut self, [old, new]: [&Workbook; 2], indexes: (u32, u32)) -> Option<StyleAspects> {
        *self.0.entry(indexes).or_insert_with(|| old.style(indexes.0)?.differences(new.style(indexes.1)?))
    }

    /// What the script changed in the format of a cell that it loaded. `own` is the cell's style in the original.
    pub fn of_resaved(
        &mut self,
        judge: &ContentJudge,
        own: u32,
        old: Option<&Cell>,
        new: &Cell,
    ) -> Option<StyleAspects> {
        let (workbooks, theirs) = ([judge.old.workbook, judge.new.workbook], stored_style(&judge.new, new));
        let aspects = self.between(workbooks, (own, theirs))?;
        let Some(old) = old else { return Some(aspects).filter(|_| theirs != 0) };
        let is_absent =
            |version: &Version, cell: &Cell| cell.is_empty() && !version.sheet.blanks.contains_key(&cell.at);
        // openpyxl copies a merged range's outline to its cells, and drops an empty cell that has no format. It gives a
        // new cell no format, where Excel gives it that of its row or column.
        let is_library = self.between(workbooks, (judge.old.sheet.style(old.at), theirs)).is_none()
            || (new.is_empty() && judge.is_covered(old.at))
            || (is_absent(&judge.new, new)
                && !judge.new.sheet.styles_under_merges.contains_key(&new.at)
                && self.between(workbooks, (own, 0)).is_none())
            || (is_absent(&judge.old, old) && theirs == 0);
        (!is_library).then_some(aspects)
    }
}

pub fn stored_style(version: &Version, cell: &Cell) -> u32 {
    if cell.is_empty() || !version.sheet.styles_under_merges.is_empty() {
        version.sheet.stored_style(cell.at)
    } else {
        cell.style
    }
}

/// What the script set in the format of a cell that it built anew. `own` is the style that the cell would otherwise get.
pub fn of_rebuilt(judge: &ContentJudge, own: Option<&Style>, new: &Cell, is_written: bool) -> Option<StyleAspects> {
    let theirs = stored_style(&judge.new, new);
    let (own, plain, style) = (own?, judge.new.workbook.style(0)?, judge.new.workbook.style(theirs)?);
    let is_number = matches!(new.value.kind, CellType::Number | CellType::Date) && new.formula.is_empty();
    // A date must not show as a number, nor a number as a date.
    let needs_number_format =
        is_written && is_number && (own.number_kind == NumberKind::Number) != (style.number_kind == NumberKind::Number);
    let set = (theirs != 0 && !is_pandas_header(style)).then(|| plain.differences(style)).flatten();
    // pandas gives a format of its own to each date and duration.
    let is_library = style.number_kind != NumberKind::Number || own.number_kind == NumberKind::Duration;
    let set = set.and_then(|set| if is_library { set.without(StyleAspects::NUMBER_FORMAT) } else { Some(set) });
    let set = set.zip(own.differences(style)).and_then(|(set, differing)| set.intersection(differing));
    if needs_number_format {
        Some(set.map_or(StyleAspects::NUMBER_FORMAT, |set| set.union(StyleAspects::NUMBER_FORMAT)))
    } else {
        set
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Axis {
    Rows,
    Columns,
}

/// The attributes of rows or of columns: each with the kind of part that it is read as, and the flag that goes with it.
fn attributes(axis: Axis) -> [(&'static str, PartKind, &'static str); 4] {
    let (size, hidden) = match axis {
        Axis::Rows => (("ht", PartKind::RowHeight, "customHeight"), PartKind::HiddenRow),
        Axis::Columns => (("width", PartKind::ColumnWidth, "customWidth"), PartKind::HiddenColumn),
    };
    [size, ("hidden", hidden, ""), ("outlineLevel", PartKind::Outline, ""), ("collapsed", PartKind::Outline, "")]
}

fn values<'a>(version: Option<Version<'a>>, axis: Axis, kind: PartKind, name: &str) -> HashMap<u32, &'a str> {
    let parts = version.into_iter().flat_map(|version| version.workbook.parts.on_sheet(kind, Some(version.index)));
    let own =
        parts.filter(|part| (part.content.name == "row") == (axis == Axis::Rows) && !part.content.get(name).is_empty());
    let mut values = HashMap::new();
    for (part, range) in own.filter_map(|part| Some((part, references(&part.anchor).next()?.area()))) {
        values.extend(
            if axis == Axis::Rows { range.rows() } else { range.columns() }.map(|line| (line, part.content.get(name))),
        );
    }
    values
}

fn line_styles(version: Option<Version>, axis: Axis) -> HashMap<u32, u32> {
    let styles = |version: Version| match axis {
        Axis::Rows => version.sheet.row_styles.iter().map(|(row, style)| (*row, *style)).collect(),
        Axis::Columns => HashMap::from_iter((0..).zip(version.sheet.column_styles.iter().copied())),
    };
    let mut styles: HashMap<_, _> = version.map(styles).unwrap_or_default();
    // openpyxl gives a line without a format one that sets nothing, even if the file's first format sets something.
    let is_unset = |style| version.and_then(|version| version.workbook.style(style)).is_none_or(|style| style.is_unset);
    styles.retain(|_, style| *style != 0 && !is_unset(*style));
    styles
}

/// Finds the script's changes to the rows, or the columns, of a sheet as wholes.
pub struct LineFormats<'a> {
    /// `None` if the sheet is new.
    pub old: Option<Version<'a>>,
    pub new: Version<'a>,
    pub original: &'a Workbook,
    pub may_remove: bool,
    pub takes: &'a dyn Fn(PartKind) -> bool,
}

impl LineFormats<'_> {
    pub fn edits(&self, axis: Axis, styles: &mut StyleTable) -> LineEdits {
        let mut edits = LineEdits::new();
        for (name, kind, flag) in attributes(axis) {
            let [old, new] = [self.old, Some(self.new)].map(|version| values(version, axis, kind, name));
            // openpyxl also drops a width of 0.
            let is_default = |own: Option<&&str>, value: Option<&&str>| {
                name == "width" && matches!((own, value), (None, Some(&DEFAULT_WIDTH)) | (Some(&"0"), None))
            };
            for (line, _, value) in self.changed(axis, &old, &new, |own, value| own == value || is_default(own, value))
            {
                if (self.takes)(kind) {
                    let own = edits.entry(line).or_default();
                    own.extend((!flag.is_empty()).then(|| (flag, value.map(|_| "1".to_owned()))));
                    own.push((name, value.map(str::to_owned)));
                }
            }
        }
        let [old, new] = [self.old, Some(self.new)].map(|version| line_styles(version, axis));
        let differences = |own: Option<&u32>, theirs: Option<&u32>| {
            self.original
                .style(own.copied().unwrap_or(0))?
                .differences(self.new.workbook.style(theirs.copied().unwrap_or(0))?)
        };
        for (line, own, theirs) in self.changed(axis, &old, &new, |own, theirs| differences(own, theirs).is_none()) {
            if let Some(aspects) =
                differences(own.as_ref(), theirs.as_ref()).filter(|_| (self.takes)(PartKind::LineFormat))
            {
                let style = theirs.map(|theirs| styles.combine(own.unwrap_or(0), theirs, aspects).to_string());
                let edit = edits.entry(line).or_default();
                edit.extend((axis == Axis::Rows).then(|| ("customFormat", style.as_ref().map(|_| "1".to_owned()))));
                edit.push((if axis == Axis::Rows { "s" } else { "style" }, style));
            }
        }
        edits
    }

    /// Each line of the merged sheet whose value the script set, with the value that it would otherwise have and the new
    /// one. openpyxl leaves these values in place when it moves cells.
    fn changed<T: Copy>(
        &self,
        axis: Axis,
        old: &HashMap<u32, T>,
        new: &HashMap<u32, T>,
        is_same: impl Fn(Option<&T>, Option<&T>) -> bool,
    ) -> Vec<(u32, Option<T>, Option<T>)> {
        let [from_old, from_new] = [self.old, Some(self.new)].map(|version| {
            let sheet = &version?.moves.sheets[version?.index];
            Some(if axis == Axis::Rows { &sheet.rows } else { &sheet.columns })
        });
        let origin = |line| if axis == Axis::Rows { from_old?.slot_origins.get(line) } else { from_old?.origin(line) };
        let candidates = BTreeSet::from_iter(new.keys().chain(old.keys().filter(|_| self.may_remove)).copied());
        let changes = candidates.into_iter().filter_map(|position| {
            let line = from_new?.slots.get(position)?;
            let (own, value) = (origin(line).and_then(|origin| old.get(&origin)), new.get(&position));
            let is_left_in_place = self.may_remove && is_same(old.get(&position), value);
            (!is_left_in_place && !is_same(own, value)).then_some((line, own.copied(), value.copied()))
        });
        changes.collect()
    }
}

/// The style that a cell in a new row or column starts from.
pub fn inherited(judge: &ContentJudge, at: Address, header: Option<u32>) -> u32 {
    let (sheet, moves) = (judge.old.sheet, judge.old.sheet_move());
    let column = moves.columns.origin(at.column).filter(|column| *column < sheet.width || !judge.is_rebuilt());
    let Some(header) = header.filter(|_| judge.is_rebuilt()) else {
        return column.and_then(|column| sheet.column_styles.get(column as usize)).copied().unwrap_or_default();
    };
    // pandas formats nothing. So a new row looks like the first row of data, and a new header like the last header.
    match column {
        Some(column) => sheet.stored_style(Address { column, row: header + 1 }),
        None if moves.rows.origin(at.row) == Some(header) => {
            sheet.row(header).cells().last().map_or(0, |cell| sheet.stored_style(cell.at))
        }
        None => 0,
    }
}
