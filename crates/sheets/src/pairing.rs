//! What files' names say: what kind each is, and which input an output may be a new version of.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use serde::{Deserialize, Serialize};

/// An input that more outputs than this would take after was split or summarised, and none of them is its new version.
const MAX_GUESSES_PER_INPUT: usize = 4;
const MAX_STEM_WORDS: usize = 8;
/// A table that is named so is made from others, and is no new version of one.
const SUMMARY_WORDS: [&str; 6] = ["pivot", "report", "stats", "summary", "total", "totals"];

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
pub enum PairedBy {
    Named,
    SamePath,
    /// It is in the output directory, and stands for the input.
    StandsFor,
    /// This and the rest are guesses, among tables. The two must also be somewhat alike.
    SameName,
    /// As `orders_clean.xlsx` is to `orders.xlsx`.
    SimilarName,
    /// The two must be much alike.
    Content,
}

impl PairedBy {
    /// As `paired_by` gives it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Named => "named",
            Self::SamePath => "same_path",
            Self::StandsFor | Self::SameName => "same_name",
            Self::SimilarName => "similar_name",
            Self::Content => "content",
        }
    }

    pub fn is_guess(self) -> bool {
        self >= Self::SameName
    }
}

/// An output, and the inputs that it is to be tried against.
pub struct Candidates {
    pub output: usize,
    pub inputs: Vec<usize>,
    pub paired_by: PairedBy,
}

fn file_name(path: &str) -> String {
    path.rsplit('/').next().unwrap_or(path).to_owned()
}

fn words(name: &str) -> Vec<String> {
    let stem = Path::new(name).file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    stem.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty()).map(Into::into).collect()
}

pub fn names_a_summary_of(output: &str, input: &str) -> bool {
    let known = words(input);
    words(output).iter().any(|word| SUMMARY_WORDS.contains(&word.as_str()) && !known.contains(word))
}

/// The inputs, by all that an output's name can have in common with them.
struct Index<'a> {
    by_path: HashMap<&'a str, usize>,
    tables: Vec<usize>,
    tables_by_name: HashMap<String, Vec<usize>>,
    tables_by_stem: HashMap<Vec<String>, Vec<usize>>,
}

impl<'a> Index<'a> {
    fn new(inputs: &[&'a str]) -> Self {
        let tables: Vec<_> = (0..inputs.len()).filter(|&index| is_table(inputs[index])).collect();
        let (mut tables_by_name, mut tables_by_stem) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for &index in &tables {
            tables_by_name.entry(file_name(inputs[index])).or_default().push(index);
            tables_by_stem.entry(words(inputs[index])).or_default().push(index);
        }
        Self { by_path: inputs.iter().copied().zip(0..).collect(), tables, tables_by_name, tables_by_stem }
    }

    fn find(
        &self,
        output: &str,
        against: &BTreeMap<String, String>,
        output_directory: &str,
    ) -> Option<(PairedBy, &[usize])> {
        let at = |paired_by, path: &str| Some((paired_by, std::slice::from_ref(self.by_path.get(path)?)));
        let for_all = against.get("").filter(|input| kind(input) == kind(output));
        if let Some(input) = against.get(output).or(for_all) {
            return at(PairedBy::Named, input);
        }
        at(PairedBy::SamePath, output)
            .or_else(|| at(PairedBy::StandsFor, stands_for(output, output_directory)))
            .or_else(|| (is_table(output) && !self.tables.is_empty()).then(|| self.guess(output)))
    }

    fn guess(&self, table: &str) -> (PairedBy, &[usize]) {
        if let Some(input @ [_]) = self.tables_by_name.get(&file_name(table)).map(Vec::as_slice) {
            return (PairedBy::SameName, input);
        }
        let words = words(table);
        let stems = (1..=words.len().min(MAX_STEM_WORDS)).rev().flat_map(|length| words.windows(length));
        match [words.as_slice()].into_iter().chain(stems).find_map(|stem| self.tables_by_stem.get(stem)) {
            Some(inputs) => (PairedBy::SimilarName, inputs),
            None => (PairedBy::Content, &self.tables),
        }
    }
}

/// The input path that an output stands for. If the output directory is `artifacts`, then `artifacts/b.csv` stands for
/// `b.csv`. Any other output stands for its own path.
pub fn stands_for<'a>(output: &'a str, output_directory: &str) -> &'a str {
    output.strip_prefix(output_directory).and_then(|rest| rest.strip_prefix('/')).unwrap_or(output)
}

/// Decides, by name alone, which inputs each output should be compared with.
///
/// `against` holds the pairs that the user named, from output to input. Its key "" applies to every output of the same
/// kind as the input. For `output_directory`, see [`stands_for`].
pub fn candidates(
    inputs: &[&str],
    outputs: &[&str],
    against: &BTreeMap<String, String>,
    output_directory: &str,
) -> Vec<Candidates> {
    let index = Index::new(inputs);
    let found = outputs
        .iter()
        .enumerate()
        .filter_map(|(output, name)| Some((output, index.find(name, against, output_directory)?)));
    let found: Vec<_> = found.collect();
    let mut claims = HashMap::<_, usize>::new();
    found.iter().for_each(|(_, (paired_by, inputs))| *claims.entry((*paired_by as u8, inputs[0])).or_default() += 1);
    let is_plausible = |paired_by: PairedBy, inputs: &[usize]| {
        !paired_by.is_guess() || claims[&(paired_by as u8, inputs[0])] <= MAX_GUESSES_PER_INPUT
    };
    let plausible = found.into_iter().filter(|(_, (paired_by, inputs))| is_plausible(*paired_by, inputs));
    plausible.map(|(output, (paired_by, inputs))| Candidates { output, inputs: inputs.to_vec(), paired_by }).collect()
}
