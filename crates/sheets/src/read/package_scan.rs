//! Finds what calamine does not read in an Excel package: its parts, and spaces that their writer did not mark.

use std::collections::{HashMap, HashSet};

use super::{
    Problem,
    package::{Package, Relationship},
    xml::{Element, Node},
};
use crate::parts::{Content, Part, Parts};

#[derive(Default)]
pub struct Survey {
    pub is_binary: bool,
    pub parts: Parts,
    /// The part that holds each sheet, by the sheet's name.
    sheet_parts: HashMap<String, String>,
    /// By index, the shared strings that calamine would trim.
    untrimmed: HashMap<usize, String>,
    /// By index, those with mixed formatting.
    rich: HashSet<usize>,
}

/// What is known of a sheet's cells, by their place in the file.
#[derive(Default)]
pub struct CellFacts {
    pub styles: Vec<u16>,
    pub untrimmed: HashMap<usize, String>,
}

/// Follows one string, `<si>` or `<is>`.
#[derive(Default)]
struct StringWatch {
    text: String,
    is_in_bare_text: bool,
    runs: u32,
    is_phonetic: bool,
}

impl StringWatch {
    /// At the string's end, gives its text if calamine would trim it, and whether it has mixed formatting.
    ///
    /// Without lxml, openpyxl does not mark a cell of spaces with `xml:space`, yet reads the spaces back.
    fn see(&mut self, node: &Node) -> Option<(Option<String>, bool)> {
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
                return Some(((text.trim_ascii().len() < text.len()).then_some(text), runs > 1));
            }
            _ => {}
        }
        None
    }
}

impl Survey {
    pub fn of(package: &mut Package) -> Result<Self, Problem> {
        let root = package.relationships("")?.into_iter().find(|link| link.kind == "officeDocument");
        let workbook = root.map_or("xl/workbook.xml".to_owned(), |link| link.target);
        if !package.has(&workbook) {
            return Err(Problem::damaged("it is a zip file with no workbook in it"));
        }
        let mut survey = Self { is_binary: workbook.ends_with(".bin"), ..Self::default() };
        let links = package.relationships(&workbook)?;
        if !survey.is_binary {
            survey.read_workbook(package, &workbook, &links)?;
        }
        let mut seen = HashSet::new();
        survey.follow(package, &links, &mut seen)?;
        for sheet in links.iter().filter(|link| link.kind.to_lowercase().ends_with("sheet")) {
            let links = package.relationships(&sheet.target)?;
            survey.follow(package, &links, &mut seen)?;
        }
        Ok(survey)
    }

    fn read_workbook(&mut self, package: &mut Package, name: &str, links: &[Relationship]) -> Result<(), Problem> {
        let (targets, mut defined) = (targets(links), None::<Content>);
        package.walk(name, |node| {
            match node {
                Node::Open("sheet", sheet) => {
                    let part = targets.get(sheet.text("id").as_str()).copied().unwrap_or_default();
                    self.sheet_parts.insert(sheet.text("name"), part.to_owned());
                }
                Node::Open("workbookProtection", lock) if lock.is_set("lockStructure") => {
                    self.parts.count(Part::Protection);
                }
                // Hidden names are the program's own bookkeeping.
                Node::Open("definedName", name) if !name.is_set("hidden") => {
                    defined = Some(Content { formulas: vec![String::new()], ..Content::text(name.text("name")) });
                }
                Node::Text(text) => defined.iter_mut().for_each(|name| name.formulas[0].push_str(text)),
                Node::Close("definedName") => {
                    defined.take().into_iter().for_each(|name| self.parts.add(Part::Name, without_idle_quotes(name)));
                }
                _ => {}
            }
            Ok(())
        })
    }

    fn follow(
        &mut self,
        package: &mut Package,
        links: &[Relationship],
        seen: &mut HashSet<String>,
    ) -> Result<(), Problem> {
        for Relationship { kind, target, .. } in links {
            match kind.as_str() {
                "hyperlink" => self.parts.add(Part::Hyperlink, Content::text(target)),
                _ if !seen.insert(target.clone()) => {}
                "vbaProject" => self.parts.add(Part::Macros, digest(package, target)?),
                "image" => self.parts.add(Part::Image, digest(package, target)?),
                "xlMacrosheet" | "xlIntlMacrosheet" => self.parts.count(Part::Macros),
                "pivotTable" => self.parts.count(Part::PivotTable),
                "table" => self.parts.count(Part::Table),
                "slicer" | "timeline" => self.parts.count(Part::Slicer),
                "externalLink" | "connections" => self.parts.count(Part::ExternalLink),
                "oleObject" | "package" | "control" | "ctrlProp" | "powerPivotData" => self.parts.count(Part::Embedded),
                "richValueRel" | "cellImage" => {
                    package.relationships(target)?.iter().for_each(|_| self.parts.count(Part::Image));
                }
                "drawing" => self.read_drawing(package, target)?,
                "comments" | "threadedComment" if !self.is_binary => self.read_comments(package, target)?,
                "sharedStrings" if !self.is_binary => self.read_strings(package, target)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn read_strings(&mut self, package: &mut Package, name: &str) -> Result<(), Problem> {
        let (mut watch, mut index) = (StringWatch::default(), 0);
        package.walk(name, |node| {
            if let Some((untrimmed, is_rich)) = watch.see(&node) {
                self.untrimmed.extend(untrimmed.map(|text| (index, text)));
                self.rich.extend(is_rich.then_some(index));
                index += 1;
            }
            Ok(())
        })
    }

    fn read_comments(&mut self, package: &mut Package, name: &str) -> Result<(), Problem> {
        for text in texts(package, name, &["comment", "threadedComment"], &["t", "text"])? {
            self.parts.add(Part::Comment, Content::text(text.concat().trim()));
        }
        Ok(())
    }

    fn read_drawing(&mut self, package: &mut Package, name: &str) -> Result<(), Problem> {
        for text in texts(package, name, &["sp", "cxnSp"], &["t"])? {
            self.parts.add(Part::Shape, Content::text(text.join(" ").split_whitespace().collect::<Vec<_>>().join(" ")));
        }
        let (links, mut placed) = (package.relationships(name)?, Vec::new());
        package.walk(name, |node| {
            if let Node::Open("blip", picture) = node {
                placed.push(picture.text("embed"));
            }
            Ok(())
        })?;
        let mut digests = HashMap::new();
        for Relationship { id, kind, target } in &links {
            match kind.as_str() {
                "image" => drop(digests.insert(id, digest(package, target)?)),
                "diagramData" => self.parts.count(Part::Shape),
                "chart" | "chartEx" => {
                    let formulas = texts(package, target, &["chartSpace"], &["f"])?.concat();
                    self.parts.add(Part::Chart, without_idle_quotes(Content { formulas, ..Content::default() }));
                }
                _ => {}
            }
        }
        placed.iter().for_each(|id| self.parts.add(Part::Image, digests.get(id).cloned().unwrap_or_default()));
        Ok(())
    }

    pub fn read_sheet(&mut self, package: &mut Package, name: &str) -> Result<CellFacts, Problem> {
        let part = self.sheet_parts.get(name).cloned().unwrap_or_default();
        let (mut facts, mut watch) = (CellFacts::default(), StringWatch::default());
        let (mut is_shared, mut is_in_index, mut has_widths) = (false, false, false);
        let follows_strings = !(self.untrimmed.is_empty() && self.rich.is_empty());
        let (mut rule, mut is_in_formula) = (None::<Content>, false);
        package.walk(&part, |node| {
            let mut string = watch.see(&node);
            match node {
                Node::Open("c", cell) => {
                    facts.styles.push(cell.number("s").unwrap_or_default());
                    is_shared = follows_strings && cell.is("t", "s");
                }
                Node::Open("v", _) => is_in_index = is_shared,
                Node::Text(index) if std::mem::take(&mut is_in_index) => {
                    let index = index.trim().parse().unwrap_or(usize::MAX);
                    string = Some((self.untrimmed.get(&index).cloned(), self.rich.contains(&index)));
                }
                Node::Open("dataValidation", _) => rule = Some(Content::default()),
                Node::Open("formula1" | "formula2", _) => is_in_formula = true,
                Node::Text(text) if is_in_formula => rule.iter_mut().for_each(|rule| rule.text.push_str(text)),
                Node::Close("formula1" | "formula2") => is_in_formula = false,
                Node::Close("dataValidation") => self.parts.add(Part::Validation, rule.take().unwrap_or_default()),
                Node::Open(name, element) => {
                    has_widths |= name == "col" && element.get("width").is_some();
                    self.count_element(name, element);
                }
                _ => {}
            }
            if let Some((untrimmed, is_rich)) = string {
                facts.untrimmed.extend(facts.styles.len().checked_sub(1).zip(untrimmed));
                is_rich.then(|| self.parts.count(Part::RichText));
            }
            Ok(())
        })?;
        has_widths.then(|| self.parts.count(Part::ColumnWidths));
        Ok(facts)
    }

    fn count_element(&mut self, name: &str, element: Element) {
        self.parts.count(match name {
            "row" if element.is_set("hidden") => Part::HiddenRow,
            "col" if element.is_set("hidden") => Part::HiddenColumn,
            "cfRule" => Part::ConditionalFormat,
            "mergeCell" => Part::Merge,
            "autoFilter" => Part::Filter,
            "sparkline" => Part::Sparkline,
            // One that leads outside was counted as a relationship.
            "hyperlink" if element.get("id").is_none() => Part::Hyperlink,
            "sheetProtection" if element.is_set("sheet") => Part::Protection,
            "pane" if element.text("state").starts_with("frozen") => Part::FrozenPanes,
            _ => return,
        });
    }
}

fn targets(links: &[Relationship]) -> HashMap<&str, &str> {
    links.iter().map(|link| (link.id.as_str(), link.target.as_str())).collect()
}

fn digest(package: &mut Package, name: &str) -> Result<Content, Problem> {
    Ok(Content { digest: package.digest(name)?, ..Content::default() })
}

/// openpyxl quotes sheet names that need no quotes.
fn without_idle_quotes(mut content: Content) -> Content {
    for formula in &mut content.formulas {
        if formula.split('\'').skip(1).step_by(2).all(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_')) {
            formula.retain(|character| character != '\'');
        }
    }
    content
}

/// For each of the `items` in a part, the text of each of its `leaves`.
fn texts(package: &mut Package, part: &str, items: &[&str], leaves: &[&str]) -> Result<Vec<Vec<String>>, Problem> {
    let (mut found, mut is_in_item, mut is_in_leaf) = (Vec::<Vec<String>>::new(), false, false);
    package.walk(part, |node| {
        match node {
            Node::Open(name, _) if items.contains(&name) => {
                found.push(Vec::new());
                is_in_item = true;
            }
            Node::Open(name, _) => {
                is_in_leaf = is_in_item && leaves.contains(&name);
                found.last_mut().filter(|_| is_in_leaf).into_iter().for_each(|item| item.push(String::new()));
            }
            Node::Text(text) if is_in_leaf => {
                found.last_mut().and_then(|item| item.last_mut()).into_iter().for_each(|leaf| leaf.push_str(text));
            }
            Node::Close(name) => (is_in_item, is_in_leaf) = (is_in_item && !items.contains(&name), false),
            Node::Text(_) => {}
        }
        Ok(())
    })?;
    Ok(found)
}
