//! `anvil diff` on workbooks that openpyxl and pandas have saved.

use crate::support::{diffs::*, *};

#[test]
fn each_common_edit_is_classified_correctly() {
    let dir = dir_with("orders()");
    let rewrite = "for (cell,) in sheet['E2:E10']: cell.value = cell.value and f'=LOG10(D{cell.row})'";
    let sort = "rows = sorted(list(sheet.values)[1:], key=lambda row: row[3] or 99)\n\
                for y, row in enumerate(rows, 2):\n for x, value in enumerate(row, 1):\n  \
                sheet.cell(y, x).value = value; sheet.cell(y, 6).number_format = 'yyyy-mm-dd'";
    for (code, expected) in [
        ("sheet['D2'] = 99", "cells_changed=1"),
        ("sheet['D2'] = '9'", "cells_changed=1 !type_changed=1"),
        ("sheet['E2'] = '=LOG10(D3)'", "cells_changed=1"),
        ("sheet['E2'] = 0.5", "cells_changed=1 !formula_replaced=1"),
        ("sheet['D2'].number_format = '0%'; sheet['A1'].font = openpyxl.styles.Font(b=True)", "formats_changed=2"),
        ("sheet.delete_rows(5)", "rows_removed=1 !stale_formula=5"),
        ("sheet.delete_rows(8); sheet.delete_rows(5)", "rows_removed=2 !stale_formula=5 !whitespace_row_removed=1"),
        (&format!("sheet.delete_rows(5)\n{rewrite}"), "formulas_adjusted=5 rows_removed=1"),
        ("sheet.delete_rows(11)", "rows_removed=1"),
        ("sheet.insert_rows(11)", "rows_added=1 !stale_formula=1 !stale_formula=1"),
        ("sheet.insert_cols(2)", "columns_added=1 !stale_formula=1 !stale_formula=8"),
        ("sheet.delete_cols(6)", "columns_removed=1"),
        ("sheet.delete_cols(4)", "columns_removed=1 !stale_formula=8 !stale_formula=1"),
        ("sheet.append(['1', '2', 'dk', 3])", "rows_added=1 !outside_range=1"),
        ("sheet.append(['1', '2', 'dk'])", "rows_added=1"),
        ("sheet.title = 'All orders'", "sheets_renamed=1 !stale_formula=1"),
        (
            "sheet.title = 'All orders'; book['Totals']['A1'] = \"=SUM('All orders'!D2:D11)\"",
            "formulas_adjusted=1 sheets_renamed=1",
        ),
        ("book['Totals']['A1'] = '=SUM(Data!D2:D99)'", "cells_changed=1"),
        ("del book['Data']", "sheets_removed=1 !sheet_removed=1 !stale_formula=1"),
        ("book.create_sheet('Notes')['A1'] = 'x'", "sheets_added=1"),
    ] {
        assert_eq!(diff_summary(&diff_after_edit(&dir, "orders.xlsx", code)), expected, "{code}");
    }
    let sorted = diff_after_edit(&dir, "orders.xlsx", sort);
    assert_eq!(sorted["sheets"][0]["notes"][0], r#"rows reordered: now sorted by column D "qty", ascending"#);
    assert_eq!(diff_summary(&sorted), "rows_moved=6 !stale_formula=8");
    let moved = diff_after_edit(&dir, "orders.xlsx", "sheet.delete_rows(5)");
    assert!(moved["warnings"][0].text("message").ends_with("is =LOG10(D6), but what D6 held is now in D5"));
    let hidden = diff_after_edit(
        &dir,
        "orders.xlsx",
        "book['Totals'].sheet_state = 'hidden'; sheet.row_dimensions[3].hidden = True",
    );
    assert_eq!(
        (&hidden["sheets"][1]["notes"][0], &hidden["warnings"][0]["message"]),
        (&"now hidden".into(), &"1 hidden row added: Data!3:3".into())
    );
}

#[test]
fn lost_cached_results_take_one_line_and_count_as_a_change() {
    let dir = dir_with("orders()");
    let diff = diff_after_edit(&dir, "orders.xlsx", "");
    assert_eq!((diff_summary(&diff).as_str(), &diff["same"]), ("", &false.into()));
    let shown = dir.run(&["orders.xlsx", "new.xlsx"]).stdout;
    assert!(shown.contains("9 formulas lost the cached result") && shown.contains("Not compared: "), "{shown}");
    assert!(!shown.to_lowercase().contains("no changes") && shown.lines().count() == 4, "{shown}");
}

#[test]
fn each_loss_in_a_default_pandas_round_trip_gets_a_warning() {
    let dir = dir_with("orders()\nimport pandas\npandas.read_excel('orders.xlsx').to_excel('new.xlsx')");
    let diff = dir.diff(&["orders.xlsx", "new.xlsx"]);
    assert_eq!(
        diff_summary(&diff),
        "cells_changed=28 columns_added=1 formats_changed=8 sheets_removed=1 sheets_renamed=1 !sheet_removed=1 \
         !formula_replaced=8 !leading_zeros_lost=8 !precision_lost=8 !type_changed=16"
    );
    assert!(edits(&diff).contains(&"D2: NA > ".to_owned()));
}

#[test]
fn lost_parts_are_named_and_kept_ones_are_not() {
    let dir = dir_with("furnished()");
    let resaved = diff_after_edit(&dir, "furnished.xlsm", "");
    assert_eq!(
        resaved.field_of_each("warnings", "message"),
        ["the macros were lost", r#"1 shape or text box lost: "Read me""#]
    );
    assert!(!dir.run(&["furnished.xlsm", "new.xlsx"]).stdout.to_lowercase().contains("no changes"));
    let shifted = diff_after_edit(&dir, "furnished.xlsm", "sheet.insert_cols(1)");
    assert_eq!(diff_summary(&shifted), "columns_added=1 !part_lost=1 !part_lost=1 !stale_formula=2 !stale_anchor=1");
    generate(&dir, "every_format()");
    for plain in ["t.xlsx", "t.xls", "t.ods"] {
        let lost = dir.diff(&["furnished.xlsm", plain]).field_of_each("warnings", "message").join("; ");
        for part in ["macros", "1 chart", "1 image", "1 shape", "1 comment", "1 data validation rule"] {
            assert!(lost.contains(part), "{plain}: {lost}");
        }
    }
}

#[test]
fn one_table_is_the_same_in_every_format() {
    let dir = dir_with("every_format()");
    dir.write("t.csv", "item;price;sold\npen  x;2,50;True\nink;40;False\n");
    dir.write("edited.tsv", "item\tprice\tsold\npen  x\t2.5\tTRUE\nink\t41\tFALSE\n");
    for old in ["t.xlsx", "t.xls", "t.xlsb", "t.ods"] {
        for new in ["t.xlsx", "t.xls", "t.xlsb", "t.ods", "t.csv"] {
            assert_eq!(dir.diff(&[old, new])["same"], true, "{old} {new}");
        }
        assert_eq!(edits(&dir.diff(&[old, "edited.tsv"])), ["B3: 40 > 41"]);
    }
    generate(
        &dir,
        r#"
ods("f.ods", '<table:table-row><table:table-cell table:formula="of:=IF([.$B$1];SUM([$Sheet.B2:.B3]);&quot;[a;b]&quot;)"/>'
    '<table:table-cell office:date-value="2024-01-05T10:30:00"/><table:table-cell office:time-value="PT26H30M00S"/></table:table-row>')
book = openpyxl.Workbook()
book.active.append(['=IF($B$1,SUM(Sheet!B2:B3),"[a;b]")', datetime.datetime(2024, 1, 5, 10, 30), datetime.timedelta(hours=26.5)])
book.save("f.xlsx")"#,
    );
    assert_eq!(diff_summary(&dir.diff(&["f.ods", "f.xlsx"])), "");
}

#[test]
fn the_same_dates_in_the_1900_and_1904_systems_are_no_change() {
    let dir = dir_with(
        "for year in (1900, 1904):\n \
         with xlsxwriter.Workbook(f'{year}.xlsx', {'date_1904': year == 1904, 'default_date_format': 'yyyy-mm-dd'}) as book:\n  \
         book.add_worksheet().write_row(0, 0, [datetime.datetime(2024, 2, 29, 23, 59, 59), datetime.date(9999, 12, 31)])\n\
         repack('1904.xlsx', 'shifted.xlsx', b'date1904=\"1\"', b'')",
    );
    assert_eq!(dir.diff(&["1900.xlsx", "1904.xlsx"])["same"], true);
    assert_eq!(edits(&dir.diff(&["1904.xlsx", "shifted.xlsx"]))[0], "A1: 2024-02-29 23:59:59 > 2020-02-28 23:59:59");
}

#[test]
fn spaces_are_read_even_without_xml_space_preserve() {
    let dir = dir_with("orders()\nedit('orders.xlsx', '')");
    for source in ["orders.xlsx", "new.xlsx"] {
        generate(&dir, &format!("repack({source:?}, 'bare.xlsx', b' xml:space=\"preserve\"', b'')"));
        assert_eq!(dir.diff(&[source, "bare.xlsx"])["same"], true);
    }
    assert!(
        diff_summary(&diff_after_edit(&dir, "bare.xlsx", "sheet.delete_rows(8)"))
            .ends_with("!whitespace_row_removed=1")
    );
}

#[test]
fn losing_a_zero_padded_number_format_warns_of_lost_leading_zeros() {
    let dir = dir_with("every_format()\nedit('t.xlsx', \"sheet['B3'].number_format = '00000'\")");
    assert_eq!(diff_summary(&dir.diff(&["new.xlsx", "t.xlsx"])), "formats_changed=1 !leading_zeros_lost=1");
}

#[test]
fn a_sheet_with_only_its_first_and_last_cell_is_read_sparsely() {
    let dir = dir_with(
        r#"
for value in (1, 2):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "first", value
    book.save(f"{value}.xlsx")
ods("1.ods", '<table:table-row><table:table-cell><text:p>first</text:p></table:table-cell></table:table-row>'
    '<table:table-row table:number-rows-repeated="1048574"/><table:table-row>'
    '<table:table-cell table:number-columns-repeated="16383"/><table:table-cell office:value="1"/></table:table-row>')"#,
    );
    // Stored as a dense grid, this sheet would far exceed the inspector's memory limit.
    for old in ["1.xlsx", "1.ods"] {
        let diff = dir.diff(&[old, "2.xlsx"]);
        assert_eq!((diff_summary(&diff), edits(&diff)), ("cells_changed=1".into(), vec!["XFD1048576: 1 > 2".into()]));
    }
}

#[test]
fn an_unreadable_workbook_is_refused_by_name() {
    let dir = dir_with(
        r#"
every_format()
whole = open("t.xlsx", "rb").read()
open("cut.xlsx", "wb").write(whole[:2000])
repack("t.xlsx", "broken.xlsx", b"</sheetData>", b"")
pack("zip.xlsx", {"readme.txt": "x"})
pack("locked.ods", {"content.xml": "", "META-INF/manifest.xml": "<manifest><encryption-data/></manifest>"})
old = open("t.xls", "rb").read()
entry = "Workbook".encode("utf-16le").ljust(64, b"\0") + b"\x12\0"
open("locked.xlsx", "wb").write(old.replace(entry, "EncryptedPackage".encode("utf-16le").ljust(64, b"\0") + b"\x22\0"))
open("locked.xls", "wb").write(old.replace(b"\xe1\0\x02\0\xb0\x04", b"\x2f\0\x02\0\x01\0"))
size = whole.rindex(b"PK\x01\x02") + 24
open("bomb.xlsx", "wb").write(whole[:size] + struct.pack("<I", 3 << 30) + whole[size + 4:])
ods("many.ods", '<table:table-row table:number-rows-repeated="1000000">'
    '<table:table-cell table:number-columns-repeated="16000" office:value="1"/></table:table-row>')"#,
    );
    dir.write("empty.xlsx", "").write("text.xlsx", "a,b\n");
    for (name, cause) in [
        ("cut.xlsx", "is damaged"),
        ("broken.xlsx", "is damaged"),
        ("zip.xlsx", "is damaged, or is not a workbook: it is a zip file with no workbook in it"),
        ("empty.xlsx", "is empty"),
        ("text.xlsx", "holds text"),
        ("locked.xlsx", "is encrypted"),
        ("locked.xls", "is encrypted"),
        ("locked.ods", "is encrypted"),
        ("bomb.xlsx", "unpacks to more than the limit of 2048 MB"),
        ("many.ods", "has more than the limit of 20,000,000 cells"),
    ] {
        dir.run(&["t.xlsx", name]).assert_exit(2, &format!("{name} {cause}"));
    }
}

#[test]
fn a_sheet_is_taken_as_unchanged_only_if_its_bytes_and_its_strings_are_and_not_by_its_checksum() {
    let dir = DiffDir::new();
    dir.python(
        r#"
import itertools, xlsxwriter, zipfile, zlib
def save(name, word, digits):
    with xlsxwriter.Workbook(name) as book:
        book.add_worksheet("Same").write_column(0, 0, range(500))
        book.add_worksheet("Words").write_row(0, 0, [word, 1])
        book.add_worksheet("Digits").write_row(0, 0, digits)
    with zipfile.ZipFile(name) as package:
        return package.getinfo("xl/worksheets/sheet3.xml").CRC
first = save("old.xlsx", "yes", [2] * 33)
save("words.xlsx", "no", [2] * 33)
# A CRC is linear, so some of any 33 changes cancel each other out.
basis = []
for index in range(33):
    effect, changes = first ^ save("forged.xlsx", "yes", [2 + (at == index) for at in range(33)]), {index}
    for other_effect, other_changes in basis:
        if effect ^ other_effect < effect:
            effect, changes = effect ^ other_effect, changes ^ other_changes
    if not effect:
        break
    basis.append((effect, changes))
assert save("forged.xlsx", "yes", [2 + (at in changes) for at in range(33)]) == first
"#,
    );
    assert_eq!(edits(&dir.diff(&["old.xlsx", "words.xlsx"])), ["A1: yes > no"]);
    let forged = dir.diff(&["old.xlsx", "forged.xlsx"]);
    assert_eq!(forged.field_of_each("sheets", "change"), ["same", "same", "changed"]);
}
