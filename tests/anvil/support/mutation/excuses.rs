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

/// Places where a mutation can give another way to write the same workbook, with the reason. The diff compares what
/// these resolve to. The benchmark checks that some mutation of each is reported.
pub const INDIRECT: [(&str, &str); 1] = [("", "")];

pub fn is_listed(parent: &str, node: &Node, word: &str) -> bool {
    [&format!("{parent}/{}", node.name()), node.name(), "*"].iter().any(|element| WORDS.contains(&(element, word)))
}

pub fn is_meaningless_part(kind: &str) -> bool {
    WORDS.contains(&("part", kind))
}

/// `Fallback` repeats its sibling for older programs.
pub fn is_ignored(parent: &str, node: &Node) -> bool {
    is_listed(parent, node, "*") || node.name() == "Fallback"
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
            && node.children.iter().all(|child| says_nothing(node.name(), child)))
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
    INDIRECT.iter().any(|(places, _)| places.split(", ").any(|listed| listed == place))
}
