//! Decides from file names which inputs an output may be a new version of.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use serde::{Deserialize, Serialize};

use crate::model::{extension, is_table};

/// If more outputs than this are guessed to come from one input, the input was probably split or summarised. None of
/// those outputs is then treated as its new version.
const MAX_GUESSES_PER_INPUT: usize = 4;
/// The longest run of words in an output's name that is looked up among the inputs' names.
const MAX_STEM_WORDS: usize = 8;
/// A table with one of these words in its name is derived from other tables, and is not a new version of one.
const SUMMARY_WORDS: [&str; 6] = ["pivot", "report", "stats", "summary", "total", "totals"];

/// Any two tables can be compared. Other files can be compared if they have the same extension.
fn are_comparable(input: &str, output: &str) -> bool {
    (is_table(input) && is_table(output)) || extension(input) == extension(output)
}

/// Why an output is treated as a new version of an input. The most reliable reason comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub enum PairedBy {
    /// The user named the pair.
    Named,
    /// The output has the input's path.
    SamePath,
    /// The output has the input's path within the output directory. See [`stands_for`].
    StandsFor,
    /// Two tables have the same file name in different directories. This and the following reasons are guesses, so the
    /// tables' content must also be somewhat similar.
    SameName,
    /// The output's name contains the input's, as `orders_clean.xlsx` does `orders.xlsx`.
    SimilarName,
    /// The names give no hint, so the content must be very similar.
    Content,
}

impl PairedBy {
    /// The value of a diff's `paired_by` field.
    pub fn name(self) -> &'static str {
        match self {
            Self::Named => "named",
            Self::SamePath => "same_path",
            Self::StandsFor | Self::SameName => "same_name",
            Self::SimilarName => "similar_name",
            Self::Content => "content",
        }
    }

    /// Whether the pairing must still be confirmed by the files' content.
    pub fn is_guess(self) -> bool {
        self >= Self::SameName
    }
}

/// An output and the inputs that it may be a new version of, as indexes into the lists given to [`candidates`].
pub struct Candidates {
    pub output: usize,
    pub inputs: Vec<usize>,
    pub paired_by: PairedBy,
}

fn file_name(path: &str) -> String {
    path.rsplit('/').next().unwrap_or(path).to_owned()
}

/// The lower-cased words of a file name without its extension: `Orders_2024.csv` gives `orders` and `2024`.
fn stem_words(name: &str) -> Vec<String> {
    let stem = Path::new(name).file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    stem.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty()).map(Into::into).collect()
}

/// True if the output's name adds a word such as "summary" to the input's.
pub fn is_named_as_summary(output: &str, input: &str) -> bool {
    let input_words = stem_words(input);
    stem_words(output).iter().any(|word| SUMMARY_WORDS.contains(&word.as_str()) && !input_words.contains(word))
}

/// The inputs, indexed by everything that an output's name can have in common with them.
struct InputIndex<'a> {
    by_path: HashMap<&'a str, usize>,
    tables: Vec<usize>,
    tables_by_name: HashMap<String, Vec<usize>>,
    tables_by_stem: HashMap<Vec<String>, Vec<usize>>,
}

impl<'a> InputIndex<'a> {
    fn new(inputs: &[&'a str]) -> Self {
        let tables: Vec<_> = (0..inputs.len()).filter(|&index| is_table(inputs[index])).collect();
        let mut tables_by_name = HashMap::<_, Vec<_>>::new();
        let mut tables_by_stem = HashMap::<_, Vec<_>>::new();
        for &index in &tables {
            tables_by_name.entry(file_name(inputs[index])).or_default().push(index);
            tables_by_stem.entry(stem_words(inputs[index])).or_default().push(index);
        }
        Self { by_path: inputs.iter().copied().zip(0..).collect(), tables, tables_by_name, tables_by_stem }
    }

    /// The best reason to pair `output`, and the inputs that the reason applies to. The list is never empty.
    fn find(
        &self,
        output: &str,
        against: &BTreeMap<String, String>,
        output_directory: &str,
    ) -> Option<(PairedBy, &[usize])> {
        let input_at = |paired_by, path: &str| Some((paired_by, std::slice::from_ref(self.by_path.get(path)?)));
        let named_for_all = against.get("").filter(|input| are_comparable(input, output));
        if let Some(input) = against.get(output).or(named_for_all) {
            return input_at(PairedBy::Named, input);
        }
        input_at(PairedBy::SamePath, output)
            .or_else(|| input_at(PairedBy::StandsFor, stands_for(output, output_directory)))
            .or_else(|| (is_table(output) && !self.tables.is_empty()).then(|| self.guess(output)))
    }

    fn guess(&self, table: &str) -> (PairedBy, &[usize]) {
        if let Some(input @ [_]) = self.tables_by_name.get(&file_name(table)).map(Vec::as_slice) {
            return (PairedBy::SameName, input);
        }
        let words = stem_words(table);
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
    let index = InputIndex::new(inputs);
    let mut all = Vec::new();
    for (output, name) in outputs.iter().enumerate() {
        if let Some((paired_by, inputs)) = index.find(name, against, output_directory) {
            all.push((output, paired_by, inputs));
        }
    }
    let mut outputs_per_input = HashMap::<_, usize>::new();
    for &(_, paired_by, inputs) in &all {
        *outputs_per_input.entry((paired_by, inputs[0])).or_default() += 1;
    }
    all.retain(|&(_, paired_by, inputs)| {
        !paired_by.is_guess() || outputs_per_input[&(paired_by, inputs[0])] <= MAX_GUESSES_PER_INPUT
    });
    all.into_iter()
        .map(|(output, paired_by, inputs)| Candidates { output, inputs: inputs.to_vec(), paired_by })
        .collect()
}
