//! Reads an xlsx or xlsm package, and accounts for all of it: what is not a cell becomes a `Part`.
//!
//! | Module | Job |
//! |---|---|
//! | `sheet_parts` | Reads the sheets' XML, side by side |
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
mod sheet_parts;
mod splitting;
pub mod strings;
mod styles;

use std::sync::Arc;

use links::LinkFollower;
use normal_form::LINK;
pub use normal_form::default_value;
pub use sheet_parts::CommonSheets;
use sheet_parts::{Context, SheetPart};
use splitting::PartSplitter;
use styles::{FORMAT_LISTS, Styles};

use super::{
    package::{Package, Relationship},
    xml::Node,
};
use crate::{
    error::ReadError,
    limits::MAX_SHEETS,
    model::{Area, Defect, Element, FileFormat, PartKind, Parts, Sheet, Workbook},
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
    follower.splitter.styles = Styles::new(Arc::default(), &Element::default()).into();
    follower.follow_links("", None)?;
    Ok(follower.splitter.parts)
}

/// `extension` is that of the file's name.
pub fn read(package: &Package, main_part: &str, extension: &str, common: &CommonSheets) -> Result<Workbook, ReadError> {
    let mut follower = LinkFollower::new(package)?;
    let root = normal_form::parse(&package.bytes(main_part)?)?;
    let links = package.relationships(main_part)?;
    let [styles_part, theme_part] = read_styles(package, &links, &mut follower)?;
    let strings_part = claim(&links, "sharedstrings", &mut follower);
    let sources = [strings_part, styles_part, theme_part];
    let strings = strings_part.map(|part| strings::read_shared_strings(package, part)).transpose()?.unwrap_or_default();
    let is_1904 = root.child("workbookPr").is_some_and(|settings| settings.get("date1904") == "1");
    let context = Context { package, strings: &strings, styles: follower.splitter.styles.clone(), is_1904, sources };
    let (sheets, lacks_strings) = read_sheets(context, root.list("sheets"), &links, common, &mut follower)?;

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
    defects.extend(lacks_strings.then(|| Defect::Invalid("the text of some cells is missing".to_owned())));
    if !content_types.fits("_rels/.rels", "relationships") {
        defects.push(Defect::Invalid("its relationships have the wrong content type".to_owned()));
    }
    defects.extend(package.has_duplicates.then(|| Defect::Invalid("two parts have the same name".to_owned())));
    defects.extend(repairs::find(&sheets, &parts));
    let has_placeholder_results = has_placeholder_results(package, main_part, &sheets)?;
    let workbook = Workbook::new(FileFormat::Xlsx, sheets, parts);
    Ok(Workbook {
        styles: Arc::unwrap_or_clone(styles).of_cells,
        is_1904,
        has_placeholder_results,
        defects,
        ..workbook
    })
}

/// The part that the workbook's link of one kind leads to. The beta of Excel 2007 had a prefix before each kind.
fn claim<'a>(links: &'a [Relationship], kind: &str, follower: &mut LinkFollower) -> Option<&'a str> {
    let link = links.iter().find(|link| link.kind.to_lowercase().ends_with(kind))?;
    follower.claim(link).then_some(&link.target)
}

/// Returns the names of the parts for the styles and for the theme.
fn read_styles<'a>(
    package: &Package,
    links: &'a [Relationship],
    follower: &mut LinkFollower,
) -> Result<[Option<&'a str>; 2], ReadError> {
    let parse = |part: Option<&str>| normal_form::parse(&package.bytes(part.unwrap_or_default())?);
    // The theme is not claimed, so that it is also compared as a part. Any defect in it is recorded then.
    let theme_part = links.iter().find(|link| link.kind == "theme").map(|link| link.target.as_str());
    let styles_part = claim(links, "styles", follower);
    let (root, theme) = (parse(styles_part)?, parse(theme_part));
    let splitter = &mut follower.splitter;
    splitter.styles = Styles::new(root.clone(), &theme.unwrap_or_default()).into();
    splitter.add(PartKind::View, "", "format of unused cells", splitter.styles.of_cell(0).to_element());
    if !root.name.is_empty() {
        splitter.split(&root.without(&FORMAT_LISTS), "", PartKind::Other);
    }
    Ok([styles_part, theme_part])
}

/// `entries` are the `<sheet>` elements of the main part. Also returns whether a cell names a string that is missing.
fn read_sheets(
    context: Context,
    entries: &[Arc<Element>],
    links: &[Relationship],
    common: &CommonSheets,
    follower: &mut LinkFollower,
) -> Result<(Vec<Sheet>, bool), ReadError> {
    match entries.len() {
        0 => return Err(ReadError::damaged("it has no sheets")),
        count if count > MAX_SHEETS => return Err(ReadError::TooManySheets),
        _ => {}
    }
    let claim =
        |entry: &Arc<Element>| links.iter().find(|link| link.id == entry.get(LINK)).filter(|link| follower.claim(link));
    let claimed = Vec::from_iter(entries.iter().map(claim));
    let names = Vec::from_iter(claimed.iter().flatten().map(|link| link.target.as_str()));
    let parts = sheet_parts::read_all(&context, &names, common)?;
    let lacks_strings = parts.iter().any(|part| part.lacks_strings);
    let (mut parts, mut sheets) = (parts.into_iter(), Vec::new());
    for (index, (entry, link)) in entries.iter().zip(claimed).enumerate() {
        follower.splitter.sheet = Some(index);
        let mut sheet = Sheet::default();
        let rest =
            entry.without(if entry.get("state") == "hidden" { &["name", LINK, "state"] } else { &["name", LINK] });
        follower.splitter.add_attributes("sheet", &rest.attributes, "");
        match link.and_then(|link| Some((link, parts.next()?))) {
            Some((link, part)) => sheet = add_sheet(link, part, follower)?,
            // Excel lists the macro modules of an old workbook as sheets that have no part.
            _ if entry.get(LINK).is_empty() => {}
            _ => follower.defects.push(Defect::Invalid("a sheet has no part of its own".to_owned())),
        }
        (sheet.name, sheet.is_hidden) = (strings::unescape(entry.get("name")).into(), !entry.get("state").is_empty());
        sheets.push(sheet);
    }
    follower.splitter.sheet = None;
    Ok((sheets, lacks_strings))
}

/// Adds the sheet's parts to the workbook's, with those that it links to.
fn add_sheet(
    link: &Relationship,
    SheetPart { mut sheet, parts, root, .. }: SheetPart,
    follower: &mut LinkFollower,
) -> Result<Sheet, ReadError> {
    if PartKind::named(&link.kind) == Some(PartKind::Macros) {
        follower.splitter.add(PartKind::Macros, "", "", Arc::default());
    }
    if !link.kind.to_lowercase().ends_with("sheet") {
        follower.defects.push(Defect::Invalid("a sheet's relationship has the wrong type".to_owned()));
    }
    follower.splitter.parts.add_all(follower.splitter.sheet, parts);
    let root = follower.follow_links(&link.target, root.as_ref())?;
    let splitter = &mut follower.splitter;
    let earlier_merges = splitter.parts.of(PartKind::Merge).len();
    splitter.split(&root, "", PartKind::Other);
    for area in
        splitter.parts.of(PartKind::Merge)[earlier_merges..].iter().filter_map(|merge| Area::parse(&merge.anchor))
    {
        give_merged_range_one_style(&mut sheet, area, Arc::make_mut(&mut splitter.styles));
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
