//! Scans an xlsx or xlsb package for what calamine does not report: its parts, each cell's style, and the spaces that
//! calamine trims from strings.

use std::collections::{HashMap, HashSet};

use super::{
    package::{Package, Relationship},
    xml::{Element, Node},
};
use crate::{
    error::ReadError,
    model::{PartContent, PartKind, Parts},
};

#[derive(Default)]
pub struct PackageScan {
    /// True for xlsb.
    pub is_binary: bool,
    pub parts: Parts,
    /// The part that holds each sheet, by the sheet's name.
    sheet_parts: HashMap<String, String>,
    /// The shared strings that calamine would trim, by index.
    untrimmed: HashMap<usize, String>,
    /// The indexes of the shared strings that have mixed formatting.
    rich_strings: HashSet<usize>,
}

/// Each cell's style, and the text of the cells that calamine would trim. Both are indexed by the cell's position in
/// the sheet's XML.
#[derive(Default)]
pub struct ScannedCells {
    pub styles: Vec<u16>,
    pub untrimmed: HashMap<usize, String>,
}

/// What a scan found out about one string.
struct ScannedString {
    /// The full text, if calamine would trim it.
    untrimmed: Option<String>,
    has_mixed_formatting: bool,
}

/// Reads one string at a time from a stream of nodes: a shared string `<si>`, or an inline string `<is>`.
#[derive(Default)]
struct StringScanner {
    text: String,
    /// Inside a `<t>` element whose surrounding spaces calamine would trim.
    is_in_bare_text: bool,
    runs: u32,
    is_phonetic: bool,
}

impl StringScanner {
    /// Takes the next node, and returns the result when a string ends.
    ///
    /// Trimmed strings matter because openpyxl, when lxml is not installed, writes a cell of spaces without
    /// `xml:space="preserve"` and yet reads the spaces back.
    fn visit(&mut self, node: &Node) -> Option<ScannedString> {
        match node {
            Node::Open("r", _) => self.runs += 1,
            Node::Open("rPh", _) => self.is_phonetic = true,
            Node::Open("t", element) => {
                self.is_in_bare_text = self.runs == 0 && !self.is_phonetic && !element.is("space", "preserve");
            }
            Node::Text(text) if self.is_in_bare_text => self.text.push_str(text),
            Node::Close("t") => self.is_in_bare_text = false,
            Node::Close("si" | "is") => {
                let Self { text, runs, .. } = std::mem::take(self);
                let untrimmed = (text.trim_ascii().len() < text.len()).then_some(text);
                return Some(ScannedString { untrimmed, has_mixed_formatting: runs > 1 });
            }
            _ => {}
        }
        None
    }
}

impl PackageScan {
    /// Scans everything but the sheets' own XML, which `scan_sheet` does.
    pub fn of(package: &mut Package) -> Result<Self, ReadError> {
        let root = package.relationships("")?.into_iter().find(|link| link.kind == "officeDocument");
        let workbook = root.map_or("xl/workbook.xml".to_owned(), |link| link.target);
        if !package.has(&workbook) {
            return Err(ReadError::damaged("it is a zip file with no workbook in it"));
        }
        let mut scan = Self { is_binary: workbook.ends_with(".bin"), ..Self::default() };
        let links = package.relationships(&workbook)?;
        if !scan.is_binary {
            scan.read_workbook(package, &workbook, &links)?;
        }
        let mut seen = HashSet::new();
        scan.scan_links(package, &links, &mut seen)?;
        for sheet in links.iter().filter(|link| link.kind.to_lowercase().ends_with("sheet")) {
            let links = package.relationships(&sheet.target)?;
            scan.scan_links(package, &links, &mut seen)?;
        }
        Ok(scan)
    }

    fn read_workbook(&mut self, package: &mut Package, name: &str, links: &[Relationship]) -> Result<(), ReadError> {
        let targets: HashMap<_, _> = links.iter().map(|link| (link.id.as_str(), link.target.as_str())).collect();
        let mut defined_name = None::<PartContent>;
        package.walk(name, |node| {
            match node {
                Node::Open("sheet", sheet) => {
                    let part = targets.get(sheet.text("id").as_str()).copied().unwrap_or_default();
                    self.sheet_parts.insert(sheet.text("name"), part.to_owned());
                }
                Node::Open("workbookProtection", lock) if lock.is_set("lockStructure") => {
                    self.parts.add_one(PartKind::Protection);
                }
                // Hidden names are the spreadsheet program's own bookkeeping.
                Node::Open("definedName", name) if !name.is_set("hidden") => {
                    defined_name =
                        Some(PartContent { formulas: vec![String::new()], ..PartContent::text(name.text("name")) });
                }
                Node::Text(text) => {
                    if let Some(name) = &mut defined_name {
                        name.formulas[0].push_str(text);
                    }
                }
                Node::Close("definedName") => {
                    if let Some(name) = defined_name.take() {
                        self.parts.add(PartKind::Name, without_needless_quotes(name));
                    }
                }
                _ => {}
            }
            Ok(())
        })
    }

    /// Records the parts that `links` lead to. `seen` keeps a part with several links from being counted twice.
    fn scan_links(
        &mut self,
        package: &mut Package,
        links: &[Relationship],
        seen: &mut HashSet<String>,
    ) -> Result<(), ReadError> {
        for Relationship { kind, target, .. } in links {
            match kind.as_str() {
                "hyperlink" => self.parts.add(PartKind::Hyperlink, PartContent::text(target)),
                _ if !seen.insert(target.clone()) => {}
                "vbaProject" => self.parts.add(PartKind::Macros, digest(package, target)?),
                "image" => self.parts.add(PartKind::Image, digest(package, target)?),
                "xlMacrosheet" | "xlIntlMacrosheet" => self.parts.add_one(PartKind::Macros),
                "pivotTable" => self.parts.add_one(PartKind::PivotTable),
                "table" => self.parts.add_one(PartKind::Table),
                "slicer" | "timeline" => self.parts.add_one(PartKind::Slicer),
                "externalLink" | "connections" => self.parts.add_one(PartKind::ExternalLink),
                "oleObject" | "package" | "control" | "ctrlProp" | "powerPivotData" => {
                    self.parts.add_one(PartKind::Embedded)
                }
                "richValueRel" | "cellImage" => {
                    for _ in package.relationships(target)? {
                        self.parts.add_one(PartKind::Image);
                    }
                }
                "drawing" => self.read_drawing(package, target)?,
                "comments" | "threadedComment" if !self.is_binary => self.read_comments(package, target)?,
                "sharedStrings" if !self.is_binary => self.read_strings(package, target)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn read_strings(&mut self, package: &mut Package, name: &str) -> Result<(), ReadError> {
        let mut strings = StringScanner::default();
        let mut index = 0;
        package.walk(name, |node| {
            if let Some(ScannedString { untrimmed, has_mixed_formatting }) = strings.visit(&node) {
                self.untrimmed.extend(untrimmed.map(|text| (index, text)));
                if has_mixed_formatting {
                    self.rich_strings.insert(index);
                }
                index += 1;
            }
            Ok(())
        })
    }

    fn read_comments(&mut self, package: &mut Package, name: &str) -> Result<(), ReadError> {
        for text in collect_texts(package, name, &["comment", "threadedComment"], &["t", "text"])? {
            self.parts.add(PartKind::Comment, PartContent::text(text.concat().trim()));
        }
        Ok(())
    }

    fn read_drawing(&mut self, package: &mut Package, name: &str) -> Result<(), ReadError> {
        for text in collect_texts(package, name, &["sp", "cxnSp"], &["t"])? {
            self.parts.add(
                PartKind::Shape,
                PartContent::text(text.join(" ").split_whitespace().collect::<Vec<_>>().join(" ")),
            );
        }
        let links = package.relationships(name)?;
        let mut placed_images = Vec::new();
        package.walk(name, |node| {
            if let Node::Open("blip", picture) = node {
                placed_images.push(picture.text("embed"));
            }
            Ok(())
        })?;
        let mut digests = HashMap::new();
        for Relationship { id, kind, target } in &links {
            match kind.as_str() {
                "image" => {
                    digests.insert(id, digest(package, target)?);
                }
                "diagramData" => self.parts.add_one(PartKind::Shape),
                "chart" | "chartEx" => {
                    let formulas = collect_texts(package, target, &["chartSpace"], &["f"])?.concat();
                    self.parts.add(
                        PartKind::Chart,
                        without_needless_quotes(PartContent { formulas, ..PartContent::default() }),
                    );
                }
                _ => {}
            }
        }
        for id in &placed_images {
            self.parts.add(PartKind::Image, digests.get(id).cloned().unwrap_or_default());
        }
        Ok(())
    }

    /// Records the parts that are inside a sheet's XML, and returns what calamine does not report about its cells.
    pub fn scan_sheet(&mut self, package: &mut Package, name: &str) -> Result<ScannedCells, ReadError> {
        let part = self.sheet_parts.get(name).cloned().unwrap_or_default();
        let mut cells = ScannedCells::default();
        let mut strings = StringScanner::default();
        // A cell with a shared string holds the index of that string in its `<v>` element.
        let mut is_shared = false;
        let mut is_in_index = false;
        let mut has_widths = false;
        let needs_shared_strings = !(self.untrimmed.is_empty() && self.rich_strings.is_empty());
        let mut rule = None::<PartContent>;
        let mut is_in_formula = false;
        package.walk(&part, |node| {
            let mut string = strings.visit(&node);
            match node {
                Node::Open("c", cell) => {
                    cells.styles.push(cell.number("s").unwrap_or_default());
                    is_shared = needs_shared_strings && cell.is("t", "s");
                }
                Node::Open("v", _) => is_in_index = is_shared,
                Node::Text(index) if std::mem::take(&mut is_in_index) => {
                    let index = index.trim().parse().unwrap_or(usize::MAX);
                    string = Some(ScannedString {
                        untrimmed: self.untrimmed.get(&index).cloned(),
                        has_mixed_formatting: self.rich_strings.contains(&index),
                    });
                }
                Node::Open("dataValidation", _) => rule = Some(PartContent::default()),
                Node::Open("formula1" | "formula2", _) => is_in_formula = true,
                Node::Text(text) if is_in_formula => {
                    if let Some(rule) = &mut rule {
                        rule.text.push_str(text);
                    }
                }
                Node::Close("formula1" | "formula2") => is_in_formula = false,
                Node::Close("dataValidation") => self.parts.add(PartKind::Validation, rule.take().unwrap_or_default()),
                Node::Open(name, element) => {
                    has_widths |= name == "col" && element.get("width").is_some();
                    self.count_element(name, element);
                }
                _ => {}
            }
            if let Some(ScannedString { untrimmed, has_mixed_formatting }) = string {
                cells.untrimmed.extend(cells.styles.len().checked_sub(1).zip(untrimmed));
                if has_mixed_formatting {
                    self.parts.add_one(PartKind::RichText);
                }
            }
            Ok(())
        })?;
        if has_widths {
            self.parts.add_one(PartKind::ColumnWidths);
        }
        Ok(cells)
    }

    fn count_element(&mut self, name: &str, element: Element) {
        self.parts.add_one(match name {
            "row" if element.is_set("hidden") => PartKind::HiddenRow,
            "col" if element.is_set("hidden") => PartKind::HiddenColumn,
            "cfRule" => PartKind::ConditionalFormat,
            "mergeCell" => PartKind::Merge,
            "autoFilter" => PartKind::Filter,
            "sparkline" => PartKind::Sparkline,
            // An external hyperlink has an `id`, and was already counted as a relationship.
            "hyperlink" if element.get("id").is_none() => PartKind::Hyperlink,
            "sheetProtection" if element.is_set("sheet") => PartKind::Protection,
            "pane" if element.text("state").starts_with("frozen") => PartKind::FrozenPanes,
            _ => return,
        });
    }
}

fn digest(package: &mut Package, name: &str) -> Result<PartContent, ReadError> {
    Ok(PartContent { digest: package.digest(name)?, ..PartContent::default() })
}

/// Removes quotes from sheet names that do not need them. openpyxl adds such quotes, which must not count as a change.
fn without_needless_quotes(mut content: PartContent) -> PartContent {
    for formula in &mut content.formulas {
        if formula.split('\'').skip(1).step_by(2).all(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_')) {
            formula.retain(|character| character != '\'');
        }
    }
    content
}

/// For each element of a part that is named in `items`, the text of each descendant that is named in `leaves`.
fn collect_texts(
    package: &mut Package,
    part: &str,
    items: &[&str],
    leaves: &[&str],
) -> Result<Vec<Vec<String>>, ReadError> {
    let mut item_texts = Vec::<Vec<String>>::new();
    let mut is_in_item = false;
    let mut is_in_leaf = false;
    package.walk(part, |node| {
        match node {
            Node::Open(name, _) if items.contains(&name) => {
                item_texts.push(Vec::new());
                is_in_item = true;
            }
            Node::Open(name, _) => {
                is_in_leaf = is_in_item && leaves.contains(&name);
                if is_in_leaf && let Some(item) = item_texts.last_mut() {
                    item.push(String::new());
                }
            }
            Node::Text(text) if is_in_leaf => {
                if let Some(leaf) = item_texts.last_mut().and_then(|item| item.last_mut()) {
                    leaf.push_str(text);
                }
            }
            Node::Close(name) => {
                is_in_item &= !items.contains(&name);
                is_in_leaf = false;
            }
            Node::Text(_) => {}
        }
        Ok(())
    })?;
    Ok(item_texts)
}
