//! Rewrites the calls that the engine would answer differently from Excel, or objects to them.

use std::mem;

use xlsx_calc::{BinaryOp, Expr, UnaryOp};
use xlsx_model::ErrorValue;

use super::{
    Value,
    arguments::{Argument, Rewriter, contains, is_among, is_computed, use_array_version},
};
use crate::{formula::function_name, model::Address};

/// Functions that do not make Excel calculate their arguments as arrays.
const SINGLE_VALUE_CALLERS: &str = "IF IFERROR AND OR SUM AVERAGE MIN MAX MEDIAN COUNT SMALL LARGE MATCH";

impl Rewriter<'_, '_> {
    /// If `intersects` is set, a range in an operation stands for its one cell in the formula's own row or column. That
    /// is how Excel reads a formula that is not an array formula, and so every formula that a library writes.
    pub fn correct(&self, expression: &mut Expr, intersects: bool) {
        let correct_operand = |operand: &mut Expr, is_number| {
            self.correct(operand, intersects);
            if intersects {
                self.intersect(operand);
            }
            if is_number {
                self.convert_text(operand);
            }
        };
        match expression {
            Expr::Unary { op, expr } => correct_operand(expr, *op == UnaryOp::Neg),
            Expr::Percent(expr) => correct_operand(expr, true),
            Expr::Binary { op, lhs, rhs } => {
                let is_arithmetic =
                    matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Div | BinaryOp::Pow);
                [lhs, rhs].into_iter().for_each(|operand| correct_operand(operand, is_arithmetic));
            }
            Expr::FuncCall { name, args, .. } => {
                let name = function_name(name);
                let passes_on = |index| is_among(SINGLE_VALUE_CALLERS, &name) || (name == "INDEX" && index > 0);
                for (index, argument) in args.iter_mut().enumerate() {
                    self.correct(argument, intersects && passes_on(index));
                    // An array in braces needs no array formula.
                    let is_array = |node: &Expr| {
                        matches!(node, Expr::ArrayLiteral { .. }) || (!intersects && self.range(node).is_some())
                    };
                    if matches!(name.as_str(), "AND" | "OR") && is_computed(argument) && contains(argument, &is_array) {
                        reduce_conditions(argument, name == "AND");
                    }
                }
                self.correct_call(&name, expression);
            }
            _ => {}
        }
    }

    fn correct_call(&self, name: &str, call: &mut Expr) {
        let Expr::FuncCall { args, .. } = call else { return };
        self.convert_arguments(name, args);
        match (name, &args[..]) {
            ("VLOOKUP" | "HLOOKUP" | "MATCH" | "XLOOKUP" | "XMATCH" | "INDEX", _) => self.correct_lookup(name, call),
            ("IF" | "CHOOSE", [selector, choices @ ..]) => {
                if let Some(chosen) = self.chosen_ranges(name, selector, choices) {
                    *call = chosen;
                }
            }
            ("ROUND" | "ROUNDUP" | "ROUNDDOWN" | "TRUNC" | "FLOOR" | "CEILING" | "MROUND", _) => {
                self.round_as_decimal(name, call);
            }
            ("TEXT", [_, format]) if !self.text_of(format).is_some_and(|format| is_plain_format(&format)) => {
                self.object("TEXT with an unusual format");
            }
            _ => {}
        }
    }

    /// In Excel, `IF` and `CHOOSE` can give whole ranges. The engine's give one value.
    fn chosen_ranges(&self, name: &str, selector: &Expr, choices: &[Expr]) -> Option<Expr> {
        let is_range = |choice: &Expr| self.range(choice).is_some();
        if let Expr::ArrayLiteral { cols, values } = selector {
            // `IF({1,0},a,b)` and `CHOOSE({1,2},a,b)` put two columns side by side.
            let order = if name == "IF" { [1.0, 0.0] } else { [1.0, 2.0] }.map(Expr::Number);
            let is_column = |choice: &Expr| is_range(choice) || matches!(choice, Expr::Binary { .. });
            if (*cols, choices.len()) == (2, 2) && *values == order && choices.iter().all(is_column) {
                return Some(Expr::func_call("HSTACK", choices.to_vec()));
            }
            self.object(&format!("{name} with an array in braces"));
        }
        let index = match (name, choices.iter().any(is_range).then(|| self.argument(selector))?) {
            ("IF", Argument::Single(Value::Bool { value })) => usize::from(!value),
            ("IF", Argument::Single(Value::Number { value })) => usize::from(value == 0.0),
            ("CHOOSE", Argument::Single(Value::Number { value: value @ 1.0.. })) => value as usize - 1,
            _ => return None,
        };
        choices.get(index).cloned()
    }

    fn intersect(&self, operand: &mut Expr) {
        let (Some((sheet, area)), Some(own)) = (self.range(operand), self.context.cell) else { return };
        let along = |first, length, own| if length == 1 { first } else { own };
        let at = Address {
            column: along(area.first.column, area.width(), own.col),
            row: along(area.first.row, area.height(), own.row),
        };
        *operand = if area.contains(at) { self.reference_to(sheet, at) } else { Expr::Error(ErrorValue::Value) };
    }
}

/// Whether a format has only digits, dates in English, simple punctuation and quoted text.
fn is_plain_format(format: &str) -> bool {
    let rest = format.to_lowercase().replace("am/pm", "").replace("[h]", "");
    let unquoted = rest.split('"').step_by(2);
    unquoted.flat_map(str::chars).all(|character| "0#,.%$€£ +-/:;()'@dmyhs".contains(character))
}

/// The engine's `AND` and `OR` read only one value of an array. So the conditions in one are counted instead.
fn reduce_conditions(conditions: &mut Expr, needs_all: bool) {
    let [if_true, if_false] = [!needs_all, needs_all].map(|is_counted| Expr::Number(u8::from(is_counted).into()));
    let marks = Expr::func_call("IF", vec![mem::replace(conditions, Expr::Bool(false)), if_true, if_false]);
    let (lhs, rhs) = (Box::new(Expr::func_call("SUM", vec![marks])), Box::new(Expr::Number(0.0)));
    *conditions = Expr::Binary { op: if needs_all { BinaryOp::Eq } else { BinaryOp::Gt }, lhs, rhs };
    use_array_version(conditions);
}
