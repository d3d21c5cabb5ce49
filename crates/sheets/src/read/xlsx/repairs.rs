//! Finds what makes Excel offer to repair a workbook: tables that disagree with their cells, and bad sheet names.

use std::collections::HashSet;

use super::strings::unescape;
use crate::{
    model::{Address, Area, CellType, Defect, Part, PartKind, Parts, Sheet},
    wording::{counted, quoted},
};

const MAX_SHEET_NAME_CHARACTERS: usize = 31;

pub fn find(sheets: &[Sheet], parts: &Parts) -> Vec<Defect> {
    let mut names = HashSet::new();
    let tables = parts.of(PartKind::Table).iter().filter_map(|table| {
        let reason = match names.insert(table.label.to_lowercase()) {
            true => why_table_is_wrong(table, sheets.get(table.sheet?)?)?,
            false => "another table has the same name".to_owned(),
        };
        Some(format!("the table {}: {reason}", quoted(&table.label)))
    });
    let has_bad_name = |sheet: &&Sheet| {
        !(1..=MAX_SHEET_NAME_CHARACTERS).contains(&sheet.name.chars().count())
            || sheet.name.contains(['\\', '/', '?', '*', '[', ']', ':'])
    };
    let bad_names = sheets.iter().filter(has_bad_name).map(|sheet| {
        format!(
            "the sheet {}: its name is empty, too long, or has a character that is not allowed",
            quoted(&sheet.name)
        )
    });
    tables.chain(bad_names).map(Defect::Repairable).collect()
}

fn why_table_is_wrong(table: &Part, sheet: &Sheet) -> Option<String> {
    let area = Area::parse(&table.anchor)?;
    let columns = table.content.list("tableColumns");
    if columns.len() != area.width() as usize {
        return Some(format!("it has {}, but covers {area}", counted(columns.len() as u64, "column")));
    }
    if table.content.get("headerRowCount") == "0" {
        return None;
    }
    columns.iter().zip(area.columns()).find_map(|(column, index)| {
        let (name, cell) = (unescape(column.get("name")), sheet.cell(Address { column: index, row: area.first.row }));
        let held = match cell.value.kind {
            CellType::Text if cell.value.text == name => return None,
            CellType::Text => format!("holds {}", quoted(cell.value.text)),
            _ => "holds no text".to_owned(),
        };
        Some(format!("it has a column {}, but the header cell {} {held}", quoted(&name), cell.at))
    })
}
