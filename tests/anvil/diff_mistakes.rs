//! The warnings about mistakes that models make. Each comes with a right edit, which gets no warning.

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::support::{diffs::*, *};

const APPEND: &str = "sheet.append(['nib', 1, 10, '=B6*C6'])";

fn descriptions(diff: &Value) -> Vec<&str> {
    diff["sheets"][0]["edits"].as_array().unwrap().iter().map(|group| group.text("description")).collect()
}

/// A table with a key and one more column, whose values are separated by `|`.
fn column(values: &str) -> String {
    let rows = values.split('|').enumerate().map(|(row, value)| format!("key{row},\"{value}\"\n"));
    format!("key,value\n{}", String::from_iter(rows))
}

fn diff_columns(old: &str, new: &str) -> Value {
    diff_csv(&column(old), &column(new))
}

#[test]
fn a_new_row_outside_a_range_gets_a_warning() {
    let dir = dir_with(
        "sales(); sales('total.xlsx', \"sheet.write('A6', 'Total'); \
         sheet.write_formula('B6', '=SUM(B2:B5)', None, 14)\")",
    );
    let appended = diff_after_edit(&dir, "sales.xlsx", APPEND);
    assert_eq!(
        messages(&appended),
        ["outside_range: 1 new row left out of a formula (Data!D6). Totals!B9 is =SUM(Data!D2:D5)"]
    );
    let above_total = diff_after_edit(&dir, "total.xlsx", "sheet.insert_rows(6); sheet['A6'] = 'nib'; sheet['B6'] = 1");
    assert_says(&above_total, "outside_range", "Data!B7 is =SUM(B2:B5)");
    let follow =
        "for row in range(2, 7): sheet[f'D{row}'] = f'=B{row}*C{row}'\nbook['Totals']['B9'] = '=SUM(Data!D3:D6)'";
    let above_range =
        diff_after_edit(&dir, "sales.xlsx", &format!("sheet.insert_rows(2); sheet['A2'] = 'nib'\n{follow}"));
    assert_says(&above_range, "outside_range", "(Data!D2)");
    for right in [
        format!("{APPEND}; book['Totals']['B9'] = '=SUM(Data!D2:D6)'"),
        "sheet.append(['Total', '=SUM(B2:B5)', None, 48200])".to_owned(),
        "sheet.append([None, None, None, '=SUM(D2:D5)'])".to_owned(),
        "sheet['A6'] = 'Checked by Kim'".to_owned(),
        "for row in range(2, 6): sheet[f'E{row}'] = f'=SUM($B$2:B{row})'".to_owned(),
    ] {
        assert_eq!(messages(&diff_after_edit(&dir, "sales.xlsx", &right)), [""; 0], "{right}");
    }
}

#[test]
fn charts_names_tables_and_pivots_leave_new_rows_out_too() {
    let code = "chart = book.add_chart({'type': 'line'}); chart.add_series({'values': '=Data!$B$2:$B$5'}); \
                sheet.insert_chart('G1', chart)\n\
                book.define_name('Prices', '=Data!$C$2:$C$5')\n\
                sheet.add_table('A1:C5', {'name': 'Items', 'columns': [{'header': name} for name in ('item', 'qty', \
                'price')]})";
    let source = r#"<pivotCacheDefinition><cacheSource><worksheetSource ref="A1:C5" sheet="Data"/></cacheSource></pivotCacheDefinition>"#;
    let with_pivot = |name| {
        format!(
            "add_part('{name}.xlsx', '{name}_pivot.xlsx', 'xl/workbook.xml', 'pivotCacheDefinition', 'xl/cache.xml', \
             {source:?})"
        )
    };
    let dir = dir_with(&format!("sales(code={code:?})\n{}", with_pivot("sales")));
    let edited = |code: &str| {
        generate(&dir, &format!("edit('sales.xlsx', {code:?})\n{}", with_pivot("new")));
        dir.diff(&["sales_pivot.xlsx", "new_pivot.xlsx"])
    };
    let appended = edited(APPEND);
    for user in ["chart", "defined name", "table definition", "pivot table source"] {
        assert_says(&appended, "outside_range", &format!("left out of a {user} ("));
    }
    let changed = edited("sheet['B3'] = 6");
    assert_says(&changed, "note", "a pivot table needs a refresh, because its source changed: Data!A1:C5");
    assert_eq!(changed["warnings"], json!([]));
    assert!(!messages(&edited("sheet['F9'] = 6")).concat().contains("pivot"));
    let extend = "book['Totals']['B9'] = '=SUM(Data!D2:D6)'; \
                  book.defined_names['Prices'].attr_text = 'Data!$C$2:$C$6'\n\
                  sheet.tables['Items'].ref = sheet.tables['Items'].autoFilter.ref = 'A1:C6'\n\
                  sheet._charts[0].series[0].val.numRef.f = 'Data!$B$2:$B$6'";
    let extended = diff_after_edit(&dir, "sales.xlsx", &format!("{APPEND}\n{extend}"));
    assert_eq!(extended["warnings"], json!([]));
    assert_says(&extended, "note", "range A1:C5 → A1:C6");
}

#[test]
fn a_date_conversion_is_one_quiet_line_unless_it_changes_a_date() {
    let (day_first, month_first) = ("03/04/2025|25/04/2025|01/02/2025", "04/03/2025|04/25/2025|02/01/2025");
    let iso = "2025-04-03|2025-04-25|2025-02-01";
    for (old, new) in [
        (day_first, iso),
        (month_first, iso),
        (iso, day_first),
        (day_first, month_first),
        ("3.4.25|25 Apr 2025|February 1, 2025", iso),
    ] {
        let diff = diff_columns(old, new);
        assert_eq!(
            (diff_summary(&diff).as_str(), descriptions(&diff)),
            ("formats_changed=3", vec!["same date, written differently"]),
            "{old}"
        );
    }
    let swapped = diff_columns(day_first, "2025-03-04|2025-04-25|2025-01-02");
    assert_eq!(
        messages(&swapped),
        [r#"date_changed: 2 dates had day and month swapped (B2, B4). B2: "03/04/2025" → 2025-03-04"#]
    );
    let half_converted = diff_columns(day_first, "03/04/2025|04/25/2025|02/01/2025");
    assert_says(&half_converted, "date_changed", "1 date had day and month swapped (B2)");
    assert_says(&diff_columns(day_first, "2025-04-03||2025-02-01"), "date_changed", "cleared while the other dates");
    assert_says(&diff_columns("25/04/65|1/1/99", "2065-04-25|1999-01-01"), "date_changed", "another century");
    let ambiguous = diff_columns("03/04/2025|01/02/2025", "2025-03-04|2025-01-02");
    assert_eq!(
        descriptions(&ambiguous),
        ["same date, written differently (ambiguous, as no day is above 12: taken as month first)"]
    );
    assert_eq!(ambiguous["warnings"], json!([]));
    assert_says(
        &diff_columns("03/04/2025|01/02/2025|05/06/2025", "2025-03-04|2025-01-02|2025-06-05"),
        "date_changed",
        "(B4)",
    );

    let dir = dir_with("sales(code=\"sheet.write_column('E2', ['03/04/2025', '25/04/2025'])\")");
    let convert = |month, day| {
        format!(
            "import datetime; sheet['E2'] = datetime.date(2025, {month}, {day}); \
             sheet['E3'] = datetime.date(2025, 4, 25)"
        )
    };
    let right = diff_after_edit(&dir, "sales.xlsx", &convert(4, 3));
    assert_eq!((diff_summary(&right).as_str(), descriptions(&right).len()), ("cells_changed=2", 1));
    assert_says(&diff_after_edit(&dir, "sales.xlsx", &convert(3, 4)), "date_changed", "Data!E2");
}

#[test]
fn negative_numbers_and_codes_are_read_as_people_write_them() {
    for (old, new, expected) in [
        ("(320.10)", "-320.10", "formats_changed=1"),
        ("320.10-", "-320.1", "formats_changed=1"),
        ("(1,320.10)", "1320.10", "cells_changed=1 !precision_lost=1"),
        ("320.10-", "320.1", "cells_changed=1 !precision_lost=1"),
        ("1E3", "1000.0", "cells_changed=1 !type_changed=1"),
        ("1.5E-3", "0.0015", "formats_changed=1"),
    ] {
        assert_eq!(diff_summary(&diff_columns(&format!("{old}|2.5"), &format!("{new}|2.5"))), expected, "{old}");
    }
}

#[test]
fn one_column_with_decimal_commas_is_one_column() {
    let diff = diff_csv("price\n1,5\n20\n1.200,25\n", "price\n1,5\n20\n1.200,75\n");
    assert_eq!(edits(&diff), ["A4: 1.200,25 > 1.200,75"]);
    assert!(diff["old"].text("dialect").starts_with("one column, decimal comma"));
    assert_eq!(edits(&diff_csv("x,y\n1,5\n2,6\n", "x,y\n1,5\n2,7\n")), ["B3: 6 > 7"]);
}

#[test]
fn the_odd_cells_of_a_new_column_get_a_warning() {
    let table = |header: &str, extra: &dyn Fn(u32) -> String| {
        format!(
            "id,qty{header}\n{}",
            String::from_iter((0..5000).map(|row| format!("k{row},{}{}\n", row % 50, extra(row))))
        )
    };
    let with_column = |value: &dyn Fn(u32) -> String| {
        diff_csv(&table("", &|_| String::new()), &table(",new", &|row| format!(",{}", value(row))))
    };
    let odd = with_column(&|row| match row {
        100 => String::new(),
        2000 => "#DIV/0!".to_owned(),
        4000 => "98000".to_owned(),
        _ => (row % 50 + 20).to_string(),
    });
    let expected = "odd_cell: 3 cells unlike the rest of a new column (C102, C2002, C4002). C102 is empty, \
                    C2002 is #DIV/0!, C4002 is 98000";
    assert_eq!(messages(&odd), [expected]);
    let ordinary: [&dyn Fn(u32) -> String; 4] = [
        &|row| (1e6 / f64::from(row + 1)).to_string(),
        &|row| u32::from(row % 1000 == 0).to_string(),
        &|row| if row % 3 == 0 { "late" } else { "" }.to_owned(),
        &|row| if row < 6 { String::new() } else { (row % 50).to_string() },
    ];
    ordinary.into_iter().for_each(|value| assert_eq!(messages(&with_column(value)), [""; 0]));

    let dir = dir_with("sales(code=\"sheet.write('B3', 0); sheet.write('D3', 0)\")");
    let ratios = diff_after_edit(
        &dir,
        "sales.xlsx",
        "sheet['E1'] = 'each'\nfor row in range(2, 6): sheet[f'E{row}'] = f'=C{row}/B{row}'",
    );
    assert_says(&ratios, "odd_cell", "E3 is #DIV/0!");
}

#[test]
fn what_stays_behind_when_rows_move_gets_a_warning() {
    let code = "sheet.write_url('A3', 'https://example.com/', string='ink'); sheet.write_comment('A4', 'Check')\n\
                sheet.merge_range('A7:C7', 'Notes'); [sheet.set_row(row, None, None, {'hidden': True}) for row in (3, \
                4)]";
    let dir = dir_with(&format!("sales(code={code:?})"));
    let comment_stays = "sheet['A4'].comment, sheet['A5'].comment = sheet['A5'].comment, None";
    let diff = diff_after_edit(&dir, "sales.xlsx", &format!("sheet.insert_rows(2); {comment_stays}"));
    for part in ["1 hyperlink", "1 comment", "1 merged range", "2 hidden rows"] {
        assert_says(&diff, "stale_anchor", &format!("{part} stayed in place"));
    }
    assert_says(&diff, "stale_anchor", "Data!A3 (what A3 held is now in A4)");
    let follow = "sheet['A4'].hyperlink.ref = 'A4'; list(sheet.merged_cells.ranges)[0].shift(0, 1)\n\
                  sheet.row_dimensions[4].hidden = False; sheet.row_dimensions[6].hidden = True";
    let moved = diff_after_edit(&dir, "sales.xlsx", &format!("sheet.insert_rows(2); {follow}"));
    assert!(
        moved.field_of_each("warnings", "kind").iter().all(|kind| *kind == "stale_formula"),
        "{:#?}",
        messages(&moved)
    );
}

#[test]
fn a_formula_that_excel_rejects_gets_a_warning() {
    let dir = dir_with("sales()");
    let broken = [
        ("=== closed ===", "\"=\" is out of place"),
        ("=SUM(B2:B5", "parentheses do not match"),
        ("=IF(B2>1,\"a)", "is not closed"),
        ("=XLOOKUP(A2,A2:A5,B2:B5)", "_xlfn.XLOOKUP"),
        ("=SUM(B2;B3)", "with commas"),
        ("=ROUND(B2)", "ROUND cannot take 1 argument"),
        ("=B2+", "ends too early"),
        ("=Prices!B2", "there is no sheet \"Prices\""),
        ("=2 B2", "out of place"),
    ];
    let valid = [
        "=-B2%+-.5E-3",
        "=IF(B2<>1,,{1,2;3,4})",
        "=SUM((B2,B3),B2:C3 C3:D4,Data:Totals!A1)",
        "=IFERROR(#N/A,Data!#REF!)&\"(\"\"\"",
        "= B2 >=\n1",
    ];
    let formulas: Vec<_> = broken.iter().map(|case| case.0).chain(valid).collect();
    let diff = diff_after_edit(
        &dir,
        "sales.xlsx",
        &format!("for formula in {formulas:?}: book.create_sheet()['A1'] = formula"),
    );
    assert_eq!(diff.field_of_each("warnings", "kind"), ["broken_formula"; 9]);
    messages(&diff)
        .iter()
        .zip(broken)
        .for_each(|(message, (_, reason))| assert!(message.contains(reason), "{message}"));
}

#[test]
fn added_active_content_gets_a_warning() {
    let dir = dir_with("sales()");
    for (kind, content, words) in [
        ("vbaProject", "code", "macros were added"),
        ("connections", r#"<connections><connection name="Feed"/></connections>"#, "1 data connection added"),
    ] {
        let part = if kind == "vbaProject" { "xl/project.bin" } else { "xl/connections.xml" };
        generate(
            &dir,
            &format!("add_part('sales.xlsx', 'new.xlsx', 'xl/workbook.xml', {kind:?}, {part:?}, {content:?})"),
        );
        assert_says(&dir.diff(&["sales.xlsx", "new.xlsx"]), "active_content_added", words);
    }
    let link = "from openpyxl.workbook.external_link.external import *; \
                from openpyxl.packaging.relationship import Relationship\n\
                link = ExternalLink(ExternalBook(id='rId1'))\n\
                link.file_link = Relationship(type='externalLinkPath', Target='far.xlsx', TargetMode='External')\n\
                book._external_links.append(link)";
    for (code, words) in [
        (link, "1 link to another file added: \"far.xlsx\""),
        ("sheet['F1'] = \"=cmd|' /C calc'!A0\"", "starts another program (DDE)"),
        ("sheet['F1'] = \"='[far.xlsx]Data'!A1\"", "reads another file"),
    ] {
        assert_says(&diff_after_edit(&dir, "sales.xlsx", code), "active_content_added", words);
    }
    assert_says(&diff_csv("k,v\na,1\n", "k,v\na,=cmd|x!A0\n"), "active_content_added", "DDE");
}

#[test]
fn rows_stay_paired_when_every_column_is_rounded_and_some_rows_were_round_already() {
    let table = |places: usize| {
        let number =
            |row: u32, step: u32| f64::from(row * step % 9973) + if row.is_multiple_of(2) { 0.0 } else { 0.2371 };
        let line =
            |row| format!("{:.1$},{2:.1$}\n", number(row, 37), if row % 2 == 0 { 0 } else { places }, number(row, 91));
        format!("x,y\n{}", String::from_iter((1..=200).map(line)))
    };
    let diff = diff_csv(&table(4), &table(1));
    assert_eq!(diff_summary(&diff), "cells_changed=200");
    assert_eq!(descriptions(&diff), ["rounded to 1 decimal place"; 2]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn rounding_a_whole_column_is_one_group(
        rows in prop::collection::vec((0..3usize, 0..200_000u32), 5..300),
        places in 0..3usize,
        has_labels: bool,
    ) {
        let table = |places: usize| {
            let label = |index: usize| if has_labels { ["north,", "south,", "west,"][index] } else { "" };
            let lines = rows.iter().map(|(index, number)| format!("{}{:.places$}\n", label(*index), f64::from(number * 10 + 3) / 1e5));
            format!("{}value\n{}", if has_labels { "region," } else { "" }, String::from_iter(lines))
        };
        let diff = diff_csv(&table(5), &table(places));
        prop_assert_eq!(diff_summary(&diff), format!("cells_changed={}", rows.len()));
        prop_assert_eq!(descriptions(&diff).len(), 1);
    }
}
