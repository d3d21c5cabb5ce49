//! A proposal as lines: what would be replaced, created and deleted, and then what each change holds.

use anvil_policy::{inert_keeping_tabs, inert_line};
use anvil_sheets::render::{self, Detail, Tone};

use crate::proposal::{Offer, Proposal};

#[derive(Clone, Copy, PartialEq)]
pub enum Reader {
    Person,
    /// It wrote the new files itself, and must not see a file that the run was not given.
    Model,
}

impl Proposal {
    pub const NOTHING_TO_APPLY: &str = "this run has nothing that could replace a file, and none to create or delete";

    pub fn when_declined(&self) -> &'static str {
        if self.only_replaces() { "nothing was replaced" } else { "nothing was replaced, created or deleted" }
    }

    /// Such as "replace 2 files, delete 1 file".
    pub fn in_numbers(&self) -> String {
        let kinds = [("replace", (true, true)), ("create", (false, true)), ("delete", (true, false))];
        let parts = kinds.into_iter().filter_map(|(verb, sides)| {
            let is_of_kind = |offer: &&Offer| (offer.change.input.is_some(), offer.change.output.is_some()) == sides;
            let count = self.offers.iter().filter(is_of_kind).count();
            (count > 0).then(|| format!("{verb} {}", render::counted(count as u64, "file")))
        });
        Vec::from_iter(parts).join(", ")
    }

    /// A line for each file that would be replaced, created or deleted.
    pub fn headlines(&self) -> Vec<(Tone, String)> {
        self.offers.iter().map(Offer::headline).collect()
    }

    /// What is shown of new files: how each differs from one in its place, and all of one that tools would run.
    pub fn new_files(&self, detail: Detail) -> Vec<(Tone, String)> {
        let diffs =
            self.offers.iter().flat_map(|offer| &offer.against_existing).map(|diff| render::lines(diff, detail));
        let texts = self.offers.iter().filter_map(|offer| Some(in_full(offer.change.name(), offer.text.as_ref()?)));
        joined(diffs.chain(texts))
    }

    pub fn lines(&self, detail: Detail, reader: Reader) -> Vec<(Tone, String)> {
        let diffs = self.diffs.iter().map(|diff| render::lines(diff, detail));
        let new_files = (reader == Reader::Person).then(|| self.new_files(detail));
        joined([self.headlines()].into_iter().chain(diffs).chain(new_files))
    }
}

fn joined(sections: impl Iterator<Item = Vec<(Tone, String)>>) -> Vec<(Tone, String)> {
    Vec::from_iter(sections.filter(|section| !section.is_empty())).join(&(Tone::Plain, String::new()))
}

impl Offer {
    fn headline(&self) -> (Tone, String) {
        let change = &self.change;
        let (tone, pending, done) = match (&change.input, &change.output) {
            (None, _) => (Tone::Plain, "would create", "has created"),
            (_, None) => (Tone::Removed, "would delete", "has deleted"),
            _ => (Tone::Plain, "would replace", "has replaced"),
        };
        let mut line = format!("{} {}", if change.is_done() { done } else { pending }, change.target.display());
        if change.input.is_some() && change.output.is_some() && !change.target.ends_with(change.name()) {
            line += &format!(" with {}", change.name());
        }
        let marks = [
            (self.is_unfinished, "unfinished: the code did not end well"),
            (self.against_existing.is_some(), "the run was not given this file"),
            (self.is_active, "tools may run this file unasked"),
        ];
        let marks = Vec::from_iter(marks.into_iter().filter_map(|(holds, mark)| holds.then_some(mark)));
        marks.iter().for_each(|mark| line += &format!("  ! {mark}"));
        (if marks.is_empty() { tone } else { Tone::Warning }, inert_line(&line))
    }
}

fn in_full(name: &str, text: &str) -> Vec<(Tone, String)> {
    let state = if text.is_empty() { "is empty" } else { "in full, since tools may run it unasked" };
    let numbered = |(number, line)| (Tone::Added, format!("+ {number:>4} {}", inert_keeping_tabs(line)));
    [(Tone::Heading, format!("{} {state}", inert_line(name)))]
        .into_iter()
        .chain((1..).zip(text.lines()).map(numbered))
        .collect()
}
