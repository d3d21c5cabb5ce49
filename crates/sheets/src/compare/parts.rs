//! Works out what became of each part: of all that two workbooks hold besides cells.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    hash::Hash,
};

use anvil_protocol::Diff;

use super::{
    pair::WorkbookPair,
    part_changes::{self, essence},
    part_report::{Fate, PartReport},
};
use crate::model::{Area, FileFormat, Importance, Part, PartKind};

pub fn compare(pair: &WorkbookPair, diff: &mut Diff) {
    let (old, new) = (pair.old, pair.new);
    let kinds: BTreeSet<_> = old.parts.kinds().chain(new.parts.kinds()).collect();
    for kind in kinds.into_iter().filter(|kind| kind.is_read_in(old.format) && kind.is_read_in(new.format)) {
        let mut report = PartReport::new(pair, kind);
        let (old_parts, new_parts) = (old.parts.of(kind), new.parts.of(kind));
        if old.format == new.format || [old.format, new.format].contains(&FileFormat::Csv) {
            compare_kind(pair, kind, &mut report);
        } else {
            // Each file format stores a part's content in its own way, so only the counts can be compared.
            let unknown = Part::default();
            (new_parts.len()..old_parts.len()).for_each(|_| report.add(Fate::Lost, &unknown, String::new));
            (old_parts.len()..new_parts.len()).for_each(|_| report.add(Fate::Added, &unknown, String::new));
        }
        report.finish(diff);
    }
}

fn compare_kind<'a>(pair: &WorkbookPair<'a>, kind: PartKind, report: &mut PartReport) {
    // The layout of a sheet that came or went is not worth a line of its own.
    let is_notable = kind.importance() >= Importance::Content;
    // By old sheet.
    let mut groups = BTreeMap::<Option<usize>, Unmatched>::new();
    for part in pair.old.parts.of(kind) {
        match part.sheet.filter(|sheet| *sheet < pair.alignments.len()) {
            Some(sheet) if pair.alignments[sheet].is_none() && is_notable => report.add(Fate::Lost, part, String::new),
            Some(sheet) if pair.alignments[sheet].is_none() => {}
            sheet => {
                let moved = sheet.map_or_else(String::new, |sheet| pair.formula_refs.moved_anchor(&part.anchor, sheet));
                groups.entry(sheet).or_default().old.push((part, moved));
            }
        }
    }
    for part in pair.new.parts.of(kind) {
        match part.sheet.and_then(|sheet| pair.old_indexes.get(sheet)) {
            Some(None) if is_notable => report.add(Fate::AddedWithSheet, part, String::new),
            Some(None) => {}
            old_index => groups.entry(old_index.copied().flatten()).or_default().new.push(part),
        }
    }
    for (sheet, group) in groups {
        compare_group(pair, kind, sheet, group, report);
    }
}

/// Compares the parts of one kind on one sheet.
fn compare_group(
    pair: &WorkbookPair,
    kind: PartKind,
    sheet: Option<usize>,
    mut group: Unmatched,
    report: &mut PartReport,
) {
    let in_place = group.match_equal_parts();
    let non_empty = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    let mut changed = group.match_by(|part, anchor| Some((non_empty(anchor)?, part.label.clone())), true);
    changed.extend(group.match_by(|part, _| kind.is_drawn().then(|| essence(part)), false));
    changed.extend(group.match_by(|part, _| non_empty(&part.label), false));
    changed.extend(group.match_by(|_, anchor| non_empty(anchor), false));
    // Equal rules on other cells are the same rule. Equal row heights on other rows are not the same height.
    if matches!(kind, PartKind::ConditionalFormat | PartKind::Validation | PartKind::Filter) {
        changed.extend(group.match_by(|part, _| Some(part.content.hash), false));
    }
    let is_nameless = |part: &Part| part.anchor.is_empty() && part.label.is_empty() && !kind.is_drawn();
    let may_be_same = |part: &Part| is_nameless(part) || matches!(kind, PartKind::Chart | PartKind::ExternalLink);
    changed.extend(group.match_by(|part, _| may_be_same(part).then(|| part.content.name.clone()), false));
    for (old, _) in in_place.iter().chain(&changed).filter(|(old, new)| old.anchor == new.anchor) {
        if let Some(reason) = pair.formula_refs.why_stale(&old.anchor, sheet) {
            report.add(Fate::LeftBehind, old, || reason);
        }
    }
    for (old, new) in changed {
        if pair.has_only_moved(kind) && !has_lost_reference([old, new]) {
            report.add(Fate::Moved, new, String::new);
            continue;
        }
        let change = part_changes::describe(kind, [old, new], &pair.formula_refs);
        report.add(if change.is_serious { Fate::Changed } else { Fate::Adjusted }, new, || change.description);
    }
    let is_formula_gone = |anchor: &str| {
        let alignment = sheet.and_then(|sheet| pair.alignments[sheet].as_ref());
        matches!(kind, PartKind::ArrayFormula | PartKind::DynamicArray)
            && alignment
                .zip(Area::parse(anchor))
                .is_some_and(|(sheets, area)| sheets.new.cell(area.first).formula.is_empty())
    };
    for (part, moved) in group.old {
        let went_with_cells =
            (moved.is_empty() && !part.anchor.is_empty()) || is_formula_gone(&moved) || pair.has_only_moved(kind);
        report.add(if went_with_cells { Fate::RemovedWithCells } else { Fate::Lost }, part, String::new);
    }
    let fate = if pair.has_only_moved(kind) { Fate::Moved } else { Fate::Added };
    group.new.into_iter().for_each(|part| report.add(fate, part, String::new));
}

fn has_lost_reference(versions: [&Part; 2]) -> bool {
    let [before, after] = versions.map(|part| part.formulas().filter(|formula| formula.contains("#REF!")).count());
    after > before
}

/// The parts that have no partner yet.
#[derive(Clone, Default)]
struct Unmatched<'a> {
    /// Each with the anchor that it would have if it had moved with its cells.
    old: Vec<(&'a Part, String)>,
    new: Vec<&'a Part>,
}

impl<'a> Unmatched<'a> {
    /// Takes out the equal parts that moved with their cells, and those that stayed in place. Returns the latter.
    fn match_equal_parts(&mut self) -> Vec<(&'a Part, &'a Part)> {
        let identity = |part: &Part, anchor: &str| Some((part.content.hash, part.label.clone(), anchor.to_owned()));
        // Equal parts on adjacent rows can be matched either way. The order that explains more of them is the true one.
        let other_order = self.old.iter().any(|(part, moved)| part.anchor != *moved).then(|| self.clone());
        self.match_by(identity, true);
        let in_place = self.match_by(identity, false);
        let Some(mut other) = other_order else { return in_place };
        let other_in_place = other.match_by(identity, false);
        other.match_by(identity, true);
        if other.new.len() >= self.new.len() {
            return in_place;
        }
        *self = other;
        other_in_place
    }

    /// Takes out the pairs that have the same key. `key` is given a part and its anchor, which for an old part is the
    /// moved one if `uses_moved` is set.
    fn match_by<K: Hash + Eq>(
        &mut self,
        key: impl Fn(&Part, &str) -> Option<K>,
        uses_moved: bool,
    ) -> Vec<(&'a Part, &'a Part)> {
        if self.old.is_empty() {
            return Vec::new();
        }
        let mut indexes = HashMap::<K, VecDeque<usize>>::new();
        for (index, part) in self.new.iter().enumerate() {
            key(part, &part.anchor).into_iter().for_each(|key| indexes.entry(key).or_default().push_back(index));
        }
        let mut free: Vec<_> = self.new.drain(..).map(Some).collect();
        let mut pairs = Vec::new();
        self.old.retain(|(part, moved)| {
            let partner = key(part, if uses_moved { moved } else { &part.anchor })
                .and_then(|key| free[indexes.get_mut(&key)?.pop_front()?].take());
            pairs.extend(partner.map(|partner| (*part, partner)));
            partner.is_none()
        });
        self.new = free.into_iter().flatten().collect();
        pairs
    }
}
