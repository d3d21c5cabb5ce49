//! Merges a pair of files, and gives the diff of the original with the file that would replace it.

use std::{
    borrow::Cow,
    panic::{AssertUnwindSafe, catch_unwind},
};

use anvil_protocol::{Dialect, Diff, DiffFile, MergeReport};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    Attempt, check,
    choice::{Choice, Selection},
    csv::CsvMerge,
    plan::Pairings,
    report::{self, Groups},
    results,
    writer::Writer,
    xlsx::WorkbookMerge,
};
use crate::{
    compare::{
        BestMatch, ChosenPair, CompareRequest, GroupCells, KnownEdits, WorkbookPair, choose_pair, compare_pair,
        compare_workbooks, diff_files,
    },
    error::{MergeError, ReadError},
    limits::MAX_MERGED_ROWS,
    model::{FileFormat, Sheet, Workbook, extension, is_table},
    patch::{
        PackageEditor, Source, bookkeeping,
        delimited::{Records, encode},
    },
    read::{CsvDialect, Document, ParsedFile, RawFile, TextFormat},
    render::with_overview,
};

#[derive(Deserialize, Serialize)]
pub struct MergeRequest {
    pub pair: CompareRequest,
    /// For each old file: that file as openpyxl saves it with no edit, if this is known. See [`baseline_input`].
    pub baselines: Vec<Option<DiffFile>>,
    /// The new file has a name of its own, and nobody has said that it is to replace the old one.
    pub is_new_file: bool,
    pub selection: Selection,
    /// The id of the first group.
    pub first_id: u32,
}

pub struct Merged {
    pub review: BestMatch,
    /// The new file of the review. `None` if that is the file as it was written.
    pub bytes: Option<Vec<u8>>,
}

/// Like [`compare`](crate::compare()), but first merges the new file into the old one if it can. `content` is called as
/// there, and then for each baseline.
pub fn merge<E>(
    request: &MergeRequest,
    mut content: impl FnMut(&DiffFile) -> Result<Vec<u8>, E>,
) -> Result<Option<Merged>, E> {
    let chosen = choose_pair(&request.pair, &mut content)?;
    let baselines: Vec<_> =
        request.baselines.iter().map(|file| file.as_ref().map(&mut content).transpose()).collect::<Result<_, _>>()?;
    let Some(ChosenPair { old_index, files: [old, mut new], bytes }) = chosen else { return Ok(None) };
    let baseline = baselines.into_iter().nth(old_index).flatten();
    let merger = Merger { request, old: &old, bytes: &bytes, baseline: baseline.as_deref() };
    let is_candidate =
        old.table().and(new.table()).is_some() && is_table(&new.info.name) && old.info.sha256 != new.info.sha256;
    // A fault in the merge must not cost the user the diff.
    let merged = is_candidate.then(|| {
        catch_unwind(AssertUnwindSafe(|| merger.merge(&mut new)))
            .unwrap_or(Err(MergeError::Unsupported("it met a fault of its own")))
    });
    let (diff, bytes) = match merged {
        Some(Ok((diff, bytes))) => (diff, Some(bytes)),
        Some(Err(MergeError::NewFile)) | None => (merger.as_written(&new, None), None),
        Some(Err(error)) => (merger.as_written(&new, Some(error)), None),
    };
    Ok(Some(Merged { review: BestMatch { old_index, diff: with_overview(diff) }, bytes }))
}

/// The workbook without its cells, if it has something that openpyxl redraws or may drop. Loading and saving this with
/// openpyxl gives the baseline of a merge.
pub fn baseline_input(bytes: &[u8]) -> Option<Vec<u8>> {
    let source = Source::open(bytes).ok()?;
    let is_redrawn =
        |name| ["drawing+xml", "pivotTable+xml"].iter().any(|end| source.content_types.of(name).ends_with(end));
    source.package.names().any(is_redrawn).then_some(())?;
    let mut editor = PackageEditor::new(&source);
    for index in 0..source.root.list("sheets").len() {
        let (sheet, _) = source.sheet(Some(index)).ok()?;
        if !sheet.part.is_empty() {
            editor.put(&sheet.part, sheet.root.to_part());
        }
    }
    bookkeeping::drop_strings(&mut editor, &source);
    editor.finish().ok()
}

struct Merger<'a> {
    request: &'a MergeRequest,
    old: &'a ParsedFile,
    /// The original's, and the edited file's.
    bytes: &'a [Vec<u8>; 2],
    baseline: Option<&'a [u8]>,
}

/// What the two ways to merge have in common.
struct Versions<'a> {
    workbooks: [&'a Workbook; 2],
    /// The edited file's name.
    name: &'a str,
    pairings: &'a Pairings,
    /// How to read the merged file.
    dialect: Dialect,
    /// The edited file's writer drops nothing.
    is_faithful: bool,
}

impl Merger<'_> {
    fn as_written(&self, new: &ParsedFile, error: Option<MergeError>) -> Diff {
        // A merge that was tried may have removed pandas' additions from the parsed file.
        let dialect = &self.request.pair.dialects[1];
        let reread = error.is_some().then(|| self.parse(&new.info.name, &self.bytes[1], dialect));
        let mut diff = diff_files(
            [self.old, reread.as_ref().unwrap_or(new)],
            self.request.pair.max_listed_bytes,
            compare_workbooks,
        );
        diff.merge = error.map(|error| MergeReport { reason: error.to_string(), ..MergeReport::default() });
        diff
    }

    fn parse(&self, name: &str, bytes: &[u8], dialect: &Dialect) -> ParsedFile {
        let info = DiffFile {
            name: name.to_owned(),
            size: bytes.len() as u64,
            sha256: hex::encode(Sha256::digest(bytes)),
            ..DiffFile::default()
        };
        let raw = RawFile::new(&info, &self.old.info, Some(Cow::Borrowed(bytes)), dialect);
        let mut file = raw.parse_in(raw.encoding_to_match(self.old));
        file.set_decimal_mark(self.old);
        file
    }

    fn merge(&self, new: &mut ParsedFile) -> Result<(Diff, Vec<u8>), MergeError> {
        let (Some((old, old_dialect)), Ok(Document::Table(edited, dialect))) = (self.old.table(), &mut new.document)
        else {
            return Err(MergeError::OtherFormat);
        };
        let is_same_kind = extension(&self.old.info.name) == extension(&new.info.name) && old.format == edited.format;
        let is_new_file = self.request.is_new_file;
        if old.sheets.iter().chain(&edited.sheets).any(|sheet| sheet.height > MAX_MERGED_ROWS) {
            return Err(MergeError::TooManyRows);
        }
        match old_dialect.zip(dialect.as_ref()) {
            _ if is_new_file && !(is_same_kind && old.format == FileFormat::Xlsx) => Err(MergeError::NewFile),
            Some((own, theirs)) if is_same_kind => self.merge_csv(old, edited, &new.info.name, [own, theirs]),
            None if is_same_kind && old.format == FileFormat::Xlsx => self.merge_workbook(old, edited, &new.info.name),
            _ => Err(MergeError::OtherFormat),
        }
    }

    fn merge_workbook(&self, old: &Workbook, new: &mut Workbook, name: &str) -> Result<(Diff, Vec<u8>), MergeError> {
        let sources = [&Source::open(&self.bytes[0])?, &Source::open(&self.bytes[1])?];
        let writer = Writer::of(sources, [old, new]);
        // A new file must not get sheets that its script never had. It may be an extract for someone else.
        let is_new_file = self.request.is_new_file;
        let pairings = Pairings::find(old, new, writer, |_| false);
        if is_new_file && !pairings.as_ref().is_ok_and(|pairings| pairings.writer.is_resave) {
            return Err(MergeError::NewFile);
        }
        let pairings = &pairings?;
        if sources[0].namespace() != sources[1].namespace() {
            return Err(MergeError::Unsupported("only one of the two files is in the Strict format"));
        }
        let baseline = self.baseline.filter(|_| writer.is_openpyxl).and_then(|bytes| Source::open(bytes).ok());
        let is_faithful =
            pairings.writer.is_resave && !writer.is_openpyxl && sources[1].has_mostly_the_parts_of(sources[0]);
        let versions = Versions { workbooks: [old, new], name, pairings, dialect: Dialect::default(), is_faithful };
        let merge = WorkbookMerge {
            workbooks: [old, new],
            sources,
            baseline: baseline.as_ref(),
            pairings,
            name,
            bytes: &self.bytes[0],
        };
        self.review_choice(&versions, |choice| merge.attempt(choice))
    }

    fn merge_csv(
        &self,
        old: &Workbook,
        new: &mut Workbook,
        name: &str,
        [own, theirs]: [&CsvDialect; 2],
    ) -> Result<(Diff, Vec<u8>), MergeError> {
        let text = own.text_format.encoding.decode(&self.bytes[0]).0;
        if encode(&text, &own.text_format)? != self.bytes[0] {
            return Err(ReadError::Encoding(own.text_format.encoding.name()).into());
        }
        let records = &Records::new(&text, own.delimiter);
        let pairings = &Pairings::find(old, new, Writer::default(), |row| records.is_blank_line(row))?;
        let in_format = |format: &TextFormat| {
            let decimal = if old.sheets[0].has_decimal_comma { "," } else { "." }.to_owned();
            let dialect = Dialect {
                delimiter: char::from(own.delimiter).into(),
                encoding: format.encoding.name().to_owned(),
                decimal,
            };
            let versions = Versions { workbooks: [old, new], name, pairings, dialect, is_faithful: false };
            let merge = CsvMerge { workbooks: [old, new], records, pairings, format };
            let (mut diff, bytes) = self.review_choice(&versions, |choice| merge.attempt(choice))?;
            // The merged file is written as the original is, although it was read with a decimal mark given.
            if format.encoding == own.text_format.encoding {
                diff.new.dialect.clone_from(&diff.old.dialect);
            }
            Ok::<_, MergeError>((diff, bytes))
        };
        // ASCII text does not show its encoding, so the script's choice stands.
        let is_open = own.text_format.is_ascii
            && theirs.text_format.encoding.is_ascii_compatible()
            && !theirs.text_format.has_bom;
        let (diff, bytes) = in_format(if is_open { &theirs.text_format } else { &own.text_format })?;
        let has_no_groups = diff.merge.as_ref().is_some_and(|report| report.groups.is_empty());
        if !has_no_groups || !self.request.selection.only.is_empty() {
            return Ok((diff, bytes));
        }
        // The script changed no cell. So if it changed how the file is written, that was its purpose.
        let is_plain = new.sheets[0].cells().map(|cell| cell.value.text).eq(kept_texts(old, pairings));
        if is_plain && !pairings.had_additions {
            let mut diff = self.as_written(&self.parse(name, &self.bytes[1], &self.request.pair.dialects[1]), None);
            diff.merge = Some(MergeReport {
                merged: true,
                summary: "the conversion is the only edit".to_owned(),
                ..MergeReport::default()
            });
            return Ok((diff, self.bytes[1].clone()));
        }
        if own.text_format.encoding == theirs.text_format.encoding {
            Ok((diff, bytes))
        } else {
            in_format(&theirs.text_format)
        }
    }

    /// Merges all the edits, which gives the groups their ids. If the user takes only some, merges again with those.
    fn review_choice(
        &self,
        versions: &Versions,
        attempt: impl Fn(&Choice) -> Result<Attempt, MergeError>,
    ) -> Result<(Diff, Vec<u8>), MergeError> {
        let everything = Choice::default();
        let mut whole = attempt(&everything)?;
        let (mut diff, cells) = self.review(versions, &mut whole, true)?;
        let mut groups = Groups::number(
            &whole.plan,
            versions.workbooks[0],
            everything.into_groups(),
            cells,
            &mut diff,
            self.request.first_id,
        );
        let mut bytes = whole.bytes;
        if let Some(choice) = groups.select(&self.request.selection) {
            drop((whole.cells, std::mem::take(&mut diff.sheets)));
            (diff, bytes) = match attempt(&choice)
                .and_then(|mut part| Ok((self.review(versions, &mut part, false)?.0, part.bytes)))
            {
                Ok(reviewed) => reviewed,
                // The file as written has what the user left out, so it is no substitute.
                Err(error) => (
                    Diff {
                        old: diff.old,
                        new: diff.new,
                        error: format!("these groups cannot be merged alone: {error}"),
                        ..Diff::default()
                    },
                    bytes,
                ),
            };
        }
        diff.merge.get_or_insert_default().groups = groups.into_list();
        Ok((diff, bytes))
    }

    /// Reads a merged file back, checks it, and compares it with the original. `is_whole` says that it has every edit.
    fn review(
        &self,
        versions: &Versions,
        attempt: &mut Attempt,
        is_whole: bool,
    ) -> Result<(Diff, Vec<Vec<GroupCells>>), MergeError> {
        let Versions { workbooks: [old, new], pairings, .. } = *versions;
        let file = self.parse(versions.name, &attempt.bytes, &versions.dialect);
        let Some((merged, _)) = file.table() else {
            return Err(MergeError::ReadBack(file.document.err().unwrap_or_default()));
        };
        check::cells(&attempt.plan, &attempt.cells, merged)?;
        // Comparing takes the most memory.
        attempt.cells.iter_mut().for_each(|cells| cells.expected = Sheet::default());
        check::defects([old, new, merged])?;
        let changed_parts = check::changed_kinds(&attempt.changed_parts);
        check::parts(&attempt.plan, [old, merged], &changed_parts)?;
        if is_whole {
            check::completeness(pairings.writer, versions.is_faithful, [old, new, merged])?;
        }
        let mut cells = Vec::new();
        let mut diff = diff_files([self.old, &file], self.request.pair.max_listed_bytes, |workbooks, diff, listing| {
            let alignments = results::alignments(&attempt.plan, workbooks);
            let mut pair =
                WorkbookPair::new(workbooks, &alignments, attempt.plan.sheets.iter().map(|sheet| sheet.old).collect());
            let is_written = |sheet: usize, at| attempt.cells[sheet].is_written(at);
            pair.edits = Some(KnownEdits { is_written: &is_written, parts: &changed_parts });
            cells = compare_pair(&pair, diff, listing);
        });
        let (summary, notes) =
            (report::summary(attempt, pairings, [old, new, merged]), report::notes(attempt, pairings));
        diff.merge = Some(MergeReport { merged: true, summary, notes, ..MergeReport::default() });
        Ok((diff, cells))
    }
}

/// The texts of the original's cells, without those of the rows that the edited file lacks.
fn kept_texts<'a>(old: &'a Workbook, pairings: &Pairings) -> impl Iterator<Item = &'a str> {
    let is_kept = |row: &u32| pairings.sheets.iter().all(|sheet| !sheet.layout.skipped[0].contains(row));
    old.sheets[0].cells().filter(move |cell| is_kept(&cell.at.row)).map(|cell| cell.value.text)
}
