//! Notes the pivot tables whose source was edited. A pivot table shows a copy of its data until it is refreshed.

use anvil_protocol::Diff;

use super::{cells::CellFindings, pair::WorkbookPair};
use crate::{
    calculate::ChangedResult,
    formula::references,
    model::{Area, Part, PartKind},
    wording::{abbreviated_list, qualified},
};

pub fn note_refresh(pair: &WorkbookPair, findings: &[CellFindings], results: &[ChangedResult], diff: &mut Diff) {
    let is_edited = |sheet: usize, area: Area| {
        let is_in_edits = |findings: &CellFindings| {
            let shift = findings.sheets.alignment.first_shift();
            shift.row <= area.last.row
                || shift.column <= area.last.column
                || findings.edited_cells().any(|at| area.contains(at))
        };
        findings.iter().filter(|findings| findings.sheets.new_index == sheet).any(is_in_edits)
            || results.iter().any(|result| result.sheet == sheet && area.contains(result.at))
    };
    let (mut manual, mut automatic) = (Vec::new(), Vec::new());
    for source in pair.new.parts.of(PartKind::PivotSource) {
        if let Some((sheet, area)) = source_area(pair, source).filter(|&(sheet, area)| is_edited(sheet, area)) {
            let list = if source.content.get("refreshOnLoad") == "1" { &mut automatic } else { &mut manual };
            list.push(qualified(&pair.new.sheets[sheet].name, area));
        }
    }
    for (sources, advice) in [(manual, "needs a refresh"), (automatic, "will refresh when Excel opens the file")] {
        if !sources.is_empty() {
            diff.notes
                .push(format!("a pivot table {advice}, because its source changed: {}", abbreviated_list(&sources)));
        }
    }
}

/// The source is a range, or the name of a table or of a range.
fn source_area(pair: &WorkbookPair, source: &Part) -> Option<(usize, Area)> {
    let formula = source.formulas().next()?;
    let named = |kind| pair.new.parts.of(kind).iter().find(|part| part.label.eq_ignore_ascii_case(&formula));
    let (text, home) = match (named(PartKind::Table), named(PartKind::Name)) {
        (Some(table), _) => (&table.anchor, table.sheet),
        (_, Some(name)) => (&name.content.text, None),
        _ => (&formula, None),
    };
    let range = references(text).next()?;
    Some((pair.new_sheet_of(&range, home)?, range.area()))
}
