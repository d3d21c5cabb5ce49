"""Makes workbooks for the tests, in the working directory."""

import datetime
import struct
import zipfile

import openpyxl
import xlsxwriter
import xlwt
from PIL import Image

TABLE = [["item", "price", "sold"], ["pen  x", 2.5, True], ["ink", 40, False]]


def orders():
    """As Excel would save it, with cached results. Row 5 is empty, and row 8 holds a space."""
    with xlsxwriter.Workbook("orders.xlsx") as book:
        data, day = book.add_worksheet("Data"), book.add_format({"num_format": "yyyy-mm-dd"})
        data.write_row(0, 0, ["zip", "id", "country", "qty", "log", "date"])
        for row in [1, 2, 3, 5, 6, 8, 9, 10]:
            data.write_row(
                row, 0, [f"0010{row}", f"12345678901234567{row:02}", ["se", "NA"][row % 2], row * 7 % 11 + 2]
            )
            data.write_formula(row, 4, f"=LOG10(D{row + 1})", None, 0.5)
            data.write_datetime(row, 5, datetime.date(2024, 1, row), day)
        data.write(7, 2, " ")
        book.add_worksheet("Totals").write_formula(0, 0, "=SUM(Data!D2:D11)", None, 60)


def edit(source, code):
    book = openpyxl.load_workbook(source)
    exec(code, {"book": book, "sheet": book.active, "openpyxl": openpyxl})
    book.save("new.xlsx")


def furnished():
    Image.new("RGB", (4, 4)).save("dot.png")
    with open("macros.bin", "wb") as macros:
        macros.write(b"macros")
    with xlsxwriter.Workbook("furnished.xlsm") as book:
        sheet, chart = book.add_worksheet("Data"), book.add_chart({"type": "line"})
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
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as package:
        for part, content in parts.items():
            package.writestr(part, content)


def repack(source, name, old, new):
    with zipfile.ZipFile(source) as package:
        pack(name, {part: package.read(part).replace(old, new) for part in package.namelist()})


def ods(name, rows):
    spaces = " ".join(f'xmlns:{prefix}="urn:{prefix}"' for prefix in ("office", "table", "text"))
    table = f'<office:spreadsheet {spaces}><table:table table:name="Sheet">{rows}</table:table></office:spreadsheet>'
    pack(name, {"mimetype": "application/vnd.oasis.opendocument.spreadsheet", "content.xml": table})


def xlsb(name):
    def record(kind, body=b""):
        return (bytes([kind]) if kind < 128 else bytes([kind & 127 | 128, kind >> 7])) + bytes([len(body)]) + body

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16le")

    def cell(column, value):
        start = struct.pack("<II", column, 0)
        if isinstance(value, str):
            return record(6, start + text(value))
        return (
            record(4, start + bytes([value]))
            if isinstance(value, bool)
            else record(5, start + struct.pack("<d", value))
        )

    def link(kind, target):
        kind = f"http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}"
        return f'<Relationships><Relationship Id="r1" Type="{kind}" Target="{target}"/></Relationships>'

    rows = b"".join(
        record(0, struct.pack("<I13x", number)) + b"".join(cell(*each) for each in enumerate(row))
        for number, row in enumerate(TABLE)
    )
    sheets = record(156, struct.pack("<II", 0, 1) + text("r1") + text("Sheet")) + record(144)
    pack(
        name,
        {
            "_rels/.rels": link("officeDocument", "xl/workbook.bin"),
            "xl/_rels/workbook.bin.rels": link("worksheet", "worksheets/sheet1.bin"),
            "xl/workbook.bin": record(131) + sheets + record(132),
            "xl/worksheets/sheet1.bin": record(148, struct.pack("<4I", 0, 2, 0, 2)) + record(145) + rows + record(146),
        },
    )


def every_format():
    new, old = openpyxl.Workbook(), xlwt.Workbook()
    sheet = old.add_sheet("Sheet")
    for number, row in enumerate(TABLE):
        new.active.append(row)
        for column, value in enumerate(row):
            sheet.write(number, column, value)
    new.save("t.xlsx")
    old.save("t.xls")
    xlsb("t.xlsb")

    def cell(value):
        if isinstance(value, str):
            return f"<table:table-cell><text:p>{value.replace('  ', ' <text:s/>')}</text:p></table:table-cell>"
        kind = "boolean-value" if isinstance(value, bool) else "value"
        return f'<table:table-cell office:{kind}="{str(value).lower()}"/>'

    ods("t.ods", "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in TABLE))
