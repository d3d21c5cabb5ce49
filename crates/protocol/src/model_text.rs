//! A run's result as short text for a model. Everything from the jail is escaped and limited in length.

use std::fmt;

use anvil_policy::{escape_line, escape_text};

use crate::{Denial, ModelText, ModelTextOptions, Outcome, RunResult};

const DEFAULT_OUTPUT_CHARACTERS: usize = 8000;
const MAX_OUTPUT_CHARACTERS: usize = 100_000;
const MAX_VALUE_CHARACTERS: usize = 4000;
const MAX_LINE_CHARACTERS: usize = 500;
const MAX_LIST_CHARACTERS: usize = 3000;
const MAX_LIST_ITEMS: usize = 20;
/// A traceback's frames begin with this. Their source lines are indented further.
const FRAME_START: &str = "  File \"";

impl ModelText {
    /// `work` is the jail's working directory, by which the code's own frames are told from those of libraries.
    pub fn new(result: &RunResult, value: &str, work: &str, options: ModelTextOptions) -> Self {
        let characters = match options.output_characters as usize {
            0 => DEFAULT_OUTPUT_CHARACTERS,
            asked => asked.min(MAX_OUTPUT_CHARACTERS),
        };
        let stderr = trim_tracebacks(&String::from_utf8_lossy(&result.stderr), work);
        Self {
            output: block("", &String::from_utf8_lossy(&result.stdout), characters),
            value: block(if value.contains('\n') { "value:\n" } else { "value: " }, value, MAX_VALUE_CHARACTERS),
            report: block("stderr:\n", &stderr, characters)
                + &report_lines(result).map(|line| line + "\n").collect::<String>(),
        }
    }

    pub fn add_notice(&mut self, notice: &str) {
        self.report += &(notice_line(notice) + "\n");
    }
}

impl fmt::Display for ModelText {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}{}", self.output, self.value, self.report)
    }
}

fn block(label: &str, text: &str, characters: usize) -> String {
    if text.is_empty() {
        return String::new();
    }
    // Escapes make the text longer, so it is cut afterwards.
    format!("{label}{}\n", elide_middle(&escape_text(text.strip_suffix('\n').unwrap_or(text)), characters))
}

fn report_lines(result: &RunResult) -> impl Iterator<Item = String> {
    let outcome = result.outcome();
    let failure = match outcome {
        Outcome::Ok => None,
        _ if result.denials.iter().any(|denial| denial.message == result.reason) => Some(format!("outcome: {outcome}")),
        _ => Some(format!("outcome: {outcome} ({})", short_line(&result.reason))),
    };
    let mark = if outcome == Outcome::Ok { "" } else { ", unfinished" };
    let artifacts = capped_list(&result.artifacts, move |artifact| {
        format!("{} {} ({} bytes{mark})", artifact.change, short_line(&artifact.path), artifact.size)
    });
    let left_out =
        capped_list(&result.left_out, |file| format!("left out {}: {}", short_line(&file.path), file.reason));
    (failure.into_iter().chain(denial_lines(&result.denials)).chain(artifacts))
        .chain(capped_list(&result.deleted, |path| format!("deleted the copy of {}", short_line(path))))
        .chain(left_out)
        .chain(capped_list(&result.notices, |notice| notice_line(notice)))
}

/// Of the library frames that follow one another, keeps only the last: it either raised or called the code back.
fn trim_tracebacks(stderr: &str, work: &str) -> String {
    let (mut trimmed, mut library_frame, mut left_out) = (String::new(), String::new(), 0);
    for line in stderr.split_inclusive('\n').chain([""]) {
        let path = line.strip_prefix(FRAME_START);
        if path.is_some_and(|path| !path.starts_with(work) && !path.starts_with("<string>")) {
            left_out += usize::from(!library_frame.is_empty());
            library_frame = line.to_owned();
        } else if !library_frame.is_empty() && line.starts_with("    ") {
            library_frame += line;
        } else {
            if left_out > 0 {
                trimmed += &format!("  [… library frames left out: {} …]\n", std::mem::take(&mut left_out));
            }
            trimmed += &std::mem::take(&mut library_frame);
            trimmed += line;
        }
    }
    trimmed
}

fn notice_line(notice: &str) -> String {
    format!("note: {}", short_line(notice))
}

fn short_line(text: &str) -> String {
    elide_middle(&escape_line(text), MAX_LINE_CHARACTERS).replace('\n', " ")
}

/// Each denial, with the hint for a model on a second line.
pub fn denial_lines(denials: &[Denial]) -> impl Iterator<Item = String> {
    capped_list(denials, |Denial { layer, line, message, model_hint, .. }| {
        let location = line.map(|line| format!(" at line {line}")).unwrap_or_default();
        format!("refused by the {layer}{location}: {}\n  hint: {}", short_line(message), short_line(model_hint))
    })
}

fn capped_list<T>(items: &[T], line: impl Fn(&T) -> String) -> impl Iterator<Item = String> {
    let mut characters = 0;
    let has_room = |line: &String| {
        let before = characters;
        characters += line.chars().count();
        before < MAX_LIST_CHARACTERS
    };
    let listed = Vec::from_iter(items.iter().take(MAX_LIST_ITEMS).map(line).take_while(has_room));
    let rest = (items.len() > listed.len()).then(|| format!("… and {} more", items.len() - listed.len()));
    listed.into_iter().chain(rest)
}

/// Cuts `text` to `characters` by dropping its middle, since an error is usually at the start or the end.
pub fn elide_middle(text: &str, characters: usize) -> String {
    match text.chars().count().saturating_sub(characters) {
        0 => text.to_owned(),
        dropped => {
            let head: String = text.chars().take(characters / 2).collect();
            let tail: String = text.chars().skip(characters / 2 + dropped).collect();
            format!("{head}\n[… {dropped} characters left out …]\n{tail}")
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    const OWN_LINES: [&str; 4] = ["  File \"/work/a.py\", line 1\n    own()\n", "Error: no\n", "Traceback:\n", "\n"];
    const LIBRARY_FRAME: &str = "  File \"/lib/b.py\", line 2\n    library()\n    ^^^\n";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn trimming_drops_only_library_frames_and_counts_them(parts in vec((0..4usize, select(&OWN_LINES)), 0..8), last in 0..4usize) {
            let (mut stderr, mut expected) = (String::new(), String::new());
            for (frames, line) in parts.into_iter().chain([(last, "")]) {
                stderr += &(LIBRARY_FRAME.repeat(frames) + line);
                if frames > 1 {
                    expected += &format!("  [… library frames left out: {} …]\n", frames - 1);
                }
                expected += &(LIBRARY_FRAME.repeat(frames.min(1)) + line);
            }
            prop_assert_eq!(trim_tracebacks(&stderr, "/work/"), expected);
        }
    }
}
