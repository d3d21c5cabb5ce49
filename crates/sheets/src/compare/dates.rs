//! Tells a date that was only rewritten from one that became another date. Day or month first is decided per column.

use std::collections::HashMap;

use jiff::civil::DateTime;

use super::{
    edit::Edit,
    pair::{AddressPair, SheetPair},
};
use crate::model::{Cell, CellType, DateOrder, Sheet, WrittenDate};

const ORDERS: [DateOrder; 2] = [DateOrder::DayFirst, DateOrder::MonthFirst];

/// How the dates of each new column are read. It is worked out when a date in that column first differs.
#[derive(Default)]
pub struct DateColumns(HashMap<u32, ColumnOrders>);

#[derive(Clone, Copy)]
struct ColumnOrders {
    old: DateOrder,
    new: DateOrder,
    /// The order that was assumed, if the column has dates such as 03/04/2025 and none that settles the order.
    assumed: Option<DateOrder>,
}

impl DateColumns {
    /// Says more about an edit, if both values are dates. `None` if it is no edit after all.
    pub fn refine(&mut self, edit: Edit, sheets: SheetPair, old: &Cell, new: &Cell) -> Option<Edit> {
        let may_be_dates = matches!(edit, Edit::Value | Edit::Type(..));
        let Some((before, after)) = may_be_dates.then(|| old.value.date().zip(new.value.date())).flatten() else {
            return Some(edit);
        };
        // Finding the order reads the whole column, which two different dates such as 2025-04-03 do not need.
        if let Some((before, after)) = before.universal().zip(after.universal()).filter(|dates| dates.0 != dates.1) {
            return Some(mistake(before, after).unwrap_or(edit));
        }
        let columns = (old.at.column, new.at.column);
        let orders = *self.0.entry(new.at.column).or_insert_with(|| ColumnOrders::of(sheets, columns));
        let (Some(before), Some(after)) = (before.read(orders.old), after.read(orders.new)) else { return Some(edit) };
        if before != after {
            return Some(mistake(before, after).unwrap_or(edit));
        }
        match (old.value.kind, new.value.kind) {
            (CellType::Date, CellType::Text) => Some(edit),
            // CSV has to write a date in some way.
            (CellType::Date, _) | (CellType::Untyped, CellType::Date) if orders.assumed.is_none() => None,
            (kind, _) => Some(Edit::SameDate { was_text: kind == CellType::Text, assumed: orders.assumed }),
        }
    }

    /// The dates whose text is unchanged in a column that changed its order. They are now read as other days.
    pub fn left_unconverted(&self, sheets: SheetPair, columns: (u32, u32)) -> Vec<AddressPair> {
        if self.0.get(&columns.1).is_none_or(|orders| orders.old == orders.new || orders.assumed.is_some()) {
            return Vec::new();
        }
        let is_unconverted = |pair: &AddressPair| {
            let [old, new] = sheets.cells_at(*pair).map(|cell| cell.value);
            old.text == new.text && old.date().is_some_and(WrittenDate::is_ambiguous)
        };
        sheets.pairs_in(columns).filter(is_unconverted).collect()
    }
}

impl ColumnOrders {
    /// Where a column does not prove its order, the order is taken that leaves the most dates unchanged.
    fn of(sheets: SheetPair, columns: (u32, u32)) -> Self {
        let (old, new) = (proven_order(sheets.alignment.old, columns.0), proven_order(sheets.alignment.new, columns.1));
        let pairs: Vec<_> = (sheets.pairs_in(columns))
            .map(|pair| sheets.cells_at(pair).map(|cell| cell.value))
            .filter(|[old, new]| old.text != new.text || old.kind != new.kind)
            .filter_map(|[old, new]| old.date().zip(new.date()))
            .collect();
        let choices = ORDERS.map(|order| {
            let (old, new) = (old.unwrap_or(order), new.unwrap_or(order));
            (pairs.iter().filter(|pair| pair.0.read(old) != pair.1.read(new)).count(), order)
        });
        let order = if choices[1].0 < choices[0].0 { choices[1].1 } else { choices[0].1 };
        let is_assumed = pairs
            .iter()
            .any(|pair| (old.is_none() && pair.0.is_ambiguous()) || (new.is_none() && pair.1.is_ambiguous()));
        Self { old: old.unwrap_or(order), new: new.unwrap_or(order), assumed: is_assumed.then_some(order) }
    }
}

/// The usual mistake that turns one date into the other, if there is one.
fn mistake(before: DateTime, after: DateTime) -> Option<Edit> {
    let (year, month, day) = (before.year(), before.month(), before.day());
    match (after.year().abs_diff(year), after.month(), after.day()) {
        found if found == (0, day, month) && day != month => Some(Edit::DateSwapped),
        found if found == (100, month, day) => Some(Edit::CenturyChanged),
        _ => None,
    }
}

/// The order that most of the column's unambiguous dates are in.
fn proven_order(sheet: &Sheet, column: u32) -> Option<DateOrder> {
    let orders = sheet.rows().filter_map(|row| row.cell(column).value.date()?.proven_order());
    let day_first_lead: i64 = orders.map(|order| if order == DateOrder::DayFirst { 1 } else { -1 }).sum();
    (day_first_lead != 0).then(|| ORDERS[usize::from(day_first_lead < 0)])
}
