//! Works out what applying a run would change: it does to the user's files what the script did to its copies.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    io,
    path::PathBuf,
};

use anvil_inspector::{Comparison, change_groups, is_merged};
use anvil_policy::{BadInput, MB};
use anvil_protocol::Diff;
use anvil_sheets::{PairedBy, extension, is_invalid_package, render::abbreviated_list};

use super::{
    proposal::{Offer, Proposal},
    target::fingerprint_of,
};
use crate::{
    ClientError,
    file_kinds::{is_auto_run, is_cache, is_git_record},
    store::{FileChange, ModeAndOwner, ReviewOptions, StoredFile, StoredRun},
};

/// A new file that tools run automatically is shown in full. Above this size it is neither shown nor offered.
const MAX_SHOWN_BYTES: u64 = MB;
const HOW_TO_NAME: &str = "name it after the run's id in `anvil apply`";

/// Why a target would be changed. If several files have the same target, the earliest reason here wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ChangeReason {
    /// The user paired the output with this input, with `--against`.
    Named,
    /// The script changed this input.
    Changed,
    Created,
    Deleted,
}

struct Planner<'a> {
    run: &'a StoredRun,
    inputs: HashMap<&'a str, &'a StoredFile>,
    /// By the output's name.
    diffs: HashMap<&'a str, &'a Diff>,
    /// The files that the user chose. Empty means all of them.
    named: HashSet<&'a str>,
    /// The possible changes, by target.
    candidates: BTreeMap<PathBuf, Vec<(ChangeReason, FileChange)>>,
    /// Files that are left out because the code that wrote or deleted them failed.
    unfinished: Vec<&'a str>,
    /// New files that are left out because `--out` already has them.
    delivered: Vec<&'a str>,
    notes: Vec<String>,
}

impl StoredRun {
    /// Reviews the run as the user asks, and plans the changes. `named` is as for `propose`.
    pub async fn review(&self, options: &ReviewOptions, named: &[String]) -> Result<Proposal, ClientError> {
        let mut proposal = self.propose(self.comparison_for(options).await?, named).await?;
        if !options.selection.only.is_empty() {
            // A change that is in no group, such as a new file, is not among the chosen groups either.
            let has_chosen = |diff: &&Diff| change_groups(diff).iter().any(|group| !group.left_out);
            let chosen: HashSet<_> =
                proposal.diffs.iter().filter(has_chosen).map(|diff| diff.new.name.clone()).collect();
            proposal.offers.retain(|offer| chosen.contains(offer.change.name()));
            proposal.diffs.retain(|diff| chosen.contains(&diff.new.name));
        }
        Ok(proposal)
    }

    /// Plans the changes, given this run's `comparison`. If `named` is not empty, only those files are offered. Naming
    /// a file also offers it if it is unfinished, a cache or already delivered.
    pub async fn propose(&self, comparison: Comparison, named: &[String]) -> Result<Proposal, ClientError> {
        let Comparison { mut diffs, splits, .. } = comparison;
        let record = &self.record;
        let names = record.outputs.iter().map(|output| &output.name).chain(&record.result.deleted);
        let names: HashSet<_> = names.collect();
        if let Some(unknown) = named.iter().find(|name| !names.contains(name)) {
            return Err(BadInput::NoSuchOutput(unknown.clone()).into());
        }
        let named: HashSet<_> = named.iter().map(String::as_str).collect();
        diffs.retain(|diff| is_selected(&named, &diff.new.name));
        let mut planner = Planner {
            run: self,
            inputs: record.inputs.iter().map(|input| (input.name.as_str(), input)).collect(),
            diffs: diffs.iter().map(|diff| (diff.new.name.as_str(), diff)).collect(),
            named,
            candidates: BTreeMap::new(),
            unfinished: Vec::new(),
            delivered: Vec::new(),
            notes: Vec::new(),
        };
        for output in &record.outputs {
            planner.add_output(output);
        }
        for name in &record.result.deleted {
            planner.add_deletion(name);
        }
        let offers = planner.offers().await?;
        let delivered_note = planner.delivered_note();
        let notes = planner.into_notes();
        Ok(Proposal { offers, diffs, splits, notes, delivered_note })
    }
}

fn is_selected(named: &HashSet<&str>, name: &str) -> bool {
    if named.is_empty() { !is_cache(name) && !is_git_record(name) } else { named.contains(name) }
}

impl<'a> Planner<'a> {
    fn add_output(&mut self, output: &'a StoredFile) {
        let name = output.name.as_str();
        let record = &self.run.record;
        if !is_selected(&self.named, name) {
            return;
        }
        let path = record.input_path_for(name);
        let diff = self.diffs.get(name).copied();
        if diff.is_some_and(is_invalid_package) {
            return self.notes.push(format!("{name} is not applied, because Excel would not open it"));
        }
        let against = diff.filter(|diff| diff.paired_by == PairedBy::Named.name());
        if let Some(input) = against.and_then(|diff| self.inputs.get(diff.old.name.as_str())) {
            return self.add_replacement(ChangeReason::Named, input, output);
        }
        if let Some(input) = self.inputs.get(name).or(self.inputs.get(path)) {
            return self.add_replacement(ChangeReason::Changed, input, output);
        }
        // The pairing was a guess, and a guess never replaces a file.
        if let Some(diff) = diff.filter(|diff| diff.error.is_empty() && extension(&diff.old.name) == extension(name)) {
            let input = &diff.old.name;
            self.notes
                .push(format!("{name} is a new file; it takes the place of {input} only if --against names that"));
        }
        match record.origins.target_for(path) {
            _ if output.delivered_to.is_some() && self.named.is_empty() => self.delivered.push(name),
            Some(target) => self.add_candidate(
                ChangeReason::Created,
                name,
                FileChange::new(target, None, Some(self.reviewed(output))),
            ),
            None => self.notes.push(format!("{name} cannot be created: the run began in no directory")),
        }
    }

    /// The file that the review shows for an output: the merged one, if there is one.
    fn reviewed(&self, output: &StoredFile) -> StoredFile {
        let merged = self.diffs.get(output.name.as_str()).filter(|diff| is_merged(diff));
        merged.map_or_else(|| output.clone(), |diff| StoredFile::of(&diff.new))
    }

    fn add_replacement(&mut self, reason: ChangeReason, input: &StoredFile, output: &'a StoredFile) {
        let diff = self.diffs.get(output.name.as_str()).filter(|diff| diff.old.name == input.name);
        let problem = match &input.origin {
            _ if input.sha256 == self.reviewed(output).sha256 => return,
            _ if diff.is_none_or(|diff| !diff.error.is_empty()) => "the two could not be compared",
            _ if extension(&input.name) != extension(&output.name) => "it is another kind of file",
            None => "that came from no file with a UTF-8 path",
            Some(target) => {
                let change = FileChange::new(target.clone(), Some(input.clone()), Some(self.reviewed(output)));
                return self.add_candidate(reason, &output.name, change);
            }
        };
        self.notes.push(format!("{} cannot replace {}: {problem}", output.name, input.name));
    }

    fn add_deletion(&mut self, name: &'a str) {
        let Some(&input) = self.inputs.get(name).filter(|_| is_selected(&self.named, name)) else { return };
        match input.origin.clone().filter(|origin| self.run.record.origins.is_in_directory_input(name, origin)) {
            Some(target) => {
                let mode_and_owner = ModeAndOwner::of_path(&target);
                self.add_candidate(
                    ChangeReason::Deleted,
                    name,
                    FileChange { mode_and_owner, ..FileChange::new(target, Some(input.clone()), None) },
                );
            }
            None => self.notes.push(format!("{name} stays: only files of a directory input are deleted")),
        }
    }

    /// Notes a possible change to a target. An unfinished file is left out, unless the user named it.
    fn add_candidate(&mut self, reason: ChangeReason, name: &'a str, change: FileChange) {
        if self.run.record.unfinished.contains(name) && self.named.is_empty() {
            self.unfinished.push(name);
        } else {
            self.candidates.entry(change.target.clone()).or_default().push((reason, change));
        }
    }

    /// Chooses one change for each target. A change that has been applied already is offered as the journal has it.
    async fn offers(&mut self) -> Result<Vec<Offer>, ClientError> {
        let journal = self.run.journal()?;
        let done: HashMap<_, _> = journal.done().map(|change| (&change.target, change)).collect();
        let mut offers = Vec::new();
        for (target, candidates) in std::mem::take(&mut self.candidates) {
            let Some((reason, change)) = self.choose(candidates) else { continue };
            let offer = match done.get(&target) {
                Some(&earlier) if self.is_same(earlier, &change) && reason == ChangeReason::Created => {
                    Some(self.offer_with_text(earlier.clone()))
                }
                Some(&earlier) if self.is_same(earlier, &change) => Some(self.offer(earlier.clone())),
                Some(earlier) => {
                    self.notes.push(format!(
                        "{} has already been applied to {}; undo that first",
                        earlier.name(),
                        target.display()
                    ));
                    None
                }
                None if reason == ChangeReason::Created => self.offer_new_file(change).await?,
                None => Some(self.offer(change)),
            };
            offers.extend(offer);
        }
        offers.sort_by_key(|Offer { change, .. }| (change.output.is_none(), change.input.is_none()));
        Ok(offers)
    }

    /// Whether a change that has been made is this one. An output that was applied as written has every edit, so it
    /// also counts for the merged file.
    fn is_same(&self, earlier: &FileChange, change: &FileChange) -> bool {
        let [before, now] = [earlier, change].map(|change| change.output.as_ref().map(|file| &file.sha256));
        let written = self.run.output(change.name()).ok().map(|file| &file.sha256);
        earlier.name() == change.name() && (before == now || before == written)
    }

    /// Returns the change with the best reason. If two outputs tie, returns neither, and leaves the choice to the user.
    fn choose(&mut self, mut candidates: Vec<(ChangeReason, FileChange)>) -> Option<(ChangeReason, FileChange)> {
        candidates.sort_by_key(|(reason, _)| *reason);
        if let [(best, one), (next, other), ..] = candidates.as_slice()
            && best == next
            && *best != ChangeReason::Deleted
        {
            let target = one.target.display();
            let (one, other) = (one.name(), other.name());
            self.notes.push(format!("both {one} and {other} could become {target}; choose one, and {HOW_TO_NAME}"));
            return None;
        }
        candidates.into_iter().next()
    }

    fn offer(&self, change: FileChange) -> Offer {
        let is_unfinished = self.run.record.unfinished.contains(change.name());
        Offer { change, is_unfinished, is_auto_run: false, text: None, against_existing: None }
    }

    /// The offer for a file that the script created. It includes the text of a file that tools run automatically.
    fn offer_with_text(&self, change: FileChange) -> Offer {
        let is_auto_run = is_auto_run(change.name());
        let shown = change.output.as_ref().filter(|output| is_auto_run && output.size <= MAX_SHOWN_BYTES);
        let text = shown.and_then(|output| self.run.open_stored_output(output).and_then(io::read_to_string).ok());
        Offer { is_auto_run, text, ..self.offer(change) }
    }

    /// Offers to create a file. If the target exists after all, offers to replace it, with a diff of the two.
    async fn offer_new_file(&mut self, change: FileChange) -> Result<Option<Offer>, ClientError> {
        let Some(output) = change.output.clone() else { return Ok(None) };
        let name = output.name.as_str();
        let mut offer = self.offer_with_text(change);
        // An error is ignored here. `apply` meets the same error before it writes anything, and reports it.
        if let Ok(Some(content)) = fingerprint_of(&offer.change.target) {
            if content.sha256() == output.sha256 {
                return Ok(None);
            }
            let target = &offer.change.target;
            let existing = StoredFile::new(self.run.record.input_path_for(name), content.finish());
            let diff = self.run.diff_with_existing(target, &existing, &output).await?;
            if !diff.error.is_empty() {
                self.notes.push(format!("{name} cannot replace {}: {}", target.display(), diff.error));
                return Ok(None);
            }
            offer.change.mode_and_owner = ModeAndOwner::of_path(target);
            offer.change.input = Some(existing);
            offer.against_existing = Some(diff);
        }
        if offer.is_auto_run && offer.text.is_none() && self.named.is_empty() {
            let problem = "tools may run it unasked, and it cannot be shown as text";
            self.notes.push(format!("{name} is not offered: {problem}; to create it all the same, {HOW_TO_NAME}"));
            return Ok(None);
        }
        Ok(Some(offer))
    }

    fn delivered_note(&self) -> Option<String> {
        let names = (!self.delivered.is_empty()).then(|| abbreviated_list(&self.delivered))?;
        Some(format!("not created again, since --out has them: {names}; to create one, {HOW_TO_NAME}"))
    }

    fn into_notes(mut self) -> Vec<String> {
        // Some of Git's records without the others would break a repository. Even `git diff` rewrites the index.
        let is_history = |output: &StoredFile| is_git_record(&output.name) && !output.name.ends_with("/index");
        if self.named.is_empty() && self.run.record.outputs.iter().any(is_history) {
            self.notes.push("commits, branches and other records in .git are not applied".to_owned());
        }
        if !self.unfinished.is_empty() {
            let names = abbreviated_list(&self.unfinished);
            self.notes
                .push(format!("unfinished, since the code did not end well: {names}; to apply one, {HOW_TO_NAME}"));
        }
        self.notes
    }
}
