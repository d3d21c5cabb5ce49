"""Charts, images, rules and the like that a script adds, changes or removes, and those that its library drops."""

import shutil
from pathlib import Path

import openpyxl
from conftest import anvil, changed_parts, edit, find, groups, parts, run, value, warnings
from workbooks import decorated, furnished, repack, sales

CHARTS = """
for title, cell in ('First', 'F1'), ('Second', 'F20'):
    chart = book.add_chart({'type': 'column'})
    chart.add_series({'values': '=Data!$D$2:$D$5', 'gap': 77}); chart.set_title({'name': title})
    chart.set_chartarea({'fill': {'color': '#ABCDEF'}})
    sheet.insert_chart(cell, chart)
"""


def titles(name):
    return sorted(find(name, "charts/chart", "<a:t>(.*?)<"))


def test_what_a_script_adds_joins_all_that_was_there():
    decorated()
    code = """
        from openpyxl.formatting.rule import CellIsRule
        from openpyxl.worksheet.datavalidation import DataValidation
        from openpyxl.worksheet.table import Table
        extra = book.create_sheet('Extra', 1)
        extra.append(['kind', 'sum']); extra.append(['all', '=Totals!B9']); extra['A1'].font = Font(bold=True)
        extra.add_table(Table(displayName='Sums', ref='A1:B2')); extra.column_dimensions['A'].width = 21
        for where in sheet, extra:
            chart = BarChart(); chart.title = 'New'; chart.add_data(Reference(sheet, 2, 2, 2, 5))
            where.add_chart(chart, 'N1')
            where.add_image(openpyxl.drawing.image.Image('dot.png'), 'N20')
            where['B2'].comment = Comment('Mine', 'Script'); where['E7'].hyperlink = 'https://example.com/new'
            where.conditional_formatting.add('D2:D5', CellIsRule('lessThan', ['9'], fill=PatternFill(bgColor='00FF00')))
            rule = DataValidation('list', '"a,b"'); rule.add('E1'); where.add_data_validation(rule)
            where.merge_cells('E8:F8')
        book.defined_names['Top'] = openpyxl.workbook.defined_name.DefinedName('Top', attr_text='Extra!$B$2')
        book.properties.title = 'Renamed'
    """
    diff = edit("decorated.xlsm", code)
    assert warnings(diff) == [] and not [note for note in diff["notes"] if "lost" in note]
    assert parts("decorated.xlsm").keys() < parts("merged.xlsm").keys()
    assert titles("merged.xlsm") == ["Amounts", "New", "New"] and find("merged.xlsm", "drawings/", "Read me")
    book = openpyxl.load_workbook("merged.xlsm")
    data, extra = book["Data"], book["Extra"]
    assert book.sheetnames == ["Data", "Extra", "Totals", "Stock"] and sorted(book.defined_names) == ["Prices", "Top"]
    for sheet in data, extra:
        assert (sheet["B2"].comment.text, sheet["E7"].hyperlink.target) == ("Mine", "https://example.com/new")
        (rule,) = sheet.conditional_formatting["D2:D5"]
        assert rule.dxf.fill.bgColor.rgb.endswith("00FF00") and "E8:F8" in sheet.merged_cells
        assert sheet.data_validations.dataValidation[-1].formula1 == '"a,b"'
    assert (
        data["A2"].comment.text == "Check this" and len(find("merged.xlsm", "drawings/drawing", r"<(?:xdr:)?pic>")) == 3
    )
    assert (extra.tables["Sums"].ref, extra["A1"].font.b, extra.column_dimensions["A"].width) == ("A1:B2", True, 21)
    assert len(set(find("merged.xlsm", "tables/", '<table [^>]*?\\bid="(.*?)"'))) == 2
    assert value("Extra!B2", "merged.xlsm", data_only=True) == 48200 and book.properties.title == "Renamed"


def test_what_a_script_removes_on_purpose_is_gone():
    decorated()
    code = """
        sheet.data_validations.dataValidation.clear(); sheet.unmerge_cells('A10:C10'); sheet['A2'].comment = None
        del sheet.conditional_formatting['B2:B5']; del book.defined_names['Prices']; del book['Stock'].tables['Stock']
        sheet.protection.sheet = False; sheet.freeze_panes = None; sheet.auto_filter.ref = None
        sheet.row_dimensions[12].hidden = False; sheet.oddHeader.center.text = 'Stock'
    """
    edit("decorated.xlsm", code)
    gone = "<dataValidation|<mergeCell|Check this|cellIs|=.Prices|<tablePart|<sheetProtection|<pane"
    gone += "|<autoFilter|<row[^>]*hidden"
    assert find("merged.xlsm", "", gone) == [] and find("merged.xlsm", "sheet1.xml", "<oddHeader>(.*?)<") == [
        "&amp;CStock"
    ]
    assert all(find("merged.xlsm", "", kept) for kept in ("dataBar", "sparkline", "Read me", "Button", "vbaProject"))


def test_a_chart_that_the_script_removes_goes_and_the_other_keeps_its_bytes():
    sales(code=CHARTS)
    diff = edit("sales.xlsx", "del sheet._charts[0]")
    assert titles("merged.xlsx") == ["Second"] and warnings(diff) == ["part_lost"]
    assert "xl/charts/chart2.xml" not in changed_parts("sales.xlsx", "merged.xlsx")
    edit("sales.xlsx", "sheet._charts.clear()")
    assert not find("merged.xlsx", "", "drawing1|chart[12]")


def test_a_chart_that_openpyxl_cannot_read_stays_and_a_removed_one_goes():
    sales(code=CHARTS)
    # openpyxl refuses this value, and drops the chart without an error.
    repack("sales.xlsx", "sales.xlsx", b"<a:t>First</a:t>", b"<a:t>First</a:t></a:r><a:r><a:rPr odd='1'/><a:t></a:t>")
    assert len(openpyxl.load_workbook("sales.xlsx")["Data"]._charts) == 1
    run("sales.xlsx", "sheet._charts.clear()")
    anvil("apply", "last", "--yes")
    assert "".join(titles("sales.xlsx")) == "First"


def test_a_change_to_a_chart_is_made_in_the_original_chart():
    sales(code=CHARTS)
    diff = run("sales.xlsx", "sheet._charts[0].gapWidth = 5; sheet._charts[0].title = 'Third'; sheet.delete_rows(3)")
    assert groups(diff) == ['"Data": 1 row removed', '"Data": charts']
    anvil("apply", "last", "--yes")
    assert titles("sales.xlsx") == ["Second", "Third"]
    assert find("sales.xlsx", "charts/", 'gapWidth val="(.*?)"') == ["5", "77"]
    assert find("sales.xlsx", "charts/", "<c:f>(.*?)<|(ABCDEF)") == [("Data!$D$2:$D$4", ""), ("", "ABCDEF")] * 2


def test_an_image_is_removed_only_if_that_is_certain():
    sales(code="from PIL import Image; Image.new('RGB', (4, 4)).save('dot.png'); sheet.insert_image('F1', 'dot.png')")
    assert (
        "1 image that the edited file lacks was kept"
        in edit("sales.xlsx", "sheet._images.clear()")["merge"]["notes"][0]
    )
    run("sales.xlsx", "sheet._images.clear()")
    anvil("apply", "last", "--yes")
    assert not [part for part in parts("sales.xlsx") if "media" in part]


def test_macros_stay_without_keep_vba_and_the_file_as_written_is_refused():
    furnished()
    before = Path("furnished.xlsm").read_bytes()
    assert "the macros" in run("furnished.xlsm", "sheet['B2'] = 3")["merge"]["summary"]
    assert "Excel would not open it" in anvil("apply", "last", "--yes", "--as-written", code=1).stderr
    anvil("apply", "last", "--yes")
    assert parts("furnished.xlsm")["xl/vbaProject.bin"] == b"macros" and value("Data!B2", "furnished.xlsm") == 3
    anvil("undo", "last")
    assert Path("furnished.xlsm").read_bytes() == before


def test_a_chart_that_keeps_its_look_for_want_of_a_baseline_is_noted():
    shutil.copy(Path(__file__).parents[2] / "examples/sales/prices.xlsx", ".")
    diff = edit("prices.xlsx", "sheet._charts[0].y_axis.majorGridlines = None")
    assert any("keep the original's look" in note for note in diff["merge"]["notes"])
