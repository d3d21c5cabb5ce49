//! Text that Excel reads as a number or a date, and the engine does not.
//!
//! A date that reads the same in every locale is replaced by its serial number. For any other such text, the result is
//! withheld.

use xlsx_calc::{BinaryOp, Expr};

use super::arguments::{Rewriter, criteria, is_among};
use crate::model::{CellType, CellValue, WrittenDate};

/// Functions whose first argument Excel turns from text into a number or a date.
const CONVERTING: &str = "VALUE TEXT INT ROUND YEAR MONTH DAY WEEKDAY WEEKNUM EDATE EOMONTH HOUR MINUTE";

impl Rewriter<'_, '_> {
    pub fn convert_arguments(&self, function: &str, args: &mut [Expr]) {
        for index in criteria(function, args.len()) {
            self.convert_criterion(&mut args[index]);
        }
        let Some(first) = args.first_mut() else { return };
        if is_among(CONVERTING, function) {
            self.convert_text(first);
        } else if function == "DATEVALUE"
            && self
                .text_of(first)
                .and_then(|text| WrittenDate::parse(&text))
                .is_some_and(|date| date.universal().is_none())
        {
            self.object(LOCAL_TEXT);
        }
    }

    /// `operand` is where Excel needs a number.
    pub fn convert_text(&self, operand: &mut Expr) {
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

    /// The serial number of a date that reads the same in every locale.
    fn serial_of(&self, text: &str) -> Option<f64> {
        WrittenDate::parse(text).filter(|date| date.universal().is_some())?.serial(self.reader.grid.workbook.is_1904)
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
