//! Moves the references in any XML of a workbook: ranges, formulas, and the places of drawn objects.

use super::xml::Node;
use crate::{
    align::Mapping,
    formula::{Moves, SheetMove, references, shifted},
    model::{Address, Area, LAST_COLUMN, LAST_ROW},
};

/// The elements whose text is a formula, and the attributes whose value is one.
const FORMULA_ELEMENTS: &str =
    "f formula formula1 formula2 calculatedColumnFormula totalsRowFormula FmlaLink FmlaRange";
const FORMULA_ATTRIBUTES: &str = "fmlaLink fmlaRange fmlaGroup fmlaTxbx textlink linkedCell listFillRange location";
/// The lists that must not be empty.
const LISTS: &str = "mergeCells dataValidations hyperlinks conditionalFormattings sparklines sparklineGroups ext extLst \
    ignoredErrors protectedRanges sortState scenario scenarios cellWatches rowBreaks colBreaks dataRefs";

fn is_among(name: &str, names: &str) -> bool {
    names.split(' ').any(|other| other == name)
}

pub struct Mover<'a> {
    moves: &'a Moves,
    /// The sheet that the XML belongs to.
    home: Option<usize>,
    /// How many references have changed.
    pub count: u64,
}

impl<'a> Mover<'a> {
    pub fn new(moves: &'a Moves, home: Option<usize>) -> Self {
        Self { moves, home, count: 0 }
    }

    /// A moved copy. `None` if the element's cells were removed.
    pub fn copy(&mut self, node: &Node) -> Option<Node> {
        let mut copy = node.clone();
        self.apply(&mut copy).then_some(copy)
    }

    /// Moves all that is in an element. Returns false if the element must go, because its cells were removed.
    pub fn apply(&mut self, node: &mut Node) -> bool {
        if self.moves.is_empty() {
            return true;
        }
        let sheet = self.home.map(|home| &self.moves.sheets[home]).filter(|sheet| !sheet.is_in_place());
        if !sheet.is_none_or(|sheet| self.move_place(node, sheet)) {
            return false;
        }
        self.move_formulas(node);
        let length = node.children.len();
        node.children.retain_mut(|child| self.apply(child));
        if node.children.len() == length {
            return true;
        }
        node.recount();
        match node.local_name() {
            "sparklineGroup" => node.child("sparklines").is_some(),
            "shape" => node.child("ClientData").is_some(),
            name => !(node.children.is_empty() && is_among(name, LISTS)),
        }
    }

    fn set(&mut self, node: &mut Node, attribute: &str, value: &str) {
        if node.get(attribute) != value {
            self.count += 1;
            node.set(attribute, value);
        }
    }

    fn set_text(&mut self, node: &mut Node, text: &str) {
        self.count += u64::from(node.text() != text);
        node.set_text(text);
    }

    fn move_formulas(&mut self, node: &mut Node) {
        if is_among(node.local_name(), FORMULA_ELEMENTS) {
            let moved = self.moves.formula(&node.text(), self.home).into_owned();
            self.set_text(node, &moved);
        }
        let holds_formula = |name: &&str| is_among(name, FORMULA_ATTRIBUTES) || (*name == "val" && node.is("cfvo"));
        for name in Vec::from_iter(node.attribute_names().filter(holds_formula).map(str::to_owned)) {
            let moved = self.moves.formula(&node.get(&name), self.home).into_owned();
            self.set(node, &name, &moved);
        }
        // The source of a pivot table. If its cells are gone, Excel says so when the table is refreshed.
        if let Some(sheet) = self.moves.sheet_named(&node.get("sheet")).filter(|_| names_source(node)) {
            if let Some(area) = Area::parse(&node.get("ref")).and_then(|area| sheet.area(area)) {
                self.set(node, "ref", &area.to_string());
            }
            self.set(node, "sheet", sheet.new_name.as_ref().unwrap_or(&sheet.old_name));
        }
    }

    /// Moves an element to where its cells went. Returns false if they were removed.
    fn move_place(&mut self, node: &mut Node, sheet: &SheetMove) -> bool {
        match node.local_name() {
            "dimension" | "selection" => return true,
            _ if names_source(node) && node.attribute("sheet").is_some() => return true,
            "pane" => move_frozen_panes(node, sheet),
            "rowBreaks" => move_breaks(node, &sheet.rows),
            "colBreaks" => move_breaks(node, &sheet.columns),
            "autoFilter" => move_filter_columns(node, sheet),
            "ClientData" => return move_legacy_shape(node, sheet),
            _ if node.child("from").is_some() => self.count += u64::from(move_markers(node, sheet)),
            _ => {}
        }
        let in_child = node.child("sqref").map(|ranges| ranges.text().into_owned());
        let attribute = ["sqref", "ref", "r"].into_iter().find(|name| node.attribute(name).is_some());
        let Some(ranges) = in_child.clone().or(attribute.map(|name| node.get(name).into_owned())) else { return true };
        if references(&ranges).next().is_none() {
            return true;
        }
        // These belong to a cell's content, and so go with it in a sort.
        let is_content = matches!(node.local_name(), "comment" | "threadedComment" | "hyperlink");
        let moved = match Address::parse(&ranges).filter(|_| is_content) {
            Some(at) => sheet.destination(at).map(|at| at.to_string()).unwrap_or_default(),
            None => sheet.ranges(&ranges),
        };
        if matches!(node.local_name(), "conditionalFormatting" | "dataValidation") {
            rebase_rule(node, [&ranges, &moved], sheet);
        }
        match (node.child_mut("sqref"), attribute) {
            (Some(child), _) => self.set_text(child, &moved),
            (_, name) => self.set(node, name.unwrap_or_default(), &moved),
        }
        !(moved.is_empty() || (node.is("mergeCell") && Area::parse(&moved).is_some_and(|area| area.size() == 1)))
    }
}

/// Whether an element's `sheet` and `ref` name some cells of this workbook.
fn names_source(node: &Node) -> bool {
    matches!(node.local_name(), "worksheetSource" | "rangeSet" | "dataRef") && node.link().is_empty()
}

/// The new place of a position, or else of the next one that survives.
fn nearest(mapping: &Mapping, position: u32) -> u32 {
    mapping.slots.span(&(position..=u32::MAX - 1)).map_or(position, |span| *span.start())
}

/// The new place of the edge that follows the first `count` rows or columns.
fn edge(mapping: &Mapping, count: u32) -> u32 {
    count.checked_sub(1).and_then(|last| mapping.slots.span(&(0..=last))).map_or(0, |span| span.end() + 1)
}

/// A rule's formulas are written for the top left cell of its ranges. If that cell is gone, they are copied to the one
/// that takes its place.
fn rebase_rule(rule: &mut Node, ranges: [&str; 2], sheet: &SheetMove) {
    let [old, new] =
        ranges.map(|ranges| references(ranges).map(|range| range.area()).reduce(Area::union).map(|area| area.first));
    let origin = new.and_then(|new| {
        Some(Address { column: sheet.columns.origin(new.column)?, row: sheet.rows.slot_origins.get(new.row)? })
    });
    if let Some((old, origin)) = old.zip(origin).filter(|(old, origin)| old != origin) {
        rule.visit_mut(&mut |node| {
            if is_among(node.local_name(), FORMULA_ELEMENTS) {
                node.set_text(&shifted(&node.text(), old, origin));
            }
        });
    }
}

fn move_frozen_panes(pane: &mut Node, sheet: &SheetMove) {
    let Some(mut corner) = Address::parse(&pane.get("topLeftCell")).filter(|_| pane.get("state").starts_with("frozen"))
    else {
        return;
    };
    for (name, mapping, first) in
        [("xSplit", &sheet.columns, &mut corner.column), ("ySplit", &sheet.rows, &mut corner.row)]
    {
        if let Some(count) = pane.number(name).filter(|count| *count > 0) {
            let moved = edge(mapping, count).max(1);
            *first = moved + first.saturating_sub(count);
            pane.set(name, moved);
        }
    }
    pane.set("topLeftCell", corner);
}

fn move_breaks(breaks: &mut Node, mapping: &Mapping) {
    for page_break in &mut breaks.children {
        page_break.assign("id", page_break.number("id").map(|first_of_page| nearest(mapping, first_of_page)));
    }
}

/// A filter numbers its columns from the left edge of its range.
fn move_filter_columns(filter: &mut Node, sheet: &SheetMove) {
    let Some((old, new)) = Area::parse(&filter.get("ref")).and_then(|old| Some((old, sheet.area(old)?))) else {
        return;
    };
    filter.children.retain_mut(|column| {
        let Some(offset) = column.number("colId") else { return true };
        let moved = sheet.columns.destination(old.first.column.saturating_add(offset));
        moved
            .filter(|moved| new.columns().contains(moved))
            .map(|moved| column.set("colId", moved - new.first.column))
            .is_some()
    });
}

/// Moves the corners of a drawn object or a control. Returns whether one moved.
fn move_markers(anchor: &mut Node, sheet: &SheetMove) -> bool {
    let before = anchor.children.iter().take(2).cloned().collect::<Vec<_>>();
    let mode = anchor.get("editAs").into_owned();
    for (name, mapping, last) in [("row", &sheet.rows, LAST_ROW), ("col", &sheet.columns, LAST_COLUMN)] {
        let [from, to] =
            ["from", "to"].map(|corner| anchor.child(corner)?.child(name)?.text().trim().parse::<u32>().ok());
        let Some(from) = from.filter(|_| mode != "absolute") else { continue };
        // An object inside one row or column goes wherever that goes.
        let start = mapping.destination(from).filter(|_| to == Some(from)).unwrap_or_else(|| nearest(mapping, from));
        let keeps_size = mode == "oneCell" || to == Some(from);
        let end =
            to.map(|to| if keeps_size { start.saturating_add(to.saturating_sub(from)) } else { nearest(mapping, to) });
        for (corner, position) in [("from", Some(start)), ("to", end)] {
            if let Some((marker, position)) =
                anchor.child_mut(corner).and_then(|corner| corner.child_mut(name)).zip(position)
            {
                marker.set_text(&position.min(last).to_string());
            }
        }
    }
    !anchor.children.starts_with(&before)
}

/// The cell that a VML shape is the comment of. `data` is the shape's `ClientData`.
pub fn commented_cell(data: &Node) -> Option<Address> {
    let number = |name| data.child(name)?.text().trim().parse().ok();
    Some(Address { column: number("Column")?, row: number("Row")? }).filter(|_| data.get("ObjectType") == "Note")
}

/// Moves a comment's box or a form control. Returns false if the comment's cell was removed.
fn move_legacy_shape(data: &mut Node, sheet: &SheetMove) -> bool {
    let cell = commented_cell(data);
    let moved = cell.and_then(|cell| sheet.destination(cell));
    if let Some(anchor) = data.child_mut("Anchor") {
        // Left, top, right and bottom, each followed by an offset.
        let numbers = Vec::from_iter(anchor.text().split(',').filter_map(|number| number.trim().parse::<u32>().ok()));
        let shift = |(index, &number): (usize, &u32)| match (index % 4, cell.zip(moved)) {
            (0, Some((old, new))) => number.saturating_add(new.column).saturating_sub(old.column),
            (2, Some((old, new))) => number.saturating_add(new.row).saturating_sub(old.row),
            (0, None) => nearest(&sheet.columns, number),
            (2, None) => nearest(&sheet.rows, number),
            _ => number,
        };
        let shifted = Vec::from_iter(numbers.iter().enumerate().map(shift));
        if shifted != numbers {
            anchor.set_text(&Vec::from_iter(shifted.iter().map(u32::to_string)).join(", "));
        }
    }
    for (name, position) in moved.into_iter().flat_map(|moved| [("Row", moved.row), ("Column", moved.column)]) {
        data.child_mut(name).into_iter().for_each(|node| node.set_text(&position.to_string()));
    }
    cell.is_none() || moved.is_some()
}
