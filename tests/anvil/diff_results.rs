//! What `anvil diff` says about the results of formulas and the sums of columns.

use std::collections::HashMap;

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::support::{diffs::*, *};

/// Each reason with its count and first cell, such as `1 Data!F2 reads another file`.
fn uncalculated(diff: &Value) -> Vec<String> {
    let line = |group: &Value| {
        format!("{} {} {}", group["count"], group["cells"][0].as_str().unwrap_or("-"), group.text("reason"))
    };
    diff["uncalculated"].as_array().unwrap().iter().map(line).collect()
}

fn sums(diff: &Value) -> Vec<String> {
    let line = |sum: &Value| format!("{}: {} > {}", sum.text("header"), sum.text("old"), sum.text("new"));
    diff["column_sums"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_changed_price_shows_the_total_on_another_sheet_in_the_first_lines() {
    let dir = dir_with("sales()");
    let diff = diff_after_edit(&dir, "sales.xlsx", "sheet['C5'] = 5255");
    assert_eq!(diff["results"][0], json!({"sheet": "Totals", "cell": "B9", "old": "48200", "new": "53020"}));
    assert_eq!(results(&diff)[1..], ["Data!D5: 16200 > 21020"]);
    assert_eq!(
        (sums(&diff), messages(&diff)),
        (vec!["price: 13450 > 14655".into(), "amount: 48200 > 53020".into()], vec![])
    );
    let overview = ["1 cell changed, 2 results changed", "Changed: Data!C5 4050 → 5255", "Totals!B9  48,200 → 53,020"];
    assert_eq!(diff["overview"].as_array().unwrap()[..3], overview);
    for view in ["--all", "--html"] {
        let shown = dir.run(&["sales.xlsx", "new.xlsx", view]).stdout;
        assert!(overview.map(|line| shown.find(line).unwrap()).is_sorted(), "{shown}");
        assert!(shown.find(overview[2]) < shown.find("1 cell: changed"), "{shown}");
    }
}

#[test]
fn new_errors_come_first_and_every_kind_of_warning_is_in_the_first_ten_lines() {
    let dir = dir_with("sales(code=\"sheet.write_formula('F2', '=C2/B2', None, 500)\")");
    let code = "sheet['B2'] = 0; sheet['B3'] = '5'; sheet['D4'] = 7; sheet['G1'] = '=SUM(A1'\n\
                sheet.column_dimensions['A'].hidden = True; sheet.append(['nib', 1, 10, 10])";
    let diff = diff_after_edit(&dir, "sales.xlsx", code);
    assert_eq!((results(&diff)[0].as_str(), &diff["new_errors"]), ("Data!F2: 500 > #DIV/0!", &json!(1)));
    let shown = dir.run(&["sales.xlsx", "new.xlsx"]).stdout;
    // `apply` puts two lines before these.
    let first_lines = Vec::from_iter(shown.lines().take(8)).join("\n");
    for text in ["#DIV/0!", "broken_formula", "outside_range", "formula_replaced", "part_changed", "type_changed"] {
        assert!(first_lines.contains(text), "{text}\n{shown}");
    }
}

#[test]
fn a_result_is_shown_only_if_anvil_can_vouch_for_it() {
    let formulas = "\
        for cell, formula, stored in [('F1', '=B2+1', 99), ('F2', '=F1*2', 198), ('F3', '=B3+1', 77), ('F4', \
                    '=F3+B2', 79),\
        ('F5', '=IFERROR(BESSELJ(B2,1),0)', 0), ('F6', '=B2+TODAY()', 5), ('F7', '=F8+B2', 0), ('F8', '=F7', 0),\
        ('F12', '=RAND()', 0.5), ('F13', '=F12*2', 1), ('F14', '=F13+B2', 3),\
        ('F9', '=B2+[1]Far!A1', 3), ('F10', '=ROUND(SINH(B2),1)', 3.6), ('F11', '=IFERROR(SUMSQ(B2,H1:Z1000000),0)', \
                    2)]:\
        sheet.write_formula(cell, formula, None, stored)";
    let dir = dir_with(&format!("sales(code={formulas:?})"));
    let diff = diff_after_edit(&dir, "sales.xlsx", "sheet['B2'] = 3; sheet['G1'] = '=SINH(B2)'; sheet['G2'] = '=F3*2'");
    let mut shown = results(&diff);
    shown.sort();
    // F3 is not reproduced either, but the edit does not reach it, so its stored result counts.
    let expected = [
        "Data!D2: 2000 > 3000",
        "Data!F10: 3.6 > 10",
        "Data!F4: 79 > 80",
        "Data!G2:  > 154",
        "Totals!B9: 48200 > 49200",
    ];
    assert_eq!(shown, expected);
    let reasons = uncalculated(&diff).join("\n");
    for reason in [
        "1 Data!F11 reads or builds too much data",
        "is part of a circular reference",
        "1 Data!F5 uses BESSELJ, which Anvil cannot calculate",
        "1 Data!G1 uses SINH, and has no stored result to check against",
        "1 Data!F1 has a stored result that Anvil does not reproduce",
        "1 Data!F6 depends on the date or on chance",
        "1 Data!F9 reads another file",
        "3 Data!F2 depends on a formula that was not calculated",
    ] {
        assert!(reasons.contains(reason), "{reason}\n{reasons}");
    }
    assert!(dir.run(&["sales.xlsx", "new.xlsx"]).stdout.contains("10 formulas not calculated"));
}

#[test]
fn files_without_results_or_with_placeholders_or_stale_results_give_the_same_totals() {
    let dir = dir_with(
        "sales(); edit('sales.xlsx', ''); import os, re; os.rename('new.xlsx', 'bare.xlsx')\n\
         with zipfile.ZipFile('sales.xlsx') as z: pack('zeros.xlsx', {n: re.sub(rb'</f><v>\\d+', b'</f><v>0', \
         z.read(n)) for n in z.namelist()})\n\
         repack('sales.xlsx', 'stale.xlsx', b'<v>4050</v>', b'<v>5255</v>')",
    );
    let expected = ["Totals!B9: 48200 > 53020", "Data!D5: 16200 > 21020"];
    for source in ["bare.xlsx", "zeros.xlsx"] {
        assert_eq!(results(&diff_after_edit(&dir, source, "sheet['C5'] = 5255")), expected, "{source}");
    }
    assert_eq!(results(&dir.diff(&["sales.xlsx", "stale.xlsx"])), expected);
}

#[test]
fn an_edit_reaches_formulas_through_names_tables_arrays_and_indirect() {
    let code = "\
        book.define_name('Prices', '=Data!$C$2:$C$5')\n\
        sheet.add_table('A1:C5', {'name': 'Items', 'columns': [{'header': name} for name in ('item', 'qty', \
                'price')]})\n\
        sheet.write_array_formula('G1:G2', '{=C4:C5*2}', None, 12000); sheet.write('G2', 8100)\n\
        for cell, formula, stored in [('F1', '=MAX(Prices)', 6000), ('F2', '=SUM(Items[price])', 13450), ('F3', \
                '=G2+1', 8101),\
        ('F4', '=INDIRECT(\"C\"&5)', 4050), ('F5', '=SUMIF(A2:A5,\"cap\",C2)', 4050)]: sheet.write_formula(cell, \
                formula, None, stored)";
    let dir = dir_with(&format!("sales(code={code:?})"));
    let shown = results(&diff_after_edit(&dir, "sales.xlsx", "sheet['C5'] = 7000"));
    for result in [
        "F1: 6000 > 7000",
        "F2: 13450 > 16400",
        "F3: 8101 > 14001",
        "F4: 4050 > 7000",
        "F5: 4050 > 7000",
        "G2: 8100 > 14000",
    ] {
        assert!(shown.contains(&format!("Data!{result}")), "{result}: {shown:?}");
    }
    let redefined = diff_after_edit(&dir, "sales.xlsx", "book.defined_names['Prices'].attr_text = 'Data!$C$2:$C$3'");
    assert_eq!(results(&redefined), ["Data!F1: 6000 > 2400"]);
}

#[test]
fn new_formulas_give_the_results_that_spreadsheet_programs_give() {
    let lines = include_str!("../fixtures/formula-results.tsv").lines().filter(|line| !line.starts_with('#'));
    let cases: Vec<_> = lines.map(|line| line.split_once('\t').unwrap()).collect();
    let dir = dir_with(&format!(
        r#"
book = openpyxl.Workbook()
book.active.append(["item", "qty", "date", "note"])
rows = [("pen", 12, "x"), ("ink", 7, None), ("pad", 30.5, "y"), ("Pen", -4, None), ("ink", 7, "z"), ("cap", 0, "w")]
for number, (item, quantity, note) in enumerate(rows):
    book.active.append([item, quantity, datetime.date(2025, 1, 3) + datetime.timedelta(37 * number), note])
book.save("old.xlsx")
for row, (formula, _) in enumerate({cases:?}, 20):
    is_array = formula.startswith("{{")
    book.active[f"F{{row}}"] = openpyxl.worksheet.formula.ArrayFormula(f"F{{row}}", "=" + formula[1:-1]) if is_array else "=" + formula
book.save("new.xlsx")"#
    ));
    let diff = dir.diff(&["old.xlsx", "new.xlsx"]);
    assert_eq!((uncalculated(&diff), &diff["warnings"]), (vec![], &json!([])));
    let by_cell: HashMap<_, _> =
        diff["results"].as_array().unwrap().iter().map(|each| (each.text("cell"), each.text("new"))).collect();
    for (row, (formula, expected)) in (20..).zip(cases) {
        let result = by_cell.get(format!("F{row}").as_str()).copied().unwrap_or_default();
        let numbers = result.parse::<f64>().ok().zip(expected.parse::<f64>().ok());
        assert!(
            result == expected || numbers.is_some_and(|(one, other)| (one - other).abs() < other.abs() * 1e-10),
            "{formula}: {result}"
        );
    }
}

#[test]
fn what_the_engine_would_get_wrong_is_withheld() {
    let dir = dir_with(
        "sales(code=\"sheet.write('F1', '03/04/2025'); sheet.write('F2', '1,200'); \
         sheet.set_row(2, None, None, {'hidden': True})\")",
    );
    for formula in [
        "=IFERROR(YEAR(F1),0)",
        "=F2*2",
        "=SUMPRODUCT(F1:F2*2)",
        "=COUNTIF(B2:B5,\">\"&F1)",
        "=SUBTOTAL(109,B2:B5)",
        "=TEXT(B2,\"[<3]0;0.0\")",
        "=_xlfn.XLOOKUP(\"p*\",A2:A5,B2:B5,0,2)",
        "=SUM(Data:Totals!B2)",
    ] {
        let diff = diff_after_edit(&dir, "sales.xlsx", &format!("sheet['H8'] = {formula:?}"));
        assert_eq!((results(&diff), uncalculated(&diff).len()), (vec![], 1), "{formula}");
    }
}

#[test]
fn long_chains_and_cycles_and_huge_ranges_end() {
    let dir = dir_with(
        r#"
for name, start in (("old.xlsx", 1), ("new.xlsx", 2)):
    with xlsxwriter.Workbook(name) as book:
        chain, other = book.add_worksheet("Chain"), book.add_worksheet("Other")
        for row in range(1, 5000):
            chain.write_row(row - 1, 0, [f"=A{row + 1}+1", f"=B{row + 1}+A$5000"])
        chain.write_row(4999, 0, [start, "=B1"])
        other.write_row(0, 0, ["=MAX(Chain!A:A)", "=SUM(Chain!C1:XFD1048576)+Chain!A5000"])"#,
    );
    let diff = dir.diff(&["old.xlsx", "new.xlsx"]);
    assert_eq!((results(&diff)[0].as_str(), &diff["results_changed"]), ("Other!A1: 5000 > 5001", &json!(5001)));
    assert_eq!(
        diff["uncalculated"].as_array().unwrap().iter().map(|group| group["count"].as_u64().unwrap()).sum::<u64>(),
        5000
    );
}

#[test]
fn each_running_total_adds_up_its_own_range() {
    let dir = dir_with("sales()");
    let code = "for row in range(1, 101): sheet[f'F{row}'], sheet[f'G{row}'], sheet[f'H{row}'] = row, \
                f'=SUM(F$1:F{row})', f'=SUM(F$1:F{101 - row})'";
    let shown = results(&diff_after_edit(&dir, "sales.xlsx", code));
    for rows in 1..=100 {
        let sum = rows * (rows + 1) / 2;
        assert!(
            [format!("Data!G{rows}:  > {sum}"), format!("Data!H{}:  > {sum}", 101 - rows)]
                .iter()
                .all(|line| shown.contains(line))
        );
    }
}

#[test]
fn past_the_limit_of_formulas_the_cells_are_still_compared() {
    let dir = dir_with(
        "sales(code=\"sheet.write_array_formula('F1', '{=B2}', None, 2)\")\nrepack('sales.xlsx', 'huge.xlsx', \
         b'ref=\"F1\"', b'ref=\"F1:Z99999\"')",
    );
    let diff = diff_after_edit(&dir, "huge.xlsx", "sheet['C5'] = 1");
    assert_eq!((edits(&diff), results(&diff)), (vec!["C5: 4050 > 1".into()], vec![]));
    assert!(uncalculated(&diff)[0].ends_with("is past the limit of 1,000,000 formulas"));
}

#[test]
fn the_example_of_stale_formulas_is_the_one_that_changes_a_total() {
    let code = "for row in range(2, 6): sheet.write_formula(f'E{row}', f'=LEN(A{row})', None, \
                3)\nsheet.write_formula('G3', '=SUM(C2:C5)', None, 13450)";
    let dir = dir_with(&format!("sales(code={code:?})"));
    let diff = diff_after_edit(&dir, "sales.xlsx", "sheet.insert_rows(3)");
    assert!(
        messages(&diff)[0]
            .ends_with("G4, which was G3, is =SUM(C2:C5), but C2:C5 now covers other rows: 13,450 → 9,400"),
        "{:#?}",
        messages(&diff)
    );
}

#[test]
fn a_total_that_moves_up_into_its_own_range_is_called_circular() {
    let dir = dir_with("sales(code=\"sheet.write_formula('B6', '=SUM(B2:B5)', None, 14)\")");
    let diff = diff_after_edit(&dir, "sales.xlsx", "sheet.delete_rows(3)");
    assert_says(
        &diff,
        "stale_formula",
        "B5, which was B6, is =SUM(B2:B5), but B2:B5 now covers other rows: it is now a circular",
    );
}

#[test]
fn each_changed_numeric_column_of_a_csv_file_has_its_sum() {
    let old = "Sales\n\norder id,city,net,gross\n1,Ulm,0.1,$5.00\n2,Bonn,0.2,\"$1,200.50\"\n3,Kiel,(1.00),$2.00\nTotal,,-0.7,\n";
    assert_eq!(sums(&diff_csv(old, &old.replace("0.2,", "0.4,"))), ["net: -0.7 > -0.5"]);
    assert_eq!(
        sums(&diff_csv(old, &old.replace("1,Ulm,0.1,$5.00\n", ""))),
        ["net: -0.7 > -0.8", "gross: 1207.5 > 1202.5"]
    );
    assert_eq!(sums(&diff_csv("k;v\na;1.000,5\nb;2,25\n", "k;v\na;1.000,5\nb;3\n")), ["v: 1002.75 > 1003.5"]);
    let with_text = diff_csv("k,v\na,1\nb,2\nc,3\n", "k,v\na,1\nb,n/a\nc,3\n");
    assert_eq!(with_text["overview"][1], r#"sum of column B "v"  6 → 4 (without 1 cell that is no number)"#);
    assert_eq!(sums(&diff_csv(old, &old.replace("Ulm", "Hof"))), [""; 0]);
}

#[test]
fn a_word_below_rows_of_numbers_is_no_header() {
    let diff = diff_csv("1,10\n2,20\n3,30\n4,40\n", "1,10\n2,20\n3,30\n4,none\n");
    assert_eq!(sums(&diff), [": 100 > 60"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    /// A range of 20 rows is scanned. The same cells and 30 empty ones are looked up in an index.
    #[test]
    fn an_indexed_lookup_agrees_with_a_scan(keys in prop::collection::vec(r#"None|True|[0-3]|"[0-3]"|"[aAb] ?"|"100%"|"=1\+1""#, 20)) {
        let dir = dir_with(&format!(r#"
for last in (20, 50):
    book = openpyxl.Workbook()
    for number, key in enumerate([{}], 1):
        keys, values = f"$A$1:$A${{last}}", f"$B$1:$B${{last}}"
        book.active.append([key, 2**number, number % 5 if number % 2 else "aAbc"[number // 2 % 4]] + ["=" + formula.replace("@", f"C{{number}}") for formula in (
            f"VLOOKUP(@,$A$1:$B${{last}},2,FALSE)", f"MATCH(@,{{keys}},0)", f"_xlfn.XLOOKUP(@,{{keys}},{{values}},-1,0,-1)",
            f"SUMIF({{keys}},@,{{values}})", f'COUNTIFS({{keys}},@,{{values}},">8")', f"COUNTIF({{keys}},A{{number}})",
            f"MATCH({{number * 99}},{{values}})", f"LOOKUP({{number**3}},{{values}},{{keys}})", f"SUM($B$1:$B{{last + number}})")])
    book.save(f"{{last}}.xlsx")"#, keys.join(", ")));
        let [scanned, indexed] = ["20.xlsx", "50.xlsx"].map(|name| results(&dir.write("empty.csv", "").diff(&["empty.csv", name])));
        prop_assert!(scanned.len() >= 170);
        prop_assert_eq!(scanned, indexed);
    }
}
