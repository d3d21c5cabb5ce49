//! Works out every cell of a merged sheet: the original's, unless the script edited it and the user takes that edit.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    rc::Rc,
    sync::Arc,
};

use super::{
    choice::{Choice, Group, SheetChange},
    contents::{ContentJudge, Loss, Verdict, Version, in_date_system},
    formats::{self, StyleDifferences},
    layout::extent,
    plan::on_sheet,
};
use crate::{
    error::MergeError,
    formula::references,
    model::{Address, Area, Cell, CellBudget, CellType, Element, PartKind, StoredValue, Workbook, format_number},
    patch::{
        StyleTable,
        cells::{Content, SheetCells},
    },
    render::cell_text,
    wording::qualified,
};

/// What the cells of all the sheets add up to.
#[derive(Default)]
pub struct Findings<'a> {
    /// How often each kind of difference was left out, and the first example.
    pub losses: BTreeMap<Loss, (u64, String)>,
    pub moved_formulas: u64,
    /// The texts of the cells that were overwritten or removed.
    pub dropped_texts: HashSet<&'a str>,
    /// The formulas that were kept although the script wrote a value over them: the merged sheet and cell, and that value.
    pub recalculated: Vec<(usize, Address, StoredValue<'a>)>,
    budget: CellBudget,
}

pub struct CellPlanner<'a, 'r, 's> {
    /// The sheet's index in the merged workbook.
    pub position: usize,
    pub original: &'a Workbook,
    /// The sheet in each file that has it, and their judge if both do.
    pub old: Option<Version<'a>>,
    pub new: Option<Version<'a>>,
    pub judge: Option<Rc<ContentJudge<'a>>>,
    pub choice: &'r Choice,
    /// The original's texts that start with `=`.
    pub formula_like_texts: &'r HashSet<&'a str>,
    /// The texts that the header cells of tables must have.
    pub headers: &'r HashMap<Address, String>,
    /// Whether to keep a formula over which the script wrote a value that may be its new result.
    pub keeps_recalculated: bool,
    /// `None` for CSV.
    pub styles: Option<&'r mut StyleTable<'s>>,
    pub findings: &'r mut Findings<'a>,
}

/// What changes while a sheet is planned.
#[derive(Default)]
struct State<'a> {
    cells: SheetCells,
    differences: StyleDifferences,
    rich_texts: [HashMap<Address, &'a Arc<Element>>; 2],
    /// For each column, the latest array formula that fills cells of it, and whether the script wrote that.
    arrays: HashMap<u32, Rc<(Area, String, bool)>>,
    /// The original's rows and columns up to its last cell, and its header row.
    extent: [u32; 2],
    header: Option<u32>,
}

impl<'a> CellPlanner<'a, '_, '_> {
    pub fn plan(mut self) -> Result<SheetCells, MergeError> {
        let versions = [self.old, self.new];
        let mut state = State {
            rich_texts: versions.map(|version| version.map(|version| version.rich_texts()).unwrap_or_default()),
            ..State::default()
        };
        if let Some(old) = self.old {
            (state.extent, state.header) = (extent(old.sheet), old.sheet.header().map(|header| header.number));
            state.cells.expected.has_decimal_comma = old.sheet.has_decimal_comma;
            if !old.sheet_move().is_in_place() {
                let removed = old.sheet.cells().filter(|cell| old.sheet_move().destination(cell.at).is_none());
                self.findings
                    .dropped_texts
                    .extend(removed.filter(|cell| cell.value.kind == CellType::Text).map(|cell| cell.value.text));
            }
        }
        // Empty cells count if they have a format, or if they are to become a table's header.
        let formatted = versions.iter().flatten().flat_map(|version| {
            version
                .sheet
                .blanks
                .keys()
                .chain(version.sheet.styles_under_merges.keys())
                .filter_map(|at| version.sheet_move().destination(*at))
        });
        let blanks = BTreeSet::from_iter(formatted.chain(self.headers.keys().copied()).map(|at| (at.row, at.column)));
        let used = versions.iter().flatten().flat_map(|version| {
            version.sheet.rows().filter_map(|row| version.sheet_move().rows.destination(row.number))
        });
        let mut columns = Vec::new();
        for row in BTreeSet::from_iter(used.chain(blanks.iter().map(|(row, _)| *row))) {
            let rows = versions.map(|version| {
                Some((version?.sheet_move(), version?.sheet.row(version?.sheet_move().rows.origin(row)?)))
            });
            columns.clear();
            columns.extend(
                rows.iter()
                    .flatten()
                    .flat_map(|(moves, row)| row.cells().filter_map(|cell| moves.columns.destination(cell.at.column))),
            );
            columns.extend(blanks.range((row, 0)..=(row, u32::MAX)).map(|(_, column)| column));
            columns.sort_unstable();
            columns.dedup();
            for &column in &columns {
                let [old, new] =
                    rows.map(|row| row.and_then(|(moves, row)| Some(row.cell(moves.columns.origin(column)?))));
                self.plan_cell(&mut state, Address { column, row }, old, new)?;
            }
        }
        Ok(state.cells)
    }

    /// `old` or `new` is `None` if that file lacks the cell's row or column.
    fn plan_cell(
        &mut self,
        state: &mut State<'a>,
        at: Address,
        old: Option<Cell<'a>>,
        new: Option<Cell<'a>>,
    ) -> Result<(), MergeError> {
        // The cells of added rows and columns are taken with those.
        let is_added = old.is_none_or(|old| old.at.row >= state.extent[0] || old.at.column >= state.extent[1]);
        let array = state.arrays.get(&at.column).filter(|array| array.0.contains(at)).cloned();
        let verdict = match (&array, old.zip(new).zip(self.judge.clone())) {
            (Some(_), _) => Verdict::Same,
            (_, Some(((old, new), judge))) => self.judge_cell(state, &judge, at, &old, &new),
            _ if new.is_some_and(|new| !new.is_empty()) => Verdict::Edited,
            _ => Verdict::Same,
        };
        let is_taken = || {
            is_added || old.zip(self.old).is_some_and(|(old, version)| self.choice.takes_content(version.index, old.at))
        };
        let is_written = verdict == Verdict::Edited && is_taken();
        let style = new.and_then(|new| {
            self.plan_style(state, at, old.as_ref(), &new, [verdict == Verdict::Edited, is_written, is_added])
        });
        let style = style.inspect(|style| state.cells.patch(at).style = Some(*style));
        let own_style = old.zip(self.old).map(|(old, version)| formats::stored_style(&version, &old));
        let style = style.or(own_style).unwrap_or_default();
        match (self.headers.get(&at), array, new.zip(self.new).filter(|_| is_written)) {
            (Some(header), ..)
                if old.is_none_or(|old| (old.value.kind, old.value.text) != (CellType::Text, header)) =>
            {
                self.write(state, old, Cell { style, ..Cell::new(at, CellType::Text, header) }, None)
            }
            (_, Some(array), _) => self.fill(state, Cell { style, ..Cell::empty(at) }, &array, old, new),
            (None, _, Some((new, version))) => self.take(state, Cell { style, ..Cell::empty(at) }, old, &new, version),
            _ => old
                .zip(self.old)
                .map_or(Ok(()), |(old, version)| self.keep(state, Cell { at, style, ..old }, &old, version)),
        }
    }

    fn judge_cell(
        &mut self,
        state: &State,
        judge: &ContentJudge<'a>,
        at: Address,
        old: &Cell<'a>,
        new: &Cell<'a>,
    ) -> Verdict {
        match judge.judge(old, new) {
            // Its array formula is gone, so it keeps only its value.
            _ if judge.old.sheet.is_filled(old) => Verdict::Edited,
            Verdict::Same if state.rich_texts[1].is_empty() => Verdict::Same,
            Verdict::Same => {
                let [before, after] =
                    [(0, old), (1, new)].map(|(side, cell)| state.rich_texts[side].get(&cell.at).map(|runs| runs.hash));
                let group = Group::Sheet(judge.old.index, SheetChange::Parts(PartKind::RichText));
                let takes = || self.choice.takes(group, || on_sheet(judge.old.sheet, PartKind::RichText.plural_noun()));
                if after.is_some() && before != after && takes() { Verdict::Edited } else { Verdict::Same }
            }
            Verdict::Library(loss) => {
                let example =
                    || format!("{} stays {}", qualified(&judge.old.sheet.name, at), cell_text(&(*old).into()));
                self.findings.losses.entry(loss).or_insert_with(|| (0, example())).0 += 1;
                Verdict::Same
            }
            Verdict::Recalculated if self.keeps_recalculated => {
                self.findings.recalculated.push((self.position, at, judge.new_value(new)));
                Verdict::Same
            }
            Verdict::Recalculated | Verdict::Edited => Verdict::Edited,
        }
    }

    /// The cell's style, if it is not the one that the original's cell has.
    fn plan_style(
        &mut self,
        state: &mut State,
        at: Address,
        old: Option<&Cell>,
        new: &Cell,
        [is_edited, is_written, is_added]: [bool; 3],
    ) -> Option<u32> {
        let (styles, version) = (self.styles.as_mut()?, self.new?);
        let Some(judge) = self.judge.as_deref() else {
            let theirs = formats::stored_style(&version, new);
            let aspects =
                (theirs != 0).then(|| self.original.style(0)?.differences(version.workbook.style(theirs)?))??;
            return Some(styles.combine(0, theirs, aspects));
        };
        let own = old.map(|old| formats::stored_style(&judge.old, old));
        let own =
            own.filter(|own| *own != 0 || !is_added).unwrap_or_else(|| formats::inherited(judge, at, state.header));
        let aspects = match judge.is_rebuilt() {
            true => formats::of_rebuilt(judge, self.original.style(own), new, is_written),
            false => state.differences.of_resaved(judge, own, old, new),
        };
        let is_taken = |old: &Cell| match old.is_empty() && !is_edited {
            true => self.choice.takes(Group::Sheet(judge.old.index, SheetChange::BlankFormats), || {
                on_sheet(judge.old.sheet, "formats of empty cells")
            }),
            false => self.choice.takes_format(judge.old.index, old.at),
        };
        match aspects.filter(|_| (is_added && !new.is_empty()) || old.is_none_or(is_taken)) {
            Some(aspects) => Some(styles.combine(own, formats::stored_style(&version, new), aspects)),
            // A new cell does not take the format of its row or column unless it says so.
            None => (is_written && own != 0 && old.is_none_or(Cell::is_empty)).then_some(own),
        }
    }

    /// Keeps the original's cell. `merged` is that cell at its new place.
    fn keep(
        &mut self,
        state: &mut State,
        merged: Cell,
        old: &Cell<'a>,
        version: Version<'a>,
    ) -> Result<(), MergeError> {
        let at = merged.at;
        if old.formula.is_empty() || version.sheet.is_filled(old) {
            if old.value.kind == CellType::Date {
                state.cells.expected.serials.extend(version.sheet.serials.get(&old.at).map(|serial| (at, *serial)));
            }
            return Ok(state.cells.expected.push(Cell { formula: "", ..merged }, &mut self.findings.budget)?);
        }
        let formula = version.moved_formula(old);
        if formula != old.formula {
            self.findings.moved_formulas += 1;
            state.cells.patch(at).content = Content::Moved;
        }
        let moves = version.sheet_move();
        let is_sorted = moves.rows.slots.get(old.at.row) != Some(at.row);
        let reads_itself =
            |formula: &str, at| references(formula).any(|range| range.sheet.is_none() && range.area().contains(at));
        if is_sorted && reads_itself(&formula, at) && !reads_itself(old.formula, old.at) {
            return Err(MergeError::Unsupported("a total was sorted in among the rows that it adds up"));
        }
        let array = version.array(old).map(|area| match area.height() {
            1 => moves.area(area).map(|moved| Area { first: at, last: Address { row: at.row, ..moved.last } }),
            _ => moves.area(area).filter(|moved| moved.first == at),
        });
        let array = array
            .map(|area| area.ok_or(MergeError::Unsupported("the cells of an array formula were sorted")))
            .transpose()?;
        self.push_formula(state, merged, &formula, array, false)
    }

    /// Takes the edited file's cell. `merged` is an empty cell with the right place and style.
    fn take(
        &mut self,
        state: &mut State,
        merged: Cell,
        old: Option<Cell<'a>>,
        new: &Cell<'a>,
        version: Version<'a>,
    ) -> Result<(), MergeError> {
        let formula = version.sheet.own_formula(new);
        let as_text = Some(formula)
            .filter(|formula| !formula.is_empty())
            .and_then(|formula| self.formula_like_texts.get(&*format!("={formula}")));
        if !formula.is_empty() && as_text.is_none() {
            if formula.starts_with("TABLE(") && version.array(new).is_some() {
                return Err(MergeError::NotCarried("data tables".to_owned()));
            }
            let array =
                version.array(new).and_then(|area| version.moved_area(area)).filter(|area| area.first == merged.at);
            let array = array.or(version.array(new).map(|_| merged.at.into()));
            self.write(state, old, merged, None)?;
            return self.push_formula(state, merged, &version.moved_formula(new), array, true);
        }
        let (kind, text) = match in_date_system(version, new, self.original.is_1904) {
            _ if as_text.is_some() => (CellType::Text, Cow::from(as_text.copied().unwrap_or_default())),
            StoredValue::Number(number) => (CellType::Number, format_number(number).into()),
            _ if new.value.kind == CellType::Untyped => (
                CellType::Untyped,
                self.judge.as_ref().map_or(new.value.text.into(), |judge| judge.new_field(old, new)),
            ),
            _ => (new.value.kind, new.value.text.into()),
        };
        let runs = state.rich_texts[1].get(&new.at).map(|runs| Arc::clone(runs));
        self.write(state, old, Cell { style: merged.style, ..Cell::new(merged.at, kind, &text) }, runs)
    }

    /// A cell that an array formula fills.
    fn fill(
        &mut self,
        state: &mut State,
        merged: Cell,
        array: &(Area, String, bool),
        old: Option<Cell<'a>>,
        new: Option<Cell<'a>>,
    ) -> Result<(), MergeError> {
        let was_filled =
            old.zip(self.old).is_some_and(|(old, version)| old.is_empty() || version.sheet.is_filled(&old));
        let is_overwritten = |(new, version): (Cell<'a>, Version<'a>)| {
            let is_new_value = || {
                old.zip(self.judge.as_deref())
                    .is_none_or(|(old, judge)| judge.judge_values(&old, &new) == Verdict::Edited)
            };
            !version.sheet.own_formula(&new).is_empty() || (!array.2 && !new.value.text.is_empty() && is_new_value())
        };
        if new.zip(self.new).is_some_and(is_overwritten) {
            return Err(MergeError::Unsupported("a part of an array formula's result was overwritten"));
        }
        if array.2 || !was_filled {
            self.write(state, old, merged, None)?;
        }
        state.cells.expected.array_cells.insert(merged.at, None);
        Ok(state.cells.expected.push(Cell { formula: &array.1, ..merged }, &mut self.findings.budget)?)
    }

    fn write(
        &mut self,
        state: &mut State,
        old: Option<Cell<'a>>,
        cell: Cell,
        runs: Option<Arc<Element>>,
    ) -> Result<(), MergeError> {
        self.findings
            .dropped_texts
            .extend(old.filter(|old| old.value.kind == CellType::Text).map(|old| old.value.text));
        state.cells.patch(cell.at).content = Content::Written(runs);
        Ok(state.cells.expected.push(cell, &mut self.findings.budget)?)
    }

    fn push_formula(
        &mut self,
        state: &mut State,
        merged: Cell,
        formula: &str,
        array: Option<Area>,
        is_written: bool,
    ) -> Result<(), MergeError> {
        if let Some(area) = array {
            state.cells.expected.array_cells.insert(merged.at, array);
            let entry = Rc::new((area, formula.to_owned(), is_written));
            state.arrays.extend(area.columns().map(|column| (column, entry.clone())));
        }
        Ok(state
            .cells
            .expected
            .push(Cell { formula, style: merged.style, ..Cell::empty(merged.at) }, &mut self.findings.budget)?)
    }
}
