//! Merges a workbook: plans its cells, patches its parts, calculates, and writes the package.

use std::{cell::RefCell, collections::HashSet, rc::Rc};

use super::{
    Attempt,
    cells::{CellPlanner, Findings},
    choice::{Choice, Group, SheetChange},
    contents::{ContentJudge, Version},
    formats::{Axis, LineFormats},
    plan::{Pairings, Plan, on_sheet},
    results,
    tables::{TablePlanner, Tables},
};
use crate::{
    align::Mapping,
    error::{MergeError, ReadError},
    formula::SheetMove,
    model::{Address, CellType, PartKind, Sheet, Workbook, extension},
    patch::{Node, Patch, SheetPatch, SheetSide, SheetXml, Source, WorkbookPatch, bookkeeping, cells::SheetCells},
    read::{package::Package, xlsx},
};

pub struct WorkbookMerge<'a> {
    /// The original, and the edited file.
    pub workbooks: [&'a Workbook; 2],
    pub sources: [&'a Source<'a>; 2],
    pub baseline: Option<&'a Source<'a>>,
    pub pairings: &'a Pairings,
    /// The original's name and bytes.
    pub name: &'a str,
    pub bytes: &'a [u8],
}

/// Asks the user's choice about changes to parts, and remembers the kinds that are changed.
struct PartChoice<'a> {
    choice: &'a Choice,
    original: &'a Workbook,
    changed: RefCell<HashSet<PartKind>>,
}

impl PartChoice<'_> {
    fn note(&self, kind: PartKind, is_taken: bool) -> bool {
        self.changed.borrow_mut().extend(is_taken.then_some(kind));
        is_taken
    }

    fn of_workbook(&self, kind: PartKind) -> bool {
        self.note(kind, self.choice.takes(Group::WorkbookParts(kind), || kind.plural_noun()))
    }

    /// `sheet` is the index in the original. All that is on a new sheet comes with it.
    fn of_sheet(&self, sheet: Option<usize>, kind: PartKind) -> bool {
        sheet.is_none_or(|index| {
            let describe = || on_sheet(&self.original.sheets[index], kind.plural_noun());
            self.note(kind, self.choice.takes(Group::Sheet(index, SheetChange::Parts(kind)), describe))
        })
    }
}

/// A sheet of the merged workbook, before its cells are written.
struct PatchedSheet {
    xml: SheetXml,
    /// The XML of the original's rows.
    rows: String,
    is_changed: bool,
}

impl<'a> WorkbookMerge<'a> {
    pub fn attempt(&self, choice: &Choice) -> Result<Attempt, MergeError> {
        // A script that reads with pandas often works out a column of formulas again. Those formulas stay, provided
        // that they give the script's values.
        match self.try_attempt(choice, true)? {
            Some(attempt) => Ok(attempt),
            None => self.try_attempt(choice, false)?.ok_or(MergeError::NotCarried("formulas".to_owned())),
        }
    }

    fn try_attempt(&self, choice: &Choice, keeps_recalculated: bool) -> Result<Option<Attempt>, MergeError> {
        let states = self.sources.map(|source| {
            Vec::from_iter(source.root.list("sheets").iter().map(|sheet| sheet.get("state").replace("visible", "")))
        });
        let parts = PartChoice { choice, original: self.workbooks[0], changed: RefCell::default() };
        let mut plan = Plan::new(self.workbooks, &states, self.pairings, choice)?;
        let tables = self.plan_tables(&mut plan, &parts)?;
        let mut patch = Patch::new(self.sources[0], self.sources[1]);
        let (mut cells, mut findings) = self.plan_cells(&plan, &tables, &parts, keeps_recalculated, &mut patch)?;
        let sheets = self.patch_parts(&plan, &tables, &parts, &mut patch)?;

        let is_edited = |(sheet, cells): (&PatchedSheet, &SheetCells)| sheet.is_changed || !cells.is_untouched();
        let is_edited =
            patch.editor.is_changed() || !plan.moves[0].is_empty() || sheets.iter().zip(&cells).any(is_edited);
        let has_formulas = cells.iter().any(|cells| cells.expected.has_formulas);
        if has_formulas && (is_edited || !findings.recalculated.is_empty()) {
            let outcome = results::store(
                self.workbooks[0],
                self.skeleton(&patch, &sheets)?,
                &plan,
                &mut cells,
                &findings.recalculated,
            );
            if !outcome.is_as_expected {
                return Ok(None);
            }
            if outcome.has_gaps {
                bookkeeping::ask_to_calculate(&mut patch.editor, self.sources[0])?;
            }
        }
        let (mut bytes, mut notes) = (self.bytes.to_vec(), std::mem::take(&mut patch.notes));
        let moved_references = patch.moved_references + findings.moved_formulas;
        if is_edited {
            self.write_sheets(&plan, sheets, &cells, &mut patch)?;
            self.update_bookkeeping(&plan, &cells, &mut findings, &mut patch)?;
            if bookkeeping::remove_signature(&mut patch.editor)? {
                notes.push("the digital signature cannot survive an edit, and was removed".to_owned());
            }
            bytes = patch.editor.finish()?;
        }
        let (losses, changed_parts) = (findings.losses, parts.changed.into_inner());
        Ok(Some(Attempt { bytes, plan, cells, losses, moved_references, notes, changed_parts }))
    }

    /// The sheet at this position of the merged workbook, in the original and in the edited file.
    fn versions<'p>(&self, plan: &'p Plan, position: usize) -> [Option<Version<'p>>; 2]
    where
        'a: 'p,
    {
        let entry = &plan.sheets[position];
        [(0, entry.old), (1, entry.new)]
            .map(|(side, index)| Some(Version::new(self.workbooks[side], index?, &plan.moves[side])))
    }

    fn judge<'p>(&self, [old, new]: [Option<Version<'p>>; 2]) -> Option<ContentJudge<'p>> {
        let pairing = self.pairings.of_old(Some(old?.index))?;
        Some(ContentJudge::new(old?, new?, pairing.is_rebuilt, pairing.has_only_results))
    }

    /// By merged sheet. Also tells the plan's moves which columns of tables are renamed or removed.
    fn plan_tables(&self, plan: &mut Plan, parts: &PartChoice) -> Result<Vec<Tables>, MergeError> {
        let original = self.workbooks[0];
        let mut all = Vec::new();
        for position in 0..plan.sheets.len() {
            let versions = self.versions(plan, position);
            let old = versions[0].filter(|old| !original.parts.on_sheet(PartKind::Table, Some(old.index)).is_empty());
            let planned = old.map(|old| {
                let takes = &|kind| parts.of_sheet(Some(old.index), kind);
                TablePlanner { old, judge: self.judge(versions).as_ref(), choice: parts.choice, takes }.plan()
            });
            all.push(planned.transpose()?.unwrap_or_default());
        }
        let moves = &mut plan.moves[0];
        let is_removed = |sheet: Option<usize>| sheet.is_some_and(|sheet| moves.sheets[sheet].new_name.is_none());
        let is_sliced = [PartKind::Table, PartKind::PivotTable]
            .iter()
            .flat_map(|kind| original.parts.of(*kind))
            .any(|part| is_removed(part.sheet));
        if is_sliced && !original.parts.of(PartKind::Slicer).is_empty() {
            return Err(MergeError::Unsupported("a sheet with a table was removed from a workbook with slicers"));
        }
        let removed = Vec::from_iter(original.parts.of(PartKind::Table).iter().filter(|table| is_removed(table.sheet)));
        for table in removed {
            let columns = table.content.list("tableColumns").iter().map(|column| column.get("name").to_lowercase());
            moves
                .table_columns
                .insert(table.label.to_lowercase(), columns.chain([String::new()]).map(|name| (name, None)).collect());
        }
        moves.table_columns.extend(all.iter_mut().flat_map(|tables| tables.changed_columns.drain()));
        Ok(all)
    }

    fn plan_cells<'p>(
        &self,
        plan: &'p Plan,
        tables: &[Tables],
        parts: &PartChoice,
        keeps_recalculated: bool,
        patch: &mut Patch,
    ) -> Result<(Vec<SheetCells>, Findings<'p>), MergeError>
    where
        'a: 'p,
    {
        let original = self.workbooks[0];
        let texts = |sheet: &'a Sheet| {
            sheet
                .cells()
                .filter(|cell| cell.value.kind == CellType::Text && cell.formula.is_empty())
                .map(|cell| cell.value.text)
        };
        let formula_like_texts = original.sheets.iter().flat_map(texts).filter(|text| text.starts_with('=')).collect();
        let mut findings = Findings::default();
        let removed = original.sheets.iter().zip(&plan.moves[0].sheets).filter(|(_, moves)| moves.new_name.is_none());
        findings.dropped_texts.extend(removed.flat_map(|(sheet, _)| texts(sheet)));
        let mut all = Vec::new();
        for (position, entry) in plan.sheets.iter().enumerate() {
            let versions @ [old, new] = self.versions(plan, position);
            let planner = CellPlanner {
                position,
                original,
                old,
                new,
                judge: self.judge(versions).map(Rc::new),
                choice: parts.choice,
                formula_like_texts: &formula_like_texts,
                headers: &tables[position].headers,
                keeps_recalculated,
                styles: Some(&mut patch.styles),
                findings: &mut findings,
            };
            let mut cells = planner.plan()?;
            if let Some(new) = new {
                let takes = &|kind| parts.of_sheet(entry.old, kind);
                let formats = LineFormats { old, new, original, may_remove: entry.may_remove, takes };
                [cells.rows, cells.columns] =
                    [Axis::Rows, Axis::Columns].map(|axis| formats.edits(axis, &mut patch.styles));
            }
            all.push(cells);
        }
        Ok((all, findings))
    }

    fn patch_parts(
        &self,
        plan: &Plan,
        tables: &[Tables],
        parts: &PartChoice,
        patch: &mut Patch,
    ) -> Result<Vec<PatchedSheet>, MergeError> {
        let mut workbook = WorkbookPatch {
            patch,
            root: self.sources[0].root.clone(),
            sources: self.sources,
            moves: plan.moves.each_ref(),
            sheets: &plan.sheets,
            may_remove: self.pairings.writer.is_resave,
            takes: &|kind| parts.of_workbook(kind),
        };
        let blanks = workbook.list_sheets()?;
        let active = workbook.choose_active_sheet()?;
        let mut sheets = Vec::new();
        for (position, (entry, blank)) in plan.sheets.iter().zip(blanks).enumerate() {
            let side = |source: &'a Source<'a>, moves, index| {
                source.sheet(index).map(|(xml, rows)| (SheetSide { source, xml, moves, index }, rows))
            };
            let (old, rows) = side(self.sources[0], &plan.moves[0], entry.old)?;
            let (new, _) = side(self.sources[1], &plan.moves[1], entry.new)?;
            if entry.old.is_some()
                && entry.new.is_some()
                && old.xml.root.is("chartsheet") != new.xml.root.is("chartsheet")
            {
                return Err(MergeError::Unsupported("a sheet was replaced by one of another kind"));
            }
            let in_baseline = self.baseline.zip(entry.old).and_then(|(source, old)| {
                Some((source, source.sheet_named(&self.sources[0].root.list("sheets")[old].get("name"))?))
            });
            let baseline = in_baseline
                .map(|(source, index)| side(source, &plan.moves[0], Some(index)))
                .transpose()?
                .map(|(side, _)| side);
            let before = old.xml.root.clone();
            let target = blank.unwrap_or_else(|| old.xml.clone());
            let takes = &|kind| parts.of_sheet(entry.old, kind);
            let patch =
                SheetPatch { patch: workbook.patch, target, old, new, baseline, may_remove: entry.may_remove, takes };
            let mut xml = patch.apply(&tables[position].plans)?;
            if let Some(active) = active {
                select_tab(&mut xml.root, active == position);
            }
            sheets.push(PatchedSheet { is_changed: xml.root != before, xml, rows });
        }
        workbook.finish()?;
        Ok(sheets)
    }

    /// The merged workbook without its cells, which is quick to write and to read.
    fn skeleton(&self, patch: &Patch, sheets: &[PatchedSheet]) -> Result<Workbook, ReadError> {
        let mut editor = patch.editor.clone();
        sheets
            .iter()
            .filter(|sheet| !sheet.xml.part.is_empty())
            .for_each(|sheet| editor.put(&sheet.xml.part, sheet.xml.root.to_part()));
        bookkeeping::drop_strings(&mut editor, self.sources[0]);
        xlsx::read(
            &Package::open(&editor.finish()?)?,
            &self.sources[0].main_part,
            &extension(self.name),
            &xlsx::CommonSheets::default(),
        )
    }

    fn write_sheets(
        &self,
        plan: &Plan,
        sheets: Vec<PatchedSheet>,
        cells: &[SheetCells],
        patch: &mut Patch,
    ) -> Result<(), MergeError> {
        let in_place = SheetMove {
            old_name: String::new(),
            new_name: None,
            rows: Mapping::identity(),
            columns: Mapping::identity(),
        };
        for ((entry, PatchedSheet { mut xml, rows, is_changed }), cells) in plan.sheets.iter().zip(sheets).zip(cells) {
            let moves = entry.old.map_or(&in_place, |old| &plan.moves[0].sheets[old]);
            if is_changed || !cells.is_untouched() || !moves.is_in_place() {
                cells.write(&mut xml.root, rows, moves)?;
                patch.editor.put(&xml.part, xml.root.to_part());
            }
        }
        Ok(())
    }

    fn update_bookkeeping(
        &self,
        plan: &Plan,
        cells: &[SheetCells],
        findings: &mut Findings,
        patch: &mut Patch,
    ) -> Result<(), ReadError> {
        let unused = &mut findings.dropped_texts;
        if !unused.is_empty() {
            let kept = cells.iter().flat_map(|cells| cells.expected.cells());
            for cell in kept.filter(|cell| cell.value.kind == CellType::Text) {
                unused.remove(cell.value.text);
            }
        }
        bookkeeping::erase_strings(&mut patch.editor, self.sources[0], unused)?;
        let mut positions = vec![None; self.workbooks[0].sheets.len()];
        plan.sheets
            .iter()
            .zip(cells)
            .filter_map(|(entry, cells)| Some((entry.old?, cells)))
            .for_each(|(old, cells)| positions[old] = Some(cells));
        bookkeeping::update_calculation_chain(&mut patch.editor, self.sources[0], |sheet, at: Address| {
            let (cells, moved) = (positions[sheet]?, plan.moves[0].sheets[sheet].destination(at)?);
            (!cells.is_written(moved) || !cells.expected.own_formula(&cells.expected.cell(moved)).is_empty())
                .then_some(moved)
        })
    }
}

/// If several tabs are selected, Excel makes each edit on all of them.
fn select_tab(sheet: &mut Node, is_active: bool) {
    if let Some(view) = sheet
        .child_mut("sheetViews")
        .and_then(|views| views.children.first_mut())
        .filter(|view| is_active || !matches!(&*view.get("tabSelected"), "" | "0" | "false"))
    {
        view.assign("tabSelected", is_active.then_some(1));
    }
}
