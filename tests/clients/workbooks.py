"""Writes workbooks for the diff tests into the working directory.

The Rust tests run `from workbooks import *`, and use both these functions and the modules imported here.
"""

import datetime
import struct
import zipfile

import openpyxl
import xlsxwriter
import xlwt
from PIL import Image

TABLE = [["item", "price", "sold"], ["pen  x", 2.5, True], ["ink", 40, False]]

# XLSB record types, from the [MS-XLSB] specification.
BRT_ROW_HDR = 0
BRT_CELL_BOOL = 4
BRT_CELL_REAL = 5
BRT_CELL_ST = 6
BRT_BEGIN_BOOK = 131
BRT_END_BOOK = 132
BRT_END_BUNDLE_SHS = 144
BRT_BEGIN_SHEET_DATA = 145
BRT_END_SHEET_DATA = 146
BRT_WS_DIM = 148
BRT_BUNDLE_SH = 156


def orders():
    """Writes orders.xlsx with cached formula results, as Excel would. Row 5 is empty, and row 8 holds only a space."""
    with xlsxwriter.Workbook("orders.xlsx") as book:
        data = book.add_worksheet("Data")
        date_format = book.add_format({"num_format": "yyyy-mm-dd"})
        data.write_row(0, 0, ["zip", "id", "country", "qty", "log", "date"])
        for row in [1, 2, 3, 5, 6, 8, 9, 10]:
            # A round trip through pandas drops the leading zeros, rounds the long id and reads "NA" as missing.
            zip_code = f"0010{row}"
            long_id = f"12345678901234567{row:02}"
            country = "NA" if row % 2 else "se"
            quantity = row * 7 % 11 + 2
            data.write_row(row, 0, [zip_code, long_id, country, quantity])
            data.write_formula(row, 4, f"=LOG10(D{row + 1})", None, 0.5)
            data.write_datetime(row, 5, datetime.date(2024, 1, row), date_format)
        data.write(7, 2, " ")
        book.add_worksheet("Totals").write_formula(0, 0, "=SUM(Data!D2:D11)", None, 60)


SALES = [["pen", 2, 1000], ["ink", 5, 2400], ["pad", 3, 6000], ["cap", 4, 4050]]


def sales(name="sales.xlsx", code=""):
    """Writes a workbook whose formulas have the results that Excel would store. `code` can add to `book` and `sheet`.

    Data has amounts in D2:D5, and Totals!B9 adds them up.
    """
    with xlsxwriter.Workbook(name) as book:
        sheet = book.add_worksheet("Data")
        sheet.write_row(0, 0, ["item", "qty", "price", "amount"])
        for row, (item, quantity, price) in enumerate(SALES, 1):
            sheet.write_row(row, 0, [item, quantity, price])
            sheet.write_formula(row, 3, f"=B{row + 1}*C{row + 1}", None, quantity * price)
        book.add_worksheet("Totals").write_formula("B9", "=SUM(Data!D2:D5)", None, 48200)
        exec(code, {"book": book, "sheet": sheet, "decorate": decorate})


def decorated():
    """Writes decorated.xlsm, which has as many kinds of part as XlsxWriter can make."""
    furnished()
    sales("decorated.xlsm", "decorate(book, sheet)")


def decorate(book, sheet):
    red = book.add_format({"bold": True, "font_color": "red", "bg_color": "yellow", "border": 1, "num_format": "0.0"})
    sheet.write("F1", 1.5, book.add_format({"align": "center", "text_wrap": True, "locked": False, "italic": True}))
    sheet.write_blank("F2", None, red)
    sheet.write_rich_string("F3", "plain ", red, "bold")
    sheet.write_url("A8", "https://example.com/", string="site", tip="Open it")
    sheet.write_comment("A2", "Check this")
    sheet.merge_range("A10:C10", "Notes", red)
    sheet.write_dynamic_array_formula("H2:H5", "=B2:B5*2", None, 4)
    sheet.write_array_formula("I2", "{=SUM(B2:B5*C2:C5)}", None, 48200)
    sheet.conditional_format("B2:B5", {"type": "cell", "criteria": ">", "value": 3, "format": red})
    sheet.conditional_format("C2:C5", {"type": "data_bar", "data_bar_2010": True})
    sheet.data_validation("B2:B5", {"validate": "integer", "criteria": ">", "value": 0, "input_title": "Quantity"})
    sheet.add_sparkline("J2", {"range": "B2:B5"})
    sheet.autofilter("A1:D5")
    sheet.freeze_panes(1, 0)
    sheet.set_column("A:A", 20, red)
    sheet.set_column("K:K", None, None, {"hidden": True, "level": 1})
    sheet.set_row(11, 30, red, {"hidden": True})
    sheet.set_header("&CSales")
    sheet.set_landscape()
    sheet.set_tab_color("green")
    sheet.print_area("A1:D5")
    sheet.repeat_rows(0)
    sheet.repeat_columns(0)
    sheet.set_h_pagebreaks([3])
    sheet.protect("secret")
    sheet.unprotect_range("B2:B5", "Quantities")
    sheet.ignore_errors({"number_stored_as_text": "A2"})
    sheet.insert_image("L1", "dot.png", {"url": "https://example.com/dot"})
    sheet.insert_textbox("L5", "Read me")
    sheet.insert_button("L15", {"macro": "run", "caption": "Run"})
    chart = book.add_chart({"type": "column"})
    chart.add_series({"values": "=Data!$D$2:$D$5", "categories": "=Data!$A$2:$A$5"})
    chart.set_title({"name": "Amounts"})
    sheet.insert_chart("L20", chart)
    stock = book.add_worksheet("Stock")
    stock.add_table(
        "A1:B3",
        {"name": "Stock", "data": [["pen", 1], ["ink", 2]], "columns": [{"header": "item"}, {"header": "left"}]},
    )
    stock.hide()
    book.define_name("Prices", "=Data!$C$2:$C$5")
    book.set_properties({"title": "Sales", "company": "Example"})
    book.set_custom_property("Checked", True)
    book.set_calc_mode("manual")
    book.read_only_recommended()
    book.add_vba_project("macros.bin")


def add_part(source, name, owner, kind, part, content):
    """Copies `source` to `name` with one more part, to which the part `owner` has a relationship of the type `kind`."""
    with zipfile.ZipFile(source) as package:
        parts = {member: package.read(member).decode() for member in package.namelist()}
    directory, _, file = owner.rpartition("/")
    links = f"{directory}/_rels/{file}.rels".lstrip("/")
    link = f'<Relationship Id="added" Type="http://example.com/{kind}" Target="/{part}"/></Relationships>'
    parts[links] = parts.get(links, "<Relationships></Relationships>").replace("</Relationships>", link)
    override = f'<Override PartName="/{part}" ContentType="application/{kind}+xml"/></Types>'
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", override)
    pack(name, {**parts, part: content})


def edit(source, code):
    """Opens `source` with openpyxl, runs `code` on it, and saves it as new.xlsx."""
    book = openpyxl.load_workbook(source)
    exec(code, {"book": book, "sheet": book.active, "openpyxl": openpyxl})
    book.save("new.xlsx")


def furnished():
    """Writes furnished.xlsm, which has parts that openpyxl may lose, such as a chart, a text box and macros."""
    Image.new("RGB", (4, 4)).save("dot.png")
    with open("macros.bin", "wb") as macros:
        macros.write(b"macros")
    with xlsxwriter.Workbook("furnished.xlsm") as book:
        sheet = book.add_worksheet("Data")
        chart = book.add_chart({"type": "line"})
        for number, row in enumerate(TABLE):
            sheet.write_row(number, 0, row)
        chart.add_series({"values": "=Data!$B$2:$B$3"})
        sheet.insert_chart("E1", chart)
        sheet.insert_image("E20", "dot.png")
        sheet.insert_textbox("E30", "Read me")
        sheet.write_comment("A2", "Check this")
        sheet.data_validation("B2", {"validate": "list", "source": [2.5, 40]})
        book.define_name("Prices", "=Data!$B$2:$B$3")
        book.add_vba_project("macros.bin")


def pack(name, parts):
    """Writes a zip file from a mapping of member names to their content."""
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as package:
        for part, content in parts.items():
            package.writestr(part, content)


def repack(source, name, old, new):
    """Copies the zip file `source` to `name`, replacing the bytes `old` with `new` in every member."""
    with zipfile.ZipFile(source) as package:
        parts = {part: package.read(part) for part in package.namelist()}
    assert any(old in content for content in parts.values()), old
    pack(name, {part: content.replace(old, new) for part, content in parts.items()})


def ods(name, rows):
    """Writes a minimal ODS workbook with one sheet, whose rows are given as XML."""
    namespaces = " ".join(f'xmlns:{prefix}="urn:{prefix}"' for prefix in ("office", "table", "text"))
    table = (
        f'<office:spreadsheet {namespaces}><table:table table:name="Sheet">{rows}</table:table></office:spreadsheet>'
    )
    pack(name, {"mimetype": "application/vnd.oasis.opendocument.spreadsheet", "content.xml": table})


def xlsb(name):
    """Writes TABLE as a minimal XLSB workbook, record by record."""

    def record(kind, body=b""):
        # The type and the length are varints, with 7 bits in each byte. Every body here is shorter than 128 bytes.
        encoded_kind = [kind] if kind < 0x80 else [kind & 0x7F | 0x80, kind >> 7]
        return bytes([*encoded_kind, len(body)]) + body

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16le")

    def cell(column, value):
        column_and_style = struct.pack("<II", column, 0)
        if isinstance(value, str):
            return record(BRT_CELL_ST, column_and_style + text(value))
        if isinstance(value, bool):
            return record(BRT_CELL_BOOL, column_and_style + bytes([value]))
        return record(BRT_CELL_REAL, column_and_style + struct.pack("<d", value))

    def relationship(kind, target):
        kind = f"http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}"
        return f'<Relationships><Relationship Id="r1" Type="{kind}" Target="{target}"/></Relationships>'

    worksheet = record(BRT_WS_DIM, struct.pack("<4I", 0, 2, 0, 2)) + record(BRT_BEGIN_SHEET_DATA)
    for number, row in enumerate(TABLE):
        worksheet += record(BRT_ROW_HDR, struct.pack("<I13x", number))
        for column, value in enumerate(row):
            worksheet += cell(column, value)
    worksheet += record(BRT_END_SHEET_DATA)
    sheet_entry = record(BRT_BUNDLE_SH, struct.pack("<II", 0, 1) + text("r1") + text("Sheet"))
    workbook = record(BRT_BEGIN_BOOK) + sheet_entry + record(BRT_END_BUNDLE_SHS) + record(BRT_END_BOOK)
    pack(
        name,
        {
            "_rels/.rels": relationship("officeDocument", "xl/workbook.bin"),
            "xl/_rels/workbook.bin.rels": relationship("worksheet", "worksheets/sheet1.bin"),
            "xl/workbook.bin": workbook,
            "xl/worksheets/sheet1.bin": worksheet,
        },
    )


def every_format():
    """Writes TABLE as t.xlsx, t.xls, t.xlsb and t.ods."""
    xlsx_book = openpyxl.Workbook()
    xls_book = xlwt.Workbook()
    sheet = xls_book.add_sheet("Sheet")
    for number, row in enumerate(TABLE):
        xlsx_book.active.append(row)
        for column, value in enumerate(row):
            sheet.write(number, column, value)
    xlsx_book.save("t.xlsx")
    xls_book.save("t.xls")
    xlsb("t.xlsb")

    def cell(value):
        if isinstance(value, str):
            return f"<table:table-cell><text:p>{value.replace('  ', ' <text:s/>')}</text:p></table:table-cell>"
        kind = "boolean-value" if isinstance(value, bool) else "value"
        return f'<table:table-cell office:{kind}="{str(value).lower()}"/>'

    ods("t.ods", "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in TABLE))
