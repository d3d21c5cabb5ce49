"""Rows, columns and sheets that a script inserts, removes, sorts or renames."""

import random

import openpyxl
import pytest
from conftest import edit, find, groups, rows, value, warnings
from workbooks import decorated, sales

TABLE = (
    "sheet.add_table('A1:D5', {'name': 'Sales', 'columns': [{'header': h} for h in 'item qty price amount'.split()]})"
)


def references(name):
    """Where the things on the sheet Data are, and what the chart and the names point at."""
    patterns = {
        "merge": ("sheet1.xml", 'mergeCell ref="(.*?)"'),
        "rules": ("sheet1.xml", '(?:conditionalFormatting|dataValidation|protectedRange) [^>]*?sqref="(.*?)"'),
        "newer rules": ("sheet1.xml", "<xm:(?:f|sqref)>(.*?)<"),
        "link": ("sheet1.xml", 'hyperlink ref="(.*?)"'),
        "filter": ("sheet1.xml", 'autoFilter ref="(.*?)"'),
        "arrays": ("sheet1.xml", 't="array" ref="(.*?)">(.*?)<'),
        "hidden row": ("sheet1.xml", 'row r="([0-9]+)"[^>]*hidden'),
        "hidden column": ("sheet1.xml", 'col min="([0-9]+)"[^>]*hidden'),
        "comment": ("comments", 'comment ref="(.*?)"'),
        "drawings": ("drawings/drawing", "from><xdr:col>([0-9]+).*?row>([0-9]+)"),
        "chart": ("charts/", "<c:f>(.*?)<"),
        "names": ("workbook.xml", 'name="(?:Prices|_xlnm.Print_Area)".*?>(.*?)<'),
    }
    return {what: find(name, *where) for what, where in patterns.items()}


def test_everything_moves_with_an_inserted_row_and_column():
    decorated()
    diff = edit("decorated.xlsm", "sheet.insert_rows(1); sheet.insert_cols(1); sheet.title = 'Q1 2025'")
    moved = references("merged.xlsm")
    assert moved == {
        "merge": ["B11:D11"],
        "rules": ["C3:C6", "C3:C6", "D3:D6", "C3:C6"],
        "newer rules": ["D3:D6", "'Q1 2025'!C3:C6", "K3"],
        "link": ["B9"],
        "filter": ["B2:E6"],
        "arrays": [("I3:I6", "C3:C6*2"), ("J3", "SUM(C3:C6*D3:D6)")],
        "hidden row": ["13"],
        "hidden column": ["12"],
        "comment": ["B3"],
        "drawings": [(str(int(x) + 1), str(int(y) + 1)) for x, y in references("decorated.xlsm")["drawings"]],
        "chart": ["'Q1 2025'!$B$3:$B$6", "'Q1 2025'!$E$3:$E$6"],
        "names": ["'Q1 2025'!$D$3:$D$6", "'Q1 2025'!$B$2:$E$6"],
    }
    assert find("merged.xlsm", "vmlDrawing", "<x:(?:Row|Column)>([0-9]+)") == ["2", "1"]
    assert openpyxl.load_workbook("merged.xlsm").worksheets[0].freeze_panes == "A3"
    assert value("Totals!B9", "merged.xlsm") == "=SUM('Q1 2025'!E3:E6)"
    assert (warnings(diff), diff["summary"]["cells_changed"]) == ([], 0) and "moved" in diff["merge"]["summary"]


def test_a_deleted_row_takes_its_comment_along_and_shrinks_ranges():
    sales(code="sheet.write_comment('A3', 'Gone'); sheet.write_comment('A5', 'Stays')")
    diff = edit("sales.xlsx", "sheet.delete_rows(3)")
    assert [row[3] for row in rows()[1:]] == ["=B2*C2", "=B3*C3", "=B4*C4"]
    assert (value("Totals!B9"), value("Totals!B9", data_only=True)) == ("=SUM(Data!D2:D4)", 36200)
    assert find("merged.xlsx", "comments", 'ref="(.*?)".*?<t>(.*?)<') == [("A4", "Stays")] and warnings(diff) == []


def test_a_total_is_recalculated_when_its_range_loses_its_last_row():
    sales()
    edit("sales.xlsx", "sheet.delete_rows(5)")
    assert value("Totals!B9", data_only=True) == 32000


def test_a_reference_to_a_deleted_row_becomes_an_error_with_a_warning():
    sales(code="sheet.write_formula('F1', '=C3+1', None, 2401)")
    diff = edit("sales.xlsx", "sheet.delete_rows(3)")
    assert (value("Data!F1"), value("Data!F1", data_only=True)) == ("=#REF!+1", "#REF!")
    assert warnings(diff) == ["broken_formula"] and "#REF!" in diff["warnings"][0]["message"]


def test_a_total_that_the_script_mends_is_not_shifted_twice():
    sales()
    code = """
        sheet.insert_rows(6); sheet.insert_rows(3)
        for column, new in enumerate(['nib', 1, 50, '=B3*C3'], 1): sheet.cell(3, column, new)
        book['Totals']['B9'] = '=SUM(Data!D2:D6)'
    """
    edit("sales.xlsx", code)
    assert [row[3] for row in rows()[1:]] == [f"=B{row}*C{row}" for row in range(2, 7)]
    assert (value("Totals!B9"), value("Totals!B9", data_only=True)) == ("=SUM(Data!D2:D6)", 48250)


@pytest.mark.parametrize("columns", [3, 4], ids=["values only", "with the formulas' text"])
def test_sorted_formulas_work_on_their_own_row(columns):
    sales(code="sheet.write_comment('A2', 'On pen')")
    code = f"""
        for number, row in enumerate(sorted(sheet.iter_rows(2, max_col={columns}, values_only=True)), 2):
            for column, new in enumerate(row, 1): sheet.cell(number, column, new)
    """
    diff = edit("sales.xlsx", code)
    assert [row[3] for row in rows()[1:]] == [f"=B{row}*C{row}" for row in range(2, 6)]
    assert [row[::3] for row in rows(data_only=True)[1:]] == [
        ["cap", 16200],
        ["ink", 12000],
        ["pad", 18000],
        ["pen", 2000],
    ]
    assert value("Totals!B9") == "=SUM(Data!D2:D5)" and warnings(diff) == []
    assert find("merged.xlsx", "comments", 'ref="(.*?)"') == ["A5"]


def test_values_that_are_written_elsewhere_move_no_reference():
    sales(code="sheet.write_formula('F1', '=C3', None, 2400)")
    code = """
        for row in 3, 4, 5:
            for column in 1, 2, 3:
                sheet.cell(row, column).value = sheet.cell(row + 1, column).value if row < 5 else None
    """
    edit("sales.xlsx", code)
    assert (value("Data!F1"), value("Data!F1", data_only=True), value("Totals!B9")) == ("=C3", 6000, "=SUM(Data!D2:D5)")


def test_a_table_follows_its_cells_and_its_header():
    sales(code=f"{TABLE}; sheet.write_formula('F1', '=SUM(Sales[price])+SUM(Sales[qty])', None, 13464)")
    diff = edit("sales.xlsx", "sheet['C1'] = 'unit [price]'; sheet.insert_cols(2); sheet.delete_rows(3)")
    table = openpyxl.load_workbook("merged.xlsx")["Data"].tables["Sales"]
    assert (table.ref, table.autoFilter.ref) == ("A1:E4", "A1:E4")
    assert table.column_names == rows()[0][:5] == ["item", "Column1", "qty", "unit [price]", "amount"]
    assert value("Data!G1") == "=SUM(Sales[unit '[price']])+SUM(Sales[qty])" and warnings(diff) == []
    edit("sales.xlsx", "sheet.delete_cols(3)")
    assert value("Data!E1") == "=SUM(#REF!)+SUM(Sales[qty])"


def test_sheets_are_reordered_and_removed_with_their_names():
    sales(code="book.add_worksheet('Old').write('A1', 5); book.define_name('Totals!Sum', '=Totals!$B$9')")
    edit("sales.xlsx", "book.move_sheet('Totals', -1); book['Data']['F1'] = '=Totals!B9'; del book['Old']")
    book = openpyxl.load_workbook("merged.xlsx")
    assert book.sheetnames == ["Totals", "Data"] and list(book["Totals"].defined_names) == ["Sum"]
    assert book.active.title == "Data" and not find("merged.xlsx", "", "sheet3")
    diff = edit("sales.xlsx", "del book['Data']")
    assert value("Totals!B9") == "=SUM(#REF!)" and sorted(warnings(diff)) == ["broken_formula", "sheet_removed"]
    assert groups(diff)[0] == 'sheet "Data" removed'


@pytest.mark.parametrize("seed", range(25))
def test_references_follow_their_values_through_random_changes(seed):
    """Every value is different. So a reference is right if it leads to the value that it led to before."""
    chance = random.Random(seed)
    book = openpyxl.Workbook()
    data, summary = book.active, book.create_sheet("Summary")
    data.append(list("abcdef"))
    for row in range(2, 16):
        data.append([row * 1000 + column * 7 + chance.random() // 0.01 / 100 for column in range(6)])
    corners = [sorted(chance.sample(range(2, 16), 2)) + sorted(chance.choices("ABCDEF", k=2)) for _ in range(8)]
    areas = [f"{left}{top}:${right}${bottom}" for top, bottom, left, right in corners] + [
        f"C{row}" for row in range(2, 16)
    ]
    for area in areas:
        summary.append([f"=SUM(Sheet!{area})"])
    cells = [data[area.replace("$", "")] if ":" in area else [[data[area]]] for area in areas]
    before = [{cell.value for row in area for cell in row} for area in cells]
    book.save("random.xlsx")
    # An insertion beside a removal cannot be told from overwriting, so each axis gets one kind of change.
    rows_verb, columns_verb = chance.choices(["insert", "delete"], k=2)
    steps = [f"sheet.{rows_verb}_rows({chance.randint(3, 9)}, {chance.randint(1, 2)})" for _ in range(2)]
    steps += [f"sheet.{columns_verb}_cols({chance.randint(1, 5)})", "sheet.title = 'It\\'s new'"]
    edit("random.xlsx", "\n".join(chance.sample(steps, chance.randint(1, 4))))
    assert rows() == rows("edited.xlsx")
    left = {cell for row in rows() for cell in row}
    expected = [pytest.approx(sum(values & left)) if values & left else "#REF!" for values in before]
    assert [row[0] for row in rows(sheet=1, data_only=True)] == expected


@pytest.mark.parametrize("gap", [0, 1, 30])
@pytest.mark.parametrize("has_formulas", [False, True])
def test_cells_written_beyond_the_last_one_move_no_reference(gap, has_formulas):
    book = openpyxl.Workbook()
    for row in range(1, 8):
        book.active.append([f"item {row}", row * 3, f"=B{row}*2" if has_formulas else row])
    formula = "=SUM(Sheet!B1:B100)+Sheet!B50+Sheet!BA1"
    book.create_sheet("Summary")["A1"] = formula
    book.save("t.xlsx")
    edit("t.xlsx", f"sheet.cell({8 + gap}, 2, 5); sheet.cell(2, {4 + gap}, 'note')")
    assert rows() == rows("edited.xlsx") and rows(sheet=1) == [[formula]]
