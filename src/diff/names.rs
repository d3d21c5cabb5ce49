//! What files' names say: what kind each is, and which input an output may be a new version of.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use serde::{Deserialize, Serialize};

/// An input that more outputs than this would take after was split or summarised, and none of them is its new version.
const MAX_GUESSES_PER_INPUT: usize = 4;
const MAX_STEM_WORDS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Workbook,
    Delimited,
    Other,
}

pub fn extension(name: &str) -> String {
    Path::new(name).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub fn family(name: &str) -> Family {
    match extension(name).as_str() {
        "xlsx" | "xlsm" | "xltx" | "xltm" | "xls" | "xlsb" | "ods" => Family::Workbook,
        "csv" | "tsv" | "tab" => Family::Delimited,
        _ => Family::Other,
    }
}

pub fn is_table(name: &str) -> bool {
    family(name) != Family::Other
}

/// Tables compare with tables, and other files with those of the same extension.
fn kind(name: &str) -> Option<String> {
    (!is_table(name)).then(|| extension(name))
}

/// Why an output is taken for a new version of an input. The best reason first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum Kinship {
    Named,
    SamePath,
    SameName,
    /// As `orders_clean.xlsx` is to `orders.xlsx`. Tables must also be somewhat alike.
    SimilarName,
    /// Tables that must be much alike.
    Content,
}

impl Kinship {
    const NAMES: [(Self, &str); 5] = [
        (Self::Named, "named"),
        (Self::SamePath, "same_path"),
        (Self::SameName, "same_name"),
        (Self::SimilarName, "similar_name"),
        (Self::Content, "content"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    pub fn named(name: &str) -> Self {
        Self::NAMES.iter().find(|known| known.1 == name).map_or(Self::Content, |known| known.0)
    }
}

/// An output, and the inputs that it is to be tried against.
pub struct Candidates {
    pub output: usize,
    pub inputs: Vec<usize>,
    pub kinship: Kinship,
}

fn file_name(path: &str) -> String {
    path.rsplit('/').next().unwrap_or(path).to_owned()
}

fn words(name: &str) -> Vec<String> {
    let stem = Path::new(name).file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    stem.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty()).map(Into::into).collect()
}

/// `against` gives an output's input. Its key "" stands for every output of that input's kind.
pub fn candidates(inputs: &[&str], outputs: &[&str], against: &BTreeMap<String, String>) -> Vec<Candidates> {
    let by_path: HashMap<_, _> = inputs.iter().copied().zip(0..).collect();
    let (mut by_name, mut by_stem) = (HashMap::<_, Vec<usize>>::new(), HashMap::<_, Vec<usize>>::new());
    for (index, input) in inputs.iter().enumerate() {
        by_name.entry(file_name(input)).or_default().push(index);
        by_stem.entry((kind(input), words(input))).or_default().push(index);
    }
    let tables: Vec<_> = (0..inputs.len()).filter(|&index| kind(inputs[index]).is_none()).collect();
    let find = |(output, name): (usize, &&str)| {
        let for_all = against.get("").filter(|input| kind(input) == kind(name));
        let similar = || {
            let words = words(name);
            let stems = (1..=words.len().min(MAX_STEM_WORDS)).rev().flat_map(|length| words.windows(length));
            [words.as_slice()].into_iter().chain(stems).find_map(|stem| by_stem.get(&(kind(name), stem.to_vec())))
        };
        let (kinship, inputs) = if let Some(input) = against.get(*name).or(for_all) {
            (Kinship::Named, std::slice::from_ref(by_path.get(input.as_str())?))
        } else if let Some(input) = by_path.get(*name) {
            (Kinship::SamePath, std::slice::from_ref(input))
        } else if let Some(input @ [_]) = by_name.get(&file_name(name)).map(Vec::as_slice) {
            (Kinship::SameName, input)
        } else if let Some(inputs) = similar() {
            (Kinship::SimilarName, inputs.as_slice())
        } else {
            (Kinship::Content, if kind(name).is_none() { tables.as_slice() } else { &[] })
        };
        Some((output, kinship, inputs)).filter(|_| !inputs.is_empty())
    };
    let found: Vec<_> = outputs.iter().enumerate().filter_map(find).collect();
    let mut claims = HashMap::<_, usize>::new();
    found.iter().for_each(|(_, kinship, inputs)| *claims.entry((*kinship as u8, inputs[0])).or_default() += 1);
    let is_plausible = |(_, kinship, inputs): &(usize, Kinship, &[usize])| {
        *kinship <= Kinship::SamePath || claims[&(*kinship as u8, inputs[0])] <= MAX_GUESSES_PER_INPUT
    };
    let listed =
        |(output, kinship, inputs): (usize, Kinship, &[usize])| Candidates { output, inputs: inputs.to_vec(), kinship };
    found.into_iter().filter(is_plausible).map(listed).collect()
}
