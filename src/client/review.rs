//! Compares files with the user's own rights and no daemon, and says which of them an approval would replace.

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io::{self, Read, Seek},
    path::Path,
};

use super::{
    ClientError,
    record::{Replacement, StoredFile},
    replace::Hindrance,
    store::{ORIGINALS, OUTPUTS, StoredRun},
};
use crate::{
    diff::{Kinship, MAX_FILE_BYTES, extension},
    inspector::{Differ, Subject},
    jail::JailUser,
    policy::{BadInput, Diff, DiffOptions, Fingerprint, MB, Megabytes},
};

/// About a million cells.
const ROOM_BYTES: usize = 200 * MB as usize;

pub async fn diff_files(old: &Path, new: &Path, options: &DiffOptions) -> Result<Diff, ClientError> {
    options.check([])?;
    let [old, new] =
        [old, new].map(|path| subject(path).map_err(|cause| ClientError::Input { path: path.to_owned(), cause }));
    Ok(Differ::new(JailUser::choose(None)?, options, ROOM_BYTES).diff(&old?, &new?).await)
}

fn subject(path: &Path) -> io::Result<Subject<'static>> {
    let mut file = File::open(path)?;
    let found = file.metadata()?;
    let is_too_large = || io::Error::other(format!("it is larger than the limit of {}", Megabytes(MAX_FILE_BYTES)));
    let fingerprint = if found.is_file() {
        if found.len() > MAX_FILE_BYTES && crate::diff::is_table(&path.to_string_lossy()) {
            return Err(is_too_large());
        }
        Fingerprint::of(&file)?
    } else {
        // A pipe can be read only once.
        let copy = tempfile::tempfile()?;
        let fingerprint = Fingerprint::of_copy(file.take(MAX_FILE_BYTES + 1), &copy)?;
        file = copy;
        Some(fingerprint).filter(|content| content.size <= MAX_FILE_BYTES).ok_or_else(is_too_large)?
    };
    Ok(Subject::new(&path.to_string_lossy(), fingerprint.finish(), move || {
        let mut file = file.try_clone()?;
        file.rewind().map(|()| file)
    }))
}

/// What an approval of a run would do.
#[derive(Default)]
pub struct Proposal {
    pub replacements: Vec<Replacement>,
    /// Why other outputs that have a diff would replace nothing.
    pub obstacles: Vec<String>,
}

impl StoredRun {
    /// The diffs that were shown, or with `against` others.
    pub async fn review(&self, against: &BTreeMap<String, String>) -> Result<Vec<Diff>, ClientError> {
        let (record, mut options) = (&self.record, self.record.diff_options.clone());
        if record.inputs.is_empty() || record.outputs.is_empty() {
            return Ok(Vec::new());
        }
        let shown = record.pairs.as_ref().filter(|_| against.is_empty());
        let shown: Option<HashMap<_, _>> = shown.map(|pairs| pairs.iter().map(|pair| (&pair.output, pair)).collect());
        if let Some(shown) = &shown {
            options.against = shown.values().map(|pair| (pair.output.clone(), pair.input.clone())).collect();
        } else if !against.is_empty() {
            options.against = against.clone();
            options.check(record.inputs.iter().map(|input| input.name.as_str()))?;
            against.keys().filter(|name| !name.is_empty()).try_for_each(|name| self.output(name).map(drop))?;
        }
        let subject = |part: &'static str, file: &StoredFile| {
            let path = self.entry.file(part, &file.name);
            Subject::new(&file.name, (file.size, file.sha256.clone()), {
                let sha256 = file.sha256.clone();
                move || open_unchanged(&path, &sha256)
            })
        };
        let outputs =
            record.outputs.iter().filter(|file| shown.as_ref().is_none_or(|shown| shown.contains_key(&file.name)));
        let outputs: Vec<_> = outputs.map(|file| subject(OUTPUTS, file)).collect();
        let inputs: Vec<_> = record.inputs.iter().map(|file| subject(ORIGINALS, file)).collect();
        let mut diffs = Differ::new(JailUser::choose(None)?, &options, ROOM_BYTES).review(&inputs, &outputs).await;
        for diff in &mut diffs {
            if let Some(pair) = shown.as_ref().and_then(|shown| shown.get(&diff.new.name)) {
                diff.paired_by.clone_from(&pair.paired_by);
            }
        }
        Ok(diffs)
    }

    pub fn output(&self, name: &str) -> Result<&StoredFile, BadInput> {
        self.record.outputs.iter().find(|file| file.name == name).ok_or_else(|| BadInput::NoSuchOutput(name.to_owned()))
    }

    /// An output's bytes, if they are still those that the run wrote.
    pub fn open_output(&self, name: &str) -> Result<File, ClientError> {
        let (file, path) = (self.output(name)?, self.entry.file(OUTPUTS, name));
        open_unchanged(&path, &file.sha256).map_err(|cause| ClientError::Stored { path, cause })
    }

    /// Where several outputs take after one input, the one with the best claim replaces it.
    pub fn propose(&self, diffs: &[Diff]) -> Proposal {
        let [inputs, outputs] = [&self.record.inputs, &self.record.outputs]
            .map(|files| files.iter().map(|file| (&file.name, file)).collect::<HashMap<_, _>>());
        let (mut proposal, mut claims) = (Proposal::default(), BTreeMap::<_, Vec<_>>::new());
        for diff in diffs.iter().filter(|diff| diff.old.sha256 != diff.new.sha256) {
            let (Some(&input), Some(&output)) = (inputs.get(&diff.old.name), outputs.get(&diff.new.name)) else {
                continue;
            };
            let obstacle = match &input.origin {
                _ if !diff.error.is_empty() => "the two could not be compared",
                _ if extension(&input.name) != extension(&output.name) => "it is another kind of file",
                _ if input.size > MAX_FILE_BYTES => "the original is too large to have been kept for undoing",
                None => "that came from no file with a UTF-8 path",
                Some(target) => {
                    let replacement =
                        Replacement { target: target.clone(), input: input.clone(), output: output.clone() };
                    claims.entry(target).or_default().push((Kinship::named(&diff.paired_by), replacement));
                    continue;
                }
            };
            proposal.obstacles.push(format!("{} cannot replace {}: {obstacle}", output.name, input.name));
        }
        for mut claims in claims.into_values() {
            claims.sort_by_key(|(kinship, _)| *kinship);
            match claims.as_slice() {
                [(best, one), (next, other), ..] if best == next => proposal.obstacles.push(format!(
                    "both {} and {} could replace {}; name one after the run's id in `anvil apply`",
                    one.output.name, other.output.name, one.input.name
                )),
                _ => proposal.replacements.extend(claims.into_iter().next().map(|(_, replacement)| replacement)),
            }
        }
        proposal
    }
}

/// The user is told where outputs are, and may have edited one there.
pub(super) fn open_unchanged(path: &Path, sha256: &str) -> io::Result<File> {
    let mut file = File::open(path)?;
    if Fingerprint::of(&file)?.sha256() != sha256 {
        return Err(io::Error::other(Hindrance::Tampered));
    }
    file.rewind().map(|()| file)
}
