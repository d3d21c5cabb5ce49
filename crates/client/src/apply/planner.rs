//! Works out what an approval of a run would do: to the user's files what the script did to its copies.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    io,
    path::PathBuf,
};

use anvil_policy::{BadInput, MB};
use anvil_protocol::Diff;
use anvil_sheets::{PairedBy, extension, render::abbreviated_list};

use crate::{
    ClientError,
    file_kinds::{is_active, is_cache},
    journal::FileChange,
    record::StoredFile,
    store::StoredRun,
    target::{Rights, content_of},
};

/// A new file that tools would run is not shown, and so not offered, beyond this size.
const MAX_SHOWN_BYTES: u64 = MB;
const NAME_IT: &str = "name it after the run's id in `anvil apply`";

#[derive(Default)]
pub struct Proposal {
    /// Replacements, then new files, then deletions.
    pub offers: Vec<Offer>,
    /// Of outputs with the run's inputs.
    pub diffs: Vec<Diff>,
    /// What is not offered, and why.
    pub notes: Vec<String>,
    /// Likewise, of the new files that `--out` has.
    pub delivered: Option<String>,
}

pub struct Offer {
    pub change: FileChange,
    pub is_unfinished: bool,
    /// The script created it, and tools would run it unasked.
    pub is_active: bool,
    /// All that such a file holds.
    pub text: Option<String>,
    /// How it differs from a file that is in its place, and that the run was not given.
    pub against_existing: Option<Diff>,
}

/// Why an output would go to a target. The best reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    Named,
    Changed,
    Created,
    Deleted,
}

struct Planner<'a> {
    run: &'a StoredRun,
    inputs: HashMap<&'a str, &'a StoredFile>,
    /// By output.
    diffs: HashMap<&'a str, &'a Diff>,
    named: HashSet<&'a str>,
    claims: BTreeMap<PathBuf, Vec<(Claim, FileChange)>>,
    unfinished: Vec<&'a str>,
    delivered: Vec<&'a str>,
    notes: Vec<String>,
}

impl Proposal {
    /// For diffs that no approval goes with.
    pub fn of_diffs(diffs: Vec<Diff>) -> Self {
        Self { diffs, ..Self::default() }
    }

    pub fn changes(&self) -> Vec<FileChange> {
        self.offers.iter().map(|offer| offer.change.clone()).collect()
    }

    pub fn only_replaces(&self) -> bool {
        self.offers.iter().all(|offer| offer.change.input.is_some() && offer.change.output.is_some())
    }
}

impl StoredRun {
    /// With `named` files, only those are offered, and also where they otherwise would not be.
    pub async fn propose(&self, mut diffs: Vec<Diff>, named: &[String]) -> Result<Proposal, ClientError> {
        let record = &self.record;
        let names = record.outputs.iter().map(|output| &output.name).chain(&record.result.deleted);
        let names: HashSet<_> = names.collect();
        if let Some(unknown) = named.iter().find(|name| !names.contains(name)) {
            return Err(BadInput::NoSuchOutput(unknown.clone()).into());
        }
        let named: HashSet<_> = named.iter().map(String::as_str).collect();
        diffs.retain(|diff| is_in_question(&named, &diff.new.name));
        let mut planner = Planner {
            run: self,
            inputs: record.inputs.iter().map(|input| (input.name.as_str(), input)).collect(),
            diffs: diffs.iter().map(|diff| (diff.new.name.as_str(), diff)).collect(),
            named,
            claims: BTreeMap::new(),
            unfinished: Vec::new(),
            delivered: Vec::new(),
            notes: Vec::new(),
        };
        record.outputs.iter().for_each(|output| planner.add_output(output));
        record.result.deleted.iter().for_each(|name| planner.add_deletion(name));
        let offers = planner.offers().await?;
        let (delivered, notes) = (planner.note_on_delivered(), planner.notes());
        Ok(Proposal { offers, diffs, notes, delivered })
    }
}

fn is_in_question(named: &HashSet<&str>, name: &str) -> bool {
    if named.is_empty() { !is_cache(name) } else { named.contains(name) }
}

impl<'a> Planner<'a> {
    fn add_output(&mut self, output: &'a StoredFile) {
        let (name, record) = (output.name.as_str(), &self.run.record);
        if !is_in_question(&self.named, name) {
            return;
        }
        let (path, diff) = (record.diff_options.stands_for(name), self.diffs.get(name).copied());
        let against = diff.filter(|diff| diff.paired_by == PairedBy::Named.name());
        if let Some(input) = against.and_then(|diff| self.inputs.get(diff.old.name.as_str())) {
            return self.add_replacement(Claim::Named, input, output);
        }
        if let Some(input) = self.inputs.get(name).or(self.inputs.get(path)) {
            return self.add_replacement(Claim::Changed, input, output);
        }
        if let Some(like) = diff.filter(|diff| diff.error.is_empty() && extension(&diff.old.name) == extension(name)) {
            let input = &like.old.name;
            self.notes
                .push(format!("{name} is a new file; it takes the place of {input} only if --against names that"));
        }
        match record.origins.place_of(path) {
            _ if output.delivered_to.is_some() && self.named.is_empty() => self.delivered.push(name),
            Some(target) => self.claim(Claim::Created, name, FileChange::new(target, None, Some(output.clone()))),
            None => self.notes.push(format!("{name} cannot be created: the run began in no directory")),
        }
    }

    fn add_replacement(&mut self, claim: Claim, input: &StoredFile, output: &'a StoredFile) {
        let diff = self.diffs.get(output.name.as_str()).filter(|diff| diff.old.name == input.name);
        let obstacle = match &input.origin {
            _ if input.sha256 == output.sha256 => return,
            _ if diff.is_none_or(|diff| !diff.error.is_empty()) => "the two could not be compared",
            _ if extension(&input.name) != extension(&output.name) => "it is another kind of file",
            None => "that came from no file with a UTF-8 path",
            Some(target) => {
                let change = FileChange::new(target.clone(), Some(input.clone()), Some(output.clone()));
                return self.claim(claim, &output.name, change);
            }
        };
        self.notes.push(format!("{} cannot replace {}: {obstacle}", output.name, input.name));
    }

    fn add_deletion(&mut self, name: &'a str) {
        let Some(&input) = self.inputs.get(name).filter(|_| is_in_question(&self.named, name)) else { return };
        match input.origin.clone().filter(|_| self.run.record.origins.holds(input)) {
            Some(target) => {
                let rights = target.metadata().ok().map(|found| Rights::of(&found));
                self.claim(
                    Claim::Deleted,
                    name,
                    FileChange { rights, ..FileChange::new(target, Some(input.clone()), None) },
                );
            }
            None => self.notes.push(format!("{name} stays: only files of a directory input are deleted")),
        }
    }

    fn claim(&mut self, claim: Claim, name: &'a str, change: FileChange) {
        if self.run.record.unfinished.contains(name) && self.named.is_empty() {
            self.unfinished.push(name);
        } else {
            self.claims.entry(change.target.clone()).or_default().push((claim, change));
        }
    }

    async fn offers(&mut self) -> Result<Vec<Offer>, ClientError> {
        let journal = self.run.journal()?;
        let done: HashMap<_, _> = journal.done().map(|change| (&change.target, change)).collect();
        let mut offers = Vec::new();
        for (target, claims) in std::mem::take(&mut self.claims) {
            let Some((claim, change)) = self.best_of(claims) else { continue };
            let offer = match done.get(&target) {
                Some(&earlier) if earlier.name() == change.name() && claim == Claim::Created => {
                    Some(self.offer_with_text(earlier.clone()))
                }
                Some(&earlier) if earlier.name() == change.name() => Some(self.offer(earlier.clone())),
                Some(earlier) => {
                    let (target, name) = (target.display(), earlier.name());
                    self.notes.push(format!("{name} has already been applied to {target}; undo that first"));
                    None
                }
                None if claim == Claim::Created => self.offer_new_file(change).await?,
                None => Some(self.offer(change)),
            };
            offers.extend(offer);
        }
        offers.sort_by_key(|Offer { change, .. }| (change.output.is_none(), change.input.is_none()));
        Ok(offers)
    }

    fn best_of(&mut self, mut claims: Vec<(Claim, FileChange)>) -> Option<(Claim, FileChange)> {
        claims.sort_by_key(|(claim, _)| *claim);
        if let [(best, one), (next, other), ..] = claims.as_slice()
            && best == next
            && *best != Claim::Deleted
        {
            let (target, one, other) = (one.target.display(), one.name(), other.name());
            self.notes.push(format!("both {one} and {other} could become {target}; choose one, and {NAME_IT}"));
            return None;
        }
        claims.into_iter().next()
    }

    fn offer(&self, change: FileChange) -> Offer {
        let is_unfinished = self.run.record.unfinished.contains(change.name());
        Offer { change, is_unfinished, is_active: false, text: None, against_existing: None }
    }

    /// For a file that the script created.
    fn offer_with_text(&self, change: FileChange) -> Offer {
        let is_active = is_active(change.name());
        let shown = change.output.as_ref().filter(|output| is_active && output.size <= MAX_SHOWN_BYTES);
        let text = shown.and_then(|output| self.run.open_stored_output(output).and_then(io::read_to_string).ok());
        Offer { is_active, text, ..self.offer(change) }
    }

    async fn offer_new_file(&mut self, change: FileChange) -> Result<Option<Offer>, ClientError> {
        let Some(output) = change.output.clone() else { return Ok(None) };
        let (name, mut offer) = (output.name.as_str(), self.offer_with_text(change));
        // Whatever hides the file from this look also stops the apply, which says why.
        if let Ok(Some(content)) = content_of(&offer.change.target) {
            if content.sha256() == output.sha256 {
                return Ok(None);
            }
            let path = self.run.record.diff_options.stands_for(name);
            let (target, existing) = (&offer.change.target, StoredFile::new(path, content.finish()));
            let diff = self.run.compare_with_existing((target, &existing), &output).await?;
            if !diff.error.is_empty() {
                self.notes.push(format!("{name} cannot replace {}: {}", target.display(), diff.error));
                return Ok(None);
            }
            offer.change.rights = target.metadata().ok().map(|found| Rights::of(&found));
            (offer.change.input, offer.against_existing) = (Some(existing), Some(diff));
        }
        if offer.is_active && offer.text.is_none() && self.named.is_empty() {
            let why = "tools may run it unasked, and it cannot be shown as text";
            self.notes.push(format!("{name} is not offered: {why}; to create it all the same, {NAME_IT}"));
            return Ok(None);
        }
        Ok(Some(offer))
    }

    fn note_on_delivered(&self) -> Option<String> {
        let names = (!self.delivered.is_empty()).then(|| abbreviated_list(&self.delivered))?;
        Some(format!("not created again, since --out has them: {names}; to create one, {NAME_IT}"))
    }

    fn notes(mut self) -> Vec<String> {
        if !self.unfinished.is_empty() {
            let names = abbreviated_list(&self.unfinished);
            self.notes.push(format!("unfinished, since the code did not end well: {names}; to apply one, {NAME_IT}"));
        }
        self.notes
    }
}
