//! Rewrites references as Excel does when rows, columns or sheets are inserted, removed, reordered or renamed.
//!
//! A reference follows a column that moved, as after cutting and inserting it. It does not follow a row that moved,
//! because that is a sort. A formula in a sorted row takes along its references to its own row. If it was filled down,
//! as a running total is, it is treated as if it had been copied to its new row.

use std::{borrow::Cow, collections::HashMap, fmt::Write, ops::RangeInclusive, sync::LazyLock};

use regex::{Captures, Regex};

use super::{
    reference::{Reference, Span, quoted_if_needed},
    tokens::{TokenKind, references, tokens},
};
use crate::{
    align::Mapping,
    model::{Address, Area, LAST_COLUMN, LAST_ROW, column_letters},
};

const DANGLING: &str = "#REF!";

/// What became of one sheet.
#[derive(Clone)]
pub struct SheetMove {
    pub old_name: String,
    /// `None` if the sheet was removed.
    pub new_name: Option<String>,
    pub rows: Mapping,
    pub columns: Mapping,
}

impl SheetMove {
    pub fn is_in_place(&self) -> bool {
        self.rows.is_identity() && self.columns.is_identity()
    }

    /// Where a cell's content went. `None` if it was removed.
    pub fn destination(&self, at: Address) -> Option<Address> {
        Some(Address { column: self.columns.destination(at.column)?, row: self.rows.destination(at.row)? })
    }

    pub fn origin(&self, at: Address) -> Option<Address> {
        Some(Address { column: self.columns.origin(at.column)?, row: self.rows.origin(at.row)? })
    }

    /// What a range becomes. `None` if all of it was removed.
    pub fn area(&self, area: Area) -> Option<Area> {
        let (top, bottom) = self.row_span(&area.rows())?.into_inner();
        let (left, right) = self.column_span(&area.columns())?.into_inner();
        Some(Area { first: Address { column: left, row: top }, last: Address { column: right, row: bottom } })
    }

    fn row_span(&self, range: &RangeInclusive<u32>) -> Option<RangeInclusive<u32>> {
        within_sheet(range, self.rows.slots.span(range)?, LAST_ROW)
    }

    fn column_span(&self, range: &RangeInclusive<u32>) -> Option<RangeInclusive<u32>> {
        within_sheet(range, self.columns.span(range)?, LAST_COLUMN)
    }

    /// What a list of ranges such as `A1:B2 D4` becomes. Those that were removed are left out.
    pub fn ranges(&self, list: &str) -> String {
        if self.is_in_place() {
            return list.to_owned();
        }
        let moved = references(list).filter_map(|reference| self.area_text(&reference, Context::Fixed));
        Vec::from_iter(moved).join(" ")
    }

    /// A reference's new text, without a sheet. `None` if it leads nowhere.
    fn area_text<'a>(&self, reference: &Reference<'a>, context: Context) -> Option<Cow<'a, str>> {
        let stays = |span: &Span| matches!(context, Context::Name) && span.is_absolute == [false; 2];
        let rows = match &reference.rows {
            Some(span) if stays(span) => Some(span.range.clone()),
            Some(span) => Some(self.row_span(&context.copied(span, reference.sheet.is_some())?)?),
            None => None,
        };
        let columns = match &reference.columns {
            Some(span) if stays(span) => Some(span.range.clone()),
            Some(span) => Some(self.column_span(&span.range)?),
            None => None,
        };
        let old = [&reference.rows, &reference.columns].map(|span| span.as_ref().map(|span| &span.range));
        if old == [rows.as_ref(), columns.as_ref()] {
            return Some(reference.area_text().into());
        }
        let mut text = String::new();
        for end in 0..if reference.area_text().contains(':') { 2 } else { 1 } {
            let coordinate = |span: &Option<Span>, moved: &Option<RangeInclusive<u32>>| {
                let (span, moved) = span.as_ref().zip(moved.as_ref())?;
                Some((if span.is_absolute[end] { "$" } else { "" }, *[moved.start(), moved.end()][end]))
            };
            text.push_str(["", ":"][end]);
            if let Some((dollar, column)) = coordinate(&reference.columns, &columns) {
                let _ = write!(text, "{dollar}{}", column_letters(column));
            }
            if let Some((dollar, row)) = coordinate(&reference.rows, &rows) {
                let _ = write!(text, "{dollar}{}", row + 1);
            }
        }
        Some(text.into())
    }
}

/// A range that reached the edge of the sheet still does. What is pushed over the edge is lost.
fn within_sheet(old: &RangeInclusive<u32>, moved: RangeInclusive<u32>, last: u32) -> Option<RangeInclusive<u32>> {
    let reaches_edge = *old.end() == last && old.start() < old.end();
    let start = if reaches_edge && *old.start() == 0 { 0 } else { *moved.start() };
    (start <= last).then(|| start..=if reaches_edge { last } else { last.min(*moved.end()) })
}

/// What holds a formula.
#[derive(Clone, Copy)]
enum Context {
    Fixed,
    /// A defined name. Its relative references count from the cell that uses it, so they stay as they are.
    Name,
    /// A cell whose row was sorted from one old row's place into another's.
    Sorted {
        from: u32,
        to: u32,
        is_filled_down: bool,
    },
}

impl Context {
    /// The rows that a span covers once its formula is in its sorted place. `None` if they are outside the sheet.
    fn copied(self, span: &Span, names_sheet: bool) -> Option<RangeInclusive<u32>> {
        match self {
            Self::Sorted { from, to, is_filled_down }
                if span.range == (from..=from) || (is_filled_down && !names_sheet) =>
            {
                let end = |row: u32, is_absolute| if is_absolute { Some(row) } else { (row + to).checked_sub(from) };
                let (one, other) =
                    (end(*span.range.start(), span.is_absolute[0])?, end(*span.range.end(), span.is_absolute[1])?);
                Some(one.min(other)..=one.max(other))
            }
            _ => Some(span.range.clone()),
        }
    }
}

/// What became of all the sheets of a workbook.
pub struct Moves {
    /// In the old order.
    pub sheets: Vec<SheetMove>,
    /// By a table's name and then by a column's, both in lower case: the column's new name, or `None` if it is gone.
    pub table_columns: HashMap<String, HashMap<String, Option<String>>>,
    by_name: HashMap<String, usize>,
    are_sheets_unchanged: bool,
}

impl Moves {
    pub fn new(sheets: Vec<SheetMove>) -> Self {
        let by_name = sheets.iter().map(|sheet| sheet.old_name.to_lowercase()).zip(0..).collect();
        let are_sheets_unchanged =
            sheets.iter().all(|sheet| sheet.is_in_place() && sheet.new_name.as_ref() == Some(&sheet.old_name));
        Self { sheets, table_columns: HashMap::new(), by_name, are_sheets_unchanged }
    }

    /// Whether no reference can change.
    pub fn is_empty(&self) -> bool {
        self.are_sheets_unchanged && self.table_columns.is_empty()
    }

    /// The same new names, with every row and column left in place.
    pub fn only_names(&self) -> Self {
        let in_place =
            |sheet: &SheetMove| SheetMove { rows: Mapping::identity(), columns: Mapping::identity(), ..sheet.clone() };
        Self::new(self.sheets.iter().map(in_place).collect())
    }

    pub fn sheet_named(&self, name: &str) -> Option<&SheetMove> {
        self.by_name.get(&name.to_lowercase()).map(|&index| &self.sheets[index])
    }

    /// A formula in a chart, a rule or another part. `home` is the sheet that the part is on.
    pub fn formula<'a>(&self, text: &'a str, home: Option<usize>) -> Cow<'a, str> {
        self.rewrite(text, home, Context::Fixed)
    }

    pub fn defined_name<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.rewrite(text, None, Context::Name)
    }

    /// The formula of a cell in this old row. `is_filled_down` tells whether it is a copy of one beside it.
    pub fn cell_formula<'a>(
        &self,
        text: &'a str,
        home: usize,
        row: u32,
        is_filled_down: impl Fn() -> bool,
    ) -> Cow<'a, str> {
        let rows = &self.sheets[home].rows;
        let place = rows.destination(row).and_then(|new| rows.slot_origins.get(new)).filter(|place| *place != row);
        self.rewrite(
            text,
            Some(home),
            place.map_or(Context::Fixed, |to| Context::Sorted { from: row, to, is_filled_down: is_filled_down() }),
        )
    }

    fn rewrite<'a>(&self, text: &'a str, home: Option<usize>, context: Context) -> Cow<'a, str> {
        if self.is_empty() {
            return text.into();
        }
        let mut moved = String::with_capacity(text.len() + 4);
        for token in tokens(text) {
            moved.push_str(&match &token.kind {
                TokenKind::Reference(reference) => self.reference(reference, home, context),
                TokenKind::Bracketed => self.table_reference(token.text),
                // Such as `Data!Rate` and `Data!#REF!`.
                TokenKind::Name | TokenKind::Constant => self.with_sheet(token.text),
                _ => token.text.into(),
            });
        }
        if moved == text { text.into() } else { moved.into() }
    }

    fn reference<'a>(&self, reference: &Reference<'a>, home: Option<usize>, context: Context) -> Cow<'a, str> {
        let index = reference.sheet.as_ref().map_or(home, |name| self.by_name.get(&name.to_lowercase()).copied());
        let context = if matches!(context, Context::Sorted { .. }) && index != home { Context::Fixed } else { context };
        let old_area = reference.area_text();
        let area = index.map_or(Some(old_area.into()), |index| self.sheets[index].area_text(reference, context));
        // Excel would keep the sheet's name before the error, but LibreOffice cannot read that.
        let Some(area) = area else { return DANGLING.into() };
        let Some(name) = &reference.sheet else { return area };
        self.qualified(name, &reference.text[..reference.text.len() - old_area.len()], &area).into()
    }

    fn with_sheet<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let Some(at) = text.trim_end_matches('!').rfind('!') else { return text.into() };
        let name = text[..at].strip_prefix('\'').and_then(|name| name.strip_suffix('\'')).unwrap_or(&text[..at]);
        self.qualified(&name.replace("''", "'"), &text[..=at], &text[at + 1..]).into()
    }

    /// Puts the sheet's new name before `rest`. `prefix` is how the formula wrote the old one, with its `!`.
    fn qualified(&self, name: &str, prefix: &str, rest: &str) -> String {
        let (first, last) = name.split_once(':').unwrap_or((name, name));
        let [Some(&first), Some(&last)] = [first, last].map(|name| self.by_name.get(&name.to_lowercase())) else {
            return format!("{prefix}{rest}");
        };
        // A span of sheets such as `Jan:Dec` shrinks if one of its ends is removed.
        let mut kept =
            self.sheets[first.min(last)..=first.max(last)].iter().filter_map(|sheet| sheet.new_name.as_ref());
        let Some(start) = kept.next() else { return DANGLING.to_owned() };
        let new_name = kept.next_back().map_or(start.clone(), |end| format!("{start}:{end}"));
        let is_renamed = |index: usize| self.sheets[index].new_name.as_ref() != Some(&self.sheets[index].old_name);
        match is_renamed(first) || is_renamed(last) {
            true => format!("{}!{rest}", quoted_if_needed(&new_name)),
            false => format!("{prefix}{rest}"),
        }
    }

    /// Such as `Sales[Price]` or `Sales[[#This Row],[Price]]`.
    fn table_reference<'a>(&self, text: &'a str) -> Cow<'a, str> {
        static COLUMN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\[((?:'.|[^\[\]'])*)\]").expect("the pattern is fixed"));
        static ESCAPED: LazyLock<Regex> = LazyLock::new(|| Regex::new("'(.)").expect("the pattern is fixed"));
        static SPECIAL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\[\]#'@]").expect("the pattern is fixed"));
        let table = text.split('[').next().unwrap_or_default().to_lowercase();
        let Some(columns) = self.table_columns.get(&table) else { return text.into() };
        let mut is_gone = false;
        let renamed = COLUMN.replace_all(text, |found: &Captures| {
            let new_name = columns.get(&ESCAPED.replace_all(&found[1], "$1").to_lowercase());
            is_gone |= new_name == Some(&None);
            let escaped = new_name.and_then(Option::as_ref).map(|name| SPECIAL.replace_all(name, "'$0"));
            format!("[{}]", escaped.as_deref().unwrap_or(&found[1]))
        });
        if is_gone { DANGLING.into() } else { renamed }
    }
}
