//! Makes the engine treat numbers as Excel does: as decimals of 15 digits.
//!
//! The engine works on the exact binary value. To it, 1.005 rounds down to 1.00, and 0.1 + 0.2 is not 0.3.

use xlsx_calc::{BinaryOp, Expr, evaluate};

use super::{
    Value,
    arguments::{Argument, Rewriter, is_among, is_single},
};
use crate::formula::function_name;

/// Before a number is rounded to a whole one, it is rounded to this many places, which removes binary noise.
const NOISELESS_PLACES: f64 = 7.0;
/// A difference that is this small a part of the larger number is binary noise.
const CANCELLATION: f64 = 1e-15;

pub fn to_15_digits(number: f64) -> f64 {
    format!("{number:.14e}").parse().unwrap_or(number)
}

impl Rewriter<'_, '_> {
    /// Rewrites a call such as `ROUND(x, places)` or `FLOOR(x, step)` to scale `x`, round it to a whole number, and
    /// scale it back.
    pub fn round_as_decimal(&self, name: &str, call: &mut Expr) {
        let Expr::FuncCall { args, .. } = call else { return };
        let [number, second] = &args[..] else { return };
        let binary = |op, lhs, rhs| Expr::Binary { op, lhs: Box::new(lhs), rhs: Box::new(rhs) };
        let (scale, unscale, factor, whole) = match (is_among("FLOOR CEILING MROUND", name), self.argument(second)) {
            (true, Argument::Single(Value::Number { value })) if value > 0.0 => {
                (BinaryOp::Div, BinaryOp::Mul, Expr::Number(value), 1.0)
            }
            (true, _) => return self.object(&format!("{name} with such a step")),
            (false, _) => {
                let places = Expr::func_call("TRUNC", vec![second.clone()]);
                (BinaryOp::Mul, BinaryOp::Div, binary(BinaryOp::Pow, Expr::Number(10.0), places), 0.0)
            }
        };
        let scaled = binary(scale, number.clone(), factor.clone());
        let noiseless = Expr::func_call("ROUND", vec![scaled, Expr::Number(NOISELESS_PLACES)]);
        *call = binary(unscale, Expr::func_call(name, vec![noiseless, Expr::Number(whole)]), factor);
    }

    /// Cuts to 15 digits the numbers that an expression compares, or turns into text.
    pub fn cut_operands(&self, expression: &mut Expr) {
        let operands: Vec<&mut Expr> = match expression {
            Expr::Binary {
                op: BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Div | BinaryOp::Pow, ..
            } => return,
            Expr::Binary { lhs, rhs, .. } => vec![lhs, rhs],
            Expr::FuncCall { name, args, .. }
                if is_among("CONCATENATE CONCAT TEXTJOIN LEN LEFT RIGHT MID", &function_name(name)) =>
            {
                args.iter_mut().collect()
            }
            _ => return,
        };
        for operand in operands {
            if let Some(number) = self.number_of(operand) {
                *operand = Expr::Number(to_15_digits(number));
            }
        }
    }

    /// If a formula's last step subtracts two numbers that are all but equal, Excel gives exactly 0.
    pub fn cancel_difference(&self, formula: &mut Expr) {
        if let Expr::Binary { op: BinaryOp::Sub, lhs, rhs } = formula
            && let Some((left, right)) = self.number_of(lhs).zip(self.number_of(rhs))
        {
            *formula = Expr::Number(if (left - right).abs() < left.abs() * CANCELLATION { 0.0 } else { left - right });
        }
    }

    fn number_of(&self, expression: &Expr) -> Option<f64> {
        match gives_one_value(expression).then(|| evaluate(expression, self.context))? {
            Value::Number { value } => Some(value),
            _ => None,
        }
    }
}

/// Like `is_single`, but also true for calls that may be slow to evaluate.
fn gives_one_value(expression: &Expr) -> bool {
    match expression {
        Expr::Unary { expr, .. } => gives_one_value(expr),
        Expr::Binary { lhs, rhs, .. } => gives_one_value(lhs) && gives_one_value(rhs),
        Expr::FuncCall { name, args, .. } => match function_name(name).as_str() {
            "SUM" | "AVERAGE" | "MIN" | "MAX" | "SUMPRODUCT" | "SUBTOTAL" => !args.iter().any(is_array_operation),
            "ROUND" | "ROUNDUP" | "ROUNDDOWN" | "TRUNC" | "ABS" => args.iter().all(gives_one_value),
            "SUMIF" => args.get(1).is_some_and(is_single),
            "VLOOKUP" => args.iter().step_by(2).all(is_single),
            _ => is_single(expression),
        },
        _ => is_single(expression),
    }
}

/// Whether an argument is calculated from ranges, which gives other values inside an array formula.
fn is_array_operation(argument: &Expr) -> bool {
    matches!(argument, Expr::Unary { .. } | Expr::Binary { .. } | Expr::FuncCall { .. }) && !gives_one_value(argument)
}
