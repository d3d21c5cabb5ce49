//! How one cell of a grid is shown: briefly in the grid, and in full when it is selected.

use std::borrow::Cow;

use anvil_protocol::FormulaResult;
use serde::Serialize;

use super::{GridFiles, sheet::GridIndex};
use crate::{
    compare::Edit,
    model::{Cell, CellType, Change, FileFormat, format_number},
    wording::{excerpt, visible},
};

/// How much of a text is shown, in characters of a fixed-width font. A changed cell shows this much of each side.
const CELL_WIDTH: usize = 32;
const LINE_WIDTH: usize = 240;
const DETAIL_WIDTH: usize = 4000;
/// The width of the arrow between an old and a new text.
const ARROW_WIDTH: usize = 3;

/// One cell of the old and the new sheet.
pub struct CellPair<'a> {
    pub files: &'a GridFiles,
    /// `None` if that sheet lacks the row or the column.
    pub old: Option<Cell<'a>>,
    pub new: Option<Cell<'a>>,
    /// Set if the cell's row or column was added or removed.
    pub whole: Option<Change>,
    pub edits: &'a [(GridIndex, Edit)],
    pub result: Option<&'a FormulaResult>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum CellChange {
    Same,
    Added,
    Removed,
    Edited,
    /// The same formula gives another result.
    Result,
    Format,
}

#[derive(Serialize)]
pub struct ShownCell {
    #[serde(skip_serializing_if = "Option::is_none")]
    old: Option<String>,
    text: String,
    change: CellChange,
    is_number: bool,
}

#[derive(Serialize)]
pub struct CellDetails {
    /// In the new sheet, or in the old one if the cell was removed.
    address: String,
    /// What happened to the cell.
    notes: Vec<String>,
    aspects: Vec<Aspect>,
}

/// A cell's value, formula or format. `old` is set only if it changed.
#[derive(Serialize)]
struct Aspect {
    label: &'static str,
    old: Option<String>,
    text: String,
}

impl ShownCell {
    pub fn width(&self) -> usize {
        width(&self.text) + self.old.as_deref().map_or(0, |old| width(old) + ARROW_WIDTH)
    }
}

impl CellPair<'_> {
    fn edits(&self) -> impl Iterator<Item = Edit> {
        self.edits.iter().map(|(_, edit)| *edit)
    }

    /// The size of the texts that the cell may show.
    pub fn bytes(&self) -> usize {
        let old = self.old.filter(|_| self.new.is_none() || !self.edits.is_empty() || self.result.is_some());
        let texts = old.iter().chain(&self.new).map(|cell| cell.value.text.len() + cell.formula.len());
        texts.sum::<usize>() + self.result.map_or(0, |result| result.old.len() + result.new.len())
    }

    fn change(&self) -> CellChange {
        let is_edited = |edit| !matches!(edit, Edit::Result | Edit::FormulaAdjusted | Edit::Format(_));
        match self.whole {
            Some(Change::Removed) => CellChange::Removed,
            Some(_) => CellChange::Added,
            None if self.edits().any(is_edited) => CellChange::Edited,
            None if self.result.is_some() || self.edits().any(|edit| edit == Edit::Result) => CellChange::Result,
            None if self.edits().any(|edit| matches!(edit, Edit::Format(_))) => CellChange::Format,
            None => CellChange::Same,
        }
    }

    /// The old and the new value. A result that Anvil calculated takes the place of the stored one.
    fn values(&self) -> [Cow<'_, str>; 2] {
        let [old, new] = [self.old, self.new].map(|cell| match cell {
            Some(cell) if !cell.formula.is_empty() && cell.value.kind == CellType::Number => rounded(cell.value.text),
            _ => cell.map_or("", |cell| cell.value.text).into(),
        });
        match self.result {
            Some(result) => [if result.old.is_empty() { old } else { rounded(&result.old) }, rounded(&result.new)],
            None => [old, new],
        }
    }

    fn formulas(&self) -> [String; 2] {
        let formula =
            |cell: Option<Cell>| cell.filter(|cell| !cell.formula.is_empty()).map(|cell| format!("={}", cell.formula));
        [self.old, self.new].map(|cell| formula(cell).unwrap_or_default())
    }

    /// Both texts, cut around their first difference. Text is quoted if the type changed, to tell "8" from 8.
    fn old_and_new(&self, [old, new]: [&str; 2], max_width: usize) -> [String; 2] {
        let kinds =
            [self.old, self.new].map(|cell| cell.filter(|cell| cell.formula.is_empty()).map(|cell| cell.value.kind));
        let is_retyped = kinds[0] != kinds[1] && !kinds.contains(&Some(CellType::Empty));
        let length = fitting_length(old, max_width).min(fitting_length(new, max_width));
        let common = old.chars().zip(new.chars()).take_while(|(old, new)| old == new).count();
        let is_cut = [old, new].iter().any(|text| text.chars().nth(length).is_some());
        let start = if is_cut && common > length / 2 { common - length / 3 } else { 0 };
        [(old, kinds[0]), (new, kinds[1])].map(|(text, kind)| match excerpt(text, start, length) {
            _ if text.is_empty() => "(empty)".to_owned(),
            shown if is_retyped && kind == Some(CellType::Text) => format!("\"{shown}\""),
            shown => shown,
        })
    }

    pub fn shown(&self) -> ShownCell {
        let change = self.change();
        let (values, formulas) = (self.values(), self.formulas());
        let max_width = if self.files.new.format == FileFormat::Text { LINE_WIDTH } else { CELL_WIDTH };
        // An edit is shown as it was written. Any other formula is shown by its result, if it has one.
        let [old, new] = [0, 1].map(|side| {
            let has_result =
                !values[side].is_empty() || [self.old, self.new][side].is_some_and(|cell| cell.has_result());
            let shows_formula = !formulas[side].is_empty() && (change == CellChange::Edited || !has_result);
            if shows_formula { formulas[side].as_str() } else { &values[side] }
        });
        let single = |text| (None, excerpt(text, 0, fitting_length(text, max_width)));
        let (old, text) = match change {
            CellChange::Edited | CellChange::Result => {
                let [old, new] = self.old_and_new([old, new], max_width);
                (Some(old), new)
            }
            CellChange::Removed => single(old),
            _ => single(new),
        };
        let is_number = self.new.or(self.old).is_some_and(|cell| cell.value.amount().is_some());
        ShownCell { old, text, change, is_number }
    }

    pub fn details(&self) -> CellDetails {
        let change = self.change();
        let mut notes = Vec::from_iter(self.edits().map(|edit| edit.kind_and_description().1));
        notes.extend(self.whole.map(|whole| whole.name().to_owned()));
        if change == CellChange::Result && self.edits().all(|edit| edit != Edit::Result) {
            notes.push(Edit::Result.kind_and_description().1);
        }
        let moved = self.old.zip(self.new).filter(|(old, new)| old.at != new.at);
        notes.extend(moved.map(|(old, _)| format!("was {}", old.at)));

        let aspect = |label, [old, new]: [&str; 2], is_changed: bool| {
            let text = if change == CellChange::Removed { old } else { new };
            if is_changed && self.whole.is_none() {
                let [old, text] = self.old_and_new([old, new], DETAIL_WIDTH);
                return Some(Aspect { label, old: Some(old), text });
            }
            (!text.is_empty()).then(|| Aspect { label, old: None, text: excerpt(text, 0, DETAIL_WIDTH) })
        };
        let ([old, new], [old_formula, new_formula]) = (self.values(), self.formulas());
        let is_new_value = matches!(change, CellChange::Edited | CellChange::Result);
        let aspects = [
            aspect("Value", [&old, &new], is_new_value && (old != new || old_formula == new_formula)),
            aspect("Formula", [&old_formula, &new_formula], self.old.is_some() && old_formula != new_formula),
            self.format(),
        ];
        let address = self.new.or(self.old).map(|cell| cell.at.to_string()).unwrap_or_default();
        CellDetails { address, notes, aspects: aspects.into_iter().flatten().collect() }
    }

    fn format(&self) -> Option<Aspect> {
        let aspects =
            self.edits().find_map(|edit| if let Edit::Format(aspects) = edit { Some(aspects) } else { None })?;
        let (old, new) = (self.files.old.as_ref()?.style(self.old?.style)?, self.files.new.style(self.new?.style)?);
        Some(Aspect {
            label: "Format",
            old: Some(visible(&old.describe(aspects))),
            text: visible(&new.describe(aspects)),
        })
    }
}

/// Rounds a calculated number to the 15 digits that a spreadsheet program shows.
fn rounded(text: &str) -> Cow<'_, str> {
    let number = text.parse::<f64>().ok().filter(|number| text.contains('.') && format_number(*number) == text);
    number
        .and_then(|number| format!("{number:.14e}").parse().ok())
        .map_or(text.into(), |number| format_number(number).into())
}

/// Whether a character takes two columns of a fixed-width font, as those of East Asian scripts and emoji do.
fn is_wide(character: char) -> bool {
    matches!(character, '\u{1100}'..='\u{115f}' | '\u{2e80}'..='\u{d7a3}' | '\u{f900}'..='\u{faff}'
        | '\u{fe30}'..='\u{ff60}' | '\u{1f300}'..)
}

fn width(text: &str) -> usize {
    text.chars().map(|character| 1 + usize::from(is_wide(character))).sum()
}

/// How many characters fit in `max_width`, wherever in the text they are taken from.
fn fitting_length(text: &str, max_width: usize) -> usize {
    if !text.is_ascii() && text.chars().any(is_wide) { max_width / 2 } else { max_width }
}
