"""The console's conversation, with a scripted model."""

import json

import openpyxl
import pytest
from conftest import CLEAN_CODE, DONE, ORDERS, anvil, code_reply, text_reply
from console_page import (
    ask,
    chromium,
    column_texts,
    console_page,
    download_reviewed,
    expect_cursor,
    expect_review,
    open_tab,
    panel,
    run,
    save_screenshot,
    save_workbook,
    upload,
)
from playwright.sync_api import expect

SORT_CODE = """head, *rows = open('orders.csv').readlines()
open('orders.csv', 'w').writelines([head, *sorted(rows, key=lambda row: row.split(',')[1])])"""
SORTED_ORDERS = "id,city,total\n2,Haifa,20\n3,Lima,30\n1,Oslo,10\n"
TIDY_CODE = """import openpyxl

book = openpyxl.load_workbook("orders.xlsx")
sheet = book["Orders"]
for row in sheet.iter_rows(min_row=2):
    row[1].value = row[1].value.strip()
sheet.delete_rows(4)
book.save("orders.xlsx")"""
RAISE_CODE = """for row in sheet.iter_rows(min_row=2):
    if row[2].value == "North":
        row[4].value = round(row[4].value * 1.1, 2)
book.save("orders.xlsx")"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def expect_endings(page, *endings):
    expect(page.locator(".outcome .badge")).to_have_text(list(endings))
    expect(page.locator("#stop")).to_be_hidden()


def test_a_follow_up_builds_on_the_result_and_any_turn_can_be_taken_back(browser, model, folder):
    model.replies += [code_reply(CLEAN_CODE), DONE, code_reply(SORT_CODE), text_reply("DONE: Sorted by city.")]
    with console_page(browser) as page:
        for part in ["request", "values, formulas, tables and names", "prints", "review's summary", model.url]:
            expect(page.locator("#model")).to_contain_text(part)
        upload(page, "orders.csv")
        assert not model.requests
        ask(page, "Remove the empty rows")
        expect_endings(page, "Changed")
        ask(page, "Now also sort it")
        expect_endings(page, "Changed", "Changed")
        expect_review(page, "1 row removed, 1 row moved")
        assert download_reviewed(page, folder / "sorted.csv").read_text() == SORTED_ORDERS

        with page.expect_download() as download:
            open_tab(page, "Script").get_by_role("button", name="Download").click()
        expect(panel(page)).to_contain_text("sorted(rows")
        save_screenshot(page, "script")
        download.value.save_as("script.py")

        page.locator("#request").fill("my draft")
        page.get_by_role("button", name="Take back").last.click()
        expect_endings(page, "Changed")
        expect(page.locator("#request")).to_have_value("Now also sort it\nmy draft")
        expect(panel(page).locator(".verdict h2")).to_have_text("1 row removed")
        model.replies += [code_reply("open('orders.csv', 'a').write('4,Rome,40\\n')"), DONE]
        ask(page, "Add Rome")
        expect_review(page, "1 row removed, 1 row added")
        expect(column_texts(page, 2)).to_have_text(["city", "Oslo", "", "Haifa", "Lima", "Rome"])

        page.get_by_role("button", name="Take back").first.click()
        expect(page.locator("#thread")).to_be_empty()
        expect(page.locator("#files bdi")).to_have_text(["orders.csv"])
        expect(column_texts(page, 2)).to_have_text(["city", "Oslo", "", "Haifa", "Lima"])
        page.locator("#history-tab").click()
        expect(page.locator("#runs .title")).to_have_text(["Add Rome", "Now also sort it", "Remove the empty rows"])
        expect(page.locator("#runs .badge")).to_have_text(["not accepted", "downloaded", "not accepted"])
    assert anvil("run", "script.py", "orders.csv", "--out", "again").returncode == 0
    assert (folder / "again/orders.csv").read_text() == SORTED_ORDERS
    assert (folder / "orders.csv").read_text() == ORDERS


def test_a_run_from_another_console_is_reopened_ready_for_a_follow_up(browser, model, folder):
    with console_page(browser) as page:
        upload(page, "orders.csv")
        run(page, CLEAN_CODE)
        expect_review(page, "1 row removed")
    (folder / "extra.csv").write_text("4,Rome,40\n")
    model.replies += [code_reply(f"open('orders.csv', 'a').write(open('extra.csv').read())\n{SORT_CODE}"), DONE]
    with console_page(browser) as page:
        page.locator("#history-tab").click()
        page.locator("#runs button").click()
        expect(page.locator("#request")).to_be_focused()
        upload(page, "extra.csv")
        ask(page, "Add the extra order, and sort")
        expect_review(page, "moved")
        expected = SORTED_ORDERS + "4,Rome,40\n"
        assert download_reviewed(page, folder / "new.csv").read_text() == expected


def test_the_models_question_and_explanation_are_shown_and_can_be_answered(browser, model):
    markup = "<img src=x onerror=alert(1)>"
    model.replies += [text_reply("QUESTION: By city, or by total?"), text_reply(f"NO CHANGE: It is in order. {markup}")]
    with console_page(browser) as page:
        upload(page, "orders.csv")
        ask(page, "Sort it")
        expect_endings(page, "Question")
        expect(page.locator(".reply")).to_have_text("By city, or by total?")
        expect(page.locator("#request")).to_have_attribute("placeholder", "Type your answer")
        expect(panel(page).get_by_role("grid")).to_contain_text("Haifa")
        save_screenshot(page, "question")
        ask(page, "By total")
        expect_endings(page, "Question", "Nothing changed")
        expect(page.locator(".reply").last).to_have_text(f"It is in order. {markup}")
        model.replies += [code_reply("open('answer.txt', 'w').write('The total is 60.')"), DONE]
        ask(page, "What is the total?")
        expect(page.locator(".answer")).to_have_text("The total is 60.")
    sent = json.dumps(model.requests[1]["messages"])
    assert all(text in sent for text in ["Sort it", "By city, or by total?", "By total"])


def test_a_job_that_fails_after_a_good_step_shows_its_own_outcome_and_totals(browser, model):
    steps = ["open('first.txt', 'w').write('1')", CLEAN_CODE, "x = 1\nimport socket", "print('last step')"]
    model.replies += [*map(code_reply, steps), (400, {}, {"error": {"message": "the endpoint broke"}})]
    with console_page(browser) as page:
        upload(page, "orders.csv")
        ask(page, "Remove the empty rows")
        expect_endings(page, "Failed")
        expect(page.locator("#thread")).to_contain_text("the endpoint broke")
        expect(page.locator(".step .state")).to_have_text(["blocked, undone"])
        expect(page.locator(".step .mark")).to_have_attribute("data-line", "2")
        expect(panel(page).locator(".verdict")).to_contain_text("Unfinished")
        save_screenshot(page, "failed")
        card = open_tab(page, "Blast radius")
        for label, text in [("Outcome", "error"), ("Wrote", "first.txt, orders.csv"), ("Denials", "1")]:
            expect(card.locator(f"dt:text-is('{label}') + dd")).to_have_text(text)


def test_a_step_that_prints_10_000_lines_is_folded(browser, model):
    model.replies += [code_reply("for n in range(10_000): print('line', n)"), code_reply(CLEAN_CODE), DONE]
    with console_page(browser) as page:
        upload(page, "orders.csv")
        ask(page, "Remove the empty rows")
        expect_endings(page, "Changed")
        for part in [".request", ".step >> nth=0", ".step >> nth=1", ".reply"]:
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
        expect(page.locator(".printed")).to_be_hidden()
        page.locator("summary", has_text="Output").click()
        expect(page.locator(".printed")).to_contain_text("line 9999")
        expect(page.locator(".step").last).to_be_in_viewport()


def test_a_request_comes_back_after_an_error_a_stop_or_a_reload(browser, model):
    model.replies += [(401, {}, {"error": {"message": "wrong key"}}), None, None, code_reply(CLEAN_CODE), DONE]
    with console_page(browser) as page:
        upload(page, "orders.csv")
        ask(page, "Remove the empty rows")
        expect_endings(page, "Failed")
        expect(page.locator("#thread")).to_contain_text("wrong key")
        for count, interrupt in [(2, page.locator("#stop").click), (3, page.reload)]:
            expect(page.locator("#request")).to_have_value("Remove the empty rows")
            page.locator("#send").click()
            expect(page.locator("#request")).to_have_value("")
            while len(model.requests) < count:
                page.wait_for_timeout(50)
            interrupt()
        expect(page.locator("#request")).to_have_value("Remove the empty rows")
        upload(page, "orders.csv")
        page.locator("#send").click()
        expect_review(page, "1 row removed")


def test_requests_give_a_merged_workbook_and_a_chart(browser, model, folder):
    cities = ["Oslo ", "Bergen", " ", "  Tromsø", "Stavanger", "Bodø", "Hamar", "Molde", "Alta", "Skien", "Ålesund"]
    regions = ["North", "West", "East", "North", "South", "North", "East", "West", "North", "South", "West"]
    rows = [
        [f"A-{1041 + index}", city, region, index % 4 + 2, 120 + 35 * index, f"=D{index + 2}*E{index + 2}"]
        for index, (city, region) in enumerate(zip(cities, regions, strict=True))
    ]
    header = ["order", "city", "region", "qty", "price", "amount"]
    save_workbook("orders.xlsx", Orders=[header, *rows], Summary=[["Revenue", "=SUM(Orders!F2:F12)"]])
    model.replies += [
        text_reply(f"Some names have stray spaces, and one order has no city.\n```python\n{TIDY_CODE}\n```"),
        text_reply("DONE: I trimmed two city names, and removed order A-1043, which had no city."),
        text_reply(f"```python\n{RAISE_CODE}\n```"),
        text_reply("DONE: The four northern prices are now 10% higher."),
        code_reply("import matplotlib.pyplot as plt\nplt.bar(['a', 'b'], [1, 2])\nplt.savefig('chart.png')"),
        DONE,
    ]
    with console_page(browser) as page:
        upload(page, "orders.xlsx")
        ask(page, "Tidy the city names, and drop orders without a city")
        expect_review(page, "2 cells changed, 1 row removed")
        expect(page.locator("#thread")).to_contain_text("Some names have stray spaces")
        expect(page.locator("#thread")).to_contain_text("orders.xlsx: cells A1:F")
        # This step uses the variables of the first request.
        ask(page, "Now raise the prices in the North by 10%")
        expect_review(page, "6 cells changed, 1 row removed")
        page.get_by_label("Go to cell").fill("F4")
        page.keyboard.press("Enter")
        expect_cursor(page, "F4", "1125 → 1237.5")
        save_screenshot(page, "console")
        ask(page, "Draw a chart")
        expect(page.get_by_alt_text("chart.png")).not_to_have_js_property("naturalWidth", 0)
        expect_review(page, "6 cells changed, 1 row removed")
        save_screenshot(page, "chart")
        book = openpyxl.load_workbook(download_reviewed(page, folder / "new.xlsx"))
    assert [cell.value for cell in book["Orders"][4]] == ["A-1044", "Tromsø", "North", 5, 247.5, "=D4*E4"]
