//! Decides which mutations change nothing, and so need no report. It shares only the two lists with the diff.

use std::{
    collections::{BTreeMap, HashSet},
    sync::LazyLock,
};

use super::xml::{Node, local};

/// Each word of the lists, with the element that its line names.
static WORDS: LazyLock<HashSet<(&str, &str)>> = LazyLock::new(|| {
    let lists = [
        include_str!("../../../../crates/sheets/src/read/xlsx/no_meaning.txt"),
        include_str!("../../../../crates/sheets/src/read/xlsx/defaults.txt"),
    ];
    let lines = lists.into_iter().flat_map(str::lines).filter(|line| !line.starts_with('#'));
    lines
        .filter_map(|line| line.split_once(' '))
        .flat_map(|(element, words)| words.split(' ').map(move |word| (element, word)))
        .collect()
});

/// Places where some mutations give another way to write the same workbook. The diff compares what these lead to, and
/// the benchmark checks that other mutations of each are reported.
const INDIRECT: [&str; 7] = [
    // An index can lead to an equal entry of its list.
    "c@s row@s col@style row@customFormat xf@fontId xf@fillId xf@borderId xf@numFmtId xf@xfId cellStyle@xfId \
     cfRule@dxfId format@dxfId f@si c/v#index numFmt@numFmtId",
    // Without an entry, the next one or the default takes its place, and that can be equal.
    "cellXfs/xf fonts/font borders/border numFmts/numFmt styleSheet/cellXfs styleSheet/fonts styleSheet/fills \
     styleSheet/borders styleSheet/numFmts styleSheet/colors colors/indexedColors",
    // A row or a cell with no address follows the one before it, and a cell's address overrides its row's.
    "row@r c@r/remove",
    // A cell that has no content or is under a merged range, and a row of such cells.
    "row/c sheetData/row worksheet/sheetData c@r c@t/remove",
    // A content type or an id that no part uses, or an empty list of strings.
    "Types/Default Types/Override Default@Extension Default@ContentType Override@PartName Override@ContentType \
     Relationship@Id part:sharedStrings",
    // The cells of a shared formula are those that name it.
    "f@ref",
    // The epoch is compared through the dates in the cells.
    "workbookPr@date1904",
];

pub fn is_listed(parent: &str, node: &Node, word: &str) -> bool {
    [&format!("{parent}/{}", node.name()), node.name(), "*"].iter().any(|element| WORDS.contains(&(element, word)))
}

pub fn is_meaningless_part(kind: &str) -> bool {
    WORDS.contains(&("part", kind))
}

pub fn is_ignored(parent: &str, node: &Node) -> bool {
    is_listed(parent, node, "*")
}

pub fn is_ignored_attribute(parent: &str, node: &Node, name: &str) -> bool {
    name.starts_with("xmlns") || is_listed(parent, node, local(name))
}

pub fn is_default(parent: &str, node: &Node, name: &str, value: &str) -> bool {
    let value = value
        .parse::<f64>()
        .map_or_else(|_| value.replace("true", "1").replace("false", "0"), |number| number.to_string());
    is_listed(parent, node, &format!("{name}={value}"))
}

/// Whether an element holds nothing but what is on the lists, and so may be removed.
pub fn says_nothing(parent: &str, node: &Node) -> bool {
    let is_list = node.attributes.iter().any(|(name, _)| name == "count") || !node.children.is_empty();
    let may_be_empty =
        is_listed(parent, node, "()") || is_list || node.name().ends_with('s') || node.name() == "sheetData";
    is_ignored(parent, node)
        || (may_be_empty
            && (node.text.trim().is_empty() || is_listed(parent, node, &format!("={}", node.text)))
            && node
                .attributes
                .iter()
                .all(|(name, value)| is_ignored_attribute(parent, node, name) || is_default(parent, node, name, value))
            && node.children.iter().all(|child| says_nothing(node.name(), child) || is_unseen(node, child)))
}

/// The entries of the style lists and of the shared strings that something uses, each as a list's name and an index.
pub fn used_entries(parts: &BTreeMap<String, Node>) -> HashSet<(String, usize)> {
    let all: Vec<_> = parts.values().flat_map(Node::descendants).collect();
    let mut used = HashSet::new();
    let mut add = |list: &str, index: &str| used.insert((list.to_owned(), index.parse().unwrap_or(0)));
    let entries = |list: &str| all.iter().find(|node| node.name() == list).map_or(&[][..], |list| &list.children);
    for node in &all {
        let value = node.children.iter().find(|child| child.name() == "v").filter(|value| !value.text.is_empty());
        if let Some(value) = value.filter(|_| node.name() == "c") {
            if node.get("t") == "s" {
                add("sst", &value.text);
            }
            if let Some(format) =
                entries("cellXfs").get(node.get("s").parse().unwrap_or(0)).filter(|_| add("cellXfs", node.get("s")))
            {
                for (list, id) in [("fonts", "fontId"), ("fills", "fillId"), ("borders", "borderId")] {
                    add(list, format.get(id));
                }
                let code = entries("numFmts").iter().position(|code| code.get("numFmtId") == format.get("numFmtId"));
                code.map(|index| add("numFmts", &index.to_string()));
            }
        }
        for (_, index) in node.attributes.iter().filter(|(name, _)| name.to_lowercase().ends_with("dxfid")) {
            add("dxfs", index);
        }
        if node.name() == "cellStyle" {
            add("cellStyleXfs", node.get("xfId"));
        }
    }
    used
}

pub fn is_indirect(place: &str) -> bool {
    let without_action = place.trim_end_matches("/remove");
    INDIRECT.iter().flat_map(|places| places.split(' ')).any(|listed| listed == place || listed == without_action)
}

/// Whether an element shows nothing whatever it holds.
pub fn is_unseen(parent: &Node, node: &Node) -> bool {
    match (parent.name(), node.name()) {
        ("border", _) => matches!(node.get("style"), "" | "none"),
        ("patternFill", color) => matches!((parent.get("patternType"), color), ("" | "none", _) | ("solid", "bgColor")),
        ("si", "phoneticPr") => parent.children.iter().all(|child| child.name() != "rPh"),
        // Excel keeps this name for each filter.
        (_, "definedName") => node.get("name") == "_xlnm._FilterDatabase",
        (_, "f" | "t" | "v") => node.text.is_empty() && node.get("t").is_empty(),
        _ => false,
    }
}

/// Whether an element spells out a format that a cell has without it: black, no fill, not bold, or General.
pub fn is_plain_format(node: &Node) -> bool {
    let is_black =
        node.get("rgb").ends_with("000000") || node.get("theme") == "1" || matches!(node.get("indexed"), "8" | "64");
    match node.name() {
        "color" | "fgColor" => is_black || node.get("auto") == "1",
        "b" | "i" | "u" | "strike" | "vertAlign" => matches!(node.get("val"), "0" | "none" | "baseline"),
        "patternFill" => matches!(node.get("patternType"), "" | "none"),
        "numFmt" => matches!(node.get("formatCode").to_lowercase().as_str(), "" | "general"),
        _ => false,
    }
}
