//! The queries that the console asks of a grid, and their answers.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    GridFiles, GridRequest, build,
    sheet::{GridIndex, SheetGrid},
};
use crate::{
    model::{Address, Change, Sheet, column_index, column_letters},
    wording::{QUOTED_CHARACTERS, excerpt, quoted},
};

/// The largest window. It is larger than any screen.
const MAX_ROWS: usize = 400;
const MAX_COLUMNS: usize = 100;

/// A cell as the page counts it.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Cursor {
    sheet: usize,
    /// With `only_changed`, this counts only the changed rows.
    row: u32,
    column: u32,
    only_changed: bool,
}

/// A cell as a person or a diff names it.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Place {
    /// `None` stands for the cursor's sheet.
    pub sheet: Option<String>,
    /// Such as `B7`, `B7:C9`, `B` or `7`. If it is empty, the place is the sheet's first change.
    pub cell: String,
    /// With no `cell`: the place is the first row that was "added" or "removed". A truncated diff may not list it.
    pub first_row: Option<String>,
    /// The names are those of the old file.
    #[serde(default)]
    pub is_old: bool,
}

#[derive(Deserialize, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum GridQuery {
    /// The sheets' names and sizes.
    Sheets,
    Widths {
        sheet: usize,
    },
    Window {
        sheet: usize,
        only_changed: bool,
        rows: Range<u32>,
        columns: Range<u32>,
    },
    Cell {
        at: Cursor,
    },
    /// The next change, or with `text` the next cell that contains it. It goes through all sheets, and wraps around.
    Next {
        from: Cursor,
        text: Option<String>,
        is_backward: bool,
        includes_start: bool,
    },
    Place {
        from: Cursor,
        place: Place,
    },
    /// Where the cursor goes when the filter for changed rows is switched on or off.
    ToggleFilter {
        from: Cursor,
    },
}

pub struct Grid<'a> {
    sheets: Vec<SheetGrid<'a>>,
    /// The last text that was searched for, and its matches in each sheet.
    search: (String, Vec<Vec<GridIndex>>),
}

impl<'a> Grid<'a> {
    pub fn new(files: &'a GridFiles, request: &'a GridRequest) -> Self {
        Self { sheets: build::sheets(files, request), search: Default::default() }
    }

    /// The error is a sentence for the user.
    pub fn answer(&mut self, query: GridQuery) -> Result<Value, String> {
        Ok(match query {
            GridQuery::Sheets => self.sheets.iter().map(outline).collect(),
            GridQuery::Widths { sheet } => json!(self.sheet(sheet)?.widths()),
            GridQuery::Window { sheet, only_changed, rows, columns } => {
                window(self.sheet(sheet)?, only_changed, rows, columns)
            }
            GridQuery::Cell { at } => json!(self.sheet(at.sheet)?.cell(self.index(at)?).details()),
            GridQuery::Next { from, text, is_backward, includes_start } => {
                self.next(from, text, is_backward, includes_start)?
            }
            GridQuery::Place { from, place } => json!(self.find(from, &place)?),
            GridQuery::ToggleFilter { from } => {
                let (row, _) = self.index(from)?;
                let changed = &self.sheet(from.sheet)?.changed_rows;
                let nearest = changed.partition_point(|each| *each < row).min(changed.len().saturating_sub(1)) as u32;
                json!(Cursor {
                    row: if from.only_changed { row } else { nearest },
                    only_changed: !from.only_changed,
                    ..from
                })
            }
        })
    }

    fn sheet(&self, index: usize) -> Result<&SheetGrid<'a>, String> {
        self.sheets.get(index).ok_or_else(|| "the file has no such sheet".to_owned())
    }

    fn index(&self, at: Cursor) -> Result<GridIndex, String> {
        Ok((row_index(self.sheet(at.sheet)?, at.only_changed, at.row).unwrap_or_default(), at.column))
    }

    /// The filter stays on only if it keeps the cell's row.
    fn cursor(&self, sheet: usize, (row, column): GridIndex, only_changed: bool) -> Cursor {
        let filtered = self.sheets[sheet].changed_rows.binary_search(&row).ok().filter(|_| only_changed);
        Cursor { sheet, row: filtered.map_or(row, |row| row as u32), column, only_changed: filtered.is_some() }
    }

    fn next(
        &mut self,
        from: Cursor,
        text: Option<String>,
        is_backward: bool,
        includes_start: bool,
    ) -> Result<Value, String> {
        let start = self.index(from)?;
        let lowercase = text.map(|text| text.to_lowercase());
        if let Some(text) = lowercase.as_ref().filter(|text| **text != self.search.0) {
            let search = |sheet: &SheetGrid| if text.is_empty() { Vec::new() } else { sheet.search(text) };
            self.search = (text.clone(), self.sheets.iter().map(search).collect());
        }
        let lists: Vec<_> = match lowercase {
            Some(_) => self.search.1.iter().collect(),
            None => self.sheets.iter().map(|sheet| &sheet.changes).collect(),
        };
        let count: usize = lists.iter().map(|list| list.len()).sum();
        if count == 0 {
            return Ok(json!({ "count": 0 }));
        }
        let skips_start = is_backward == includes_start;
        let earlier = lists[..from.sheet].iter().map(|list| list.len()).sum::<usize>()
            + lists[from.sheet].partition_point(|at| *at < start || (skips_start && *at == start));
        let rank = (earlier + count - usize::from(is_backward)) % count;
        let (mut sheet, mut offset) = (0, rank);
        while offset >= lists[sheet].len() {
            (sheet, offset) = (sheet + 1, offset - lists[sheet].len());
        }
        let cursor = self.cursor(sheet, lists[sheet][offset], from.only_changed);
        Ok(json!({ "count": count, "number": rank + 1, "cursor": cursor }))
    }

    fn find(&self, from: Cursor, Place { sheet: name, cell, first_row, is_old }: &Place) -> Result<Cursor, String> {
        let index = match name {
            // A CSV file's only sheet has no name.
            Some(name) if !name.is_empty() => {
                let has_name = |sheet: Option<&Sheet>| {
                    sheet.is_some_and(|sheet| {
                        [&sheet.name, &label(sheet)].iter().any(|own| own.to_lowercase() == name.to_lowercase())
                    })
                };
                let on_side =
                    |is_old| self.sheets.iter().position(|each| has_name(if is_old { each.old } else { each.new }));
                on_side(*is_old)
                    .or_else(|| on_side(!is_old))
                    .ok_or_else(|| format!("There is no sheet {}.", quoted(name)))?
            }
            _ => from.sheet,
        };
        let sheet = self.sheet(index)?;
        if cell.is_empty() {
            let is_wanted =
                |at: &&GridIndex| first_row.as_ref().is_none_or(|change| sheet.rows.line(at.0).change.name() == change);
            return Ok(self.cursor(
                index,
                sheet.changes.iter().find(is_wanted).copied().unwrap_or_default(),
                from.only_changed,
            ));
        }
        let (row, column) =
            parse_corner(cell).ok_or_else(|| format!("{} is not a cell. Try one like B7.", quoted(cell)))?;
        let [row, column] = [(&sheet.rows, row), (&sheet.columns, column)].map(|(axis, position)| match position {
            Some(old) if *is_old || sheet.new.is_none() => axis.index_of_old(old).unwrap_or(u32::MAX),
            Some(new) => axis.index_of_new(new),
            None => 0,
        });
        // A rule's range can begin past the last cell, so a place outside the sheet leads to its nearest cell.
        let last = |length: u32| length.saturating_sub(1);
        Ok(self.cursor(
            index,
            (row.min(last(sheet.rows.length)), column.min(last(sheet.columns.length))),
            from.only_changed,
        ))
    }
}

/// The row and the column at which a range begins. A whole column has no row, and a whole row no column.
fn parse_corner(range: &str) -> Option<(Option<u32>, Option<u32>)> {
    let corner = range.split(':').next()?.trim().replace('$', "");
    let cell = Address::parse(&corner).map(|at| (Some(at.row), Some(at.column)));
    let column = || column_index(&corner).map(|column| (None, Some(column)));
    cell.or_else(column).or_else(|| Some((Some(corner.parse::<u32>().ok()?.checked_sub(1)?), None)))
}

fn row_index(sheet: &SheetGrid, only_changed: bool, row: u32) -> Option<u32> {
    if only_changed { sheet.changed_rows.get(row as usize).copied() } else { (row < sheet.rows.length).then_some(row) }
}

fn label(sheet: &Sheet) -> String {
    excerpt(&sheet.name, 0, QUOTED_CHARACTERS)
}

fn outline(sheet: &SheetGrid) -> Value {
    json!({
        "name": sheet.shown().map(label), "is_hidden": sheet.shown().is_some_and(|sheet| sheet.is_hidden),
        "change": sheet.change.name(), "rows": sheet.rows.length, "changed_rows": sheet.changed_rows.len(),
        "changes": sheet.changes.len(),
    })
}

fn window(sheet: &SheetGrid, only_changed: bool, rows: Range<u32>, columns: Range<u32>) -> Value {
    let columns = Vec::from_iter((columns.start..columns.end.min(sheet.columns.length)).take(MAX_COLUMNS));
    let [old_header, new_header] = sheet.headers();
    let headings = columns.iter().map(|index| {
        let line = sheet.columns.line(*index);
        let (header, position) =
            if line.change == Change::Removed { (old_header, line.old) } else { (new_header, line.new) };
        let text = header.zip(position).map_or("", |(header, position)| header.cell(position).value.text);
        let heading = excerpt(text, 0, QUOTED_CHARACTERS);
        json!({ "label": position.map(column_letters), "heading": heading, "change": line.change.name() })
    });
    let rows = rows.take(MAX_ROWS).map_while(|row| row_index(sheet, only_changed, row)).map(|row| {
        let line = sheet.rows.line(row);
        let cells = Vec::from_iter(columns.iter().map(|column| sheet.cell((row, *column)).shown()));
        json!({ "number": line.new.or(line.old).map(|row| row + 1), "change": line.change.name(), "cells": cells })
    });
    json!({ "columns": Vec::from_iter(headings), "rows": Vec::from_iter(rows) })
}
