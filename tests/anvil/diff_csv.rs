//! `anvil diff` on CSV and text.

use std::{fs::File, process::Command};

use serde_json::json;

use crate::support::{diffs::*, *};

/// Diffs two tables that are written on one line each, with a space between rows.
fn summary_of(old: &str, new: &str) -> String {
    diff_summary(&diff_csv(&old.replace(' ', "\n"), &new.replace(' ', "\n")))
}

#[test]
fn rows_and_columns_are_aligned_without_a_key() {
    let table = "id,name,qty 1,ann,5 2,bob,7 3,cy,9 4,dee,2";
    for (new, expected) in [
        (table, ""),
        ("id,name,qty 0,zed,1 1,ann,5 2,bob,7 3,cy,9 4,dee,2", "rows_added=1"),
        ("id,name,qty 1,ann,5 3,cy,8 4,dee,2", "cells_changed=1 rows_removed=1"),
        ("id,name,qty 1,ann,5 7,eve,0 3,cy,9 4,dee,2", "rows_added=1 rows_removed=1"),
        ("id,name,qty 1,ann,5 2,Robert,70 3,cy,9 4,dee,2", "cells_changed=2"),
        ("id,name,qty 1,ann,5 ,, 3,cy,9 4,dee,2", "cells_changed=3"),
        ("id,name,qty 4,dee,2 1,ann,5 2,bob,7 3,cy,9", "rows_moved=1"),
        ("id,name,qty 1,bob,7 2,cy,9 3,dee,2", "cells_changed=3 rows_removed=1"),
        ("qty,id,name 5,1,ann 7,2,bob 9,3,cy 2,4,dee", "columns_moved=1"),
        ("No,Who,Count 1,ann,5 2,bob,7 3,cy,9 4,dee,2", "cells_changed=3"),
        ("id,qty 1,5 2,7 3,9 4,2", "columns_removed=1"),
        ("id,name,was,qty 1,ann,5,50 2,bob,7,70 3,cy,9,90 4,dee,2,20", "cells_changed=4 columns_added=1"),
        ("id,name,qty", "rows_removed=4"),
        ("", "columns_removed=3 rows_removed=5"),
    ] {
        assert_eq!(summary_of(table, new), expected, "{new}");
    }
    assert_eq!(summary_of("1,2 3,4 5,6", "1,2 3,9 5,6"), "cells_changed=1");
    assert_eq!(summary_of("1,ab 2,cd 3,ef", "1,uv 2,wx 3,yz"), "cells_changed=3");
    let wide = |skipped| Vec::from_iter((0..9000).filter(|x| *x != skipped).map(|x| format!("value{x}"))).join(",");
    assert_eq!(summary_of(&wide(-1), &wide(50)), "columns_removed=1");
    assert_eq!(summary_of("hello", "bye"), "cells_changed=1");
    assert_eq!(summary_of("a,b x,1 x,1 y,2 x,1", "a,b x,1 y,2"), "rows_removed=2");
    assert_eq!(summary_of("a,b 1,2  ,, 3,4 ,,", "a,b 1,2 3,4"), "rows_removed=3");
}

#[test]
fn text_that_moves_to_the_next_cell_is_an_edit() {
    let table = |last_row| format!("id,a,b\n1,p,q\n2,r,s\n3,t,u\n{last_row}\n");
    assert_eq!(edits(&diff_csv(&table("4,12,3"), &table("4,1,23"))), ["B5: 12 > 1", "C5: 3 > 23"]);
    assert_eq!(diff_summary(&diff_csv(&table("4,x,"), &table("4,,x"))), "cells_changed=2");
}

#[test]
fn edits_under_a_repeated_header_or_key_are_reported() {
    assert_eq!(edits(&diff_csv("k,v,v\na,1,2\nb,3,4\n", "k,v,v\na,9,2\nb,3,8\n")), ["B2: 1 > 9", "C3: 4 > 8"]);
    assert_eq!(edits(&diff_csv("k,v\na,1\na,2\na,3\n", "k,v\na,1\na,5\na,3\n")), ["B3: 2 > 5"]);
    assert_eq!(summary_of("k,v,v a,1,2 b,3,4 c,5,6", "k,v a,2 b,4 c,6"), "columns_removed=1");
}

#[test]
fn changes_that_are_easy_to_miss_get_a_warning() {
    for (old, new, expected) in [
        ("00101", "101", "cells_changed=1 !leading_zeros_lost=1"),
        ("1234567890123456701", "1.234567890123457e+18", "cells_changed=1 !precision_lost=1"),
        ("1234567890123456701", "1234567890123456768", "cells_changed=1 !precision_lost=1"),
        ("4006381333931", "4.00638E+12", "cells_changed=1 !precision_lost=1"),
        ("59.329323", "59.33", "cells_changed=1 !precision_lost=1"),
        ("1234567890123456701", "1234567890123456702", "cells_changed=1"),
        ("12.50", "12.5", "formats_changed=1"),
        ("2024-01-05", "2024-01-05T00:00:00", "formats_changed=1"),
        ("e\u{301}", "é", "cells_changed=1"),
    ] {
        assert_eq!(summary_of(&format!("k,v a,{old} b,x"), &format!("k,v a,{new} b,x")), expected, "{old}");
    }
    let diff = diff_csv("a,b\n1,2\n\n\u{a0},\u{200b}\n3,4\n", "a,b\n1,2\n3,4\n");
    assert_eq!(diff_summary(&diff), "rows_removed=2 !whitespace_row_removed=1");
    assert!(diff["warnings"][0].text("message").contains(r#"Row 4 held "⟨NBSP⟩" in A4"#));
}

#[test]
fn ten_thousand_similar_edits_are_grouped_and_the_outlier_is_shown() {
    let table = |row: fn(u32) -> String| format!("id,price,city\n{}", (0..10_000).map(row).collect::<String>());
    let old = table(|row| format!("k{row},{:.2},town {row} \n", 1.0 + f64::from(row) * 0.37));
    let new = table(|row| {
        let factor = if row == 7000 { 11.0 } else { 1.1 };
        format!("k{row},{:.2},town {row}\n", (1.0 + f64::from(row) * 0.37) * factor)
    });
    let shown = DiffDir::new().write("old.csv", old).write("new.csv", new).run(&["old.csv", "new.csv"]).stdout;
    for line in [
        r#"column B "price", 1 cell: changed in other ways (unlike the rest)"#,
        "B7002: 2591.00 → 28501.00",
        r#"column B "price", 9,999 cells: multiplied by 1.1"#,
        r#"C2: "town 0·" → "town 0""#,
        "20,000 cells changed",
    ] {
        assert!(shown.contains(line) && shown.lines().count() < 30, "{line}\n{shown}");
    }
}

#[test]
fn a_table_reads_the_same_in_every_csv_dialect() {
    let dir = DiffDir::new();
    dir.python(
        r#"
import csv, io, itertools
rows = [["zip", "name", "amount", "note"], ["00101", "Zoë Müller", "12.5", 'said "no"; twice'],
        ["00102", "Smith, José", "1300.25", "two\nlines"], ["00103", "Åsa Öberg", "-7", ""], ["00104", "François", "0.75", "façade"]]
choices = itertools.product(",;\t|", ["utf-8", "utf-8-sig", "cp1252", "utf-16"], ["\n", "\r\n", "\r"], ".,", range(4))
for number, (delimiter, encoding, end, mark, form) in enumerate(choices):
    for name, amount in (("same", "1300.25"), ("edited", "1300.5")):
        table = [[a, b, (amount if c == "1300.25" else c).replace(".", mark), d] for a, b, c, d in rows]
        if form == 1: table = [row[:3] if not row[3] else row for row in table]
        if form == 2: table = [["Sales report"], []] + table
        text = io.StringIO(newline="")
        for row in table:
            line = io.StringIO(newline="")
            csv.writer(line, delimiter=delimiter, quoting=csv.QUOTE_ALL if form == 3 else 0).writerow(row)
            text.write(line.getvalue()[:-2] + end)
        open(f"{name}{number}.csv", "wb").write(text.getvalue().encode(encoding))
"#,
    );
    for number in 0..384 {
        let (same, edited) = (format!("same{number}.csv"), format!("edited{number}.csv"));
        let (title_rows, mark) = (if number % 4 == 2 { 2 } else { 0 }, [".", ","][number / 4 % 2]);
        let same_dialect = dir.diff(&[&same, &edited]);
        assert_eq!(edits(&same_dialect), [format!("C{}: 1300{mark}25 > 1300{mark}5", 3 + title_rows)], "{same}");
        let expected = [(title_rows > 0, "rows_added=2"), (number > 3, "!dialect_changed=1")];
        let expected =
            expected.iter().filter(|(applies, _)| *applies).map(|(_, text)| *text).collect::<Vec<_>>().join(" ");
        assert_eq!(diff_summary(&dir.diff(&["same0.csv", &same])), expected, "{same}");
    }
}

#[test]
fn the_detected_dialect_is_reported_and_can_be_overridden() {
    let dir = DiffDir::new();
    dir.write("old.txt", b"a:b\n\xe4:1.234\n").write("new.txt", "a:b\nд:1234\n");
    let flags = ["--delimiter", ":", "--encoding", "windows-1251", "--encoding", "utf-8", "--decimal", ","];
    let diff = dir.diff(&[&["old.txt", "new.txt"], &flags[..]].concat());
    assert_eq!(diff_summary(&diff), "formats_changed=1 !dialect_changed=1");
    assert_eq!(diff["old"]["dialect"], "':'-separated, decimal comma, windows-1251, LF line ends");
    dir.run(&["old.txt", "new.txt", "--encoding", "utf-8"]).assert_exit(2, "old.txt is not valid UTF-8");
    dir.run(&["old.txt", "new.txt", "--encoding", "klingon"]).assert_exit(2, "'klingon' cannot be the encoding");
    dir.write("wide.csv", b"a\0,\0b\0\n\0").run(&["wide.csv", "wide.csv"]).assert_exit(2, "--encoding utf-16le");
    assert_eq!(edits(&diff_csv("sep=;\r\na;b\r\n1;2\r\n", "sep=;\r\na;b\r\n1;3\r\n")), ["B2: 2 > 3"]);
    assert_eq!(edits(&diff_csv("name\nAnn Lee\nBo Li\n", "name\nAnn Lee\nBo Lu\n")), ["A3: Bo Li > Bo Lu"]);
    // `1.234` means 1234 in the old file, which has decimal commas, and 1.234 in the new one.
    assert_eq!(edits(&diff_csv("a;b\nx;1.234\ny;0,5\n", "a,b\nx,1.234\ny,0.5\n")), ["B2: 1.234 > 1.234"]);
}

#[test]
fn the_new_file_is_read_in_the_old_ones_code_page() {
    let dir = DiffDir::new();
    dir.write("old.csv", b"k,v\n1,M\xfcller\n2,K\xf6ln\n").write("new.csv", b"k,v\n1,n\xe9\n");
    let encoding = |old| dir.diff(&[old, "new.csv"])["new"].text("dialect").split(", ").nth(1).unwrap().to_owned();
    assert_eq!([encoding("new.csv"), encoding("old.csv")], ["windows-1250", "windows-1252"]);
}

#[test]
fn other_text_is_compared_by_line_and_the_rest_by_hash() {
    let dir = DiffDir::new();
    dir.write("a.md", "one\ntwo\nthree\n").write("b.md", "one\r\ntwo \r\nthree\r\n");
    let diff = dir.diff(&["a.md", "b.md"]);
    assert_eq!(diff_summary(&diff), "lines_added=1 lines_removed=1 !dialect_changed=1");
    assert_eq!(diff["lines"][2], json!({"change": "added", "old": null, "new": 2, "text": "two "}));
    let shown = dir.write("a.png", b"\0\x01").write("b.png", b"\0\x02\x03").run(&["a.png", "b.png"]);
    assert!(shown.stdout.contains("old: 2 bytes, SHA-256 b413f47d13ee2fe6") && shown.code == Some(1), "{shown:?}");
    assert_eq!(dir.diff(&["a.png", "a.png"])["same"], true);
    dir.write("t.csv", "a,b\n1,2\n");
    let piped = run_with_input(
        Command::new(ANVIL).args(["diff", "t.csv", "/dev/stdin", "--json"]).current_dir(&dir.0),
        "a,b\n1,3\n",
    );
    assert_eq!(edits(&piped.json()), ["B2: 2 > 3"]);
}

#[test]
fn cell_text_is_escaped_on_a_terminal_in_json_and_in_html() {
    let hostile = "</td><script>alert(1)</script><img src=x onerror=y>\x1b[2J\u{9b}\u{202e}";
    let (dir, name) = (DiffDir::new(), "<b>\x1b.csv");
    dir.write("old.csv", format!("k,{hostile}\na,1\nb,2\n{hostile},3\n"))
        .write(name, format!("k,{hostile}\na,{hostile}\nb,2\n"));
    assert_eq!(edits(&dir.diff(&["old.csv", name])), [format!("B2: 1 > {hostile}")]);
    for flag in ["--all", "--json", "--html"] {
        let shown = dir.run(&["old.csv", name, flag]).stdout;
        assert!(shown.contains("alert(1)") && !shown.contains(['\x1b', '\u{9b}']), "{shown}");
        assert!(flag == "--json" || (shown.contains("⟨U+202E⟩") && !shown.contains('\u{202e}')), "{shown}");
    }
    assert_eq!(dir.run(&["old.csv", name, "--html", "page.html"]).code, Some(1));
    dir.python(
        "from lxml import html\npage = html.parse('page.html')\n\
         assert not page.xpath('//script | //img | //*[@src or @href] | //h1/*')\n\
         assert '<script>alert(1)</script>' in page.xpath('string(//td[@class=\"new\"])')",
    );
    dir.run(&["--html", "old.csv", name, name]).assert_exit(2, "was not overwritten");
}

#[test]
fn a_file_past_a_limit_is_refused_by_name() {
    let dir = DiffDir::new();
    File::create(dir.0.path().join("huge.csv")).unwrap().set_len(1 << 40).unwrap();
    dir.write("small.csv", "a\n")
        .write("wide.csv", "x,".repeat(70_000))
        .write("many.csv", "1,2,3,4,5\n".repeat(4_000_001));
    for (name, cause) in [
        ("huge.csv", "huge.csv: it is larger than the limit of 256 MB"),
        ("wide.csv", "wide.csv has more than the limit of 65,535 columns"),
        ("many.csv", "many.csv has more than the limit of 20,000,000 cells"),
        ("missing.csv", "missing.csv: No such file"),
    ] {
        dir.run(&["small.csv", name]).assert_exit(2, cause);
    }
}
