//! Warns of new formulas that Excel will not accept, that have lost a reference, or that reach outside the file.

use anvil_protocol::Diff;

use super::{
    pair::WorkbookPair,
    warnings::{CellWarning, CellWarnings},
};
use crate::{
    formula::{TokenKind, outside_access, tokens, why_broken},
    model::{Cell, CellType, FileFormat},
    render::cell_text,
    wording::{QUOTED_CHARACTERS, excerpt},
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
            if let Some(old) = old.filter(|old| dangling_references(formula) > dangling_references(old)) {
                warnings.add(CellWarning::Dangling, cell.at, || {
                    format!("{}, and was ={}", start(), excerpt(old, 0, QUOTED_CHARACTERS))
                });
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

fn dangling_references(formula: &str) -> usize {
    tokens(formula).filter(|token| token.kind != TokenKind::Text && token.text.contains("#REF!")).count()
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
