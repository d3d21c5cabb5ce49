//! A result in few words, for a model.

use anvil_policy::{inert, inert_line};
use anvil_protocol::{Denial, Outcome, mirrors::RunResult};

const OUTPUT_CHARACTERS: usize = 8000;
const LISTED: usize = 20;

pub fn digest(result: &RunResult) -> String {
    let mut lines = vec![match result.outcome {
        Outcome::Ok => "outcome: ok".to_owned(),
        outcome => format!("outcome: {outcome} ({})", inert_line(&shortened(&result.reason, 500))),
    }];
    for (name, bytes) in [("stdout", &result.stdout), ("stderr", &result.stderr)] {
        let text = inert(&shortened(String::from_utf8_lossy(bytes).trim_end(), OUTPUT_CHARACTERS));
        lines.extend((!bytes.is_empty()).then(|| format!("{name}:\n{text}")));
    }
    lines.extend(denial_lines(&result.denials));
    let artifacts = listed(&result.artifacts, |it| {
        format!("{} {} ({} bytes{})", it.change, it.path, it.size, if it.unfinished { ", unfinished" } else { "" })
    });
    let files = artifacts
        .chain(listed(&result.deleted, |path| format!("deleted the copy of {path}")))
        .chain(listed(&result.left_out, |it| format!("left out {}: {}", it.path, it.reason)))
        .chain(listed(&result.notices, |notice| format!("note: {notice}")));
    lines.extend(files.map(|line| inert_line(&line)));
    lines.join("\n")
}

pub fn denial_lines(denials: &[Denial]) -> impl Iterator<Item = String> {
    listed(denials, |Denial { layer, line, message, hint, .. }| {
        let place = line.map(|line| format!(" at line {line}")).unwrap_or_default();
        format!("refused by the {layer}{place}: {}\n  hint: {}", inert_line(message), inert_line(hint))
    })
}

fn listed<T>(items: &[T], line: impl Fn(&T) -> String) -> impl Iterator<Item = String> {
    let rest = (items.len() > LISTED).then(|| format!("… and {} more", items.len() - LISTED));
    items.iter().take(LISTED).map(line).chain(rest)
}

/// Keeps the start and the end, where an error usually is.
pub fn shortened(text: &str, characters: usize) -> String {
    match text.chars().count().saturating_sub(characters) {
        0 => text.to_owned(),
        dropped => {
            let head: String = text.chars().take(characters / 2).collect();
            let tail: String = text.chars().skip(characters / 2 + dropped).collect();
            format!("{head}\n[… {dropped} characters left out …]\n{tail}")
        }
    }
}
