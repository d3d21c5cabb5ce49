//! The mutation test of the diff: remove or alter one part, element or attribute of a workbook, and expect a report.

pub mod excuses;
mod xml;

use std::{
    collections::{BTreeMap, HashSet},
    convert::Infallible,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::{Cursor, Read, Write},
};

use anvil_protocol::{Diff, DiffFile};
use anvil_sheets::{CompareRequest, PairedBy};
use xml::{Node, local};
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

const INDEXED_LISTS: [&str; 8] = ["sst", "numFmts", "fonts", "fills", "borders", "cellXfs", "cellStyleXfs", "dxfs"];

pub struct Outcome {
    /// Such as `dataValidation@operator`, `sheetPr/tabColor`, `f#text`, `c@r/remove` or `part:theme`.
    pub place: String,
    /// What was done, and in which part.
    pub action: String,
    pub is_reported: bool,
}

#[derive(Clone, Debug)]
enum Action {
    Remove,
    RemoveAttribute(usize),
    AlterAttribute(usize),
    AlterText,
}

/// Compares two files in this process, which is many times faster than starting `anvil diff`.
pub fn diff_bytes(name: &str, old: &[u8], new: &[u8]) -> Diff {
    let file = |hash: &str| DiffFile { name: name.to_owned(), sha256: hash.to_owned(), ..DiffFile::default() };
    let request = CompareRequest {
        old: vec![file("old")],
        new: file("new"),
        paired_by: PairedBy::Named,
        dialects: Default::default(),
        max_listed_bytes: usize::MAX,
    };
    let content = |file: &DiffFile| Ok::<_, Infallible>(if file.sha256 == "old" { old } else { new }.to_vec());
    anvil_sheets::compare(&request, content).unwrap().unwrap().diff
}

/// Mutates each place in each kind of part once, apart from those on the lists.
/// `seed` picks among a place's occurrences.
pub fn mutate_everywhere(name: &str, workbook: &[u8], seed: u64) -> Vec<Outcome> {
    let files = unpack(workbook);
    let is_xml = |name: &str| [".xml", ".rels", ".vml", ".psmdcp"].iter().any(|extension| name.ends_with(extension));
    let trees = files
        .iter()
        .filter(|(name, _)| is_xml(name))
        .filter_map(|(name, bytes)| Some((name.clone(), Node::parse(bytes)?)));
    let trees: BTreeMap<_, _> = trees.collect();
    let used = excuses::used_entries(&trees);
    let has_authors = trees.values().any(|root| root.name() == "personList" && !root.children.is_empty());
    let original = pack(&files, "", None);
    let mut outcomes = Vec::new();
    // Each place is mutated in the first part of each kind that has it.
    let mut done = HashSet::new();
    for (part, bytes) in &files {
        let kind = kind_of(part, &trees);
        if excuses::is_meaningless_part(kind) {
            continue;
        }
        let mut check = |place: String, action: &str, content: Option<&[u8]>| {
            if !done.insert((part.replace(char::is_numeric, ""), place.clone(), action.starts_with("remove"))) {
                return;
            }
            let is_reported = !diff_bytes(name, &original, &pack(&files, part, content)).same;
            outcomes.push(Outcome { place, action: format!("{action} in {part}"), is_reported });
        };
        let Some(root) = trees.get(part) else {
            check(format!("part:{kind}"), "remove", None);
            check(format!("part:{kind}"), "alter", Some(&[&bytes[..], b"\0x"].concat()));
            continue;
        };
        if !excuses::says_nothing("", root) {
            check(format!("part:{kind}"), "remove", None);
        }
        let mut finder = PlaceFinder { seed, used: &used, has_authors, path: Vec::new(), chosen: BTreeMap::new() };
        finder.visit(&Node::default(), root);
        for ((place, _), (_, path, action)) in finder.chosen {
            let mut mutated = root.clone();
            let description = mutate(&mut mutated, &path, &action);
            let mut xml = String::new();
            mutated.write(&mut xml);
            check(place, &description, Some(xml.as_bytes()));
        }
    }
    outcomes
}

/// Chooses one occurrence of each place and action in a part.
struct PlaceFinder<'a> {
    seed: u64,
    used: &'a HashSet<(String, usize)>,
    /// Whether the workbook lists any author of threaded comments. A link to an empty list means nothing.
    has_authors: bool,
    /// The index of each node from the root down to the current one.
    path: Vec<usize>,
    /// By place and by whether it removes: the occurrence with the lowest random rank so far.
    chosen: BTreeMap<(String, bool), (u64, Vec<usize>, Action)>,
}

impl PlaceFinder<'_> {
    fn visit(&mut self, parent_node: &Node, node: &Node) {
        let (parent, name) = (parent_node.name(), node.name());
        let is_unused = INDEXED_LISTS.contains(&parent)
            && !self.used.contains(&(parent.to_owned(), self.path[self.path.len() - 1]));
        let link_kind = node.get("Type").rsplit('/').next().unwrap();
        let is_meaningless_link =
            excuses::is_meaningless_part(link_kind) || (link_kind == "person" && !self.has_authors);
        if is_unused
            || is_meaningless_link
            || excuses::is_ignored(parent, node)
            || excuses::is_unseen(parent_node, node)
        {
            return;
        }
        let is_unused_list = INDEXED_LISTS.contains(&name) && self.used.iter().all(|(list, _)| list != name);
        let is_plain = excuses::is_plain_format(node);
        let text = if parent_node.get("t") == "s" { "#index" } else { "#text" };
        if !(parent.is_empty() || is_unused_list || is_plain || excuses::says_nothing(parent, node)) {
            self.offer(format!("{parent}/{name}{}", if text == "#index" { text } else { "" }), Action::Remove);
        }
        if node.children.is_empty() && !node.text.trim().is_empty() {
            self.offer(format!("{parent}/{name}{text}"), Action::AlterText);
        }
        for (index, (key, value)) in node.attributes.iter().enumerate() {
            if excuses::is_ignored_attribute(parent, node, key) {
                continue;
            }
            let place = format!("{name}@{}", local(key));
            if !(is_plain || excuses::is_default(parent, node, key, value)) {
                self.offer(format!("{place}/remove"), Action::RemoveAttribute(index));
            }
            self.offer(place, Action::AlterAttribute(index));
        }
        for (index, child) in node.children.iter().enumerate() {
            self.path.push(index);
            self.visit(node, child);
            self.path.pop();
        }
    }

    fn offer(&mut self, place: String, action: Action) {
        let rank = BuildHasherDefault::<DefaultHasher>::default().hash_one((self.seed, &self.path));
        let key = (place, matches!(action, Action::Remove | Action::RemoveAttribute(_)));
        if self.chosen.get(&key).is_none_or(|chosen| rank < chosen.0) {
            self.chosen.insert(key, (rank, self.path.clone(), action));
        }
    }
}

/// Returns a description of the mutation.
fn mutate(root: &mut Node, path: &[usize], action: &Action) -> String {
    let depth = path.len() - usize::from(matches!(action, Action::Remove));
    let node = path[..depth].iter().fold(root, |node, index| &mut node.children[*index]);
    let value = match action {
        Action::Remove => {
            let mut xml = String::new();
            node.children.remove(path[depth]).write(&mut xml);
            return format!("remove {xml:.200}");
        }
        Action::RemoveAttribute(index) => return format!("remove {:?}", node.attributes.remove(*index)),
        Action::AlterAttribute(index) => &mut node.attributes[*index].1,
        Action::AlterText => &mut node.text,
    };
    let altered = match value.as_str() {
        "1" | "true" => "0".to_owned(),
        "false" => "1".to_owned(),
        text if text.len() < 6 || text.contains('.') => {
            text.parse().map_or("Z9".to_owned(), |number: f64| (number + 1.0).to_string())
        }
        _ => "Z9".to_owned(),
    };
    format!("alter {:?} to {altered:?}", std::mem::replace(value, altered.clone()))
}

/// The type of the relationship that leads to a part.
fn kind_of<'a>(part: &str, trees: &'a BTreeMap<String, Node>) -> &'a str {
    let links = trees.iter().filter(|(name, _)| name.ends_with(".rels")).flat_map(|(_, root)| &root.children);
    let file_name = |path: &str| path.rsplit('/').next().unwrap().to_lowercase();
    let link = links.into_iter().find(|link| file_name(link.get("Target")) == file_name(part));
    link.map_or(if part.ends_with(".rels") { "relationships" } else { "unlinked" }, |link| {
        link.get("Type").rsplit('/').next().unwrap()
    })
}

pub fn unpack(workbook: &[u8]) -> BTreeMap<String, Vec<u8>> {
    let mut zip = ZipArchive::new(Cursor::new(workbook)).unwrap();
    let entries = (0..zip.len()).map(|index| {
        let (mut entry, mut bytes) = (zip.by_index(index).unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        (String::from_utf8_lossy(entry.name_raw()).into_owned(), bytes)
    });
    entries.filter(|(name, _)| !(name.ends_with('/') || name.starts_with("[trash]"))).collect()
}

/// Zips the files, with the one named `part` replaced or left out.
pub fn pack(files: &BTreeMap<String, Vec<u8>>, part: &str, content: Option<&[u8]>) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in files {
        let Some(bytes) = (if name == part { content } else { Some(&bytes[..]) }) else { continue };
        zip.start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored)).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}
