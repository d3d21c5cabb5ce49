//! Evaluates formulas with the `betteroffice-xlsx-calc` engine, one at a time.
//!
//! The engine's own recalculation is not used. It gives up after ten million cell reads, and it does not say which
//! results depend on one that it could not calculate.
//!
//! | Modules | Job |
//! |---|---|
//! | `grid`, `cell_reader` | Hold a workbook's values, and hand them to the engine |
//! | `corrections`, `lookups`, `text_values`, `decimals` | Rewrite what the engine answers differently from Excel |
//! | `shortcuts`, `column_index` | Rewrite what it would be slow at |
//! | `arguments` | What the rewrites share |

mod arguments;
mod cell_reader;
mod column_index;
mod corrections;
mod decimals;
mod grid;
mod lookups;
mod shortcuts;
mod text_values;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::Instant,
};

use arguments::Rewriter;
use cell_reader::CellReader;
pub use grid::Grid;
use rustc_hash::FxHashSet;
use xlsx_calc::{EvalContext, Expr, evaluate, evaluate_array, evaluate_spill, parse_formula};
pub use xlsx_model::CellValue as Value;
use xlsx_model::{CellRange, CellRef, DateSystem, ErrorValue, SheetId};

use super::{
    Reason,
    formulas::{Formula, FormulaKind},
};
use crate::model::{Address, CellType, NumberKind, StoredValue, format_serial};

/// A formula's values, one for each cell that it fills, row by row.
pub type Outcome = Result<Vec<Value>, Reason>;

/// Whether the engine has a function. It answers a call of any other with `#NAME?`, whatever the arguments.
pub fn implements(function: &str) -> bool {
    let workbook = xlsx_model::Workbook::default();
    let call = Expr::func_call(function, Vec::new());
    evaluate_array(&call, &EvalContext::new(&workbook, SheetId(0))).as_error() != Some(ErrorValue::Name)
}

/// Whether two results are equal, apart from a relative difference of `tolerance`.
pub fn are_close(one: &Value, other: &Value, tolerance: f64) -> bool {
    // What is left of a difference that should be zero.
    const RESIDUE: f64 = 1e-11;
    match (one, other) {
        (Value::Number { value: one }, Value::Number { value: other }) => {
            (one - other).abs() <= RESIDUE.max(one.abs() * tolerance)
        }
        (Value::Empty, Value::Text { value }) | (Value::Text { value }, Value::Empty) => value.is_empty(),
        _ => one == other,
    }
}

/// A result's type and text, as a cell would hold them. Like Excel, it keeps 15 digits of a number.
pub fn describe(value: &Value, number_kind: NumberKind, is_1904: bool) -> (CellType, String) {
    match value {
        Value::Empty => (CellType::Empty, String::new()),
        Value::Number { value } => format_serial(decimals::to_15_digits(*value), number_kind, is_1904),
        Value::Text { value } => (CellType::Text, value.clone()),
        Value::Bool { value } => (CellType::Boolean, if *value { "TRUE" } else { "FALSE" }.to_owned()),
        Value::Error { value } => (CellType::Error, value.as_str().to_owned()),
    }
}

/// `None` for the newer errors, which a file cannot store in the cell alone.
pub fn to_stored(value: Value) -> Option<StoredValue<'static>> {
    Some(match value {
        Value::Empty => StoredValue::Number(0.0),
        Value::Number { value } => StoredValue::Number(Some(value).filter(|value| value.is_finite())?),
        Value::Text { value } => StoredValue::Text(value.into()),
        Value::Bool { value } => StoredValue::Boolean(value),
        Value::Error { value: ErrorValue::Spill | ErrorValue::Calc } => return None,
        Value::Error { value } => StoredValue::Error(value.as_str().into()),
    })
}

impl Grid<'_> {
    /// Evaluates one formula, and leaves it to the caller to settle it. Any unsettled formula that it reads is first
    /// evaluated too, and is settled with what `vouch` makes of its outcome.
    pub fn evaluate(&self, target: usize, vouch: &dyn Fn(usize, Outcome) -> Outcome) -> Outcome {
        // Each formula here waits for the one after it. Recursion would overflow the stack on a long column.
        let mut waiting = Vec::new();
        let mut is_waiting = FxHashSet::default();
        let mut current = target;
        loop {
            let outcome = match self.try_evaluate(current) {
                Ok(outcome) => outcome,
                Err(needed) if needed == current || is_waiting.contains(&needed) => Err(Reason::Circular),
                Err(needed) => {
                    waiting.push(current);
                    is_waiting.insert(current);
                    current = needed;
                    continue;
                }
            };
            let Some(next) = waiting.pop() else { return outcome };
            self.settle(current, vouch(current, outcome));
            is_waiting.remove(&next);
            current = next;
        }
    }

    /// The error is the index of an unsettled formula that this one reads.
    fn try_evaluate(&self, index: usize) -> Result<Outcome, usize> {
        let formula = &self.formulas.list[index];
        if let Some(obstacle) = &formula.precedents.obstacle {
            return Ok(Err(obstacle.clone()));
        }
        if Instant::now() > self.deadline {
            return Ok(Err(Reason::OutOfTime));
        }
        let reader = CellReader::new(self, formula.precedents.is_subtotal);
        let outcome = catch_unwind(AssertUnwindSafe(|| self.run(formula, &reader))).unwrap_or(Err(Reason::Unparsable));
        reader.judge(outcome)
    }

    fn run(&self, formula: &Formula, reader: &CellReader) -> Outcome {
        let mut expression = parse_formula(formula.text).map_err(|_| Reason::Unparsable)?;
        let mut context = EvalContext::new(reader, SheetId(formula.sheet as u32));
        context.cell = Some(cell_ref(formula.area.first));
        context.date_system = if self.workbook.is_1904 { DateSystem::V1904 } else { DateSystem::V1900 };
        let rewriter = Rewriter { reader, context: &context };
        rewriter.correct(&mut expression, formula.kind == FormulaKind::Plain);
        rewriter.shorten(&mut expression);
        rewriter.cancel_difference(&mut expression);
        let outcome = match formula.kind {
            FormulaKind::Plain => match evaluate(&expression, &context) {
                // A formula that only names an empty cell shows 0.
                Value::Empty => Ok(vec![Value::Number { value: 0.0 }]),
                value => Ok(vec![value]),
            },
            _ => fill_array(formula, &expression, &context),
        };
        if self.is_exhausted(&context) { Err(Reason::TooLarge) } else { outcome }
    }

    /// The engine stops a formula that reads a million cells, and gives `#NUM!`, which `IFERROR` can hide. It has no
    /// getter for that state, but from then on it refuses to call a lambda.
    fn is_exhausted(&self, context: &EvalContext) -> bool {
        self.probe
            .as_ref()
            .is_none_or(|probe| evaluate_array(probe, context).into_scalar() != Value::Bool { value: true })
    }
}

fn fill_array(formula: &Formula, expression: &Expr, context: &EvalContext) -> Outcome {
    let (area, is_fixed) = (formula.area, formula.kind == FormulaKind::Array);
    let range = CellRange::new(cell_ref(area.first), cell_ref(area.last));
    // A single value fills all of a fixed array, and only the first cell of a dynamic one.
    let spill = evaluate_spill(expression, context, range.start, is_fixed.then_some(range));
    // A fixed array shows as much of a larger result as fits.
    if !(spill.range == range || (is_fixed && spill.range.contains(range.end))) {
        return Err(Reason::Resized);
    }
    let rows = spill.values.chunks((spill.range.end.col - range.start.col + 1) as usize);
    Ok(rows.take(area.height() as usize).flat_map(|row| &row[..area.width() as usize]).cloned().collect())
}

fn cell_ref(at: Address) -> CellRef {
    CellRef::new(at.row, at.column)
}
