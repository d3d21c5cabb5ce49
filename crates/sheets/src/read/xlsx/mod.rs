//! Reads an xlsx or xlsm package, and accounts for all of it: what is not a cell becomes a `Part`.
//!
//! | Module | Job |
//! |---|---|
//! | `cells`, `strings`, `styles` | The cells, with their text and their formats |
//! | `normal_form` | Turns other XML into elements, without what carries no meaning |
//! | `links` | Follows relationships to every other file in the package |
//! | `splitting` | Splits elements into parts |
//! | `content_types`, `repairs` | Finds what Excel will refuse, or offer to repair |

mod cells;
pub mod content_types;
mod links;
pub mod normal_form;
mod repairs;
mod splitting;
pub mod strings;
mod styles;

use std::rc::Rc;

use cells::{CellReader, SharedState};
use links::LinkFollower;
pub use normal_form::default_value;
use normal_form::{LINK, TreeBuilder};
use splitting::PartSplitter;
use styles::{FORMAT_LISTS, Styles};

use super::{
    package::{Package, Relationship},
    xml::Node,
};
use crate::{
    error::ReadError,
    limits::MAX_SHEETS,
    model::{Area, CellBudget, Defect, Element, FileFormat, PartKind, Parts, Sheet, Workbook},
};

/// The name of the part that lists the sheets.
pub fn main_part(package: &Package) -> Result<String, ReadError> {
    let link = package.relationships("")?.into_iter().find(|link| link.kind == "officeDocument");
    let name = link.map_or("xl/workbook.xml".to_owned(), |link| link.target);
    if package.has(&name) { Ok(name) } else { Err(ReadError::damaged("it is a zip file with no workbook in it")) }
}

/// An xlsb file has the same relationships and drawings as an xlsx file. Its other parts are binary.
pub fn read_parts_of_xlsb(package: &Package) -> Result<Parts, ReadError> {
    let mut follower = LinkFollower::new(package)?;
    follower.splitter.styles = Styles::new(Rc::default(), &Element::default());
    follower.follow_links("", None)?;
    Ok(follower.splitter.parts)
}

/// `extension` is that of the file's name.
pub fn read(package: &Package, main_part: &str, extension: &str) -> Result<Workbook, ReadError> {
    let mut follower = LinkFollower::new(package)?;
    let root = normal_form::parse(&package.bytes(main_part)?)?;
    let links = package.relationships(main_part)?;
    read_styles(package, &links, &mut follower)?;
    let strings = match claim(&links, "sharedstrings", &mut follower) {
        Some(part) => strings::read_shared_strings(package, part)?,
        None => Vec::new(),
    };
    let is_1904 = root.child("workbookPr").is_some_and(|settings| settings.get("date1904") == "1");
    let mut shared = SharedState { strings: &strings, is_1904, budget: CellBudget::default(), lacks_strings: false };
    let sheets = read_sheets(package, root.list("sheets"), &links, &mut shared, &mut follower)?;

    if !package.relationships("")?.iter().any(|link| link.kind == "officeDocument" && follower.claim(link)) {
        follower.defects.push(Defect::Invalid("no relationship leads to the workbook".to_owned()));
    }
    // The epoch is compared through the dates in the cells.
    let settings =
        root.children.iter().filter(|child| child.name != "sheets").map(|child| child.without(&["date1904"]));
    let settings = Element::new(&root.name, root.attributes.clone(), String::new(), settings.collect());
    let settings = follower.follow_links(main_part, Some(&settings))?;
    follower.splitter.split(&settings, "", PartKind::Other);
    follower.follow_links("", None)?;
    follower.add_unused_files()?;

    let LinkFollower { splitter: PartSplitter { parts, styles, .. }, content_types, mut defects, .. } = follower;
    defects.extend(content_types.extension_mismatch(main_part, extension).map(Defect::Invalid));
    defects.extend(shared.lacks_strings.then(|| Defect::Invalid("the text of some cells is missing".to_owned())));
    if !content_types.fits("_rels/.rels", "relationships") {
        defects.push(Defect::Invalid("its relationships have the wrong content type".to_owned()));
    }
    defects.extend(package.has_duplicates.then(|| Defect::Invalid("two parts have the same name".to_owned())));
    defects.extend(repairs::find(&sheets, &parts));
    let has_placeholder_results = has_placeholder_results(package, main_part, &sheets)?;
    let workbook = Workbook::new(FileFormat::Xlsx, sheets, parts);
    Ok(Workbook { styles: styles.of_cells, is_1904, has_placeholder_results, defects, ..workbook })
}

/// The part that the workbook's link of one kind leads to. The beta of Excel 2007 had a prefix before each kind.
fn claim<'a>(links: &'a [Relationship], kind: &str, follower: &mut LinkFollower) -> Option<&'a str> {
    let link = links.iter().find(|link| link.kind.to_lowercase().ends_with(kind))?;
    follower.claim(link).then_some(&link.target)
}

fn read_styles(package: &Package, links: &[Relationship], follower: &mut LinkFollower) -> Result<(), ReadError> {
    let parse = |part: Option<&str>| normal_form::parse(&package.bytes(part.unwrap_or_default())?);
    let root = parse(claim(links, "styles", follower))?;
    // The theme is not claimed, so that it is also compared as a part. Any defect in it is recorded then.
    let theme = parse(links.iter().find(|link| link.kind == "theme").map(|link| link.target.as_str()));
    let splitter = &mut follower.splitter;
    splitter.styles = Styles::new(root.clone(), &theme.unwrap_or_default());
    splitter.add(PartKind::View, "", "format of unused cells", splitter.styles.of_cell(0).to_element());
    if !root.name.is_empty() {
        splitter.split(&root.without(&FORMAT_LISTS), "", PartKind::Other);
    }
    Ok(())
}

/// `entries` are the `<sheet>` elements of the main part.
fn read_sheets(
    package: &Package,
    entries: &[Rc<Element>],
    links: &[Relationship],
    shared: &mut SharedState,
    follower: &mut LinkFollower,
) -> Result<Vec<Sheet>, ReadError> {
    match entries.len() {
        0 => return Err(ReadError::damaged("it has no sheets")),
        count if count > MAX_SHEETS => return Err(ReadError::TooManySheets),
        _ => {}
    }
    let mut sheets = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        follower.splitter.sheet = Some(index);
        let mut sheet = Sheet::named(&strings::unescape(entry.get("name")), !entry.get("state").is_empty());
        let rest =
            entry.without(if entry.get("state") == "hidden" { &["name", LINK, "state"] } else { &["name", LINK] });
        follower.splitter.add_attributes("sheet", &rest.attributes, "");
        match links.iter().find(|link| link.id == entry.get(LINK)) {
            Some(link) if follower.claim(link) => sheet = read_sheet(package, link, sheet, shared, follower)?,
            // Excel lists the macro modules of an old workbook as sheets that have no part.
            _ if entry.get(LINK).is_empty() => {}
            _ => follower.defects.push(Defect::Invalid("a sheet has no part of its own".to_owned())),
        }
        sheets.push(sheet);
    }
    follower.splitter.sheet = None;
    Ok(sheets)
}

fn read_sheet(
    package: &Package,
    link: &Relationship,
    sheet: Sheet,
    shared: &mut SharedState,
    follower: &mut LinkFollower,
) -> Result<Sheet, ReadError> {
    if PartKind::named(&link.kind) == Some(PartKind::Macros) {
        follower.splitter.add(PartKind::Macros, "", "", Rc::default());
    }
    if !link.kind.to_lowercase().ends_with("sheet") {
        follower.defects.push(Defect::Invalid("a sheet's relationship has the wrong type".to_owned()));
    }
    let mut builder = TreeBuilder::default();
    let mut cells = CellReader::new(sheet, shared, &mut follower.splitter);
    let (mut is_in_cells, mut stated_end) = (false, None);
    package.walk(&link.target, |node| {
        match node {
            Node::Open("sheetData", _) if builder.depth() == 1 => is_in_cells = true,
            Node::Close("sheetData") if is_in_cells => is_in_cells = false,
            _ if is_in_cells => cells.visit(&node)?,
            _ => builder.visit(&node)?,
        }
        match node {
            Node::Open("col", tag) => cells.set_column_style(tag),
            Node::Open("dimension", tag) => stated_end = Area::parse(&tag.text("ref")).map(|area| area.last),
            _ => {}
        }
        Ok(())
    })?;
    let mut sheet = cells.finish()?;
    sheet.stated_end = stated_end;
    let root = follower.follow_links(&link.target, builder.finished.last())?;
    let splitter = &mut follower.splitter;
    let earlier_merges = splitter.parts.of(PartKind::Merge).len();
    splitter.split(&root, "", PartKind::Other);
    for area in
        splitter.parts.of(PartKind::Merge)[earlier_merges..].iter().filter_map(|merge| Area::parse(&merge.anchor))
    {
        give_merged_range_one_style(&mut sheet, area, &mut splitter.styles);
    }
    Ok(sheet)
}

/// A merged range shows the style of its first cell, within one outline. Programs store that in different cells.
fn give_merged_range_one_style(sheet: &mut Sheet, area: Area, styles: &mut Styles) {
    let [first, last] = [area.first, area.last].map(|at| sheet.style(at));
    let Sheet { blanks, styles_under_merges, .. } = sheet;
    styles_under_merges.insert(area.first, first);
    if area.size() > blanks.len() as u64 {
        styles_under_merges.extend(blanks.extract_if(|at, _| area.contains(*at)));
    } else {
        styles_under_merges.extend(area.addresses().filter_map(|at| blanks.remove_entry(&at)));
    }
    sheet.set_style(area.first, styles.with_outline(first, last));
}

/// XlsxWriter, which pandas uses, stores 0 for every formula and asks Excel to calculate when it opens the file.
fn has_placeholder_results(package: &Package, main_part: &str, sheets: &[Sheet]) -> Result<bool, ReadError> {
    let mut asks_to_calculate = false;
    package.walk(main_part, |node| {
        asks_to_calculate |= matches!(node, Node::Open("calcPr", tag) if tag.is("fullCalcOnLoad", "1"));
        Ok(())
    })?;
    let with_formulas = sheets.iter().filter(|sheet| sheet.has_formulas);
    let mut formulas = with_formulas.flat_map(Sheet::cells).filter(|cell| !cell.formula.is_empty());
    Ok(asks_to_calculate && formulas.all(|cell| matches!(cell.value.text, "" | "0" | "00:00:00")))
}
