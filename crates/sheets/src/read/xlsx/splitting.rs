//! Splits the elements of a package into `Part`s: the things that a person would name one by one.
//!
//! No element is passed over. One that has no kind of its own becomes a part of the kind `Other`, under its name.

use std::sync::Arc;

use super::{
    normal_form::{Resolved, resolve_attributes, says_nothing},
    styles::Styles,
};
use crate::model::{Address, Attributes, Element, LAST_ROW, Part, PartKind, Parts, column_letters};

/// The elements whose children are separate parts.
const CONTAINERS: &str = "workbook worksheet chartsheet dialogsheet macrosheet styleSheet extLst ext bookViews \
    definedNames externalReferences pivotCaches customWorkbookViews sheetPr sheetViews sheetView cols mergeCells \
    conditionalFormatting conditionalFormattings dataValidations hyperlinks protectedRanges scenarios customSheetViews \
    headerFooter ignoredErrors oleObjects controls tableParts customProperties sparklineGroups cellStyles tableStyles \
    comments commentList ThreadedComments connections Properties coreProperties wsDr userShapes xml";
/// Programs group adjacent columns differently, so up to this one each column is a part of its own.
const SEPARATE_COLUMNS: u32 = 256;

#[derive(Default)]
pub struct PartSplitter {
    pub parts: Parts,
    pub styles: Arc<Styles>,
    /// The sheet that is being read.
    pub sheet: Option<usize>,
}

impl PartSplitter {
    pub fn add(&mut self, kind: PartKind, anchor: &str, label: &str, content: Arc<Element>) {
        // Resolving a style cannot fail.
        let content =
            resolve_attributes(&content, &mut |name, value| Ok(self.styles.resolve(name, value))).unwrap_or(content);
        self.parts.add(kind, Part { sheet: self.sheet, anchor: anchor.to_owned(), label: label.to_owned(), content });
    }

    /// Adds a part for each attribute of a row, a column or a cell.
    pub fn add_attributes(&mut self, element: &str, attributes: &Attributes, anchor: &str) {
        for attribute @ (name, value) in attributes {
            let name = format!("{element}@{name}");
            let kind = PartKind::named(&name).unwrap_or(PartKind::Other);
            let content = match kind {
                PartKind::LineFormat => match self.styles.of_cell(value.parse().unwrap_or_default()) {
                    style if style.differences(self.styles.of_cell(0)).is_none() => continue,
                    style => style.to_element(),
                },
                _ => Element::leaf(element, vec![attribute.clone()]),
            };
            self.add(kind, anchor, if kind == PartKind::Other { &name } else { "" }, content);
        }
    }

    /// `anchor` is that of the enclosing element, if it has one. `fallback` is the kind of an unknown element.
    pub fn split(&mut self, element: &Arc<Element>, anchor: &str, fallback: PartKind) {
        // Newer rules write their range as a child element, and older ones as an attribute.
        let in_child = element.child("sqref").map_or("", |range| &range.text);
        let anchors = [element.get("sqref"), element.get("ref"), in_child, anchor];
        let anchor = anchors.into_iter().find(|anchor| !anchor.is_empty()).unwrap_or_default();
        let mut content = element.without(&["sqref", "ref"]);
        if CONTAINERS.split(' ').any(|name| name == element.name) {
            for child in &content.children {
                self.split(child, anchor, fallback);
            }
            content = Element::leaf(&element.name, content.attributes.clone());
            if content.is_empty() {
                return;
            }
        }
        match element.name.as_str() {
            _ if anchor.is_empty() && says_nothing("", &content) => {}
            // These options do nothing until the sheet is protected.
            "sheetProtection" if element.get("sheet").is_empty() && element.get("content").is_empty() => {
                self.add(PartKind::Setting, "", "", content);
            }
            "colors" if self.styles.has_default_palette() && content.children.len() == 1 => {}
            "col" => self.add_columns(&content),
            "definedName" => self.add_name(&content),
            "shape" => self.add_legacy_shape(content),
            name if name.ends_with("Anchor") => self.add_drawn_object(content),
            name => {
                let label = [element.get("displayName"), element.get("name")].into_iter().find(|name| !name.is_empty());
                match (PartKind::named(name), label.unwrap_or_default()) {
                    (None, _) => self.add(fallback, anchor, name, content),
                    (Some(kind @ (PartKind::Comment | PartKind::Thread)), _) => {
                        self.add(kind, anchor, element.visible_text().trim(), content);
                    }
                    (_, label) if label.starts_with("MSIP_Label") => {
                        self.add(PartKind::SensitivityLabel, "", label, content)
                    }
                    (Some(kind), label) => self.add(kind, anchor, label, content),
                }
            }
        }
    }

    fn add_columns(&mut self, columns: &Arc<Element>) {
        let Some((first, last)) = column_range(["min", "max"].map(|name| columns.get(name).parse().ok())) else {
            return self.add(PartKind::Other, "", &columns.name, columns.clone());
        };
        let separate = (first..=last.min(SEPARATE_COLUMNS - 1)).map(|column| (column, column));
        let attributes = &columns.without(&["min", "max"]).attributes;
        for (first, last) in separate.chain((last >= SEPARATE_COLUMNS).then_some((first.max(SEPARATE_COLUMNS), last))) {
            self.add_attributes("col", attributes, &format!("{}:{}", column_letters(first), column_letters(last)));
        }
    }

    fn add_name(&mut self, element: &Element) {
        let name = element.get("name");
        let mut content = element.without(&["name", "localSheetId"]);
        let kind = PartKind::named(name).filter(|_| name.starts_with("_xlnm.")).unwrap_or(PartKind::Name);
        if kind == PartKind::PrintTitles {
            // The rows and the columns may come in either order.
            let mut ranges: Vec<_> = content.text.split(',').collect();
            ranges.sort_unstable();
            content = Element::new(&content.name, content.attributes.clone(), ranges.join(","), Vec::new());
        }
        // Excel keeps this name for each filter, and the filter itself is compared.
        if name != "_xlnm._FilterDatabase" {
            let label = if kind == PartKind::Name { name } else { "" }.to_owned();
            let sheet = element.get("localSheetId").parse().ok();
            self.parts.add(kind, Part { sheet, label, content, anchor: String::new() });
        }
    }

    fn add_drawn_object(&mut self, object: Arc<Element>) {
        let (kind, label) = match object.find("chartSpace") {
            Some(chart) => {
                let title = chart.child("chart").and_then(|chart| chart.child("title"));
                (PartKind::Chart, title.map(|title| title.visible_text()).unwrap_or_default())
            }
            None if object.find("pic").is_some() && object.find("sp").is_none() => (PartKind::Image, String::new()),
            None => (PartKind::Shape, object.visible_text()),
        };
        self.add(kind, "", label.trim(), object);
    }

    /// A shape in a VML drawing, which is the box of a comment or else a form control.
    fn add_legacy_shape(&mut self, shape: Arc<Element>) {
        let data = shape.child("ClientData").filter(|data| data.get("ObjectType") == "Note");
        let number = |name| data?.child(name)?.text.parse().ok().filter(|number| *number <= LAST_ROW);
        match number("Row").zip(number("Column")) {
            Some((row, column)) => self.add(PartKind::CommentBox, &Address { column, row }.to_string(), "", shape),
            None => self.add(PartKind::ControlSetting, "", "", shape),
        }
    }

    /// Replaces each comment's `authorId` with the author's name.
    pub fn split_comments(&mut self, root: &Arc<Element>) {
        let author = |index: &str| root.list("authors").get(index.parse::<usize>().ok()?).cloned();
        let mut resolve = |name: &str, value: &str| {
            Ok(if name == "authorId" {
                author(value).map_or(Resolved::Dropped, Resolved::Into)
            } else {
                Resolved::Kept
            })
        };
        let comments = root.without(&["authors"]);
        self.split(&resolve_attributes(&comments, &mut resolve).unwrap_or(comments), "", PartKind::Other);
    }
}

/// The first and the last column of a `<col>`, counting from 0, from its `min` and `max`.
pub fn column_range([min, max]: [Option<u16>; 2]) -> Option<(u32, u32)> {
    let (min, max) = (u32::from(min?), u32::from(max?));
    (1..=max).contains(&min).then(|| (min - 1, max - 1))
}
