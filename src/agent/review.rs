//! What a run's files amount to: whether they change anything, and the summary of that for the model.

use std::collections::BTreeMap;

use anvil_client::{StoredRun, is_cache};
use anvil_policy::{escape_line, escape_line_keeping_tabs};
use anvil_protocol::Diff;
use anvil_sheets::render::{self, Detail, Tone, abbreviated_list};

/// The model is told to write the answer to a question here.
pub const ANSWER_FILE: &str = "answer.txt";
const DETAIL: Detail = Detail { edits: 8, removed_rows: 3, added_rows: 3, characters: 40, lines: 10, hint: "" };
const MAX_DESCRIBED_DIFFS: usize = 10;

/// The hash of each file that differs from the person's own, by name. A deleted file has none.
#[derive(Default, PartialEq)]
pub struct Changes(BTreeMap<String, Option<String>>);

impl Changes {
    /// A file that was only saved again is no change, and nor is the answer to a question.
    pub fn of(run: &StoredRun, diffs: &[Diff]) -> Self {
        let diffs: BTreeMap<_, _> = diffs.iter().map(|diff| (&diff.new.name, diff)).collect();
        let outputs = run.record.outputs.iter().filter(|file| !is_cache(&file.name) && !is_answer(run, &file.name));
        let changed = outputs.filter_map(|output| match diffs.get(&output.name) {
            Some(diff) if diff.same && is_in_place(run, diff) => None,
            diff => Some((output.name.clone(), Some(diff.map_or(&output.sha256, |diff| &diff.new.sha256).clone()))),
        });
        Self(changed.chain(run.record.result.deleted.iter().map(|name| (name.clone(), None))).collect())
    }

    /// The names of the files that are not as in `earlier`.
    pub fn since<'a>(&'a self, earlier: &Self) -> impl Iterator<Item = &'a String> {
        self.0.iter().filter(|(name, hash)| earlier.0.get(*name) != Some(hash)).map(|(name, _)| name)
    }
}

/// The name of the output that holds the answer to a question.
pub fn answer_file(run: &StoredRun) -> Option<&str> {
    run.record.outputs.iter().map(|output| output.name.as_str()).find(|name| is_answer(run, name))
}

fn is_answer(run: &StoredRun, output: &str) -> bool {
    run.record.input_path_for(output) == ANSWER_FILE && run.record.inputs.iter().all(|input| input.name != ANSWER_FILE)
}

fn is_in_place(run: &StoredRun, diff: &Diff) -> bool {
    run.record.input_path_for(&diff.new.name) == diff.old.name
}

/// Unlike the person's review, it has no path outside the jail.
pub fn summary(run: &StoredRun, diffs: &[Diff]) -> String {
    let record = &run.record;
    let Changes(changes) = Changes::of(run, diffs);
    let changed: BTreeMap<_, _> = changes.iter().map(|(name, hash)| (record.input_path_for(name), hash)).collect();
    let mut created = changed.clone();
    let mut unchanged = Vec::new();
    for input in &record.inputs {
        if created.remove(input.name.as_str()).is_none() {
            unchanged.push(input.name.as_str());
        }
    }
    let lists = [
        ("New files", created.into_keys().collect()),
        ("Deleted", record.result.deleted.iter().map(String::as_str).collect()),
        ("Not changed", unchanged),
    ];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    let lists = lists.map(|(label, names)| escape_line(&format!("{label}: {}", abbreviated_list(&names))));
    let described = diffs.iter().filter(|diff| !diff.same).take(MAX_DESCRIBED_DIFFS);
    let lines = described.flat_map(|diff| render::lines(diff, DETAIL));
    // Faint lines at the margin are footnotes on the files' formats.
    let lines = lines.filter(|(tone, line)| *tone != Tone::Faint || line.starts_with(' '));
    Vec::from_iter(lists.chain(lines.map(|(_, line)| escape_line_keeping_tabs(&line)))).join("\n")
}
