"""The console's review: the summary, the grid and the choice of groups."""

import openpyxl
import pytest
from console_page import (
    chromium,
    column_texts,
    console_page,
    download_reviewed,
    expect_cursor,
    expect_review,
    panel,
    run,
    save_screenshot,
    save_workbook,
    upload,
)
from openpyxl.worksheet.formula import ArrayFormula
from playwright.sync_api import expect

SALES = [
    ["item", "qty", "price", "amount"],
    ["pen", 2, 100, "=B2*C2"],
    ["ink", 5, 240, "=B3*C3"],
    ["pad", 3, 50, "=B4*C4"],
    ["box", 4, 10, "=B5*C5"],
]
REPRICE = """import openpyxl
book = openpyxl.load_workbook('sales.xlsx')
sheet = book['Data']
for row in range(2, 6):
    sheet.cell(row, 3).value *= 2
sheet.delete_rows(3)
book.save('sales.xlsx')"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def sales(folder):
    save_workbook("sales.xlsx", Data=SALES, Totals=[["Total", "=SUM(Data!D2:D5)"]])
    return "sales.xlsx"


def rewrite_csv(name, statements):
    """Code that runs `statements` on the file's `rows`."""
    return (
        f"rows = [line.split(',') for line in open({name!r}, encoding='utf-8').read().splitlines()]\n{statements}\n"
        f"open({name!r}, 'w', encoding='utf-8').writelines(','.join(row) + '\\n' for row in rows)"
    )


def total(page, label):
    return panel(page).locator(".totals tr", has_text=label).locator("td")


def go_to(page, address):
    page.get_by_label("Go to cell").fill(address)
    page.keyboard.press("Enter")


def test_the_summary_the_grid_and_the_download_follow_the_ticks(browser, folder, sales):
    with console_page(browser) as page:
        upload(page, sales)
        run(page, REPRICE)
        expect_review(page, "3 cells changed, 1 row removed")
        expect(total(page, "Totals!B1")).to_have_text(["1,590", "780"])
        expect(total(page, 'Sum of "price"')).to_have_text(["400", "320"])
        expect(column_texts(page, 3)).to_have_text(["price", "100 → 200", "240", "50 → 100", "10 → 20"])
        page.get_by_role("button", name="Totals!B1").click()
        expect_cursor(page, "B1", "1590 → 780")
        page.get_by_role("button", name="1 row removed").click()
        expect_cursor(page, "A3", "ink")
        page.get_by_label("I have reviewed it").check()

        page.get_by_role("checkbox", name="1 row removed").uncheck()
        expect(total(page, "Totals!B1")).to_have_text(["1,590", "1,980"])
        expect_review(page, "3 cells changed, 4 results changed")
        expect(page.get_by_label("I have reviewed it")).not_to_be_checked()
        expect(page.get_by_role("grid").get_by_role("rowheader")).to_have_text(["1", "2", "3", "4", "5"])
        page.get_by_role("button", name="multiplied by 2").click()
        expect_cursor(page, "C2", "100 → 200")
        save_screenshot(page, "groups")
        book = openpyxl.load_workbook(download_reviewed(page, folder / "part.xlsx"), data_only=True)
        assert [cell.value for cell in book["Data"]["C"]] == ["price", 200, 240, 100, 20]
        assert book["Totals"]["B1"].value == 1980
        page.locator("#history-tab").click()
        expect(page.locator("#runs .badge")).to_have_text("downloaded in part")


def test_groups_that_cannot_be_merged_alone_cannot_be_downloaded(browser, folder):
    rows = [["p", 2, ArrayFormula("C2:C5", "=B2:B5*2")], ["q", 3, 6], ["r", 4, 8], ["s", 5, 10]]
    save_workbook("array.xlsx", Data=[["a", "b", "c"], *rows])
    code = """import openpyxl
book = openpyxl.load_workbook('array.xlsx')
sheet = book.active
sheet.delete_cols(3)
for number, row in enumerate(list(sheet.values)[:0:-1], 2):
    sheet.cell(number, 1).value, sheet.cell(number, 2).value = row
book.save('array.xlsx')"""
    with console_page(browser) as page:
        upload(page, "array.xlsx")
        run(page, code)
        expect_review(page, "1 column removed")
        # With the array formula's column kept, its rows cannot be sorted.
        tick = page.get_by_role("checkbox", name='column C "c"')
        tick.uncheck()
        expect(page.locator(".verdict")).to_contain_text("cannot be merged alone")
        expect(page.get_by_label("I have reviewed it")).to_be_disabled()
        expect(page.get_by_role("button", name="Download")).to_be_disabled()
        expect(page.get_by_role("grid")).to_be_hidden()
        save_screenshot(page, "unmerged")
        tick.check()
        expect_review(page, "1 column removed")


def test_what_the_merge_left_out_can_be_taken_with_the_scripts_own_file(browser, folder):
    (folder / "t.csv").write_text("name,zip,qty\nann,007,1\nbob,008,2\n")
    written = "name,zip,qty\nann,7,1\nbob,8,5\n"
    with console_page(browser) as page:
        upload(page, "t.csv")
        run(page, f"open('t.csv', 'w').write({written!r})")
        expect_review(page, "1 cell changed")
        expect(column_texts(page, 2)).to_have_text(["zip", "007", "008"])
        page.get_by_label("Take the script's own file").check()
        expect_review(page, "3 cells changed")
        expect(column_texts(page, 2)).to_have_text(["zip", "007 → 7", "008 → 8"])
        assert download_reviewed(page, folder / "new.csv").read_text() == written


def test_a_whole_review_works_by_keyboard(browser, folder, sales):
    def tab_to(locator):
        for _ in range(80):
            if locator.evaluate("node => node === document.activeElement"):
                return
            page.keyboard.press("Tab")
        pytest.fail(f"Tab never reaches {locator}")

    with console_page(browser) as page:
        # Playwright intercepts the chooser only some time after it gets a listener.
        page.on("filechooser", lambda chooser: chooser.set_files(sales))
        tab_to(page.locator("#picker"))
        page.keyboard.press("Space")
        expect(page.locator("#files")).to_contain_text(sales)
        tab_to(page.locator("#code"))
        page.keyboard.insert_text(REPRICE)
        page.keyboard.press("Control+Enter")
        expect_review(page, "1 row removed")
        tick = page.get_by_role("checkbox", name="multiplied by 2")
        tab_to(tick)
        page.keyboard.press("Space")
        expect(total(page, "Totals!B1")).to_have_text(["1,590", "390"])
        expect_review(page, "1 row removed")
        expect(tick).to_be_focused()
        tab_to(page.get_by_role("grid"))
        for keys, address, text in [
            (["Control+Home", "n"], "A3", "ink"),
            (["n"], "B1", "1590 → 390"),
            (["p", "ArrowDown", "End"], "D3", "150"),
            (["/", *"BOX", "Enter"], "A4", "box"),
            (["Escape", "g", *"totals!a1", "Enter"], "A1", "Total"),
        ]:
            for key in keys:
                page.keyboard.press(key)
            expect_cursor(page, address, text)
        tab_to(page.get_by_label("I have reviewed it"))
        page.keyboard.press("Space")
        page.keyboard.press("Tab")
        with page.expect_download() as download:
            page.keyboard.press("Enter")
        assert download.value.suggested_filename == sales


def test_one_odd_cell_among_50_000_changed_rows_is_one_click_away(browser, folder):
    (folder / "big.csv").write_text("item,price\n" + "".join(f"item {row},{row}0\n" for row in range(1, 50_001)))
    with console_page(browser) as page:
        upload(page, "big.csv")
        edit = "for row in rows[1:]: row[1] = str(int(row[1]) * 11 // 10)\nrows[31_416][1] = '7'"
        run(page, rewrite_csv("big.csv", edit))
        expect_review(page, "50,000 cells changed")
        page.locator(".odd").get_by_role("button", name="B31417").click()
        expect_cursor(page, "B31417", "314160 → 7")
        save_screenshot(page, "odd-cell")
        assert page.get_by_role("row").count() < 50
        page.get_by_role("button", name="Next change").click()
        expect_cursor(page, "B31418", "314170 → 345587")
        page.get_by_label("Search").fill("ITEM 4999")
        page.keyboard.press("Enter")
        expect_cursor(page, "A49991", "item 49990")
        expect(page.locator(".toolbar .status")).to_have_text("Match 2 of 11")
        go_to(page, "what?")
        expect(page.locator(".toolbar .status")).to_contain_text("is not a cell")


def test_a_warning_leads_to_its_cell_and_the_filter_keeps_the_changed_rows(browser, folder):
    rows = [f"name {row},{'007' if row in (40, 900) else 100 + row}\n" for row in range(2, 1001)]
    (folder / "t.csv").write_text("name,zip\n" + "".join(rows))
    with console_page(browser) as page:
        upload(page, "t.csv")
        run(page, "open('t_new.csv', 'w').write(open('t.csv').read().replace(',007', ',7'))")
        expect_review(page, "2 cells changed")
        expect(page.locator(".summary > :first-child")).to_contain_text("leading zeros lost")
        page.locator(".warnings").get_by_role("button", name="B900", exact=True).click()
        expect_cursor(page, "B900", "007 → 7")
        page.get_by_label("Changed rows only").check()
        expect(page.get_by_role("grid").get_by_role("rowheader")).to_have_text(["40", "900"])
        expect_cursor(page, "B900", "007 → 7")
        save_screenshot(page, "warning")
        go_to(page, "A500")
        expect_cursor(page, "A500", "name 500")
        expect(page.get_by_label("Changed rows only")).not_to_be_checked()


def test_over_2_million_cells_and_over_50_columns_are_drawn(browser, folder):
    header = ",".join(f"h{column}" for column in range(70))
    rest = ",".join(map(str, range(1, 70)))
    (folder / "wide.csv").write_text(header + "\n" + "".join(f"r{row},{rest}\n" for row in range(2, 30_002)))
    with console_page(browser) as page:
        upload(page, "wide.csv")
        run(page, "text = open('wide.csv').read()\nopen('wide.csv', 'w').write(text[:-3] + '96\\n')")
        expect_review(page, "1 cell changed")
        expect_cursor(page, "BR30001", "69 → 96")
        expect(page.get_by_role("grid").get_by_role("columnheader").last).to_have_text("BRh69")
        expect(column_texts(page, 69).last).to_have_text("68")
        assert page.get_by_role("gridcell").count() < 1000
        save_screenshot(page, "wide")


def test_a_sheet_taller_than_any_element_scrolls_to_each_row(browser, folder):
    (folder / "tall.csv").write_text("a,b\nfirst,1\n" + "\n" * 2_000_000 + "last,2\n")
    with console_page(browser) as page:
        upload(page, "tall.csv")
        grid = page.get_by_role("grid")
        expect(grid).to_contain_text("first")
        grid.evaluate("node => node.scrollTop = node.scrollHeight")
        expect(page.get_by_role("gridcell", name="last")).to_be_in_viewport(ratio=0.99)
        go_to(page, "B1500000")
        expect_cursor(page, "B1500000", "")
        first = page.get_by_role("grid").get_by_role("rowheader").first
        top = int(first.inner_text())
        grid.hover()
        page.mouse.wheel(0, 72)
        expect(first).to_have_text(str(top + 3))


def test_the_difference_in_long_cjk_text_is_visible(browser, folder):
    text = "東京都千代田区丸の内一丁目にある本社の住所" * 12
    (folder / "cjk.csv").write_text(f"id,住所\n1,{text}旧館{text}\n2,大阪\n", encoding="utf-8")
    with console_page(browser) as page:
        upload(page, "cjk.csv")
        run(page, rewrite_csv("cjk.csv", "rows[1][1] = rows[1][1].replace('旧', '新')"))
        expect_review(page, "1 cell changed")
        marks = page.locator("[role=gridcell] mark")
        expect(marks).to_have_text(["旧", "新"])
        for mark in marks.all():
            expect(mark).to_be_in_viewport(ratio=0.99)
        expect(page.locator(".cell-details mark").first).to_be_in_viewport()
        save_screenshot(page, "cjk")


def test_many_format_changes_leave_the_summary_and_the_grid_in_view(browser, folder):
    save_workbook("wide.xlsx", Data=[[f"h{column}" for column in range(60)], *[[row] * 60 for row in range(1, 9)]])
    code = """import openpyxl
book = openpyxl.load_workbook('wide.xlsx')
for row in book.active.iter_rows():
    for cell in row:
        cell.font = openpyxl.styles.Font(bold=True)
book.active['BH9'] = 100
book.save('wide.xlsx')"""
    with console_page(browser) as page:
        upload(page, "wide.xlsx")
        run(page, code)
        expect_review(page, "1 cell changed, 540 formats changed")
        expect(total(page, 'Sum of "h59"')).to_have_text(["36", "128"])
        formats = page.get_by_text("60 groups of format changes")
        edit = page.get_by_role("button", name='column BH "h59", 1 cell')
        for part in [page.locator(".verdict"), page.locator(".totals"), edit, formats, page.get_by_role("grid")]:
            expect(part).to_be_in_viewport(ratio=0.99)
        formats.click()
        page.get_by_role("button", name='column C "h2"').click()
        expect_cursor(page, "C1", "h2")
        expect(page.locator(".cell-details")).to_contain_text("bold")
        assert page.get_by_role("grid").bounding_box()["height"] > 250
        save_screenshot(page, "formats")


def test_added_and_removed_columns_sheets_and_lines_have_their_places(browser, folder, sales):
    (folder / "notes.txt").write_text("one\ntwo\nthree\n")
    code = """import openpyxl
book = openpyxl.load_workbook('sales.xlsx')
book['Data'].delete_cols(1)
for row, text in enumerate(['note', 'w', 'x', 'y', 'z'], 1):
    book['Data'].cell(row, 5).value = text
book.create_sheet('Extra').append(['fresh'])
del book['Totals']
book.save('sales.xlsx')
open('notes.txt', 'w').write('one\\n2\\nthree\\n')"""
    with console_page(browser) as page:
        upload(page, sales)
        upload(page, "notes.txt")
        run(page, code)
        expect_review(page, "1 column removed")
        page.get_by_role("tab", name="notes.txt").click()
        expect_review(page, "1 line removed, 1 line added")
        expect(panel(page).get_by_role("row")).to_have_text(["A", "1one", "\u22122two", "+22", "3three"])
        page.get_by_role("tab", name="sales.xlsx").click()
        groups = panel(page).locator(".changes")
        for group, address, text in [
            ('"item" removed', "A1", "item"),
            ('"Extra" added', "A1", "fresh"),
            ('"Totals" removed', "A1", "Total"),
            ('"note" added', "E1", "note"),
        ]:
            groups.get_by_role("button", name=group).click()
            expect_cursor(page, address, text)
        save_screenshot(page, "columns")
        groups.get_by_role("checkbox", name='"item" removed').uncheck()
        expect(panel(page).locator(".verdict")).to_contain_text("Merged without")
        groups.get_by_role("button", name='"Extra" added').click()
        groups.get_by_role("button", name='"note" added').click()
        expect_cursor(page, "F1", "note")
