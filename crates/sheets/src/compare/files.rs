//! Compares two files: tables cell by cell, text line by line. Bytes in, findings out.

mod address;
mod align;
mod book;
mod cells;
mod edit;
mod formula;
mod hash;
mod lines;
mod listing;
mod names;
mod number;
mod parts;
mod patterns;
mod preview;
mod read;
pub mod render;
mod resemblance;
mod sheet;
mod style;
mod tables;
mod targets;
#[cfg(test)]
mod tests;
mod value;
mod warnings;

use anvil_policy::MB;
use anvil_protocol::{Dialect, Diff, DiffFile, DiffSummary};
pub use names::{Candidates, PairedBy, candidates, extension, is_table, stands_for};
pub use preview::{Preview, PreviewLimits, preview};
use serde::{Deserialize, Serialize};

use self::{
    listing::Listing,
    read::{Document, Format, Problem},
    warnings::Warning,
};

pub const MAX_FILE_BYTES: u64 = 256 * MB;

#[derive(Deserialize, Serialize)]
pub struct CompareRequest {
    /// The one that is likest to the new file is compared with it.
    pub old: Vec<DiffFile>,
    pub new: DiffFile,
    pub paired_by: PairedBy,
    pub dialects: [Dialect; 2],
    /// How much may be listed.
    pub max_listed_bytes: usize,
}

/// Which of the old files was chosen, and how the new one differs from it.
#[derive(Deserialize, Serialize)]
pub struct BestMatch {
    pub old_index: usize,
    pub diff: Diff,
}

struct Opened {
    facts: DiffFile,
    document: Result<Document, String>,
}

/// `content` gives the new file's bytes and then each old file's, but for those past `MAX_FILE_BYTES`.
pub fn compare<E>(
    request: &CompareRequest,
    mut content: impl FnMut(&DiffFile) -> Result<Vec<u8>, E>,
) -> Result<Option<BestMatch>, E> {
    let mut bytes_of = |file: &DiffFile| (file.size <= MAX_FILE_BYTES).then(|| content(file)).transpose();
    let partner = request.old.first().unwrap_or(&request.new);
    let new_bytes = bytes_of(&request.new)?;
    let mut new = Opened::new(&request.new, partner, new_bytes.as_deref(), &request.dialects[1], None);
    let new_bytes = new_bytes.filter(|_| new.storage().is_some_and(read::Storage::is_code_page));
    let mut best = None::<(f64, usize, Opened)>;
    for (index, file) in request.old.iter().enumerate() {
        let old = Opened::new(file, &request.new, bytes_of(file)?.as_deref(), &request.dialects[0], None);
        if let Some(score) = old.resemblance(&new, request)
            && best.as_ref().is_none_or(|best| score > best.0)
        {
            best = Some((score, index, old));
        }
    }
    let Some((_, index, old)) = best else { return Ok(None) };
    if new.storage().zip(old.storage()).is_some_and(|(new, old)| new.yields_to(old)) {
        new = Opened::new(&request.new, &old.facts, new_bytes.as_deref(), &request.dialects[1], old.storage());
    }
    Ok(Some(BestMatch { old_index: index, diff: differences(old, new, &mut Listing::new(request.max_listed_bytes)) }))
}

/// Compares two small tables, so that the next comparison finds the sniffer's patterns compiled.
pub fn warm_up() {
    let mut tables = ["name,count\n\"a\",1\nb,2.5\n", "name,count\na,2\nc,2020-01-01\n"].into_iter();
    let file = DiffFile { name: "table.csv".into(), ..DiffFile::default() };
    let (old, dialects) = (vec![file.clone()], Default::default());
    let request = CompareRequest { old, new: file, paired_by: PairedBy::Content, dialects, max_listed_bytes: 0 };
    let _ = compare(&request, |_| tables.next().map(Vec::from).ok_or(()));
}

impl Opened {
    fn new(
        file: &DiffFile,
        partner: &DiffFile,
        bytes: Option<&[u8]>,
        dialect: &Dialect,
        like: Option<&read::Storage>,
    ) -> Self {
        // A pipe or a backup has no telling name, and is taken for what its partner is.
        let name = if !is_table(&file.name) && is_table(&partner.name) { "table.csv" } else { &file.name };
        let document = match bytes {
            None if !is_table(name) => Ok(Document::Bytes),
            None => Err(Problem::TooLarge),
            // The libraries that parse workbooks panic on some damaged ones.
            Some(bytes) => {
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| read::read(name, bytes, dialect, like)))
                    .unwrap_or_else(|_| Err(Problem::damaged("it is malformed")))
            }
        };
        let (format, dialect) = match &document {
            Ok(Document::Table(book, notation)) => {
                (book.format.name(), notation.as_ref().map(read::Notation::describe).unwrap_or_default())
            }
            Ok(Document::Text(text)) => ("text", text.storage.describe()),
            _ => ("bytes", String::new()),
        };
        let facts = DiffFile { format: format.to_owned(), dialect, ..file.clone() };
        Self { document: document.map_err(|problem| format!("{} {problem}", file.name)), facts }
    }

    fn storage(&self) -> Option<&read::Storage> {
        match &self.document {
            Ok(Document::Table(_, notation)) => notation.as_ref().map(|notation| &notation.storage),
            Ok(Document::Text(text)) => Some(&text.storage),
            _ => None,
        }
    }

    fn resemblance(&self, new: &Self, request: &CompareRequest) -> Option<f64> {
        match (&self.document, &new.document) {
            _ if !request.paired_by.is_guess() => Some(1.0),
            _ if names::names_a_summary_of(&new.facts.name, &self.facts.name) => None,
            (Ok(Document::Table(old, _)), Ok(Document::Table(new, _))) => {
                resemblance::resemblance(old, new, request.paired_by)
            }
            // The diff then says which of the two is damaged.
            _ => (request.paired_by < PairedBy::Content && request.old.len() == 1).then_some(0.0),
        }
    }
}

fn differences(old: Opened, new: Opened, listing: &mut Listing) -> Diff {
    let is_identical = old.facts.sha256 == new.facts.sha256;
    let mut diff = Diff { old: old.facts, new: new.facts, ..Diff::default() };
    let dialect_changes = match (old.document, new.document) {
        (Err(error), _) | (_, Err(error)) => return Diff { error, ..diff },
        (Ok(Document::Table(mut old, ours)), Ok(Document::Table(mut new, theirs))) => {
            ours.iter().for_each(|ours| read::agree_on_decimals(&mut old, ours, theirs.as_ref()));
            theirs.iter().for_each(|theirs| read::agree_on_decimals(&mut new, theirs, ours.as_ref()));
            tables::compare(&old, &new, &mut diff, listing);
            let is_misnamed = extension(&diff.old.name) == extension(&diff.new.name) && old.format != new.format;
            match ours.zip(theirs) {
                Some((ours, theirs)) => ours.changes(&theirs),
                None => Vec::from_iter(
                    is_misnamed.then(|| format!("format from {} to {}", old.format.name(), new.format.name())),
                ),
            }
        }
        (Ok(Document::Text(old)), Ok(Document::Text(new))) => {
            lines::compare(&old.content, &new.content, &mut diff, listing);
            old.storage.changes(&new.storage)
        }
        _ if is_identical => Vec::new(),
        _ => {
            diff.not_compared.push("the content, which is neither a table nor text, or is too large".to_owned());
            return diff;
        }
    };
    if !dialect_changes.is_empty() {
        let message = format!("the file is written differently: {}", dialect_changes.join("; "));
        diff.warnings.push(Warning::DialectChanged.about("", 1, message));
    }
    warnings::sort(&mut diff.warnings);
    diff.truncated = listing.is_truncated;
    diff.same = diff.summary == DiffSummary::default()
        && diff.warnings.is_empty()
        && diff.notes.is_empty()
        && diff.sheets.iter().all(|sheet| sheet.change == "same");
    if is_identical {
        diff.not_compared.clear();
    }
    diff
}

impl Format {
    fn name(self) -> &'static str {
        match self {
            Self::Xlsx => "xlsx",
            Self::Xlsb => "xlsb",
            Self::Xls => "xls",
            Self::Ods => "ods",
            Self::Csv => "csv",
        }
    }
}
