//! Makes a column of lookups or conditional sums cost time in proportion to its length.
//!
//! The engine scans a whole range for each call. Before a formula is evaluated, its calls are rewritten in two ways:
//! - A call that looks for one value is given only the rows that an index says may hold it. The engine still decides
//!   which of them match.
//! - A call that sums up the same ranges as an earlier one is replaced by that one's result.

use std::{cell::RefCell, rc::Rc};

use rustc_hash::FxHashMap;
use xlsx_calc::{EvalContext, Expr, TableBand, evaluate, parse_formula};
use xlsx_model::{CellProvider, CellRange, CellRef};

use super::{
    Value,
    cell_reader::{CellReader, Selection},
    column_index::ColumnIndex,
};
use crate::{
    calculate::Reason,
    formula::function_name,
    model::{Address, Area, WrittenDate},
};

/// A shorter range is scanned faster than it is looked up.
const MIN_ROWS: u32 = 32;

#[derive(Default)]
pub struct Caches {
    /// By sheet and column.
    indexes: RefCell<FxHashMap<(usize, u32), Rc<ColumnIndex>>>,
    /// By a description of the call.
    results: RefCell<FxHashMap<String, Value>>,
}

/// An argument of a call.
#[derive(Debug)]
enum Argument {
    /// With the index of its sheet.
    Range(usize, Area),
    Single(Value),
    Other,
}

pub fn apply(expression: &mut Expr, reader: &CellReader, context: &EvalContext) {
    match expression {
        Expr::Unary { expr, .. } | Expr::Percent(expr) => apply(expr, reader, context),
        Expr::Binary { lhs, rhs, .. } => [lhs, rhs].into_iter().for_each(|side| apply(side, reader, context)),
        Expr::FuncCall { name, args, .. } => {
            let name = function_name(name);
            // These ask where a range is, which a selection of rows would change.
            if !matches!(name.as_str(), "OFFSET" | "ROW" | "COLUMN" | "LET" | "LAMBDA") {
                args.iter_mut().for_each(|argument| apply(argument, reader, context));
                Rewriter { reader, context }.rewrite(&name, expression);
            }
        }
        _ => {}
    }
}

struct Rewriter<'r, 'g> {
    reader: &'r CellReader<'g>,
    context: &'r EvalContext<'r>,
}

impl Rewriter<'_, '_> {
    fn rewrite(&self, name: &str, call: &mut Expr) {
        let Expr::FuncCall { args, .. } = call else { return };
        let is_zero = |index| {
            matches!(args.get(index), Some(Expr::Bool(false) | Expr::Number(0.0) | Expr::Literal(Value::Empty)))
                || matches!(args.get(index), Some(Expr::FuncCall { name, .. }) if name.eq_ignore_ascii_case("FALSE"))
        };
        match name {
            "VLOOKUP" | "HLOOKUP" if is_zero(3) => {
                drop(self.narrow_lookup(args, if name == "VLOOKUP" { 1 } else { 0 }))
            }
            "XLOOKUP" if args.len() == 3 || args.len() == 4 || is_zero(4) => drop(self.narrow_lookup(args, 2)),
            "MATCH" if is_zero(2) => {
                let is_column =
                    matches!(args.get(1).map(|range| self.range(range)), Some(Some((_, area))) if area.width() == 1);
                if let Some(rows) = self.narrow_lookup(args, is_column.into()) {
                    *call = Expr::Literal(match evaluate(call, self.context) {
                        Value::Number { value } => Value::Number { value: f64::from(rows[value as usize - 1] + 1) },
                        error => error,
                    });
                }
            }
            "SUMIF" | "AVERAGEIF" => self.reuse_result(name, call, &[1]),
            "COUNTIF" | "COUNTIFS" | "SUMIFS" | "AVERAGEIFS" | "MAXIFS" | "MINIFS" => {
                let criteria: Vec<_> = (if name.starts_with("COUNT") { 1 } else { 2 }..args.len()).step_by(2).collect();
                self.reuse_result(name, call, &criteria);
            }
            "SUM" | "AVERAGE" | "MIN" | "MAX" | "MEDIAN" | "COUNT" | "COUNTA" | "STDEV" | "STDEV.S" | "STDEV.P"
                if args.iter().all(|argument| self.range(argument).is_some()) =>
            {
                self.reuse_result(name, call, &[]);
            }
            _ => {}
        }
    }

    /// The first argument is the value to find, and the next `range_count` are ranges. Returns the rows that are kept.
    fn narrow_lookup(&self, args: &mut [Expr], range_count: usize) -> Option<Rc<[u32]>> {
        let has_wildcard = |text: &str| text.contains(['*', '?', '~']);
        let Argument::Single(key) = self.argument(args.first()?) else {
            if format!("{:?}", args[0]).contains('*') {
                self.reader.object(Reason::unsupported("a wildcard in a lookup"));
            }
            return None;
        };
        if matches!(&key, Value::Text { value } if has_wildcard(value)) {
            self.reader.object(Reason::unsupported("a wildcard in a lookup"));
        }
        let ranges = args.get_mut(1..=range_count)?;
        let (sheet, searched) =
            self.range(ranges.first()?).filter(|(_, area)| range_count == 1 || area.width() == 1)?;
        let rows = self.rows_that_may_hold(&key, sheet, searched)?;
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
        let is_date = |text: &str| WrittenDate::parse(text.trim_start_matches(['<', '>', '='])).is_some();
        if tests.iter().any(|test| matches!(test.2, Value::Text { value } if is_date(value))) {
            self.reader.object(Reason::unsupported("a date written as text"));
        }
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
            if self.reader.is_sound() && !self.reader.grid.is_exhausted(self.context) {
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
        indexes.entry((sheet, column)).or_insert_with(|| Rc::new(ColumnIndex::new(grid, sheet, column))).rows(key, area)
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
            let name = self.reader.select(Selection { sheet, rows: rows.clone(), first_row: area.first.row });
            let last = CellRef::new((rows.len() as u32).saturating_sub(1), area.last.column);
            *argument =
                Expr::Range { sheet: Some(name), range: CellRange::new(CellRef::new(0, area.first.column), last) };
        }
        true
    }

    fn argument(&self, expression: &Expr) -> Argument {
        match self.range(expression) {
            Some((sheet, area)) => Argument::Range(sheet, area),
            None if is_single(expression) => Argument::Single(evaluate(expression, self.context)),
            None => Argument::Other,
        }
    }

    /// The sheet and the cells of a range, of a table's columns, or of a name for a range.
    fn range(&self, expression: &Expr) -> Option<(usize, Area)> {
        let (sheet, range) = match expression {
            Expr::Range { sheet, range } => (sheet, *range),
            Expr::ColumnRange { sheet, range } => (sheet, range.cell_range()),
            Expr::Name { scope: None, name } => {
                let definition = parse_formula(&self.reader.defined_name(self.context.sheet, name)?.formula).ok()?;
                return if matches!(definition, Expr::Name { .. }) { None } else { self.range(&definition) };
            }
            Expr::TableRef { table, spec } if spec.bands.iter().all(|band| *band == TableBand::Data) => {
                let table = self.reader.table(table)?;
                let column = |name: &String| Some(table.range.start.col + table.column_index(name)?);
                let left = spec.first_column.as_ref().map_or(Some(table.range.start.col), column)?;
                let right = spec
                    .last_column
                    .as_ref()
                    .or(spec.first_column.as_ref())
                    .map_or(Some(table.range.end.col), column)?;
                let (top, bottom) = table.data_rows().filter(|_| left <= right)?;
                let area =
                    Area { first: Address { column: left, row: top }, last: Address { column: right, row: bottom } };
                return Some((table.sheet.0 as usize, area));
            }
            _ => return None,
        };
        let sheet = sheet.as_ref().map_or(Some(self.context.sheet), |name| self.reader.sheet_id(name))?;
        let [first, last] = [range.start, range.end].map(|cell| Address { column: cell.col, row: cell.row });
        Some((sheet.0 as usize, Area { first, last }))
            .filter(|(sheet, _)| *sheet < self.reader.grid.workbook.sheets.len())
    }
}

/// Whether an expression gives one value, also inside an array formula.
fn is_single(expression: &Expr) -> bool {
    match expression {
        Expr::Number(_) | Expr::Text(_) | Expr::Bool(_) | Expr::Literal(_) | Expr::Ref { .. } => true,
        Expr::TableRef { spec, .. } => {
            spec.bands == [TableBand::ThisRow] && spec.first_column.is_some() && spec.last_column.is_none()
        }
        Expr::Unary { expr, .. } | Expr::Percent(expr) => is_single(expr),
        Expr::Binary { lhs, rhs, .. } => is_single(lhs) && is_single(rhs),
        Expr::FuncCall { name, args, .. } => {
            let names = "TRIM UPPER LOWER LEFT RIGHT MID TEXT VALUE CONCATENATE YEAR MONTH DATE EOMONTH";
            names.split(' ').any(|known| known.eq_ignore_ascii_case(name)) && args.iter().all(is_single)
        }
        _ => false,
    }
}
