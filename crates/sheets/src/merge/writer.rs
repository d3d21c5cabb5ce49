//! Tells how the edited workbook was made: by loading the original and saving it again, or from nothing.
//!
//! That decides what an absence means. A script that loaded a sheet has removed what is missing from it. pandas reads
//! only values and builds a new sheet, so what is missing there was never in the script's hands.

use std::collections::HashSet;

use super::pandas::{Additions, DEFAULT_NAME};
use crate::{
    model::{NumberKind, PartKind, Style, Workbook},
    patch::Source,
};

/// The version of Excel's calculation that both libraries claim.
const LIBRARY_CALC_ID: &str = "124519";

#[derive(Clone, Copy, Default)]
pub struct Writer {
    /// The script loaded the original as a workbook.
    pub is_resave: bool,
    pub is_openpyxl: bool,
    /// It is openpyxl or XlsxWriter, which are what pandas writes with.
    is_library: bool,
}

impl Writer {
    pub fn of(sources: [&Source; 2], [old, new]: [&Workbook; 2]) -> Self {
        let [before, after] = sources.map(|source| {
            let created = source.properties("core").child("created").map(|time| time.text().into_owned());
            // Up to the seconds.
            created.map(|time| String::from_iter(time.trim().chars().take(19))).filter(|time| time.len() == 19)
        });
        // openpyxl keeps the time of creation, and even the formats that no cell uses.
        let is_openpyxl = sources[1].is_from_openpyxl;
        let is_library = is_openpyxl
            || sources[1].root.child("calcPr").is_some_and(|settings| settings.get("calcId") == LIBRARY_CALC_ID);
        let has_formats = keeps_formats(old, new) || (before.is_some() && !is_library);
        let is_resave = has_formats && (before.is_none() || before == after) && !is_plain_from_pandas(old, new);
        Self { is_resave, is_openpyxl, is_library }
    }

    /// Whether a sheet was built anew, as pandas also does when it replaces one sheet of a workbook.
    pub fn is_rebuilt(self, workbooks: [&Workbook; 2], indexes: [usize; 2]) -> bool {
        let [old, new] = [0, 1].map(|side| Traits::of(workbooks[side], indexes[side]));
        let pairs = [
            (old.has_formats, new.has_formats),
            (old.has_widths, new.has_widths),
            (old.has_formulas, new.has_formulas),
        ];
        let is_bare =
            pairs.iter().all(|(had, has)| !(*had && *has)) && pairs.iter().filter(|(had, _)| *had).count() > 1;
        let has_lost_margins = old.has_default_margins == Some(false) && new.has_default_margins == Some(true);
        !self.is_resave || (self.is_library && (is_bare || (has_lost_margins && !new.has_formulas)))
    }
}

/// The number formats, fonts, fills and borders of a workbook, apart from those of its first style.
fn formats(workbook: &Workbook) -> HashSet<&String> {
    let aspects = workbook.styles.iter().flat_map(|style| &style.aspects[..4]);
    aspects.filter(|aspect| workbook.styles.first().is_none_or(|plain| !plain.aspects.contains(aspect))).collect()
}

/// An original without formats leaves no trace in a copy. Then only pandas' own habits show that it built the file.
fn is_plain_from_pandas(old: &Workbook, new: &Workbook) -> bool {
    let has_default_name = |workbook: &Workbook| workbook.sheets.iter().any(|sheet| sheet.name == DEFAULT_NAME);
    let namesakes = new
        .sheets
        .iter()
        .enumerate()
        .filter_map(|(index, sheet)| Some([old.sheets.iter().position(|own| own.name == sheet.name)?, index]));
    let shows_pandas = |[one, other]: [usize; 2]| {
        let (own, sheet) = (&old.sheets[one], &new.sheets[other]);
        let has_more_than_values = |workbook: &Workbook, index: usize| {
            let has = |kind| !workbook.parts.on_sheet(kind, Some(index)).is_empty();
            workbook.sheets[index].has_formulas || has(PartKind::ColumnWidth) || has(PartKind::Chart)
        };
        let has_lost_much =
            new.sheets.len() < old.sheets.len() && has_more_than_values(old, one) && !has_more_than_values(new, other);
        has_lost_much || (own.cell_count() > 0 && !Additions::find(own, sheet).is_empty())
    };
    formats(old).is_empty()
        && new.sheets.iter().all(|sheet| !sheet.has_formulas)
        && ((new.sheets.len() == 1 && has_default_name(new) && !has_default_name(old))
            || namesakes.into_iter().any(shows_pandas))
}

fn keeps_formats(old: &Workbook, new: &Workbook) -> bool {
    let [old, new] = [old, new].map(formats);
    old.intersection(&new).count() * 3 >= old.len() * 2
}

/// What a sheet has that a table of values lacks.
struct Traits {
    has_formats: bool,
    has_widths: bool,
    has_formulas: bool,
    /// Those that openpyxl gives a new sheet. `None` if the sheet has none.
    has_default_margins: Option<bool>,
}

impl Traits {
    fn of(workbook: &Workbook, index: usize) -> Self {
        let sheet = &workbook.sheets[index];
        // pandas formats dates, and before version 3 also the header.
        let is_format = |style: u32| {
            workbook.style(style).zip(workbook.style(0)).is_some_and(|(style, plain)| {
                style.number_kind == NumberKind::Number
                    && !is_pandas_header(style)
                    && style.differences(plain).is_some()
            })
        };
        let mut settings = workbook.parts.on_sheet(PartKind::Print, Some(index)).iter().map(|part| &part.content);
        let margins = settings.find(|setting| setting.name == "pageMargins");
        Self {
            has_formats: sheet.cells().any(|cell| cell.style != 0 && is_format(cell.style)),
            has_widths: !workbook.parts.on_sheet(PartKind::ColumnWidth, Some(index)).is_empty(),
            has_formulas: sheet.has_formulas,
            has_default_margins: margins
                .map(|margins| ["left", "top", "header"].map(|side| margins.get(side)) == ["0.75", "1", "0.5"]),
        }
    }
}

pub fn is_pandas_header(style: &Style) -> bool {
    let [_, font, _, border, alignment, ..] = &style.aspects;
    font.ends_with("bold")
        && border == "thin bottom thin left thin right thin top"
        && alignment == "horizontal center vertical top"
}
