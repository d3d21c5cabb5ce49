//! What applying a run would change, and how that is shown: first a line for each file, then the diffs.

use anvil_inspector::Comparison;
use anvil_policy::{escape_line, escape_line_keeping_tabs};
use anvil_protocol::{Diff, Split};
use anvil_sheets::render::{self, Detail, Tone};

use crate::store::FileChange;

/// The changes that a person is asked to approve.
#[derive(Clone, Default)]
pub struct Proposal {
    /// Replacements first, then new files, then deletions.
    pub offers: Vec<Offer>,
    /// The diffs of the outputs with the run's inputs.
    pub diffs: Vec<Diff>,
    /// The inputs whose rows were divided among several outputs.
    pub splits: Vec<Split>,
    /// Lines that say which files are not offered, and why.
    pub notes: Vec<String>,
    /// A line that names the new files that are not offered because `--out` already has them.
    pub delivered_note: Option<String>,
}

/// One proposed change, and what the person should know about it.
#[derive(Clone)]
pub struct Offer {
    pub change: FileChange,
    /// The code that wrote or deleted the file failed or was stopped.
    pub is_unfinished: bool,
    /// The script created the file, and other tools may run it automatically.
    pub is_auto_run: bool,
    /// The full text of such a file, if it is text and is small enough to show.
    pub text: Option<String>,
    /// The diff with a file that is already at the target, and that was not an input of the run.
    pub against_existing: Option<Diff>,
}

/// Who will read a proposal.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Person,
    /// A model is not shown new files. It wrote them itself, and their diffs could reveal a file that was not an input.
    Model,
}

impl Proposal {
    pub const NOTHING_TO_APPLY: &str = "this run has nothing that could replace a file, and none to create or delete";

    /// A proposal that only shows diffs, and offers no changes.
    pub fn from_comparison(Comparison { diffs, splits, .. }: Comparison) -> Self {
        Self { diffs, splits, ..Self::default() }
    }

    /// What to pass to `StoredRun::apply` once the proposal is approved.
    pub fn changes(&self) -> Vec<FileChange> {
        self.offers.iter().map(|offer| offer.change.clone()).collect()
    }

    /// Whether there is no change and no diff to show.
    pub fn is_empty(&self) -> bool {
        self.offers.is_empty() && self.diffs.is_empty() && self.splits.is_empty()
    }

    /// How many groups of changes there are to choose among.
    pub fn group_count(&self) -> usize {
        self.diffs.iter().flat_map(anvil_inspector::change_groups).count()
    }

    /// Whether no file would be created or deleted.
    pub fn only_replaces(&self) -> bool {
        self.offers.iter().all(|offer| offer.action() == Action::Replace)
    }

    pub fn declined_message(&self) -> &'static str {
        if self.only_replaces() { "nothing was replaced" } else { "nothing was replaced, created or deleted" }
    }

    /// Returns, for example, "replace 2 files, delete 1 file".
    pub fn describe_counts(&self) -> String {
        let kinds = [("replace", Action::Replace), ("create", Action::Create), ("delete", Action::Delete)];
        let parts = kinds.into_iter().filter_map(|(verb, action)| {
            let count = self.offers.iter().filter(|offer| offer.action() == action).count();
            (count > 0).then(|| format!("{verb} {}", render::counted(count as u64, "file")))
        });
        Vec::from_iter(parts).join(", ")
    }

    /// A line for each file that would be replaced, created or deleted, after those about any table that was split.
    pub fn headlines(&self) -> Vec<(Tone, String)> {
        join_sections(
            self.splits.iter().map(render::split_lines).chain([self.offers.iter().map(Offer::headline).collect()]),
        )
    }

    /// Lines about new files: the diff with any file that one would displace, and the text of any that tools may run.
    pub fn new_files(&self, detail: Detail) -> Vec<(Tone, String)> {
        let diffs =
            self.offers.iter().flat_map(|offer| &offer.against_existing).map(|diff| render::lines(diff, detail));
        let texts =
            self.offers.iter().filter_map(|offer| Some(full_text_lines(offer.change.name(), offer.text.as_ref()?)));
        join_sections(diffs.chain(texts))
    }

    /// The whole proposal, as lines with a tone for colouring each.
    pub fn lines(&self, detail: Detail, audience: Audience) -> Vec<(Tone, String)> {
        let diffs = self.diffs.iter().map(|diff| render::lines(diff, detail));
        let new_files = (audience == Audience::Person).then(|| self.new_files(detail));
        join_sections([self.headlines()].into_iter().chain(diffs).chain(new_files))
    }
}

fn join_sections(sections: impl Iterator<Item = Vec<(Tone, String)>>) -> Vec<(Tone, String)> {
    Vec::from_iter(sections.filter(|section| !section.is_empty())).join(&(Tone::Plain, String::new()))
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Replace,
    Create,
    Delete,
}

impl Offer {
    fn action(&self) -> Action {
        match (&self.change.input, &self.change.output) {
            (None, _) => Action::Create,
            (_, None) => Action::Delete,
            _ => Action::Replace,
        }
    }

    fn headline(&self) -> (Tone, String) {
        let change = &self.change;
        let (tone, pending, done) = match self.action() {
            Action::Create => (Tone::Plain, "would create", "has created"),
            Action::Delete => (Tone::Removed, "would delete", "has deleted"),
            Action::Replace => (Tone::Plain, "would replace", "has replaced"),
        };
        let mut line = format!("{} {}", if change.is_done() { done } else { pending }, change.target.display());
        if self.action() == Action::Replace && !change.target.ends_with(change.name()) {
            line += &format!(" with {}", change.name());
        }
        let marks = [
            (self.is_unfinished, "unfinished: the code did not end well"),
            (self.against_existing.is_some(), "the run was not given this file"),
            (self.is_auto_run, "tools may run this file unasked"),
        ];
        let marks = Vec::from_iter(marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark)));
        for mark in &marks {
            line += &format!("  ! {mark}");
        }
        (if marks.is_empty() { tone } else { Tone::Warning }, escape_line(&line))
    }
}

fn full_text_lines(name: &str, text: &str) -> Vec<(Tone, String)> {
    let state = if text.is_empty() { "is empty" } else { "in full, since tools may run it unasked" };
    let numbered = |(number, line)| (Tone::Added, format!("+ {number:>4} {}", escape_line_keeping_tabs(line)));
    [(Tone::Heading, format!("{} {state}", escape_line(name)))]
        .into_iter()
        .chain((1..).zip(text.lines()).map(numbered))
        .collect()
}
