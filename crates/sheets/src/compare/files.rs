//! Compares a new file with the old file that it most resembles.

use std::{borrow::Cow, collections::HashMap};

use anvil_protocol::{Dialect, Diff, DiffFile, DiffSummary};
use serde::{Deserialize, Serialize};

use super::{
    lines,
    listing::ListingBudget,
    similarity::table_similarity,
    warnings::{sort_by_severity, warning},
    workbooks,
};
use crate::{
    limits::MAX_FILE_BYTES,
    model::{Change, WarningKind, Workbook, extension},
    pairing::{PairedBy, is_named_as_summary},
    read::{Document, ParsedFile, RawFile},
    render::with_overview,
};

#[derive(Deserialize, Serialize)]
pub struct CompareRequest {
    /// The candidates for the old version. The one most similar to `new` is compared with it.
    pub old: Vec<DiffFile>,
    pub new: DiffFile,
    /// Why these files are compared. If that is a guess, their content must confirm it.
    pub paired_by: PairedBy,
    /// What the user said about how the files are written: old, then new.
    pub dialects: [Dialect; 2],
    /// Roughly how many bytes of cells and lines the diff may list. Its counts are always complete.
    pub max_listed_bytes: usize,
}

/// The old file that was chosen, and how the new file differs from it.
#[derive(Deserialize, Serialize)]
pub struct BestMatch {
    /// An index into `CompareRequest::old`.
    pub old_index: usize,
    pub diff: Diff,
}

/// Compares the files of a request. The result is `None` if the pairing was a guess and no old file is similar enough.
///
/// `content` is called for the new file's bytes, and then for each old file's in order. It is not called for a file
/// that is larger than [`MAX_FILE_BYTES`].
pub fn compare<E>(
    request: &CompareRequest,
    content: impl FnMut(&DiffFile) -> Result<Vec<u8>, E>,
) -> Result<Option<BestMatch>, E> {
    let Some(ChosenPair { old_index, files: [old, new], bytes }) = choose_pair(request, content)? else {
        return Ok(None);
    };
    // Comparing takes the most memory, so free what it does not need.
    drop(bytes);
    let diff = diff_files([&old, &new], request.max_listed_bytes, workbooks::compare);
    Ok(Some(BestMatch { old_index, diff: with_overview(diff) }))
}

/// The old file that the new one most resembles, and the new one.
pub struct ChosenPair {
    pub old_index: usize,
    pub files: [ParsedFile; 2],
    pub bytes: [Vec<u8>; 2],
}

/// The first half of [`compare`].
pub fn choose_pair<E>(
    request: &CompareRequest,
    mut content: impl FnMut(&DiffFile) -> Result<Vec<u8>, E>,
) -> Result<Option<ChosenPair>, E> {
    let mut bytes_of =
        |file: &DiffFile| (file.size <= MAX_FILE_BYTES).then(|| content(file).map(Cow::Owned)).transpose();
    let [old_dialect, new_dialect] = &request.dialects;
    let partner = request.old.first().unwrap_or(&request.new);
    let raw_new = RawFile::new(&request.new, partner, bytes_of(&request.new)?, new_dialect);

    // The old file's code page decides the new file's. Candidates that lead to the same encoding share one parse of the
    // new file.
    let mut new_by_encoding = HashMap::new();
    let mut best = None::<ScoredFile>;
    for (index, file) in request.old.iter().enumerate() {
        let raw_old = RawFile::new(file, &request.new, bytes_of(file)?, old_dialect);
        let old = if index == 0 {
            let [old, new] = raw_new.parse_with(&raw_old);
            new_by_encoding.insert(raw_new.encoding_to_match(&old), new);
            old
        } else {
            raw_old.parse()
        };
        let encoding = raw_new.encoding_to_match(&old);
        let new = new_by_encoding.entry(encoding).or_insert_with(|| raw_new.parse_in(encoding));
        if let Some(score) = pairing_score(&old, new, request)
            && best.as_ref().is_none_or(|best| score > best.score)
        {
            best = Some(ScoredFile { index, score, file: old, bytes: raw_old.into_bytes() });
        }
    }
    let Some(ScoredFile { index, file: mut old, bytes, .. }) = best else { return Ok(None) };
    let Some(mut new) = new_by_encoding.remove(&raw_new.encoding_to_match(&old)) else { return Ok(None) };
    old.set_decimal_mark(&new);
    new.set_decimal_mark(&old);
    Ok(Some(ChosenPair { old_index: index, files: [old, new], bytes: [bytes, raw_new.into_bytes()] }))
}

struct ScoredFile {
    index: usize,
    score: f64,
    file: ParsedFile,
    bytes: Vec<u8>,
}

/// Compares two small tables. This makes the CSV sniffer compile its regular expressions before a real comparison.
pub fn warm_up() {
    let mut tables = ["name,count\n\"a\",1\nb,2.5\n", "name,count\na,2\nc,2020-01-01\n"].into_iter();
    let file = DiffFile { name: "table.csv".into(), ..DiffFile::default() };
    let request = CompareRequest {
        old: vec![file.clone()],
        new: file,
        paired_by: PairedBy::Content,
        dialects: Default::default(),
        max_listed_bytes: 0,
    };
    let _ = compare(&request, |_| tables.next().map(Vec::from).ok_or(()));
}

/// How likely `new` is to be a version of `old`, from 0 to 1. `None` if the two should not be compared.
fn pairing_score(old: &ParsedFile, new: &ParsedFile, request: &CompareRequest) -> Option<f64> {
    if !request.paired_by.is_guess() {
        return Some(1.0);
    }
    if is_named_as_summary(&new.info.name, &old.info.name) {
        return None;
    }
    match (&old.document, &new.document) {
        (Ok(Document::Table(old, _)), Ok(Document::Table(new, _))) => table_similarity(old, new, request.paired_by),
        // One of them is unreadable. If the names point to just this pair, keep the pair, so that the diff reports the
        // damage.
        _ => (request.paired_by < PairedBy::Content && request.old.len() == 1).then_some(0.0),
    }
}

/// The diff of two files, without its overview. `compare_tables` is called if both are tables.
pub fn diff_files(
    [old, new]: [&ParsedFile; 2],
    max_listed_bytes: usize,
    compare_tables: impl FnOnce([&Workbook; 2], &mut Diff, &mut ListingBudget),
) -> Diff {
    let listing = &mut ListingBudget::new(max_listed_bytes);
    let is_identical = old.info.sha256 == new.info.sha256;
    let mut diff = Diff { old: old.info.clone(), new: new.info.clone(), ..Diff::default() };
    let dialect_changes = match (&old.document, &new.document) {
        (Err(error), _) | (_, Err(error)) => return Diff { error: error.clone(), ..diff },
        (Ok(Document::Table(old, old_dialect)), Ok(Document::Table(new, new_dialect))) => {
            compare_tables([old, new], &mut diff, listing);
            // A new format is worth a warning only if the extension hides it, as with xlsx content in an `.xls` file.
            let is_misnamed = extension(&diff.old.name) == extension(&diff.new.name) && old.format != new.format;
            match (old_dialect, new_dialect) {
                (Some(old_dialect), Some(new_dialect)) => old_dialect.changes(new_dialect),
                _ if is_misnamed => vec![format!("format from {} to {}", old.format.name(), new.format.name())],
                _ => Vec::new(),
            }
        }
        (Ok(Document::Text(old)), Ok(Document::Text(new))) => {
            lines::compare(&old.content, &new.content, &mut diff, listing);
            old.format.changes(&new.format)
        }
        _ if is_identical => Vec::new(),
        _ => {
            diff.not_compared.push("the content, which is neither a table nor text, or is too large".to_owned());
            return diff;
        }
    };
    if !dialect_changes.is_empty() {
        let message = format!("the file is written differently: {}", dialect_changes.join("; "));
        diff.warnings.push(warning(WarningKind::DialectChanged, "", 1, message));
    }
    sort_by_severity(&mut diff.warnings);
    diff.truncated = listing.is_truncated;
    diff.same = diff.summary == DiffSummary::default()
        && diff.warnings.is_empty()
        && diff.notes.is_empty()
        && diff.results_changed == 0
        && diff.sheets.iter().all(|sheet| Change::of(&sheet.change) == Change::Same);
    if is_identical {
        diff.not_compared.clear();
    }
    diff
}
