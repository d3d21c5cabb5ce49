"""Edits of cells and formats with openpyxl, and the results that are stored afterwards."""

import datetime
from pathlib import Path

import openpyxl
from conftest import anvil, changed_parts, edit, find, groups, merge, parts, rows, value, warnings
from workbooks import add_part, decorated, every_format, repack, sales


def test_one_cell_changes_only_that_cell_and_its_dependents():
    decorated()
    diff = edit("decorated.xlsm", "sheet['C2'] = 5000")
    assert changed_parts("decorated.xlsm", "merged.xlsm") == ["xl/worksheets/sheet1.xml", "xl/worksheets/sheet2.xml"]
    before, after = (set(find(name, "sheet1.xml", "<c .*?(?:/>|</c>)")) for name in ("decorated.xlsm", "merged.xlsm"))
    assert sorted(cell.split('"')[1] for cell in after - before) == ["C2", "D2", "I2"]
    assert [value(at, "merged.xlsm", data_only=True) for at in ("Data!D2", "Totals!B9")] == [10000, 56200]
    assert (diff["summary"]["cells_changed"], warnings(diff)) == (1, [])
    assert "the macros" in diff["merge"]["summary"] and "1 chart" in diff["merge"]["summary"]


def test_a_save_without_an_edit_changes_no_byte():
    decorated()
    for options in ({}, {"data_only": True}, {"keep_vba": True, "rich_text": True}):
        assert edit("decorated.xlsm", "", **options)["same"]
        assert Path("merged.xlsm").read_bytes() == Path("decorated.xlsm").read_bytes()


def test_formulas_that_were_read_as_results_stay():
    sales()
    diff = edit("sales.xlsx", "sheet['B2'] = 3; sheet['D3'] = 1", data_only=True)
    assert [row[3] for row in rows()[1:]] == ["=B2*C2", 1, "=B4*C4", "=B5*C5"]
    assert value("Totals!B9", data_only=True) == 3000 + 1 + 18000 + 16200 and warnings(diff) == ["formula_replaced"]


def test_every_type_of_value_arrives_and_text_stays_text():
    sales(code="sheet.write_string('F1', '=not a formula'); sheet.write_string('F2', '=1+1')")
    written = [" <a> & b\n", True, 0.125, datetime.datetime(2025, 3, 4, 5, 6), "#N/A", "007", "日本語"]
    edit("sales.xlsx", f"import datetime\nsheet.append({written!r}); sheet['G1'] = sheet['F2'].value")
    assert rows()[-1] == written
    cells = openpyxl.load_workbook("merged.xlsx")["Data"]
    assert [(cells[at].value, cells[at].data_type) for at in ("F1", "G1")] == [("=not a formula", "s"), ("=1+1", "s")]


def test_text_that_was_deleted_is_not_left_in_the_file():
    sales(code="sheet.write_url('F1', 'https://example.com/canary', string='pen')")
    edit("sales.xlsx", "sheet['A2'] = sheet['A3'] = None; sheet['F1'].hyperlink = None")
    package = b"".join(parts("merged.xlsx").values())
    assert b">ink<" not in package and b"canary" not in package and value("Data!F1") == "pen"


def test_a_new_format_keeps_the_aspects_that_it_does_not_set():
    sales(code="sheet.write('C2', 1000, book.add_format({'num_format': '0.00 \"kr\"', 'border': 2, 'italic': True}))")
    edit(
        "sales.xlsx",
        """
        sheet['C2'].fill = sheet['E9'].fill = PatternFill('solid', fgColor='FFFF00')
        sheet['B2'].number_format = '0.000'
        sheet['A2'].style = openpyxl.styles.NamedStyle('Loud', font=Font(size=20))
        sheet.column_dimensions['B'].width = 33; sheet.row_dimensions[3].hidden = True; sheet.freeze_panes = 'A2'
        from openpyxl.cell.rich_text import CellRichText, InlineFont, TextBlock
        sheet['A3'] = CellRichText('i', TextBlock(InlineFont(b=True, color='FF0000'), 'nk'))
        """,
    )
    sheet = openpyxl.load_workbook("merged.xlsx", rich_text=True)["Data"]
    cell = sheet["C2"]
    assert (cell.number_format, cell.border.top.style, cell.font.i) == ('0.00 "kr"', "medium", True)
    assert cell.fill.fgColor.rgb[2:] == sheet["E9"].fill.fgColor.rgb[2:] == "FFFF00"
    assert (sheet["B2"].number_format, sheet["A2"].style, sheet["A2"].font.sz) == ("0.000", "Loud", 20)
    assert (sheet.column_dimensions["B"].width, sheet.row_dimensions[3].hidden, sheet.freeze_panes) == (33, True, "A2")
    assert sheet["A3"].value[1].font.b


def test_a_result_that_cannot_be_vouched_for_is_left_empty():
    sales(code="sheet.write_formula('F1', '=B2+RAND()', None, 2.5); sheet.write_formula('F2', '=B3+RAND()', None, 5.5)")
    repack("sales.xlsx", "sales.xlsx", b' fullCalcOnLoad="1"', b"")
    diff = edit("sales.xlsx", "sheet['B2'] = 10")
    assert [value(at, data_only=True) for at in ("Data!F1", "Data!F2")] == [None, 5.5]
    assert diff["uncalculated"][0]["cells"] == ["Data!F1"] and find("merged.xlsx", "workbook.xml", "fullCalcOnLoad")


def test_formulas_without_a_stored_result_get_one():
    sales()
    openpyxl.load_workbook("sales.xlsx").save("bare.xlsx")
    edit("bare.xlsx", "sheet['A2'] = 'quill'")
    assert [value(at, data_only=True) for at in ("Data!D5", "Totals!B9")] == [16200, 48200]


def test_overwriting_a_shared_formula_keeps_the_others_and_the_calculation_chain():
    sales()
    repack("sales.xlsx", "shared.xlsx", b"<f>B2*C2</f>", b'<f t="shared" ref="D2:D3" si="0">B2*C2</f>')
    repack("shared.xlsx", "shared.xlsx", b"<f>B3*C3</f>", b'<f t="shared" si="0"/>')
    chain = '<calcChain><c r="D2" i="1"/><c r="D3"/><c r="D5"/><c r="B9" i="2"/></calcChain>'
    add_part("shared.xlsx", "shared.xlsx", "xl/workbook.xml", "calcChain", "xl/calcChain.xml", chain)
    edit("shared.xlsx", "sheet['D2'] = 1; sheet['D3'] = '=B3*C3'; sheet.delete_rows(4)")
    assert [row[3] for row in rows()[1:]] == [1, "=B3*C3", "=B4*C4"]
    assert find("merged.xlsx", "calcChain", "<c (.*?)/>") == ['r="D3" i="1"', 'r="D4"', 'r="B9" i="2"']


def test_a_new_array_formula_fills_its_range():
    sales()
    edit("sales.xlsx", "sheet['F2'] = openpyxl.worksheet.formula.ArrayFormula('F2:F4', '=B2:B4*2')")
    assert [row[5] for row in rows(data_only=True)[1:]] == [4, 10, 6, None]


def test_a_signature_is_removed_and_the_review_says_so():
    sales()
    add_part("sales.xlsx", "signed.xlsx", "", "origin", "_xmlsignatures/origin.sigs", "")
    add_part("signed.xlsx", "signed.xlsx", "_xmlsignatures/origin.sigs", "signature", "_xmlsignatures/sig1.xml", "<a/>")
    diff = edit("signed.xlsx", "sheet['B2'] = 10")
    assert "signature" in diff["warnings"][0]["message"] and "cannot survive" in diff["merge"]["notes"][0]
    assert (
        b"_xmlsignatures" not in b"".join(map(str.encode, parts("merged.xlsx"))) + parts("merged.xlsx")["_rels/.rels"]
    )


def test_an_edit_that_cannot_be_placed_is_offered_as_written():
    sales(code="sheet.write_array_formula('F2:F3', '{=B2:B3}', None, 2)")
    diff = edit("sales.xlsx", "sheet['F3'] = 99", is_merged=False)
    assert "array formula" in diff["merge"]["reason"] and "As written" in " ".join(diff["overview"])
    assert Path("merged.xlsx").read_bytes() == Path("edited.xlsx").read_bytes()


def test_other_formats_are_offered_as_written():
    every_format()
    repack("t.ods", "edited.ods", b'"40"', b'"41"')
    diff = merge("t.ods", "edited.ods", is_merged=False)
    assert diff["summary"]["cells_changed"] == 1 and Path("merged.ods").read_bytes() == Path("edited.ods").read_bytes()


def test_an_edit_of_the_xml_itself_is_recalculated_or_else_kept_whole():
    decorated()
    repack("decorated.xlsm", "edited.xlsm", b"<v>1000</v>", b"<v>1</v>")
    assert groups(merge("decorated.xlsm", "edited.xlsm")) == ['"Data": column C "price", 1 cell: changed']
    assert value("Data!D2", "merged.xlsm", data_only=True) == 2
    repack("edited.xlsm", "edited.xlsm", b"Read me", b"Read on")
    assert "shapes or text boxes" in merge("decorated.xlsm", "edited.xlsm", is_merged=False)["merge"]["reason"]


def test_the_command_replaces_no_file_and_names_bad_input():
    sales()
    edit("sales.xlsx", "sheet['B2'] = 10")
    before = Path("sales.xlsx").read_bytes()
    Path("cut.xlsx").write_bytes(before[:500])
    for args, message in [
        (["edited.xlsx", "--out", "sales.xlsx"], "replaces no file"),
        (["edited.xlsx", "--out", "new.csv"], "must end in .xlsx"),
        (["cut.xlsx", "--out", "new.xlsx"], "cut.xlsx is damaged"),
        (["edited.xlsx", "--out", "new.xlsx", "--only", "9"], "no group with the id '9'"),
    ]:
        assert message in anvil("merge", "sales.xlsx", *args, code=2).stderr
    assert Path("sales.xlsx").read_bytes() == before and not list(Path().glob("new.*"))
