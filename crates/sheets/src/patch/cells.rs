//! Writes the rows and cells of a sheet. A row or a cell that needs no change is copied as it is.
//!
//! New text is written into its cell, so that the shared strings need not change.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use super::{
    columns::patch_columns,
    xml::{Node, Slice},
};
use crate::{
    error::{MergeError, ReadError},
    formula::SheetMove,
    model::{Address, Area, Element, LAST_COLUMN, LAST_ROW, Sheet, StoredValue, format_number},
    read::xlsx::strings::escape,
};

const ORDER: &str = "f v is extLst";

/// By row or column: the attributes to set, or to remove.
pub type LineEdits = BTreeMap<u32, Vec<(&'static str, Option<String>)>>;

/// The cells of a merged sheet, and how they differ from the original's.
#[derive(Default)]
pub struct SheetCells {
    /// What the sheet is to hold. Its formulas have no results.
    pub expected: Sheet,
    /// By row and column.
    pub patches: BTreeMap<(u32, u32), CellPatch>,
    pub rows: LineEdits,
    pub columns: LineEdits,
}

#[derive(Default)]
pub struct CellPatch {
    pub content: Content,
    pub style: Option<u32>,
    /// The result to store for a formula, if it is not the one that the cell has.
    pub result: Option<StoredValue<'static>>,
}

#[derive(Default)]
pub enum Content {
    #[default]
    Kept,
    /// The formula is the original's, with its references moved.
    Moved,
    /// The script's. For text with mixed formatting, this holds the runs.
    Written(Option<Arc<Element>>),
}

impl SheetCells {
    pub fn patch(&mut self, at: Address) -> &mut CellPatch {
        self.patches.entry((at.row, at.column)).or_default()
    }

    /// Whether the script wrote what a cell holds.
    pub fn is_written(&self, at: Address) -> bool {
        self.patches.get(&(at.row, at.column)).is_some_and(|patch| matches!(patch.content, Content::Written(_)))
    }

    pub fn is_untouched(&self) -> bool {
        self.patches.is_empty() && self.rows.is_empty() && self.columns.is_empty()
    }

    /// Puts the cells into the sheet's `root`. `rows` is the XML of the original's rows, and `moves` says where they go.
    pub fn write(&self, root: &mut Node, rows: String, moves: &SheetMove) -> Result<(), MergeError> {
        patch_columns(root, &moves.columns, &self.columns);
        self.update_dimension(root, moves)?;
        let Some(data) = root.child_mut("sheetData") else { return Ok(()) };
        if self.patches.is_empty() && self.rows.is_empty() && moves.is_in_place() {
            data.set_inner_xml(rows);
            return Ok(());
        }
        let old_rows = numbered(&rows, "row", |number| number.parse::<u32>().ok()?.checked_sub(1))?;
        let xml = String::with_capacity(rows.len() + rows.len() / 8);
        let mut writer = RowWriter { cells: self, moves, parent: data.shallow(), intact_groups: HashSet::new(), xml };
        writer.find_intact_groups(&old_rows)?;
        let moved = old_rows.keys().flat_map(|&row| [moves.rows.destination(row), moves.rows.slots.get(row)]).flatten();
        let edited = self.patches.keys().map(|(row, _)| row).chain(self.rows.keys()).copied();
        for row in BTreeSet::from_iter(moved.chain(edited)).into_iter().take_while(|row| *row <= LAST_ROW) {
            writer.write_row(row, &old_rows)?;
        }
        data.set_inner_xml(writer.xml);
        Ok(())
    }

    fn update_dimension(&self, root: &mut Node, moves: &SheetMove) -> Result<(), MergeError> {
        if self.expected.height > LAST_ROW + 1 || self.expected.width > LAST_COLUMN + 1 {
            return Err(MergeError::Unsupported("cells would be pushed off the sheet"));
        }
        let Some(dimension) = root.child_mut("dimension") else { return Ok(()) };
        let old = Area::parse(&dimension.get("ref"));
        let patched = self.patches.keys().map(|&(row, column)| Area::from(Address { column, row }));
        let new = old.and_then(|old| moves.area(old)).into_iter().chain(patched).reduce(Area::union);
        if new != old {
            dimension.set("ref", new.unwrap_or(Address { column: 0, row: 0 }.into()));
        }
        Ok(())
    }
}

/// The rows or cells in some XML, by their position. One that does not give its position follows the one before it.
fn numbered<'a>(
    xml: &'a str,
    name: &str,
    parse: fn(&str) -> Option<u32>,
) -> Result<BTreeMap<u32, Slice<'a>>, MergeError> {
    let mut next = 0;
    let mut all = Vec::new();
    for slice in Slice::all(xml)? {
        // Anything else, such as a row's extensions, comes last.
        let position =
            if slice.is(name) { slice.get("r").and_then(|text| parse(&text)).unwrap_or(next) } else { u32::MAX };
        next = position.saturating_add(1);
        all.push((position, slice));
    }
    let count = all.len();
    let by_position = BTreeMap::from_iter(all);
    if by_position.len() < count {
        return Err(MergeError::Unsupported("the original lists a row or a cell twice"));
    }
    Ok(by_position)
}

fn cells_of<'a>(row: &Slice<'a>) -> Result<BTreeMap<u32, Slice<'a>>, MergeError> {
    numbered(row.inner, "c", |address| Some(Address::parse(address)?.column))
}

struct RowWriter<'a> {
    cells: &'a SheetCells,
    moves: &'a SheetMove,
    /// New elements get its namespace.
    parent: Node,
    /// The shared formulas whose text stays as it is, in the same cell. The others are written out in each cell.
    intact_groups: HashSet<String>,
    xml: String,
}

impl RowWriter<'_> {
    fn is_formula_intact(&self, old: Address) -> bool {
        let patch = self.cells.patches.get(&(old.row, old.column));
        self.moves.destination(old) == Some(old) && patch.is_none_or(|patch| matches!(patch.content, Content::Kept))
    }

    fn find_intact_groups(&mut self, rows: &BTreeMap<u32, Slice>) -> Result<(), MergeError> {
        for (&row, slice) in rows.iter().filter(|(_, row)| row.inner.contains("ref=")) {
            for (column, cell) in cells_of(slice)?.into_iter().filter(|(_, cell)| cell.inner.contains("ref=")) {
                let cell = Node::parse(cell.xml)?;
                let formula =
                    cell.child("f").filter(|formula| formula.get("t") == "shared" && !formula.text().is_empty());
                let formula = formula.filter(|_| self.is_formula_intact(Address { column, row }));
                self.intact_groups.extend(formula.map(|formula| formula.get("si").into_owned()));
            }
        }
        Ok(())
    }

    fn write_row(&mut self, row: u32, old_rows: &BTreeMap<u32, Slice>) -> Result<(), MergeError> {
        let origin = self.moves.rows.origin(row);
        let content = origin.and_then(|origin| old_rows.get(&origin));
        // In a sort, a row's height and state stay in place.
        let place = self.moves.rows.slot_origins.get(row).and_then(|place| old_rows.get(&place));
        let (patches, edits) = (self.cells.patches.range((row, 0)..=(row, u32::MAX)), self.cells.rows.get(&row));
        let is_in_place =
            origin == Some(row) && self.moves.rows.slots.get(row) == origin && self.moves.columns.is_identity();
        if let Some(slice) =
            content.filter(|slice| is_in_place && slice.get("r").is_some() && !slice.inner.contains("si="))
            && edits.is_none()
            && patches.clone().next().is_none()
        {
            self.xml.push_str(slice.xml);
            return Ok(());
        }
        let mut old_cells = content.map(cells_of).transpose()?.unwrap_or_default();
        let extensions = old_cells.remove(&u32::MAX);
        let mut columns = BTreeMap::from_iter(patches.map(|(&(_, column), _)| (column, None)));
        columns.extend(
            old_cells.iter().filter_map(|(&old, cell)| Some((self.moves.columns.destination(old)?, Some((old, cell))))),
        );

        let mut element = place.map_or(Ok(self.parent.create("row")), |place| Node::of_tag(&place.tag))?;
        element.set("r", row + 1);
        if origin != self.moves.rows.slot_origins.get(row)
            || !self.moves.columns.is_identity()
            || columns.len() > old_cells.len()
        {
            element.unset("spans");
        }
        edits.into_iter().flatten().for_each(|(name, value)| element.assign(name, value.as_ref()));
        element.write_tag(&mut self.xml);
        self.xml.push('>');
        let has_new_cells = columns.len() > old_cells.len();
        for (&column, old) in columns.range(..=LAST_COLUMN) {
            let at = Address { column, row };
            let patch = self.cells.patches.get(&(row, column));
            let old = old.zip(origin).map(|((column, cell), row)| (Address { column, row }, cell));
            let needs_address = !is_in_place || has_new_cells;
            match old {
                Some((_, cell)) if !needs_address && patch.is_none() && !cell.inner.contains("si=") => {
                    self.xml.push_str(cell.xml)
                }
                _ => self.cell(at, old, needs_address)?.write(&mut self.xml),
            }
        }
        self.xml.extend([extensions.map_or("", |slice| slice.xml), "</", &element.name, ">"]);
        Ok(())
    }

    fn cell(&self, at: Address, old: Option<(Address, &Slice)>, needs_address: bool) -> Result<Node, ReadError> {
        let mut cell = old.map_or(Ok(self.parent.create("c")), |(_, slice)| Node::parse(slice.xml))?;
        if needs_address {
            cell.set("r", at);
        }
        let (sheet, patch) = (&self.cells.expected, self.cells.patches.get(&(at.row, at.column)));
        let expected = sheet.cell(at);
        let array = sheet.array_cells.get(&at).copied().flatten();
        if let Some(Content::Written(runs)) = patch.map(|patch| &patch.content) {
            ["f", "v", "is"].into_iter().for_each(|name| cell.remove(name));
            ["t", "cm", "vm"].into_iter().for_each(|name| cell.unset(name));
            match sheet.own_formula(&expected) {
                "" => set_constant(&mut cell, &sheet.stored_value(&expected), runs.as_deref()),
                text => {
                    let formula = cell.insert(cell.create("f").with_text(text), ORDER);
                    formula.assign("t", array.map(|_| "array"));
                    formula.assign("ref", array);
                }
            }
        } else if let Some(((old, _), formula)) = old.zip(cell.child_mut("f")) {
            let is_intact = self.is_formula_intact(old);
            match &*formula.get("t") {
                "shared" if is_intact && self.intact_groups.contains(&*formula.get("si")) => {}
                "shared" => {
                    ["t", "si", "ref"].into_iter().for_each(|name| formula.unset(name));
                    formula.set_text(expected.formula);
                }
                "dataTable" => {
                    for name in ["r1", "r2"] {
                        formula.assign(name, formula.attribute(name).map(|input| self.moves.ranges(&input)));
                    }
                }
                _ if is_intact || sheet.is_filled(&expected) => {}
                _ => formula.set_text(expected.formula),
            }
            array
                .filter(|area| Area::parse(&formula.get("ref")) != Some(*area))
                .into_iter()
                .for_each(|area| formula.set("ref", area));
        }
        if let Some(style) = patch.and_then(|patch| patch.style) {
            cell.set("s", style);
        }
        if let Some(result) = patch.and_then(|patch| patch.result.as_ref()) {
            cell.unset("vm");
            set_result(&mut cell, result);
        }
        Ok(cell)
    }
}

fn set_result(cell: &mut Node, value: &StoredValue) {
    let (kind, text) = match value {
        StoredValue::Empty => (None, None),
        StoredValue::Number(number) => {
            (cell.attribute("t").filter(|kind| kind == "n").map(|_| "n"), Some(format_number(*number)))
        }
        StoredValue::Text(text) => (Some("str"), Some(escape(text).into_owned())),
        StoredValue::Boolean(value) => (Some("b"), Some(u8::from(*value).to_string())),
        StoredValue::Error(error) => (Some("e"), Some(error.to_string())),
    };
    cell.assign("t", kind);
    cell.remove("is");
    match text {
        Some(text) => cell.ensure("v", ORDER).set_text(&text),
        None => cell.remove("v"),
    }
}

fn set_constant(cell: &mut Node, value: &StoredValue, runs: Option<&Element>) {
    let StoredValue::Text(text) = value else { return set_result(cell, value) };
    let mut string = cell.create("is");
    match runs {
        Some(runs) => string.children.extend(runs.children.iter().map(|run| node_of(cell, run))),
        None => string.children.push(text_node(cell, &escape(text))),
    }
    cell.set("t", "inlineStr");
    cell.insert(string, ORDER);
}

fn text_node(parent: &Node, text: &str) -> Node {
    let node = parent.create("t").with_text(text);
    if text.trim() == text && !text.contains('\n') { node } else { node.with("xml:space", "preserve") }
}

/// Writes an element that is in normal form, which has no alpha channel in its colours.
fn node_of(parent: &Node, element: &Element) -> Node {
    if element.name == "t" {
        return text_node(parent, &element.text);
    }
    let mut node = parent.create(&element.name);
    for (name, value) in &element.attributes {
        node.set(name, if name == "rgb" { format!("FF{value}") } else { value.clone() });
    }
    node.children.extend(element.children.iter().map(|child| node_of(parent, child)));
    node
}
