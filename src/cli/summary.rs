//! Denials and the blast-radius card, as lines for a person.

use anvil_protocol::{Denial, mirrors::RunResult};

/// A line for each denial, placed as a compiler would, and its hint unless the next one has the same.
pub fn denials(script: &str, denials: &[Denial]) -> impl Iterator<Item = String> {
    denials.iter().enumerate().flat_map(move |(index, Denial { layer, line, column, message, hint, count, .. })| {
        let place: String = [line, column].into_iter().flatten().map(|number| format!(":{number}")).collect();
        let repeats = if *count > 1 { format!(", {count} times") } else { String::new() };
        let is_last_of_its_kind = denials.get(index + 1).is_none_or(|next| next.hint != *hint);
        let hint = is_last_of_its_kind.then(|| format!("  hint: {hint}"));
        [format!("{script}{place}: {message} [{layer}{repeats}]")].into_iter().chain(hint)
    })
}

pub fn card(result: &RunResult) -> impl Iterator<Item = String> {
    let card = &result.blast_radius;
    let capabilities = result
        .capabilities
        .iter()
        .map(|each| format!("{} {} ({})", each.name, if each.granted { "granted" } else { "refused" }, each.reason));
    let peaks = card.peaks.iter().map(|each| format!("{} {} of {}", each.limit, each.peak, each.cap));
    let stages = result.trace.iter().map(|each| format!("{} {:.1} ms", each.stage, each.duration_ms));
    [
        ("read", card.files_read.clone()),
        ("written", card.files_written.clone()),
        ("hosts", card.hosts_reached.clone()),
        ("capabilities", capabilities.collect()),
        ("denials", vec![card.denials.to_string()]),
        ("peaks", peaks.collect()),
        ("layers", card.layers.clone()),
        ("trace", stages.collect()),
    ]
    .into_iter()
    .map(|(label, items)| format!("{label:<13}{}", if items.is_empty() { "none".into() } else { items.join(", ") }))
}
