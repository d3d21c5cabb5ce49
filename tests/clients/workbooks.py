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
        pack(name, {part: package.read(part).replace(old, new) for part in package.namelist()})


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
