//! Puts the styles of an xlsx file into words. A property that has no word here is given by its name in the file.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use regex::Regex;
use xlsx_model::numfmt::builtin_format_code;

use super::normal_form::Resolved;
use crate::model::{Element, NumberKind, Style};

/// The lists that cells and rules pick their formats from. An entry is compared wherever it is used.
pub const FORMAT_LISTS: [&str; 7] = ["numFmts", "fonts", "fills", "borders", "cellStyleXfs", "cellXfs", "dxfs"];
/// The theme's colours in the order in which styles number them, each with its value in a file that has no theme.
const THEME_COLORS: [(&str, &str); 12] = [
    ("lt1", "FFFFFF"),
    ("dk1", "000000"),
    ("lt2", "EEECE1"),
    ("dk2", "1F497D"),
    ("accent1", "4F81BD"),
    ("accent2", "C0504D"),
    ("accent3", "9BBB59"),
    ("accent4", "8064A2"),
    ("accent5", "4BACC6"),
    ("accent6", "F79646"),
    ("hlink", "0000FF"),
    ("folHlink", "800080"),
];
/// The colours that a file numbers from 0 on, unless it has a palette of its own.
const PALETTE: &str = "000000 FFFFFF FF0000 00FF00 0000FF FFFF00 FF00FF 00FFFF 000000 FFFFFF FF0000 00FF00 0000FF \
    FFFF00 FF00FF 00FFFF 800000 008000 000080 808000 800080 008080 C0C0C0 808080 9999FF 993366 FFFFCC CCFFFF 660066 \
    FF8080 0066CC CCCCFF 000080 FF00FF FFFF00 00FFFF 800080 800000 008080 0000FF 00CCFF CCFFFF CCFFCC FFFF99 99CCFF \
    FF99CC CC99FF FFCC99 3366FF 33CCCC 99CC00 FFCC00 FF9900 FF6600 666699 969696 003366 339966 003300 333300 993300 \
    993366 333399 333333";
const BLACK: &str = "#000000";

#[derive(Clone, Default)]
pub struct Styles {
    /// The styles of cells, by their index. After those of the file come those made by `with_outline`.
    pub of_cells: Vec<Style>,
    root: Arc<Element>,
    theme_colors: Vec<String>,
    palette: Vec<String>,
    /// The file's own number formats, and the names of its named styles, by their ids.
    number_formats: HashMap<String, String>,
    style_names: HashMap<String, String>,
    outlined: HashMap<(u32, u32), u32>,
}

impl Styles {
    /// Both arguments are the root of a part.
    pub fn new(root: Arc<Element>, theme: &Element) -> Self {
        let theme_color = |(name, fallback): (&str, &str)| {
            let color = theme.find("clrScheme").and_then(|scheme| scheme.list(name).first());
            let value = color.map(|color| color.get(if color.name == "sysClr" { "lastClr" } else { "val" }));
            format!("#{}", value.unwrap_or(fallback).to_uppercase())
        };
        let by_id = |list, id, value| {
            let entries = root.list(list).iter().rev();
            entries.map(|entry| (entry.get(id).to_owned(), entry.get(value).to_owned())).collect()
        };
        let palette = match root.child("colors").map(|colors| colors.list("indexedColors")) {
            Some(own @ [_, ..]) => own.iter().map(|color| color.get("rgb").to_owned()).collect(),
            _ => PALETTE.split(' ').map(str::to_owned).collect(),
        };
        let mut styles = Self {
            palette,
            theme_colors: THEME_COLORS.map(theme_color).into(),
            number_formats: by_id("numFmts", "numFmtId", "formatCode"),
            style_names: by_id("cellStyles", "xfId", "name"),
            root: root.clone(),
            ..Self::default()
        };
        styles.of_cells = root.list("cellXfs").iter().map(|format| styles.style(format, None)).collect();
        if styles.of_cells.is_empty() {
            styles.of_cells.push(styles.style(&Element::default(), None));
        }
        styles
    }

    pub fn has_default_palette(&self) -> bool {
        self.palette.iter().eq(PALETTE.split(' '))
    }

    pub fn of_cell(&self, index: u32) -> &Style {
        self.of_cells.get(index as usize).unwrap_or(&self.of_cells[0])
    }

    /// The style of a merged range, from the styles of its first and its last cell. Excel stores the range's right and
    /// bottom border with the last cell, and openpyxl copies them to the first.
    pub fn with_outline(&mut self, first: u32, last: u32) -> u32 {
        if let Some(&known) = self.outlined.get(&(first, last)) {
            return known;
        }
        let formats = self.root.list("cellXfs");
        let (Some(first_format), Some(last_format)) = (formats.get(first as usize), formats.get(last as usize)) else {
            return first;
        };
        let index = self.of_cells.len() as u32;
        self.of_cells.push(self.style(first_format, self.entry("borders", last_format.get("borderId"))));
        self.outlined.insert((first, last), index);
        index
    }

    /// Replaces an attribute that is an index into one of the `FORMAT_LISTS`.
    pub fn resolve(&self, name: &str, value: &str) -> Resolved {
        let named = |content: &Element| Element::new(name, Vec::new(), self.words(content), Vec::new());
        let resolved = match name {
            "xfId" => self.entry("cellStyleXfs", value).map(|format| self.style(format, None).to_element()),
            "numFmtId" => Some(Element::new(name, Vec::new(), self.number_format(value), Vec::new())),
            _ if name == "dxfId" || name.ends_with("DxfId") => self.entry("dxfs", value).map(named),
            _ => None,
        };
        resolved.map_or(Resolved::Kept, Resolved::Into)
    }

    /// An index that is left out is 0.
    fn entry(&self, list: &str, index: &str) -> Option<&Element> {
        self.root.list(list).get(index.parse().unwrap_or(0)).map(Arc::as_ref)
    }

    fn style(&self, format: &Element, last_border: Option<&Element>) -> Style {
        let entry = |list, id| self.entry(list, format.get(id));
        let number_format = self.number_format(format.get("numFmtId"));
        let number_kind = match format.get("numFmtId").parse() {
            // These built-in formats are dates in East Asian locales.
            Ok(27..=36 | 50..=58) if !self.number_formats.contains_key(format.get("numFmtId")) => NumberKind::Date,
            _ => number_kind(&number_format),
        };
        let name = self.style_names.get(format.get("xfId"));
        // An index that leads nowhere is given by its name.
        let lists = [("fontId", "fonts"), ("fillId", "fills"), ("borderId", "borders"), ("xfId", "cellStyleXfs")];
        let resolved = lists.into_iter().filter(|(id, list)| entry(list, id).is_some()).map(|(id, _)| id);
        let rest = format.without(&Vec::from_iter(resolved.chain(["numFmtId", "alignment", "protection"])));
        let aspects = [
            (Some(number_format), ""),
            (entry("fonts", "fontId").map(|font| self.font(font)).or(Some("Calibri 11".to_owned())), "default font"),
            (entry("fills", "fillId").map(|fill| self.fill(fill)), "no fill"),
            (entry("borders", "borderId").map(|border| self.border(border, last_border)), "no border"),
            (format.child("alignment").map(|alignment| self.words(alignment)), "default alignment"),
            (format.child("protection").map(|protection| self.words(protection)), "locked"),
            (Some(join([name.cloned().unwrap_or_default(), self.words(&rest)])), "Normal"),
        ];
        let described = aspects.map(|(words, none)| words.filter(|words| !words.is_empty()).unwrap_or(none.to_owned()));
        Style { aspects: described, number_kind, is_unset: format.is_empty() && last_border.is_none() }
    }

    fn number_format(&self, id: &str) -> String {
        let id = if id.is_empty() { "0" } else { id };
        let built_in = || builtin_format_code(id.parse().unwrap_or(0));
        match self.number_formats.get(id).map(String::as_str).or_else(built_in) {
            Some(code) if code.is_empty() || code.eq_ignore_ascii_case("general") => "General".to_owned(),
            // Some programs escape characters that need no escape.
            Some(code) => ["-", "(", ")", " "]
                .iter()
                .fold(code.to_owned(), |code, plain| code.replace(&format!("\\{plain}"), plain)),
            None => format!("#{id}"),
        }
    }

    fn font(&self, font: &Element) -> String {
        let value = |name| font.child(name).map_or("", |child| child.get("val")).to_owned();
        let is_off = |property: &Element| matches!(property.get("val"), "0" | "none" | "baseline");
        let properties = font.children.iter().filter(|property| !is_off(property)).map(|property| {
            match (property.name.as_str(), property.is_empty()) {
                ("name" | "sz", _) => String::new(),
                ("b", true) => "bold".to_owned(),
                ("i", true) => "italic".to_owned(),
                ("strike", true) => "struck through".to_owned(),
                ("u", _) => join([property.get("val").to_owned(), "underline".to_owned()]),
                ("color", _) => self.color_unless_black(property),
                _ => self.named_words(property),
            }
        });
        join([value("name"), value("sz")].into_iter().chain(properties))
    }

    fn fill(&self, fill: &Element) -> String {
        let Some(pattern) = fill.child("patternFill") else { return self.words(fill) };
        let color = |name| pattern.child(name).map(|color| self.color(color)).unwrap_or_default();
        match pattern.get("patternType") {
            "" | "none" => String::new(),
            "solid" => join(["solid".to_owned(), color("fgColor")]),
            other => join([other.to_owned(), color("fgColor"), color("bgColor")]),
        }
    }

    fn border(&self, border: &Element, last_border: Option<&Element>) -> String {
        let is_drawn = |side: &&Arc<Element>| !side.get("style").is_empty();
        let mut sides: Vec<_> = border.children.iter().filter(is_drawn).collect();
        for name in ["right", "bottom"] {
            if sides.iter().all(|side| side.name != name) {
                sides.extend(last_border.and_then(|last| last.child(name)).filter(is_drawn));
            }
        }
        sides.sort_by_key(|side| &side.name);
        let lines = sides.into_iter().map(|side| {
            let color = side.child("color").map(|color| self.color_unless_black(color));
            join([side.get("style").to_owned(), side.name.clone(), color.unwrap_or_default()])
        });
        join(lines.chain([self.words(&Element::leaf("", border.attributes.clone()))]))
    }

    fn color(&self, color: &Element) -> String {
        let of_theme = color.get("theme").parse().ok().and_then(|index: usize| self.theme_colors.get(index));
        let base = match (of_theme, color.get("rgb"), color.get("indexed")) {
            (Some(of_theme), ..) => of_theme.clone(),
            // 64 is the system's colour for text.
            (_, "", "" | "64") => BLACK.to_owned(),
            (_, "", index) => match index.parse().ok().and_then(|index: usize| self.palette.get(index)) {
                Some(rgb) => format!("#{rgb}"),
                None => format!("system colour {index}"),
            },
            (_, rgb, _) => format!("#{rgb}"),
        };
        join([base, self.words(&color.without(&["theme", "rgb", "indexed"]))])
    }

    fn color_unless_black(&self, color: &Element) -> String {
        Some(self.color(color)).filter(|color| color != BLACK).unwrap_or_default()
    }

    /// All that is inside an element, such as "horizontal center wrapText".
    fn words(&self, element: &Element) -> String {
        let attributes = element.attributes.iter().map(|(name, value)| match (name.as_str(), value.as_str()) {
            ("numFmtId", _) => String::new(),
            ("val", _) => value.clone(),
            ("locked", "0") => "unlocked".to_owned(),
            ("wrapText", "1") => "wrapped".to_owned(),
            _ => format!("{name} {value}"),
        });
        join(attributes.chain(element.children.iter().map(|child| self.named_words(child))))
    }

    fn named_words(&self, element: &Element) -> String {
        let is_color = matches!(element.name.as_str(), "color" | "fgColor" | "bgColor");
        join([element.name.clone(), if is_color { self.color(element) } else { self.words(element) }])
    }
}

fn join(words: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(words.into_iter().filter(|word| !word.is_empty())).join(" ")
}

/// Decides by the format's first section, which is the one for positive numbers.
fn number_kind(code: &str) -> NumberKind {
    static PIECE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""[^"]*"|[\\_*].|\[[^\]]*\]|[;dmyhs]|aaa"#).expect("the pattern is fixed"));
    let code = code.to_lowercase();
    let kind_of = |piece: &str| match piece {
        ";" => Some(NumberKind::Number),
        "d" | "m" | "y" | "h" | "s" | "aaa" => Some(NumberKind::Date),
        "[h]" | "[hh]" | "[m]" | "[mm]" | "[s]" | "[ss]" => Some(NumberKind::Duration),
        _ => None,
    };
    PIECE.find_iter(&code).find_map(|piece| kind_of(piece.as_str())).unwrap_or(NumberKind::Number)
}
