//! Looks at the arguments of a call before the engine evaluates it.

use std::mem;

use xlsx_calc::{EvalContext, Expr, TableBand, evaluate, parse_formula};
use xlsx_model::CellProvider;

use super::{Value, cell_reader::CellReader, cell_ref};
use crate::{
    calculate::Reason,
    formula::function_name,
    model::{Address, Area},
};

/// Functions that give one value when each of their arguments is one.
const SINGLE_VALUED: &str = "TRIM UPPER LOWER LEFT RIGHT MID LEN FIND SEARCH REPLACE SUBSTITUTE TEXT VALUE CONCATENATE \
    YEAR MONTH DAY DATE EOMONTH";

/// An argument of a call.
#[derive(Debug)]
pub enum Argument {
    /// With the index of its sheet.
    Range(usize, Area),
    Single(Value),
    Other,
}

/// Changes one formula's expression. Its other methods are in the modules that `mod.rs` lists.
pub struct Rewriter<'r, 'g> {
    pub reader: &'r CellReader<'g>,
    pub context: &'r EvalContext<'r>,
}

impl Rewriter<'_, '_> {
    pub fn reference_to(&self, sheet: usize, at: Address) -> Expr {
        Expr::Ref { sheet: Some(self.reader.grid.workbook.sheets[sheet].name.clone()), cell: cell_ref(at) }
    }

    pub fn text_of(&self, expression: &Expr) -> Option<String> {
        if let Argument::Single(Value::Text { value }) = self.argument(expression) { Some(value) } else { None }
    }

    /// Records that the formula uses a feature that Anvil cannot calculate.
    pub fn object(&self, feature: &str) {
        self.reader.object(Reason::unsupported(feature));
    }

    pub fn argument(&self, expression: &Expr) -> Argument {
        match self.range(expression) {
            Some((sheet, area)) => Argument::Range(sheet, area),
            None if is_single(expression) => Argument::Single(evaluate(expression, self.context)),
            None => Argument::Other,
        }
    }

    /// The sheet and the cells of a range, of a table's columns, or of a name for a range.
    pub fn range(&self, expression: &Expr) -> Option<(usize, Area)> {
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
pub fn is_single(expression: &Expr) -> bool {
    match expression {
        Expr::Number(_) | Expr::Text(_) | Expr::Bool(_) | Expr::Literal(_) | Expr::Ref { .. } => true,
        Expr::TableRef { spec, .. } => {
            spec.bands == [TableBand::ThisRow] && spec.first_column.is_some() && spec.last_column.is_none()
        }
        Expr::Unary { expr, .. } | Expr::Percent(expr) => is_single(expr),
        Expr::Binary { lhs, rhs, .. } => is_single(lhs) && is_single(rhs),
        Expr::FuncCall { name, args, .. } => {
            is_among(SINGLE_VALUED, &name.to_ascii_uppercase()) && args.iter().all(is_single)
        }
        _ => false,
    }
}

/// Whether an argument is written as `0` or `FALSE`, or is left empty.
pub fn is_zero(argument: Option<&Expr>) -> bool {
    match argument {
        Some(Expr::FuncCall { name, .. }) => name.eq_ignore_ascii_case("FALSE"),
        _ => matches!(argument, Some(Expr::Bool(false) | Expr::Number(0.0) | Expr::Literal(Value::Empty))),
    }
}

/// The indexes of the arguments that test the range before them, as in `SUMIFS`.
pub fn criteria(function: &str, argument_count: usize) -> Vec<usize> {
    let (first, end) = match function {
        "SUMIF" | "AVERAGEIF" => (1, argument_count.min(2)),
        "COUNTIF" | "COUNTIFS" => (1, argument_count),
        "SUMIFS" | "AVERAGEIFS" | "MAXIFS" | "MINIFS" => (2, argument_count),
        _ => (0, 0),
    };
    (first..end).step_by(2).collect()
}

/// `names` are separated by spaces.
pub fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

/// Makes the engine evaluate a call as it would in an array formula, where its functions can do more. Stacking a
/// single array changes nothing else.
pub fn use_array_version(call: &mut Expr) {
    *call = Expr::func_call("VSTACK", vec![mem::replace(call, Expr::Bool(false))]);
}

/// Whether an expression gives values, and not a reference to cells.
pub fn is_computed(expression: &Expr) -> bool {
    match expression {
        Expr::FuncCall { name, .. } => !is_among("INDEX OFFSET INDIRECT", &function_name(name)),
        _ => matches!(expression, Expr::ArrayLiteral { .. } | Expr::Binary { .. } | Expr::Unary { .. }),
    }
}

/// Whether `test` holds for an expression or for any that is inside it.
pub fn contains(expression: &Expr, test: &dyn Fn(&Expr) -> bool) -> bool {
    test(expression)
        || match expression {
            Expr::Unary { expr, .. } | Expr::Percent(expr) => contains(expr, test),
            Expr::Binary { lhs, rhs, .. } => contains(lhs, test) || contains(rhs, test),
            Expr::FuncCall { args, .. } => args.iter().any(|argument| contains(argument, test)),
            _ => false,
        }
}
