//! Corrects the lookup functions, of which the engine has only the plain forms.

use xlsx_calc::{Expr, evaluate};
use xlsx_model::{CellProvider, ErrorValue, SheetId};

use super::{
    Value,
    arguments::{Argument, Rewriter, contains, is_computed, is_zero, use_array_version},
    cell_ref,
};
use crate::model::{Address, Area};

const WILDCARD: &str = "a wildcard in a lookup";

impl Rewriter<'_, '_> {
    pub fn correct_lookup(&self, name: &str, call: &mut Expr) {
        let Expr::FuncCall { args, .. } = call else { return };
        let is_exact = is_zero(args.get(if name == "MATCH" { 2 } else { 3 }));
        let is_name_of_values = |array: &Expr| matches!(array, Expr::Name { .. }) && self.range(array).is_none();
        match (name, &mut args[..]) {
            ("VLOOKUP", [key, table, column, ..]) if is_computed(table) => {
                if has_wildcard_literal(key) {
                    self.object(WILDCARD);
                }
                let pick = |column| Expr::func_call("CHOOSECOLS", vec![table.clone(), column]);
                let (keys, values) = (pick(Expr::Number(1.0)), pick(column.clone()));
                let mode = Expr::Number(if is_exact { 0.0 } else { -1.0 });
                *call = Expr::func_call("XLOOKUP", vec![key.clone(), keys, values, Expr::Literal(Value::Empty), mode]);
                use_array_version(call);
            }
            ("HLOOKUP", [_, table, ..]) if is_computed(table) => self.object("HLOOKUP in a calculated table"),
            ("VLOOKUP" | "HLOOKUP" | "MATCH", [key, range, ..]) if is_exact => {
                self.resolve_wildcards(key, range, name == "HLOOKUP");
            }
            ("XLOOKUP", [_, _, _, _, modes @ ..]) | ("XMATCH", [_, _, modes @ ..]) if modes.iter().any(is_two) => {
                self.object("a lookup by wildcards or by binary search");
            }
            // Only the array version heeds the modes.
            ("XLOOKUP", [_, _, _, _, _, ..]) => use_array_version(call),
            ("INDEX", [_, _, _, _]) => self.object("INDEX with four arguments"),
            ("INDEX", [array, ..]) if is_computed(array) || is_name_of_values(array) => use_array_version(call),
            ("INDEX", [range, row, column]) => {
                // 0 means all rows or all columns, which the engine refuses even if there is only one.
                let Some((_, area)) = self.range(range) else { return };
                for (index, length) in [(row, area.height()), (column, area.width())] {
                    if length == 1 && is_zero(Some(index)) {
                        *index = Expr::Number(1.0);
                    }
                }
            }
            _ => {}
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
}

fn is_two(mode: &Expr) -> bool {
    *mode == Expr::Number(2.0) || matches!(mode, Expr::Unary { expr, .. } if is_two(expr))
}

fn has_wildcard_literal(key: &Expr) -> bool {
    let is_wildcard = |node: &Expr| matches!(node, Expr::Text(text) if text.contains(['*', '?']));
    matches!(key, Expr::Text(_) | Expr::Binary { .. }) && contains(key, &is_wildcard)
}
