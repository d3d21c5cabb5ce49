//! The alignment of one old sheet with one new sheet.

use super::{
    axis::{Axis, EmptyPairing, Occupancy, UsedPosition},
    columns,
    mapping::Mapping,
    rows::{self, Sort},
};
use crate::model::{Address, Sheet};

pub struct Alignment<'a> {
    pub old: &'a Sheet,
    pub new: &'a Sheet,
    pub columns: Axis,
    pub rows: Axis,
    /// Set if rows moved, and the new rows are sorted in a way that the old ones were not.
    pub sort: Option<Sort>,
}

impl<'a> Alignment<'a> {
    pub fn new(old: &'a Sheet, new: &'a Sheet) -> Self {
        let sizes = [old.column_sizes(), new.column_sizes()];
        let shared_columns = columns::pair(old, new, &sizes);
        let [old_columns, new_columns] = sizes.map(|sizes| Occupancy {
            length: sizes.len() as u32,
            used: (0..)
                .zip(sizes)
                .filter(|(_, size)| *size > 0)
                .map(|(position, _)| UsedPosition { position, is_matchable: true })
                .collect(),
        });
        let rows::RowPairing { pairs, occupancy, sort } = rows::pair(old, new, &shared_columns);
        Self {
            old,
            new,
            columns: Axis::new(&old_columns, &new_columns, shared_columns, EmptyPairing::InPlace),
            rows: Axis::new(&occupancy[0], &occupancy[1], pairs, EmptyPairing::AnywhereIfShuffled),
            sort,
        }
    }

    /// The alignment of two sheets when it is known where each row and column went.
    pub fn of_mappings([old, new]: [&'a Sheet; 2], rows: &Mapping, columns: &Mapping, sort: Option<Sort>) -> Self {
        let [old_rows, new_rows] = [old, new].map(|sheet| Vec::from_iter(sheet.rows().map(|row| row.number)));
        let [old_columns, new_columns] = [old, new].map(Sheet::used_columns);
        let (rows, columns) =
            (Axis::of_mapping(rows, &old_rows, &new_rows), Axis::of_mapping(columns, &old_columns, &new_columns));
        Self { old, new, rows, columns, sort }
    }

    /// The old address of a cell of the new sheet. It may be that of an empty cell. `None` if its row or column was
    /// inserted.
    pub fn origin(&self, new: Address) -> Option<Address> {
        Some(Address { column: self.columns.mapping.origin(new.column)?, row: self.rows.mapping.origin(new.row)? })
    }

    pub fn destination(&self, old: Address) -> Option<Address> {
        Some(Address {
            column: self.columns.mapping.destination(old.column)?,
            row: self.rows.mapping.destination(old.row)?,
        })
    }

    /// Whether a cell of the new sheet was empty before, or was not there.
    pub fn was_empty(&self, new: Address) -> bool {
        self.origin(new).is_none_or(|old| self.old.cell(old).is_empty())
    }

    pub fn first_shift(&self) -> Address {
        Address { column: self.columns.first_shift(), row: self.rows.first_shift() }
    }

    /// A CSV file's sheet has no name, so it is never renamed.
    pub fn is_renamed(&self) -> bool {
        self.old.name != self.new.name && !(self.old.name.is_empty() || self.new.name.is_empty())
    }
}
