//! A run's result as short text for a model. Everything from the jail is escaped and limited in length.

use anvil_policy::{escape_line, escape_text};
use anvil_protocol::{Denial, Outcome};

use crate::RunReport;

const MAX_OUTPUT_CHARACTERS: usize = 8000;
const MAX_REASON_CHARACTERS: usize = 500;
const MAX_LIST_ITEMS: usize = 20;

/// The outcome, the output, the denials and the changed files.
pub fn result_for_model(report: &RunReport) -> String {
    let result = &report.result;
    let mut lines = vec![match result.outcome() {
        Outcome::Ok => "outcome: ok".to_owned(),
        outcome => {
            format!("outcome: {outcome} ({})", escape_line(&elide_middle(&result.reason, MAX_REASON_CHARACTERS)))
        }
    }];
    for (name, bytes) in [("stdout", &result.stdout), ("stderr", &result.stderr)] {
        if !bytes.is_empty() {
            let text = elide_middle(String::from_utf8_lossy(bytes).trim_end(), MAX_OUTPUT_CHARACTERS);
            lines.push(format!("{name}:\n{}", escape_text(&text)));
        }
    }
    lines.extend(denial_lines(&result.denials));
    let artifacts = capped_list(&result.artifacts, |artifact| {
        let mark = if report.is_unfinished(artifact) { ", unfinished" } else { "" };
        format!("{} {} ({} bytes{mark})", artifact.change, artifact.path, artifact.size)
    });
    let files = artifacts
        .chain(capped_list(&result.deleted, |path| format!("deleted the copy of {path}")))
        .chain(capped_list(&result.left_out, |file| format!("left out {}: {}", file.path, file.reason)))
        .chain(capped_list(&result.notices, |notice| format!("note: {notice}")));
    lines.extend(files.map(|line| escape_line(&line)));
    lines.join("\n")
}

/// Each denial, with its hint on a second line.
pub fn denial_lines(denials: &[Denial]) -> impl Iterator<Item = String> {
    capped_list(denials, |Denial { layer, line, message, hint, .. }| {
        let location = line.map(|line| format!(" at line {line}")).unwrap_or_default();
        format!("refused by the {layer}{location}: {}\n  hint: {}", escape_line(message), escape_line(hint))
    })
}

fn capped_list<T>(items: &[T], line: impl Fn(&T) -> String) -> impl Iterator<Item = String> {
    let rest = (items.len() > MAX_LIST_ITEMS).then(|| format!("… and {} more", items.len() - MAX_LIST_ITEMS));
    items.iter().take(MAX_LIST_ITEMS).map(line).chain(rest)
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
