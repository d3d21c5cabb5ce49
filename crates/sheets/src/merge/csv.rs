//! Merges a CSV file. The original keeps its delimiter, its encoding, its line ends and its quoting.

use std::collections::{HashMap, HashSet};

use super::{
    Attempt,
    cells::{CellPlanner, Findings},
    choice::Choice,
    contents::{ContentJudge, Version},
    plan::{Pairings, Plan},
};
use crate::{
    error::MergeError,
    model::Workbook,
    patch::delimited::{Records, encode},
    read::TextFormat,
};

pub struct CsvMerge<'a> {
    /// The original, and the edited file.
    pub workbooks: [&'a Workbook; 2],
    pub records: &'a Records<'a>,
    pub pairings: &'a Pairings,
    /// How the merged file is encoded.
    pub format: &'a TextFormat,
}

impl CsvMerge<'_> {
    pub fn attempt(&self, choice: &Choice) -> Result<Attempt, MergeError> {
        let plan = Plan::new(self.workbooks, &Default::default(), self.pairings, choice)?;
        let [old, new] = [0, 1].map(|side| Version::new(self.workbooks[side], 0, &plan.moves[side]));
        let mut findings = Findings::default();
        let planner = CellPlanner {
            position: 0,
            original: old.workbook,
            old: Some(old),
            new: Some(new),
            judge: Some(ContentJudge::new(old, new, true, false).into()),
            choice,
            formula_like_texts: &HashSet::new(),
            headers: &HashMap::new(),
            keeps_recalculated: false,
            styles: None,
            findings: &mut findings,
        };
        let cells = planner.plan()?;
        let bytes = encode(&self.records.write(&cells, &plan.moves[0].sheets[0], old.sheet.width), self.format)?;
        let losses = findings.losses;
        Ok(Attempt {
            bytes,
            plan,
            cells: vec![cells],
            losses,
            moved_references: 0,
            notes: Vec::new(),
            changed_parts: HashSet::new(),
        })
    }
}
