//! Warns of formulas whose text is unchanged, although the data that they point at has moved.

use std::collections::{HashMap, HashSet};

use anvil_protocol::Diff;

use super::{
    cells::CellFindings,
    pair::WorkbookPair,
    warnings::{CellWarning, CellWarnings, warning},
};
use crate::{
    calculate::{ChangedResult, Recalculation},
    model::{PartKind, WarningKind},
    render::{cell_text, old_and_new_value},
    wording::quoted,
};

/// The parts whose formulas name data elsewhere.
const REFERRING_PARTS: [PartKind; 7] = [
    PartKind::Chart,
    PartKind::Name,
    PartKind::PrintArea,
    PartKind::PrintTitles,
    PartKind::PivotSource,
    PartKind::Validation,
    PartKind::Sparkline,
];

/// The example is the stale formula that matters most: one that became circular, or else the first among `results`.
pub fn warn(
    pair: &WorkbookPair,
    findings: &[CellFindings],
    recalculation: Option<&Recalculation>,
    results: &[ChangedResult],
    diff: &mut Diff,
) {
    let ranks: HashMap<_, _> = results.iter().map(|result| (result.sheet, result.at)).zip(0..).collect();
    let mut ranked = Vec::new();
    for CellFindings { sheets, stale, .. } in findings {
        let is_circular =
            |at| recalculation.is_some_and(|recalculation| recalculation.is_circular(sheets.new_index, at));
        let rank = |at| (!is_circular(at), ranks.get(&(sheets.new_index, at)).copied().unwrap_or(usize::MAX));
        let Some(&worst) = stale.iter().min_by_key(|pair| rank(pair.new)) else { continue };
        let [old, new] = sheets.cells_at(worst);
        let origin = if old.at == new.at { String::new() } else { format!(", which was {},", old.at) };
        let reason = pair.formula_refs.why_stale(old.formula, Some(sheets.old_index)).unwrap_or_default();
        let effect = match results.get(rank(new.at).1) {
            Some(result) => format!(": {}", old_and_new_value(&result.old.1, &result.new.1)),
            None if is_circular(new.at) => ": it is now a circular reference".to_owned(),
            None => String::new(),
        };
        let example = format!("{}{origin} is {}, but {reason}{effect}", new.at, cell_text(&new.into()));
        let mut warnings = CellWarnings::default();
        stale.iter().for_each(|pair| warnings.add(CellWarning::Stale, pair.new, || example.clone()));
        ranked.extend(warnings.into_warnings(&sheets.alignment.new.name).map(|warning| (rank(new.at), warning)));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    diff.warnings.extend(ranked.into_iter().map(|(_, warning)| warning));
    warn_of_parts(pair, diff);
}

fn warn_of_parts(pair: &WorkbookPair, diff: &mut Diff) {
    let mut stale = Vec::new();
    // A merge moves every reference, except those to rows that were sorted.
    let is_sorted = pair.sheets().any(|sheets| sheets.alignment.rows.moved > 0);
    for kind in REFERRING_PARTS.into_iter().filter(|kind| is_sorted || !pair.has_only_moved(*kind)) {
        let kept: HashSet<_> =
            pair.new.parts.of(kind).iter().map(|part| (&part.label, Vec::from_iter(part.formulas()))).collect();
        for part in
            pair.old.parts.of(kind).iter().filter(|part| kept.contains(&(&part.label, part.formulas().collect())))
        {
            let name = if part.label.is_empty() { String::new() } else { format!(" {}", quoted(&part.label)) };
            let reason = part.formulas().find_map(|formula| {
                pair.formula_refs.why_stale(&formula, part.sheet.filter(|_| !part.anchor.is_empty()))
            });
            stale.extend(
                reason.map(|reason| format!("a {}{name} now points at other data: {reason}", kind.singular_noun())),
            );
        }
    }
    if let Some(first) = stale.first() {
        let others = if stale.len() > 1 {
            format!("; so do {} more charts, names or rules", stale.len() - 1)
        } else {
            String::new()
        };
        diff.warnings.push(warning(WarningKind::StaleFormula, "", stale.len() as u64, format!("{first}{others}")));
    }
}
