//! Warns of new formulas that Excel will not accept, or that reach outside the file.

use anvil_protocol::Diff;

use super::{
    pair::WorkbookPair,
    warnings::{CellWarning, CellWarnings},
};
use crate::{
    formula::{outside_access, why_broken},
    model::{Cell, CellType, FileFormat},
    render::cell_text,
};

pub fn warn(pair: &WorkbookPair, diff: &mut Diff) {
    let has_sheet = |name: &str| pair.new_indexes_by_name.contains_key(&name.to_lowercase());
    for (index, sheet) in pair.new.sheets.iter().enumerate() {
        let alignment = pair.sheet(index).map(|sheets| sheets.alignment);
        let mut warnings = CellWarnings::default();
        for cell in sheet.cells() {
            let Some(formula) = formula_of(&cell) else { continue };
            let old = alignment.and_then(|alignment| formula_of(&alignment.old.cell(alignment.origin(cell.at)?)));
            if old == Some(formula) {
                continue;
            }
            let start = || format!("{} is {}", cell.at, cell_text(&cell.into()));
            if let Some(access) = outside_access(formula).filter(|access| old.and_then(outside_access) != Some(access))
            {
                warnings.add(CellWarning::OutsideAccess, cell.at, || format!("{}, which {access}", start()));
            }
            if pair.new.format == FileFormat::Xlsx
                && let Some(reason) = why_broken(formula, has_sheet)
            {
                warnings.add(CellWarning::Broken, cell.at, || format!("{}, but {reason}", start()));
            }
        }
        diff.warnings.extend(warnings.into_warnings(&sheet.name));
    }
}

/// In a CSV file, Excel takes text for a formula if it begins with one of four signs.
fn formula_of<'a>(cell: &Cell<'a>) -> Option<&'a str> {
    match cell.value.kind {
        CellType::Untyped => {
            cell.value.text.strip_prefix(['=', '+', '-', '@']).filter(|rest| rest.contains(['(', '!']))
        }
        _ => Some(cell.formula).filter(|formula| !formula.is_empty()),
    }
}
