//! `anvil diff` on all that a workbook holds besides its cells.

use std::fs;

use serde_json::{Value, json};

use crate::support::{diffs::*, mutation};

/// Compares `source` with a copy in whose XML one text is replaced.
#[track_caller]
fn diff_after_replacing(dir: &DiffDir, source: &str, old: &str, new: &str) -> Value {
    let copy = format!("copy.{}", source.rsplit('.').next().unwrap());
    generate(dir, &format!("repack({source:?}, {copy:?}, {old:?}.encode(), {new:?}.encode())"));
    dir.diff(&[source, &copy])
}

#[test]
fn every_mutation_of_a_workbook_is_reported_unless_it_is_on_the_list() {
    let dir = dir_with("decorated()");
    let outcomes =
        mutation::mutate_everywhere("decorated.xlsm", &fs::read(dir.0.path().join("decorated.xlsm")).unwrap(), 1);
    let missed =
        outcomes.iter().filter(|outcome| !outcome.is_reported && !mutation::excuses::is_indirect(&outcome.place));
    assert_eq!(Vec::from_iter(missed.map(|outcome| format!("{}: {}", outcome.place, outcome.action))), [""; 0]);
    assert!(outcomes.iter().filter(|outcome| outcome.is_reported).count() > 500);
}

#[test]
fn a_changed_rule_or_setting_is_named() {
    let dir = dir_with("decorated()");
    for (old, new, kind, words) in [
        (
            r#""cellIs" dxfId="0" priority="1" operator="greaterThan""#,
            r#""cellIs" dxfId="0" priority="1" operator="lessThan""#,
            "part_changed",
            "1 conditional format changed: Data!B2:B5 (operator greaterThan → lessThan)",
        ),
        (
            r#""whole" operator="greaterThan""#,
            r#""whole" operator="lessThan""#,
            "part_changed",
            "1 data validation rule changed: Data!B2:B5 (operator greaterThan → lessThan)",
        ),
        (r#"<col min="1" "#, r#"<col hidden="1" min="1" "#, "part_changed", "1 hidden column added: Data!A:A"),
        (
            "$A$1:$D$5</definedName><definedName name=\"_xlnm.Print_T",
            "$A$1:$B$2</definedName><definedName name=\"_xlnm.Print_T",
            "part_changed",
            "1 print area changed: on \"Data\" (formula Data!$A$1:$D$5 → Data!$A$1:$B$2)",
        ),
        (r#"state="hidden""#, r#"state="veryHidden""#, "part_changed", "veryHidden"),
        ("<sheetData>", r#"<novelty level="3"/><sheetData>"#, "part_changed", r#""novelty" (level 3)"#),
        (r#" cm="1""#, "", "part_lost", "1 dynamic array lost: Data!H2. Excel will show it in {braces}"),
        (
            r#"<f t="array" ref="I2">"#,
            "<f>",
            "part_lost",
            "1 array formula lost: Data!I2. Excel will calculate one value",
        ),
        ("<oddHeader>&amp;CSales</oddHeader>", "", "part_lost", "1 page header or footer lost"),
        (r#"ref="A1:B3" totals"#, r#"ref="A1:B2" totals"#, "part_changed", "range A1:B3 → A1:B2"),
        (r#"orientation="landscape""#, r#"orientation="portrait""#, "note", "orientation landscape → portrait"),
    ] {
        assert_says(&diff_after_replacing(&dir, "decorated.xlsm", old, new), kind, words);
    }
    generate(
        &dir,
        "sales(); repack('sales.xlsx', 'whatif.xlsx', b'<f>B2*C2</f>', b'<f t=\"dataTable\" ref=\"D2\" r1=\"B2\"/>')",
    );
    let manual = diff_after_edit(&dir, "sales.xlsx", "book.calculation.calcMode = 'manual'");
    assert_eq!(messages(&manual), ["part_changed: 1 calculation setting added: calcPr: calcMode manual"]);
    assert_says(
        &diff_after_edit(&dir, "whatif.xlsx", "sheet['D2'] = 2000"),
        "part_lost",
        "1 data table lost: Data!D2. Its cells",
    );
    let connection =
        r#"<connections><connection name="Feed"><webPr url="https://a.example/"/></connection></connections>"#;
    generate(
        &dir,
        &format!("add_part('sales.xlsx', 'fed.xlsx', 'xl/workbook.xml', 'connections', 'xl/c.xml', {connection:?})"),
    );
    assert_says(
        &diff_after_replacing(&dir, "fed.xlsx", "a.example", "b.example"),
        "part_changed",
        "https://a.example/ → https://b.example/",
    );
}

#[test]
fn each_thing_that_openpyxl_drops_is_named() {
    let dir = dir_with("sales()");
    for (owner, kind, words) in [
        ("", "classificationlabels", "1 sensitivity label lost"),
        ("xl/workbook.xml", "customXml", "1 custom XML part lost"),
        ("xl/workbook.xml", "xmlMaps", "1 XML map lost"),
        ("xl/workbook.xml", "revisionHeaders", "1 revision log lost"),
        ("xl/worksheets/sheet1.xml", "novelty", r#"1 other part lost: "xl/extra.xml (novelty)""#),
    ] {
        generate(
            &dir,
            &format!(
                "add_part('sales.xlsx', 'old.xlsx', {owner:?}, {kind:?}, 'xl/extra.xml', '<root><entry/></root>')"
            ),
        );
        assert_says(&diff_after_edit(&dir, "old.xlsx", ""), "part_lost", words);
    }
    for (before, element, words) in [
        ("<workbookPr", r#"<fileSharing userName="Kim" reservationPassword="CC1A"/>"#, "1 password to modify"),
        (
            "<pageMargins",
            r#"<protectedRanges><protectedRange sqref="B2" name="Open"/></protectedRanges>"#,
            "2 allow-edit ranges lost",
        ),
        (
            "<pageMargins",
            r#"<customSheetViews><customSheetView guid="{1}"/></customSheetViews>"#,
            "2 custom views lost",
        ),
    ] {
        generate(&dir, &format!("repack('sales.xlsx', 'old.xlsx', b{before:?}, b{:?})", [element, before].concat()));
        assert_says(&diff_after_edit(&dir, "old.xlsx", ""), "part_lost", words);
    }
}

#[test]
fn an_unedited_save_changes_no_spilled_cell_or_merged_border_or_print_title() {
    let code = "sheet.write_array_formula('F1:F8', '{=ROW(F1:F8)}', None, 1); sheet.repeat_rows(0); \
                sheet.repeat_columns(0)\n\
                sheet.write('A10', 'Notes', book.add_format({'left': 1})); sheet.merge_range('A12:B13', 'x')\n\
                sheet.write('A12', 'Notes', book.add_format({'left': 1})); \
                sheet.write_blank('B13', None, book.add_format({'right': 2, 'bottom': 2}))";
    let dir = dir_with(&format!(
        r#"sales(code={code:?}); repack('sales.xlsx', 'old.xlsx', b'<v>0</v></c></row>', b'<f ca="1"/><v>7</v></c></row>')"#
    ));
    let diff = diff_after_edit(&dir, "old.xlsx", "");
    assert_eq!((diff_summary(&diff).as_str(), messages(&diff), &diff["results"]), ("", vec![], &json!([])));
}

#[test]
fn a_part_that_is_added_on_purpose_gets_a_note_and_no_warning() {
    let code = "from openpyxl import chart, comments, formatting, styles\n\
                sheet.conditional_formatting.add('B2:B5', formatting.rule.CellIsRule('>', ['3'], \
                font=styles.Font(b=True)))\n\
                sheet['A2'].comment = comments.Comment('Check', 'Kim'); sheet.freeze_panes = 'A2'; \
                sheet.column_dimensions['A'].width = 30\n\
                bars = chart.BarChart(); bars.add_data(chart.Reference(sheet, 2, 2, 2, 5)); sheet.add_chart(bars)\n\
                sheet['F3'].fill = styles.PatternFill('solid', 'FFFF00')";
    let diff = diff_after_edit(&dir_with("sales()"), "sales.xlsx", code);
    assert_eq!(diff["warnings"], json!([]));
    for words in [
        "1 conditional format added",
        "1 comment added",
        "frozen panes added",
        "1 column width added",
        "1 chart added",
        "1 empty cell changed: Data!F3",
    ] {
        assert_says(&diff, "note", words);
    }
}

#[test]
fn a_table_that_disagrees_with_its_cells_gets_a_warning() {
    let dir = dir_with(
        "sales(code=\"sheet.add_table('A1:C5', {'name': 'Items', 'columns': [{'header': name} for name in ('item', \
         'qty', 'price')]})\")",
    );
    for (code, words) in
        [("sheet['B1'] = 'count'", r#"B1 holds "count""#), ("sheet.delete_cols(2)", r#"B1 holds "price""#)]
    {
        let expected = format!(
            r#"Excel will offer to repair the table "Items": it has a column "qty", but the header cell {words}"#
        );
        assert_says(&diff_after_edit(&dir, "sales.xlsx", code), "part_changed", &expected);
    }
}

#[test]
fn content_that_does_not_suit_the_extension_is_an_invalid_package() {
    let dir = dir_with(
        "furnished(); edit('furnished.xlsm', ''); import shutil\nshutil.copy('new.xlsx', 'plain.xlsm'); \
         shutil.copy('furnished.xlsm', 'macros.xlsx')",
    );
    assert_says(
        &dir.diff(&["furnished.xlsm", "plain.xlsm"]),
        "invalid_package",
        "an xlsx file, but its name ends in .xlsm",
    );
    assert_says(
        &dir.diff(&["furnished.xlsm", "macros.xlsx"]),
        "invalid_package",
        "an xlsm file, but its name ends in .xlsx",
    );
    assert_eq!(dir.diff(&["macros.xlsx", "macros.xlsx"])["same"], true);
}

#[test]
fn a_package_that_a_script_patched_badly_is_invalid() {
    let dir = dir_with(
        "sales(); import shutil; shutil.copy('sales.xlsx', 'twice.xlsx')\n\
         with zipfile.ZipFile('twice.xlsx', 'a') as z: z.writestr('xl/styles.xml', z.read('xl/styles.xml'))",
    );
    assert_says(&dir.diff(&["sales.xlsx", "twice.xlsx"]), "invalid_package", "two parts have the same name");
    let dangling = diff_after_replacing(&dir, "sales.xlsx", "</worksheet>", r#"<drawing r:id="rId9"/></worksheet>"#);
    assert_says(&dangling, "invalid_package", r#"an element "drawing" links to nothing"#);
}

#[test]
fn shared_formulas_are_read_as_excel_reads_them() {
    let dir = dir_with(
        r#"
book = openpyxl.Workbook()
book.create_sheet("Q1")
for row in (1, 2, 3):
    book.active.append([row, f"='Q1'!A{row}+$A$1+SUM(A:A)&\"A1\""])
book.save("plain.xlsx")
repack("plain.xlsx", "shared.xlsx", b"<f>'Q1'!A2", b'''<f t="shared" si="0" ref="B1:B3">'Q1'!A2''')
for row in (1, 3):
    repack("shared.xlsx", "shared.xlsx", f"<f>'Q1'!A{row}+$A$1+SUM(A:A)&amp;\"A1\"</f>".encode(), b'<f t="shared" si="0"/>')"#,
    );
    assert_eq!(dir.diff(&["plain.xlsx", "shared.xlsx"])["same"], true);
}

#[test]
fn a_sheet_without_a_part_and_the_strings_of_the_2007_beta_are_read() {
    let dir = dir_with("sales()");
    let module = diff_after_replacing(
        &dir,
        "sales.xlsx",
        "</sheets>",
        r#"<sheet name="Module1" sheetId="9" state="veryHidden" r:id=""/></sheets>"#,
    );
    assert_eq!(diff_summary(&module), "sheets_added=1");
    assert_eq!(diff_after_replacing(&dir, "sales.xlsx", "si>", "sstItem>")["same"], true);
}
