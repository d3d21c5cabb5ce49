//! Makes a column of lookups or conditional sums cost time in proportion to its length.
//!
//! The engine scans a whole range for each call. Before a formula is evaluated, its calls are rewritten:
//! - A call that looks for one value is given only the rows that an index says may hold it. The engine still decides
//!   which of them match.
//! - A call that sums up the same ranges as an earlier one is replaced by that one's result.
//! - A search of a sorted column becomes a binary search.
//! - A range that is added up is cut off where the sheet's cells end.

use std::{cell::RefCell, rc::Rc};

use rustc_hash::FxHashMap;
use xlsx_calc::{Expr, evaluate};
use xlsx_model::{CellProvider, CellRange, CellRef, SheetId};

use super::{
    Value,
    arguments::{Argument, Rewriter, criteria, is_single, is_zero},
    cell_reader::{SelectedRows, Selection},
    column_index::ColumnIndex,
};
use crate::{
    formula::function_name,
    model::{Address, Area},
};

type RunningSum = (u32, Value);

/// A shorter range is scanned faster than it is looked up.
const MIN_ROWS: u32 = 32;

#[derive(Default)]
pub struct Caches {
    /// By sheet and column.
    indexes: RefCell<FxHashMap<(usize, u32), ColumnIndex>>,
    /// By a description of the call.
    results: RefCell<FxHashMap<String, Value>>,
    /// The last row and the value of the latest `SUM`, by its sheet, its first cell and its last column.
    sums: RefCell<FxHashMap<(usize, Address, u32), RunningSum>>,
}

impl Rewriter<'_, '_> {
    pub fn shorten(&self, expression: &mut Expr) {
        match expression {
            Expr::Unary { expr, .. } | Expr::Percent(expr) => self.shorten(expr),
            Expr::Binary { lhs, rhs, .. } => [lhs, rhs].into_iter().for_each(|side| self.shorten(side)),
            Expr::FuncCall { name, args, .. } => {
                let name = function_name(name);
                // The first three ask where a range is, which a selection would change. The others redefine names.
                if !matches!(name.as_str(), "OFFSET" | "ROW" | "COLUMN" | "LET" | "LAMBDA") {
                    args.iter_mut().for_each(|argument| self.shorten(argument));
                    self.shorten_call(&name, expression);
                }
            }
            _ => {}
        }
        // This evaluates the operands, so it comes after they were shortened.
        self.cut_operands(expression);
    }

    fn shorten_call(&self, name: &str, call: &mut Expr) {
        let Expr::FuncCall { args, .. } = call else { return };
        let is_column = |range: &Expr| self.range(range).is_some_and(|(_, area)| area.width() == 1);
        let size = |(_, area): (usize, Area)| (area.height(), area.width());
        match name {
            "VLOOKUP" if is_zero(args.get(3)) => drop(self.narrow_lookup(args, 1)),
            "XLOOKUP" if args.get(1).is_some_and(is_column) && (args.len() <= 4 || is_zero(args.get(4))) => {
                self.narrow_lookup(args, 2);
            }
            "MATCH" if args.get(1).is_some_and(is_column) && is_zero(args.get(2)) => {
                if let Some(rows) = self.narrow_lookup(args, 1) {
                    *call = Expr::Literal(match evaluate(call, self.context) {
                        Value::Number { value } => Value::Number { value: f64::from(rows[value as usize - 1] + 1) },
                        error => error,
                    });
                }
            }
            "MATCH"
                if args.len() == 2
                    || args.get(2) == Some(&Expr::Number(1.0))
                    || args.get(2) == Some(&Expr::Bool(true)) =>
            {
                if let Some(search) = self.binary_search(args) {
                    *call = search;
                }
            }
            "LOOKUP" if args.len() == 3 && self.range(&args[2]).map(size) == self.range(&args[1]).map(size) => {
                if let Some(search) = self.binary_search(args) {
                    *call =
                        Expr::func_call("INDEX", vec![args[2].clone(), Expr::Literal(evaluate(&search, self.context))]);
                }
            }
            "SUM" if args.len() == 1 && matches!(args[0], Expr::Range { .. }) => {
                self.cut_to_used_cells(&mut args[0]);
                self.continue_sum(call);
            }
            "SUM" | "AVERAGE" | "MIN" | "MAX" | "MEDIAN" | "COUNT" | "COUNTA" | "STDEV" | "STDEV.S" | "STDEV.P" => {
                args.iter_mut().for_each(|argument| self.cut_to_used_cells(argument));
                self.reuse_result(name, call, &[]);
            }
            _ => match criteria(name, args.len()) {
                criteria if criteria.is_empty() => {}
                criteria => self.reuse_result(name, call, &criteria),
            },
        }
    }

    /// A call that gives the position of a key in a sorted column. The engine's `MATCH` reads the whole column, and its
    /// `VLOOKUP` does not.
    fn binary_search(&self, args: &[Expr]) -> Option<Expr> {
        let (sheet, area) = self.range(&args[1]).filter(|(_, area)| area.width() == 1 && area.height() >= MIN_ROWS)?;
        let Address { column, row: first_row } = area.first;
        let last_row = area.last.row.min(self.reader.used_rows(SheetId(sheet as u32))).checked_sub(first_row)?;
        let name = self.reader.select(Selection { sheet, first_row, rows: SelectedRows::NumberedIn(column + 1) });
        let range = CellRange::new(CellRef::new(0, column), CellRef::new(last_row, column + 1));
        let args = vec![args[0].clone(), Expr::Range { sheet: Some(name), range }, Expr::Number(2.0)];
        is_single(&args[0]).then(|| Expr::func_call("VLOOKUP", args))
    }

    /// Replaces the sum of one range by its value. A running total starts from the last sum that began in its cell.
    fn continue_sum(&self, call: &mut Expr) {
        let Expr::FuncCall { args, .. } = call else { return };
        let Some((sheet, area)) = self.range(&args[0]).filter(|(_, area)| area.height() >= MIN_ROWS) else { return };
        let (sums, key) = (&self.reader.grid.caches.sums, (sheet, area.first, area.last.column));
        if let Some((last_row, sum)) = sums.borrow().get(&key).filter(|(last_row, _)| *last_row <= area.last.row)
            && let Expr::Range { range, .. } = &mut args[0]
        {
            range.start.row = last_row + 1;
            args.truncate(usize::from(*last_row < area.last.row));
            args.insert(0, Expr::Literal(sum.clone()));
        }
        let sum = evaluate(call, self.context);
        if self.is_reusable() {
            sums.borrow_mut().insert(key, (area.last.row, sum.clone()));
        }
        *call = Expr::Literal(sum);
    }

    /// Whether all that was evaluated so far holds for other formulas too.
    fn is_reusable(&self) -> bool {
        self.reader.is_sound() && !self.reader.grid.is_exhausted(self.context)
    }

    fn cut_to_used_cells(&self, argument: &mut Expr) {
        if let Some((sheet, _)) = self.range(argument)
            && let Expr::Range { range: CellRange { start, end }, .. } = argument
        {
            end.row = end.row.min(self.reader.used_rows(SheetId(sheet as u32))).max(start.row);
            end.col = end.col.min(self.reader.used_cols(SheetId(sheet as u32))).max(start.col);
        }
    }

    /// The first argument is the value to find, and the next `range_count` are ranges. Returns the rows that are kept.
    fn narrow_lookup(&self, args: &mut [Expr], range_count: usize) -> Option<Rc<[u32]>> {
        let Argument::Single(key) = self.argument(args.first()?) else { return None };
        // Only the sixth argument of XLOOKUP can make a search start from the end.
        let is_forward = args.len() < 6;
        let ranges = args.get_mut(1..=range_count)?;
        let (sheet, searched) = self.range(ranges.first()?)?;
        let mut rows = self.rows_that_may_hold(&key, sheet, searched)?;
        let cell = |row: &u32| CellRef::new(searched.first.row + row, searched.first.column);
        let is_key = |row: &u32| *self.reader.value_cow(SheetId(sheet as u32), cell(row)) == key;
        if let Some(first) = is_forward.then(|| rows.iter().position(is_key)).flatten() {
            rows = rows[..=first].into();
        }
        self.narrow(ranges, &[], &rows, searched.height()).then_some(rows)
    }

    /// `criteria` are the indexes of the arguments that test the range before them.
    fn reuse_result(&self, name: &str, call: &mut Expr, criteria: &[usize]) {
        let Expr::FuncCall { args, .. } = call else { return };
        let arguments: Vec<_> = args.iter().map(|argument| self.argument(argument)).collect();
        let tests: Vec<_> = (criteria.iter())
            .filter_map(|&index| match arguments.get(index - 1..=index)? {
                [Argument::Range(sheet, area), Argument::Single(key)] => Some((*sheet, *area, key)),
                _ => None,
            })
            .collect();
        let is_long = |argument: &Argument| matches!(argument, Argument::Range(_, area) if area.height() >= MIN_ROWS);
        let range_count = arguments.iter().filter(|argument| matches!(argument, Argument::Range(..))).count();
        if tests.len() < criteria.len() || range_count + tests.len() < arguments.len() || !arguments.iter().any(is_long)
        {
            return;
        }
        let (results, description) = (&self.reader.grid.caches.results, format!("{name}{arguments:?}"));
        let known = results.borrow().get(&description).cloned();
        let result = known.unwrap_or_else(|| {
            let columns = tests.iter().filter(|(_, area, _)| area.width() == 1);
            let candidates = columns
                .filter_map(|(sheet, area, key)| Some((self.rows_that_may_hold(key, *sheet, *area)?, area.height())));
            if let Some((rows, height)) = candidates.min_by_key(|(rows, _)| rows.len())
                && let Expr::FuncCall { args, .. } = call
            {
                self.narrow(args, criteria, &rows, height);
            }
            let result = evaluate(call, self.context);
            if self.is_reusable() {
                results.borrow_mut().insert(description, result.clone());
            }
            result
        });
        *call = Expr::Literal(result);
    }

    /// Counted from the top of `area`, in whose first column `key` is searched for.
    fn rows_that_may_hold(&self, key: &Value, sheet: usize, area: Area) -> Option<Rc<[u32]>> {
        if area.height() < MIN_ROWS {
            return None;
        }
        let (grid, column) = (self.reader.grid, area.first.column);
        let mut indexes = grid.caches.indexes.borrow_mut();
        indexes.entry((sheet, column)).or_insert_with(|| ColumnIndex::new(grid, sheet, column)).rows(key, area)
    }

    /// Replaces each argument but the `criteria` by a selection of its rows. Does nothing, and returns false, unless
    /// they are all ranges of this height.
    fn narrow(&self, args: &mut [Expr], criteria: &[usize], rows: &Rc<[u32]>, height: u32) -> bool {
        let ranges: Vec<_> = args.iter().map(|argument| self.range(argument)).collect();
        let fits = |(index, range): (usize, &Option<(usize, Area)>)| {
            range.map_or(criteria.contains(&index), |(_, area)| area.height() == height)
        };
        if !ranges.iter().enumerate().all(fits) {
            return false;
        }
        for (argument, (sheet, area)) in
            args.iter_mut().zip(ranges).filter_map(|(argument, range)| Some((argument, range?)))
        {
            let name = self.reader.select(Selection {
                sheet,
                rows: SelectedRows::Listed(rows.clone()),
                first_row: area.first.row,
            });
            let last = CellRef::new((rows.len() as u32).saturating_sub(1), area.last.column);
            *argument =
                Expr::Range { sheet: Some(name), range: CellRange::new(CellRef::new(0, area.first.column), last) };
        }
        true
    }
}
