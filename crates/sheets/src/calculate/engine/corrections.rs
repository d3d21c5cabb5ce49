//! Rewrites the calls that the engine would answer differently from Excel, or objects to them.

use std::mem;

use xlsx_calc::{BinaryOp, Expr, UnaryOp, evaluate};
use xlsx_model::{CellProvider, ErrorValue, SheetId};

use super::{
    Value,
    arguments::{Argument, Rewriter, criteria, is_among, is_zero},
    cell_ref,
};
use crate::{
    calculate::Reason,
    formula::function_name,
    model::{Address, Area, CellType, CellValue, WrittenDate},
};

const WILDCARD: &str = "a wildcard in a lookup";
/// Functions that do not make Excel calculate their arguments as arrays.
const SINGLE_VALUE_CALLERS: &str = "IF IFERROR AND OR SUM AVERAGE MIN MAX MEDIAN COUNT SMALL LARGE MATCH";
/// Functions whose first argument Excel turns from text into a number or a date.
const CONVERTING: &str = "VALUE TEXT INT ROUND YEAR MONTH DAY WEEKDAY WEEKNUM EDATE EOMONTH HOUR MINUTE";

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
        for index in criteria(name, args.len()) {
            self.convert_criterion(&mut args[index]);
        }
        if let Some(first) = args.first_mut().filter(|_| is_among(CONVERTING, name)) {
            self.convert_text(first);
        }
        let is_exact = is_zero(args.get(if name == "MATCH" { 2 } else { 3 }));
        match (name, &mut args[..]) {
            ("VLOOKUP", [key, table, column, ..]) if is_computed(table) => {
                let pick = |column| Expr::func_call("CHOOSECOLS", vec![table.clone(), column]);
                let mode = Expr::Number(if is_exact { 0.0 } else { -1.0 });
                let args =
                    vec![key.clone(), pick(Expr::Number(1.0)), pick(column.clone()), Expr::Literal(Value::Empty), mode];
                if has_wildcard_literal(key) {
                    self.object(WILDCARD);
                }
                *call = Expr::func_call("XLOOKUP", args);
                use_array_version(call);
            }
            ("HLOOKUP", [_, table, ..]) if is_computed(table) => self.object("HLOOKUP in a calculated table"),
            ("VLOOKUP" | "HLOOKUP" | "MATCH", [key, range, ..]) if is_exact => {
                self.resolve_wildcards(key, range, name == "HLOOKUP");
            }
            ("XLOOKUP", [_, _, _, _, modes @ ..]) | ("XMATCH", [_, _, modes @ ..]) if modes.iter().any(is_two) => {
                self.object("a lookup by wildcards or by binary search");
            }
            ("XLOOKUP", [_, _, _, _, _, ..]) => use_array_version(call),
            // `IF({1,0},a,b)` and `CHOOSE({1,2},a,b)` put two columns side by side.
            ("IF" | "CHOOSE", [Expr::ArrayLiteral { cols, values }, choices @ ..]) => {
                let order = if name == "IF" { [1.0, 0.0] } else { [1.0, 2.0] }.map(Expr::Number);
                match (*cols, choices.len()) {
                    (2, 2)
                        if *values == order
                            && choices.iter().all(|choice| {
                                matches!(choice, Expr::Binary { .. }) || self.range(choice).is_some()
                            }) =>
                    {
                        *call = Expr::func_call("HSTACK", choices.to_vec())
                    }
                    _ => self.object(&format!("{name} with an array in braces")),
                }
            }
            ("IF" | "CHOOSE", [selector, choices @ ..])
                if choices.iter().any(|choice| self.range(choice).is_some()) =>
            {
                // The engine's version gives one value, where Excel's gives the whole range.
                let index = match (name, self.argument(selector)) {
                    ("IF", Argument::Single(Value::Bool { value })) => usize::from(!value),
                    ("IF", Argument::Single(Value::Number { value })) => usize::from(value == 0.0),
                    ("CHOOSE", Argument::Single(Value::Number { value: value @ 1.0.. })) => value as usize - 1,
                    _ => return,
                };
                if let Some(choice) = choices.get(index) {
                    *call = choice.clone();
                }
            }
            ("ROUND" | "ROUNDUP" | "ROUNDDOWN" | "TRUNC" | "FLOOR" | "CEILING" | "MROUND", [_, _]) => {
                self.round_as_decimal(name, call);
            }
            ("INDEX", [_, _, _, _]) => self.object("INDEX with four arguments"),
            ("INDEX", [array, ..])
                if is_computed(array) || (matches!(array, Expr::Name { .. }) && self.range(array).is_none()) =>
            {
                use_array_version(call);
            }
            ("INDEX", [range, row, column]) => {
                // 0 means all rows or all columns, which the engine refuses even if there is only one.
                let Some((_, area)) = self.range(range) else { return };
                for (index, length) in [(row, area.height()), (column, area.width())] {
                    if length == 1 && is_zero(Some(index)) {
                        *index = Expr::Number(1.0);
                    }
                }
            }
            ("TEXT", [_, format]) if !self.text_of(format).is_some_and(|format| is_plain_format(&format)) => {
                self.object("TEXT with an unusual format");
            }
            ("DATEVALUE", [text])
                if self
                    .text_of(text)
                    .and_then(|text| WrittenDate::parse(&text))
                    .is_some_and(|date| !date.is_universal()) =>
            {
                self.object(LOCAL_TEXT);
            }
            _ => {}
        }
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

    /// Where Excel needs a number, it reads text such as "2025-04-03" or "1,200". The engine does not.
    fn convert_text(&self, operand: &mut Expr) {
        let is_operation = matches!(operand, Expr::Unary { .. } | Expr::Percent(_))
            || matches!(operand, Expr::Binary { op, .. } if *op != BinaryOp::Concat);
        let Some(text) = (!is_operation).then(|| self.text_of(operand)).flatten() else { return };
        match self.serial_of(&text) {
            Some(serial) => *operand = Expr::Number(serial),
            None if is_convertible(&text) => self.object(LOCAL_TEXT),
            None => {}
        }
    }

    fn convert_criterion(&self, criterion: &mut Expr) {
        let Some(text) = self.text_of(criterion) else { return };
        let (operator, value) = text.split_at(text.len() - text.trim_start_matches(['<', '>', '=']).len());
        // A test for equality would also match cells that hold the same date as text.
        match self.serial_of(value).filter(|_| matches!(operator, "<" | "<=" | ">" | ">=")) {
            Some(serial) => *criterion = Expr::Text(format!("{operator}{serial}")),
            None if is_convertible(value) => self.object(LOCAL_TEXT),
            None => {}
        }
    }

    /// The engine's lookups take `*` and `?` literally. So the key is replaced by the first text that it matches.
    fn resolve_wildcards(&self, key: &mut Expr, range: &Expr, is_horizontal: bool) {
        let pattern = match self.argument(key) {
            Argument::Single(Value::Text { value }) if value.contains(['*', '?', '~']) => value,
            Argument::Other if has_wildcard_literal(key) => return self.object(WILDCARD),
            _ => return,
        };
        let Some((sheet, Area { first, last })) = self.range(range) else {
            return self.object(WILDCARD);
        };
        let id = SheetId(sheet as u32);
        let last = match is_horizontal || first.row == last.row {
            true => Address { column: last.column, row: first.row },
            false => Address { column: first.column, row: last.row.min(self.reader.used_rows(id)) },
        };
        let found = Area { first, last }.addresses().find_map(|at| {
            let Value::Text { value } = self.reader.value(id, cell_ref(at)) else { return None };
            let test =
                Expr::func_call("COUNTIF", vec![self.reference_to(sheet, at), Expr::Text(format!("={pattern}"))]);
            (evaluate(&test, self.context) == Value::Number { value: 1.0 }).then_some(value)
        });
        *key = found.map_or(Expr::Error(ErrorValue::NA), Expr::Text);
    }

    fn reference_to(&self, sheet: usize, at: Address) -> Expr {
        Expr::Ref { sheet: Some(self.reader.grid.workbook.sheets[sheet].name.clone()), cell: cell_ref(at) }
    }

    fn text_of(&self, expression: &Expr) -> Option<String> {
        if let Argument::Single(Value::Text { value }) = self.argument(expression) { Some(value) } else { None }
    }

    /// The serial number of a date that reads the same in every locale.
    fn serial_of(&self, text: &str) -> Option<f64> {
        WrittenDate::parse(text).filter(|date| date.is_universal())?.serial(self.reader.grid.workbook.is_1904)
    }

    pub fn object(&self, feature: &str) {
        self.reader.object(Reason::unsupported(feature));
    }
}

/// What Excel makes of such text depends on the user's locale.
pub const LOCAL_TEXT: &str = "a number or a date written as text";

/// Whether Excel may read this text as a number, although the engine does not.
pub fn is_convertible(text: &str) -> bool {
    let value = CellValue { kind: CellType::Untyped, text, has_decimal_comma: false };
    let is_amount = |has_decimal_comma| CellValue { has_decimal_comma, ..value }.amount().is_some();
    text.trim().parse::<f64>().is_err() && (is_amount(false) || is_amount(true) || value.date().is_some())
}

/// Whether a format has only digits, dates in English, simple punctuation and quoted text.
fn is_plain_format(format: &str) -> bool {
    let rest = format.to_lowercase().replace("am/pm", "").replace("[h]", "");
    let unquoted = rest.split('"').step_by(2);
    unquoted.flat_map(str::chars).all(|character| "0#,.%$€£ +-/:;()'@dmyhs".contains(character))
}

/// Makes the engine evaluate a call as it would in an array formula, where its functions can do more. Stacking a
/// single array changes nothing else.
fn use_array_version(call: &mut Expr) {
    *call = Expr::func_call("VSTACK", vec![mem::replace(call, Expr::Bool(false))]);
}

/// The engine's `AND` and `OR` read only one value of an array. So the conditions in one are counted instead.
fn reduce_conditions(conditions: &mut Expr, needs_all: bool) {
    let [if_true, if_false] = [!needs_all, needs_all].map(|is_counted| Expr::Number(u8::from(is_counted).into()));
    let marks = Expr::func_call("IF", vec![mem::replace(conditions, Expr::Bool(false)), if_true, if_false]);
    let (lhs, rhs) = (Box::new(Expr::func_call("SUM", vec![marks])), Box::new(Expr::Number(0.0)));
    *conditions = Expr::Binary { op: if needs_all { BinaryOp::Eq } else { BinaryOp::Gt }, lhs, rhs };
    use_array_version(conditions);
}

/// Whether an expression gives values, and not a reference to cells.
fn is_computed(expression: &Expr) -> bool {
    match expression {
        Expr::FuncCall { name, .. } => !is_among("INDEX OFFSET INDIRECT", &function_name(name)),
        _ => matches!(expression, Expr::ArrayLiteral { .. } | Expr::Binary { .. } | Expr::Unary { .. }),
    }
}

fn is_two(mode: &Expr) -> bool {
    *mode == Expr::Number(2.0) || matches!(mode, Expr::Unary { expr, .. } if is_two(expr))
}

fn has_wildcard_literal(key: &Expr) -> bool {
    let is_wildcard = |node: &Expr| matches!(node, Expr::Text(text) if text.contains(['*', '?']));
    matches!(key, Expr::Text(_) | Expr::Binary { .. }) && contains(key, &is_wildcard)
}

fn contains(expression: &Expr, test: &dyn Fn(&Expr) -> bool) -> bool {
    test(expression)
        || match expression {
            Expr::Unary { expr, .. } | Expr::Percent(expr) => contains(expr, test),
            Expr::Binary { lhs, rhs, .. } => contains(lhs, test) || contains(rhs, test),
            Expr::FuncCall { args, .. } => args.iter().any(|argument| contains(argument, test)),
            _ => false,
        }
}
