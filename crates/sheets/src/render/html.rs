//! Diffs as one page that loads nothing and runs nothing.

use anvil_protocol::{Cell, Diff, SheetDiff};

use super::{
    Tone, outline,
    words::{Thousands, cell_excerpt, counted, visible},
};

const STYLE: &str = include_str!("page.css");
/// A longer list starts folded.
const OPEN_ROWS: usize = 30;

/// Markup. The only way to make some from text is `text`.
struct Html(String);

fn text(text: impl AsRef<str>) -> Html {
    Html(html_escape::encode_text(text.as_ref()).into_owned())
}

/// `tag` may have attributes.
fn element(tag: &'static str, children: impl IntoIterator<Item = Html>) -> Html {
    let name = tag.split(' ').next().unwrap_or(tag);
    Html(format!("<{tag}>{}</{name}>\n", children.into_iter().map(|child| child.0).collect::<String>()))
}

fn leaf(tag: &'static str, content: impl AsRef<str>) -> Html {
    element(tag, [text(content)])
}

/// `before` and `after` are lines to put around the diffs.
pub fn page(before: &[(Tone, String)], diffs: &[Diff], after: &[(Tone, String)]) -> String {
    let title = leaf("title", diffs.iter().map(outline::title).collect::<Vec<_>>().join(", ")).0;
    let body = element("body", listing(before).into_iter().chain(diffs.iter().map(section)).chain(listing(after))).0;
    format!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         {title}<style>{STYLE}</style></head>\n{body}</html>"
    )
}

fn listing(lines: &[(Tone, String)]) -> Option<Html> {
    let line = |(tone, line): &(Tone, String)| match tone {
        Tone::Heading => leaf("h2", line),
        Tone::Warning => leaf("pre class=warning", line),
        Tone::Removed => leaf("pre class=old", line),
        Tone::Added => leaf("pre class=new", line),
        Tone::Plain | Tone::Faint => leaf("pre", line),
    };
    (!lines.is_empty()).then(|| element("section", lines.iter().map(line)))
}

fn section(diff: &Diff) -> Html {
    let mut parts = vec![leaf("h1", outline::title(diff)), leaf("p class=verdict", outline::verdict(diff))];
    let warning = |kind, message| element("p class=warning", [leaf("b", kind), text(message)]);
    parts.extend(diff.warnings.iter().map(|each| warning(each.kind.as_str(), each.message.as_str())));
    parts.extend(diff.truncated.then(|| leaf("p class=warning", outline::TRUNCATED)));
    parts.extend(diff.notes.iter().map(|note| leaf("p", note)));
    parts.extend(diff.sheets.iter().filter(|sheet| sheet.change != "same").flat_map(sheet));
    let number = |number: Option<u32>| leaf("th", number.map(|number| number.to_string()).unwrap_or_default());
    let lines = diff.lines.iter().map(|line| {
        element("tr", [number(line.old), number(line.new), leaf(cell_tag(&line.change), visible(&line.text))])
    });
    parts.extend((!diff.lines.is_empty()).then(|| element("table", lines)));
    parts.extend(outline::facts(diff).iter().map(|fact| leaf("p class=faint", fact)));
    parts.extend(diff.not_compared.iter().map(|gap| leaf("p class=faint", format!("Not compared: {gap}"))));
    element("section", parts)
}

fn cell_tag(change: &str) -> &'static str {
    match change {
        "removed" => "td class=old",
        "added" => "td class=new",
        _ => "td",
    }
}

fn list(tag: &'static str, title: String, rows: Vec<Html>, unlisted: u64) -> Html {
    let folding = if rows.len() <= OPEN_ROWS { "details open" } else { "details" };
    let rest = (unlisted > 0).then(|| leaf("p class=faint", format!("… and {} more", Thousands(unlisted))));
    element(folding, [leaf(tag, title), element("div", [element("table", rows)])].into_iter().chain(rest))
}

fn sheet(sheet: &SheetDiff) -> Vec<Html> {
    let mut parts = Vec::from_iter(outline::sheet_title(sheet).map(|title| leaf("h2", title)));
    parts.extend(sheet.notes.iter().map(|note| leaf("p", note)));
    let content = |change, cell: &Cell| leaf(cell_tag(change), cell_excerpt(cell, 0, usize::MAX));
    for column in &sheet.columns {
        let rows: Vec<_> = column
            .cells
            .iter()
            .map(|cell| element("tr", [leaf("th", &cell.address), content(&column.change, cell)]))
            .collect();
        let (title, unlisted) = (outline::column_change(column), column.cell_count - rows.len() as u64);
        parts.push(if column.cell_count == 0 { leaf("p", title) } else { list("summary", title, rows, unlisted) });
    }
    for (change, count) in [("removed", sheet.rows_removed), ("added", sheet.rows_added)] {
        let listed = sheet.rows.iter().filter(|row| row.change == change);
        let rows = listed.clone().map(|row| {
            let labelled = |cell: &Cell| {
                element(
                    cell_tag(change),
                    [leaf("small", &cell.address), leaf("bdi", cell_excerpt(cell, 0, usize::MAX))],
                )
            };
            let empty = row.cells.is_empty().then(|| leaf("td class=faint", "(empty)"));
            element(
                "tr",
                [leaf("th", outline::row_numbers(row))].into_iter().chain(row.cells.iter().map(labelled)).chain(empty),
            )
        });
        let unlisted = count - listed.map(|row| u64::from(row.count)).sum::<u64>();
        let title = format!("{} {change}", counted(count, "row"));
        parts.extend((count > 0).then(|| list("summary", title, rows.collect(), unlisted)));
    }
    for group in &sheet.edits {
        let rows = group.cells.iter().map(|change| {
            let [old, new] = outline::sides(group, change, usize::MAX);
            let arrow = leaf("td class=faint", "→");
            element(
                "tr",
                [leaf("th", outline::place(change)), leaf("td class=old", old), arrow, leaf("td class=new", new)],
            )
        });
        let tag = if group.odd { "summary class=odd" } else { "summary" };
        parts.push(list(tag, outline::group_title(group), rows.collect(), group.count - group.cells.len() as u64));
    }
    parts
}
