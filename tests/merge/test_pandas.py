"""Tables that pandas reads as values and writes anew, in workbooks and in CSV files."""

import datetime
from pathlib import Path

import openpyxl
import pandas
import pytest
import xlsxwriter
from conftest import changed_parts, groups, merge, rows, through_pandas, value, warnings

ORDERS = [["007", "NA", 2, 10.5], ["012", "se", 5, 20], ["130", "no", 3, 7.25], ["044", "dk", 4, 1]]


def orders(**options):
    """Writes orders.xlsx. Its second sheet has a title, a table with formulas and dates, and a total."""
    with xlsxwriter.Workbook("orders.xlsx", options) as book:
        book.add_worksheet("Summary").write_formula("A1", "=Orders!E8", None, 146.75)
        sheet, money = book.add_worksheet("Orders"), book.add_format({"num_format": "0.00"})
        sheet.merge_range("A1:F1", "Orders of March", book.add_format({"font_size": 20}))
        sheet.write_row("A3", ["zip", "country", "qty", "price", "amount", "day"], book.add_format({"italic": True}))
        for row, order in enumerate(ORDERS, 4):
            sheet.write_row(f"A{row}", order[:3])
            sheet.write(f"D{row}", order[3], money)
            sheet.write_formula(f"E{row}", f"=C{row}*D{row}", money, order[2] * order[3])
            sheet.write_datetime(f"F{row}", datetime.date(2025, 3, row), book.add_format({"num_format": "d mmm"}))
        sheet.write("A8", "Total")
        sheet.write_formula("E8", "=SUM(E4:E7)", money, 146.75)
        sheet.set_column("A:A", 25)


TABLE_ONLY = "sheet_name='Orders', skiprows=2, skipfooter=1"


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
@pytest.mark.parametrize("read", [TABLE_ONLY, "sheet_name='Orders', header=2"])
def test_only_the_changed_column_changes(read, engine):
    orders()
    diff = through_pandas("orders.xlsx", "table['price'] *= 2", read, f"engine={engine!r}")
    assert groups(diff) == ['"Orders": column D "price", 4 cells: multiplied by 2'] and warnings(diff) == []
    expected = rows("orders.xlsx", 1)
    for row in expected[3:7]:
        row[3] *= 2
    assert rows(sheet=1) == expected and value("Summary!A1", data_only=True) == 293.5
    assert changed_parts("orders.xlsx", "merged.xlsx") == ["xl/worksheets/sheet1.xml", "xl/worksheets/sheet2.xml"]
    assert openpyxl.load_workbook("merged.xlsx")["Orders"]["D4"].number_format == "0.00"
    assert "1 other sheet" in diff["merge"]["summary"] and "B4 stays" in " ".join(diff["merge"]["notes"])


def test_reading_the_titles_as_data_changes_nothing():
    orders()
    assert through_pandas("orders.xlsx", "", "sheet_name='Orders'")["same"]


def test_one_sheet_that_is_replaced_keeps_its_formats_and_formulas():
    orders()
    Path("edited.xlsx").write_bytes(Path("orders.xlsx").read_bytes())
    table = pandas.read_excel("orders.xlsx", sheet_name="Orders", header=2)
    table.loc[1, "qty"] = 6
    with pandas.ExcelWriter("edited.xlsx", engine="openpyxl", mode="a", if_sheet_exists="replace") as writer:
        table.to_excel(writer, sheet_name="Orders", index=False)
    assert groups(merge("orders.xlsx", "edited.xlsx")) == ['"Orders": column C "qty", 1 cell: changed']
    assert value("Summary!A1", data_only=True) == 166.75


def test_rows_and_columns_are_filtered_sorted_and_added():
    orders(date_1904=True)
    code = """
        table = table[table.qty > 2].sort_values('qty').drop(columns='country')
        table.insert(1, 'due', table.day + pandas.Timedelta(days=30))
    """
    # The new column stands where the dropped one stood, so the review warns of dates in place of text.
    assert warnings(through_pandas("orders.xlsx", code, TABLE_ONLY)) == ["type_changed"]
    merged = rows(sheet=1)
    assert merged[2] == ["zip", "due", "qty", "price", "amount", "day"] and merged[6][4] == "=SUM(E4:E6)"
    assert merged[3] == ["130", datetime.datetime(2025, 4, 5), 3, 7.25, "=C4*D4", datetime.datetime(2025, 3, 6)]
    assert [row[0] for row in merged[3:]] == ["130", "044", "012", "Total"]
    assert value("Summary!A1", data_only=True) == 125.75


def test_a_formula_stays_only_if_it_gives_the_value_that_the_script_worked_out():
    orders()
    through_pandas("orders.xlsx", "table.qty += 1; table.amount = table.qty * table.price", TABLE_ONLY)
    assert value("Orders!E4") == "=C4*D4"
    diff = through_pandas("orders.xlsx", "table.amount += 1", TABLE_ONLY)
    assert value("Orders!E4") == 22 and warnings(diff) == ["formula_replaced"]


def test_a_summary_is_not_merged():
    orders()
    code = "table = table.groupby(table.qty > 3).amount.agg(['sum', 'count'])"
    assert "not a new version" in through_pandas("orders.xlsx", code, TABLE_ONLY, is_merged=False)["merge"]["reason"]


CSV = 'Export of März\r\n\r\nzip;"name";price;note\r\n007;"Müller";12,50;NA\r\n012;"a;b";3,00;\r\n130;"Åsa";7,25;TRUE'


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("write", ["", "index=False, sep=';', decimal=','"])
def test_a_csv_file_keeps_how_it_is_written(encoding, write):
    Path("orders.csv").write_bytes(CSV.encode(encoding))
    read = f"sep=';', decimal=',', skiprows=2, encoding={encoding!r}"
    code = "table.loc[0, 'name'] = 'Größe'; table.loc[2, 'price'] = 8.5; table['vat'] = [1.5, 2.5, 3.5]"
    assert warnings(through_pandas("orders.csv", code, read, write)) == []
    expected = (
        'Export of März\r\n\r\nzip;"name";price;note;vat\r\n007;"Größe";12,50;NA;1,5\r\n012;"a;b";3,00;;2,5\r\n'
        '130;"Åsa";8,5;TRUE;3,5'
    )
    assert Path("merged.csv").read_bytes() == expected.encode(encoding)


def test_whole_numbers_stay_whole_in_a_column_with_gaps():
    Path("t.tsv").write_text("id\tqty\na\t1\nb\t\nc\t3\n")
    through_pandas("t.tsv", "table.loc[2, 'qty'] += 1", "sep='\\t'", "sep='\\t', index=False")
    assert Path("merged.tsv").read_text() == "id\tqty\na\t1\nb\t\nc\t4\n"


@pytest.mark.parametrize(
    ("old", "new", "merged"),
    [
        ("n,city\r\n1,Malmö\r\n2,Köln\r\n".encode("cp1252"), "n,city\n1,Malmö\n2,Köln\n".encode(), None),
        (
            "n,city\r\n01,Malmö\r\n02,Köln\r\n".encode("cp1252"),
            "n,city\n1,Malmö\n2,Köln\n".encode(),
            "n,city\r\n01,Malmö\r\n02,Köln\r\n".encode(),
        ),
        (b"a,b\n1,2\n\n3,4\n", b"a,b\n1,2\n3,4\n", None),
        (b"a,b\n1,2\n\n3,4\n", b"a,b\n1,2\n3,5\n", b"a,b\n1,2\n\n3,5\n"),
        (b"a,b\nx,1.5\ny,2\n", b"a,b\nx,1.50\ny,2.00\n", None),
        (b"a,b\nx,007\ny,008\nz,009\n", b"a,b\nx,7\ny,008\nz,009\n", None),
    ],
    ids=["conversion", "conversion by pandas", "blank lines", "blank lines by pandas", "decimals", "one zero"],
)
def test_a_change_in_how_values_are_written_is_an_edit_unless_pandas_explains_it(old, new, merged):
    Path("t.csv").write_bytes(old)
    Path("edited.csv").write_bytes(new)
    merge("t.csv", "edited.csv")
    assert Path("merged.csv").read_bytes() == (merged or new)


def test_text_that_the_encoding_cannot_hold_is_offered_as_written():
    Path("t.csv").write_bytes("n,city\n1,Malmö\n2,Köln\n".encode("cp1252"))
    Path("edited.csv").write_text("n,city\n1,Malmö\n2,東京\n")
    assert "cannot hold" in merge("t.csv", "edited.csv", is_merged=False)["merge"]["reason"]


def test_an_edited_row_that_looks_like_its_neighbour_stays_in_place():
    Path("t.csv").write_text("zip,qty,price\n007,1,10\n008,2,20\n")
    through_pandas("t.csv", "table.qty += 1; table.price *= 2")
    assert Path("merged.csv").read_text() == "zip,qty,price\n007,2,20\n008,3,40\n"
