//! Renders diffs as one self-contained HTML page, which loads nothing and runs no script.

use anvil_protocol::{Cell, ColumnChange, Diff, EditGroup, SheetDiff};

use super::{
    cell_text::cell_excerpt,
    overview::Overview,
    phrases,
    results::{column_sum, result_lines, uncalculated},
    text::Tone,
};
use crate::{
    model::Change,
    wording::{Thousands, counted, visible},
};

const STYLE: &str = include_str!("page.css");
/// A list with more rows than this starts collapsed.
const OPEN_ROWS: usize = 30;

/// Markup that is safe to emit. A string that is not a literal can only become `Html` through `text`, which escapes it.
struct Html(String);

fn text(text: impl AsRef<str>) -> Html {
    Html(html_escape::encode_text(text.as_ref()).into_owned())
}

/// `tag` may include attributes, as in `td class=old`.
fn element(tag: &'static str, children: impl IntoIterator<Item = Html>) -> Html {
    let name = tag.split(' ').next().unwrap_or(tag);
    Html(format!("<{tag}>{}</{name}>\n", children.into_iter().map(|child| child.0).collect::<String>()))
}

/// An element that contains only text.
fn leaf(tag: &'static str, content: impl AsRef<str>) -> Html {
    element(tag, [text(content)])
}

/// The whole page. `before` and `after` are lines to show above and below the diffs.
pub fn page(before: &[(Tone, String)], diffs: &[Diff], after: &[(Tone, String)]) -> String {
    let title = leaf("title", diffs.iter().map(phrases::title).collect::<Vec<_>>().join(", ")).0;
    let body = element(
        "body",
        lines_section(before).into_iter().chain(diffs.iter().map(diff_section)).chain(lines_section(after)),
    )
    .0;
    format!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         {title}<style>{STYLE}</style></head>\n{body}</html>"
    )
}

fn toned_line((tone, line): &(Tone, String)) -> Html {
    match tone {
        Tone::Heading => leaf("h2", line),
        Tone::Warning => leaf("pre class=warning", line),
        Tone::Removed => leaf("pre class=old", line),
        Tone::Added => leaf("pre class=new", line),
        Tone::Plain | Tone::Faint => leaf("pre", line),
    }
}

fn lines_section(lines: &[(Tone, String)]) -> Option<Html> {
    (!lines.is_empty()).then(|| element("section", lines.iter().map(toned_line)))
}

fn diff_section(diff: &Diff) -> Html {
    let overview = Overview::of(diff);
    let mut parts = vec![leaf("h1", phrases::title(diff)), leaf("p class=verdict", phrases::verdict(diff))];
    parts.extend(overview.lines[1..].iter().map(toned_line));
    let later_warnings = diff.warnings[overview.warnings..].iter();
    parts.extend(later_warnings.map(|warning| toned_line(&(Tone::Warning, phrases::warning(warning)))));
    let results = result_lines(diff).skip(overview.results).map(|(_, line)| line);
    let sums = diff.column_sums[overview.column_sums..].iter().map(column_sum);
    let gaps = diff.uncalculated.iter().skip(1).map(|group| format!("not calculated: {}", uncalculated(group)));
    let rows: Vec<_> = results.chain(sums).chain(gaps).map(|line| element("tr", [leaf("td", line)])).collect();
    if !rows.is_empty() {
        let unlisted = diff.results_changed.saturating_sub(diff.results.len() as u64);
        parts.push(collapsible_list("summary", "More results".to_owned(), rows, unlisted));
    }
    parts.extend(diff.truncated.then(|| leaf("p class=warning", phrases::TRUNCATED)));
    parts.extend(phrases::notes(diff).map(|note| leaf("p", note)));
    parts.extend(phrases::changed_sheets(diff).flat_map(sheet));
    parts.extend(phrases::other_groups(diff).iter().map(|group| leaf("p", group)));
    let number = |number: Option<u32>| leaf("th", number.map(|number| number.to_string()).unwrap_or_default());
    let lines = diff.lines.iter().map(|line| {
        element(
            "tr",
            [number(line.old), number(line.new), leaf(cell_tag(Change::of(&line.change)), visible(&line.text))],
        )
    });
    parts.extend((!diff.lines.is_empty()).then(|| element("table", lines)));
    parts.extend(phrases::file_details(diff).iter().map(|footnote| leaf("p class=faint", footnote)));
    parts.extend(diff.not_compared.iter().map(|gap| leaf("p class=faint", format!("Not compared: {gap}"))));
    element("section", parts)
}

fn cell_tag(change: Change) -> &'static str {
    match change {
        Change::Removed => "td class=old",
        Change::Added => "td class=new",
        _ => "td",
    }
}

/// A collapsible table. `unlisted` is the number of rows that the diff counts but does not list.
fn collapsible_list(tag: &'static str, title: String, rows: Vec<Html>, unlisted: u64) -> Html {
    let folding = if rows.len() <= OPEN_ROWS { "details open" } else { "details" };
    let rest = (unlisted > 0).then(|| leaf("p class=faint", format!("… and {} more", Thousands(unlisted))));
    element(folding, [leaf(tag, title), element("div", [element("table", rows)])].into_iter().chain(rest))
}

fn sheet(sheet: &SheetDiff) -> Vec<Html> {
    let mut parts = Vec::from_iter(phrases::sheet_title(sheet).map(|title| leaf("h2", title)));
    parts.extend(sheet.notes.iter().map(|note| leaf("p", note)));
    parts.extend(sheet.columns.iter().map(column_list));
    for (change, count) in [(Change::Removed, sheet.rows_removed), (Change::Added, sheet.rows_added)] {
        if count > 0 {
            parts.push(row_list(sheet, change, count));
        }
    }
    parts.extend(sheet.edits.iter().map(edit_list));
    parts
}

fn column_list(column: &ColumnChange) -> Html {
    let title = phrases::with_id(&column.id, &phrases::column_change(column));
    if column.cell_count == 0 {
        return leaf("p", title);
    }
    let tag = cell_tag(Change::of(&column.change));
    let row = |cell: &Cell| element("tr", [leaf("th", &cell.address), leaf(tag, cell_excerpt(cell, 0, usize::MAX))]);
    collapsible_list(
        "summary",
        title,
        column.cells.iter().map(row).collect(),
        column.cell_count - column.cells.len() as u64,
    )
}

/// The added or the removed rows of a sheet, of which there are `count` in all.
fn row_list(sheet: &SheetDiff, change: Change, count: u64) -> Html {
    let listed = sheet.rows.iter().filter(|row| Change::of(&row.change) == change);
    let labelled = |cell: &Cell| {
        element(cell_tag(change), [leaf("small", &cell.address), leaf("bdi", cell_excerpt(cell, 0, usize::MAX))])
    };
    let rows = listed.clone().map(|row| {
        let number = leaf("th", phrases::row_numbers(row));
        let empty = row.cells.is_empty().then(|| leaf("td class=faint", "(empty)"));
        element("tr", [number].into_iter().chain(row.cells.iter().map(labelled)).chain(empty))
    });
    let title = format!("{} {}", counted(count, "row"), change.name());
    let title = phrases::with_id(listed.clone().next().map_or("", |row| &row.id), &title);
    let unlisted = count - listed.map(|row| u64::from(row.count)).sum::<u64>();
    collapsible_list("summary", title, rows.collect(), unlisted)
}

fn edit_list(group: &EditGroup) -> Html {
    let rows = group.cells.iter().map(|change| {
        let [old, new] = phrases::old_and_new_text(group, change, usize::MAX);
        let location = leaf("th", phrases::cell_location(change));
        element("tr", [location, leaf("td class=old", old), leaf("td class=faint", "→"), leaf("td class=new", new)])
    });
    let tag = if group.odd { "summary class=odd" } else { "summary" };
    collapsible_list(
        tag,
        phrases::with_id(&group.id, &phrases::group_title(group)),
        rows.collect(),
        group.count - group.cells.len() as u64,
    )
}
