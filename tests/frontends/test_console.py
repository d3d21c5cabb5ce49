"""`anvil console`, driven through Chromium."""

import contextlib
import http.client
import json
import os
import shutil
import subprocess
import urllib.parse

import openpyxl
import pytest
from conftest import ANVIL, CLEAN_CODE, CLEANED_ORDERS, ORDERS, anvil, code_reply
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@contextlib.contextmanager
def console():
    """Starts `anvil console` and yields its link, whose fragment is the access token."""
    with subprocess.Popen([ANVIL, "console", "--timeout", "120"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


@contextlib.contextmanager
def console_page(browser, **options):
    """Yields the console's page. Afterwards, asserts that it had no script error, dialog or request to another site."""
    with console() as link, browser.new_page(viewport={"width": 1440, "height": 900}, **options) as page:
        requests = []
        errors = []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: errors.append(dialog.message) or dialog.dismiss())
        page.goto(link)
        expect(page.locator("#rung")).to_contain_text(json.loads(anvil("status", "--json").stdout)["isolation"])
        yield page
        assert not errors and all(url.startswith((link.partition("#")[0], "data:", "blob:")) for url in requests)


def save_screenshot(page, name):
    if directory := os.environ.get("ANVIL_SCREENSHOTS"):
        page.screenshot(path=f"{directory}/{name}.png", full_page=True)


def upload(page, file):
    page.locator("#picker").set_input_files(file)
    expect(page.locator("#files")).to_contain_text(file)


def run(page, code):
    expect(page.locator("#stop")).to_be_hidden()
    page.locator("#code").fill(code)
    page.locator("#code").press("Control+Enter")


def test_a_file_is_uploaded_changed_reviewed_and_only_then_downloaded(browser, folder):
    with console_page(browser) as page:
        expect(page.locator("#ask")).to_be_disabled()
        expect(page.locator("#model")).to_contain_text("ANVIL_MODEL")
        upload(page, "orders.csv")
        run(page, "x = 1\nimport socket")
        expect(page.locator(".mark")).to_have_attribute("data-line", "2")
        page.get_by_label("network").check()
        run(page, CLEAN_CODE)
        expect(page.locator(".review .verdict")).to_have_text("1 row removed")
        expect(page.locator("#card")).to_contain_text("network refused")
        expect(page.locator("#artifacts")).to_contain_text("Haifa")
        expect(page.get_by_role("button", name="Download")).to_be_disabled()
        page.get_by_label("I have reviewed").press("Space")
        page.keyboard.press("Tab")
        with page.expect_download() as download:
            page.keyboard.press("Enter")
        assert (download.value.suggested_filename, download.value.path().read_text()) == ("orders.csv", CLEANED_ORDERS)
        page.reload()
        page.locator("#runs button").first.click()
        expect(page.locator(".review del")).to_have_text("(empty row)")
        expect(page.locator("#code")).to_have_value(CLEAN_CODE)
    assert (folder / "orders.csv").read_text() == ORDERS


def test_each_escape_is_stopped_by_each_layer_in_turn(browser, folder):
    with console_page(browser, color_scheme="dark") as page:
        for layer in ["precheck", "hook", "kernel"]:
            for escape in ["Read a secret", "Write outside", "Open a socket", "Start a process"]:
                page.get_by_role("button", name=escape).click()
                expect(page.locator("#trace .verdict")).to_have_text(f"Stopped by the {layer}. The decoy is untouched.")
                expect(page.locator("#denials")).to_contain_text(layer)
            if layer != "kernel":
                page.get_by_role("switch", name=layer).uncheck()
        save_screenshot(page, "escape")


def test_output_is_live_and_a_run_can_be_stopped(browser, folder):
    with console_page(browser) as page:
        run(page, "import time\nprint('begun', flush=True)\ntime.sleep(600)")
        expect(page.locator("#trace")).to_contain_text("begun")
        page.locator("#stop").click()
        expect(page.locator("#outcome")).to_have_text("stopped")
        while "cancelled" not in (runs := anvil("runs").stdout):
            assert "timeout" not in runs


TIDY_CODE = """import matplotlib.pyplot as plt
import pandas as pd

orders = pd.read_excel("orders.xlsx", engine="openpyxl")
orders["city"] = orders["city"].str.strip()
orders = orders[orders["city"] != ""]
orders.to_excel(
    "orders.xlsx", sheet_name="Orders", index=False
)

totals = orders.groupby("region")["total"].sum()
totals.plot.bar(figsize=(5, 3), rot=0, title="Total")
plt.savefig("by_region.png", bbox_inches="tight")
print(len(orders), "orders kept")"""


def test_a_request_gives_a_chart_and_a_merged_workbook(browser, model):
    book = openpyxl.Workbook()
    book.active.title = "Orders"
    for row in [
        ["order", "city", "region", "postcode", "total"],
        [1041, "Oslo ", "North", "0150", 1200],
        [1042, "Bergen", "West", 5003, 860],
        [1043, " ", "East", 2317, 4100],
        [1044, "  Tromsø", "North", 9008, 430],
        [1045, "Stavanger", "South", 4006, 975],
    ]:
        book.active.append(row)
    book.save("orders.xlsx")
    model.replies.append(code_reply(TIDY_CODE))
    with console_page(browser) as page:
        upload(page, "orders.xlsx")
        page.locator("#request").fill("Tidy the city names, drop the empty rows, and chart the totals")
        page.locator("#ask").click()
        expect(page.locator(".review")).to_contain_text("2 cells changed, 1 row removed")
        expect(page.locator("#trace")).to_contain_text('orders.xlsx: cells A1:E6 of "Orders"')
        expect(page.locator(".review")).to_contain_text('Orders!D2 stays "0150"')
        expect(page.locator(".review [role=row]", has_text="Tromsø")).to_contain_text("9008")
        expect(page.get_by_alt_text("by_region.png")).not_to_have_js_property("naturalWidth", 0)
        expect(page.locator("#artifacts .grid")).to_contain_text("Bergen")
        expect(page.locator(".stages")).not_to_contain_text("diff")
        save_screenshot(page, "console")
        page.get_by_label("I have reviewed").check()
        with page.expect_download() as download:
            page.get_by_role("button", name="Download orders.xlsx").click()
        download.value.save_as("downloaded.xlsx")
    first_row = [cell.value for cell in openpyxl.load_workbook("downloaded.xlsx").active[2]]
    assert first_row == [1041, "Oslo", "North", "0150", 1200]


def test_warnings_come_before_the_changes(browser, folder):
    with console_page(browser) as page:
        (folder / "t.csv").write_text("zip,qty\n007,1\n008,2\n")
        upload(page, "t.csv")
        run(page, "open('t_new.csv', 'w').write('zip,qty\\n7,1\\n8,2\\n')")
        expect(page.locator(".review > :nth-child(2)")).to_contain_text("leading zeros lost")


def test_a_diff_of_100_000_rows_scrolls_to_its_end_and_renders_few_rows(browser, folder):
    (folder / "big.csv").write_text("id,price\n" + "".join(f"item {row},{row}\n" for row in range(100_000)))
    with console_page(browser) as page:
        upload(page, "big.csv")
        run(
            page,
            "head, *rows = open('big.csv').read().splitlines()\n"
            "print(head, *[r + '.5' for r in rows], sep='\\n', file=open('big.csv', 'w'))",
        )
        expect(page.locator(".review .verdict")).to_contain_text("100,000 cells changed")
        page.locator(".review .grid").press("End")
        expect(page.locator(".review [role=row]").last).to_have_text("100001item 9999999999 → 99999.5")
        assert page.locator(".review [role=row]").count() < 100


def test_markup_from_files_and_jails_is_shown_as_text(browser, folder):
    markup = "<img src=x onerror=alert(1)>"
    with console_page(browser) as page:
        upload(page, "orders.csv")
        code = f"""
markup = {markup!r}
print(markup)
text = open('orders.csv').read().replace('Oslo', markup).replace('Haifa', 'חיפה')
open('orders.csv', 'w').write(text)
open(markup + '.html', 'w').write(markup)
open('a.svg', 'w').write('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="alert(2)"/>')"""
        run(page, code)
        for place in ["#trace", "#artifacts", "#card", ".review"]:
            expect(page.locator(place)).to_contain_text(markup)
        expect(page.locator("img")).to_have_js_property("naturalWidth", 9)
        changed = page.locator(".review [role=cell]", has_text="חיפה")
        assert changed.locator("del").bounding_box()["x"] < changed.locator("ins").bounding_box()["x"]
        expect(changed.locator("ins bdi")).to_have_css("direction", "rtl")


def test_the_api_checks_token_host_and_origin_and_serves_files_as_attachments(folder):
    (folder / "page.py").write_text("open('page.html', 'w').write('<script>')")
    anvil("run", "page.py")
    with console() as link:
        parts = urllib.parse.urlsplit(link)

        def fetch(path, method="GET", **headers):
            with contextlib.closing(http.client.HTTPConnection(parts.netloc)) as connection:
                connection.request(method, path, headers=headers)
                response = connection.getresponse()
                return response.status, response.headers, response.read()

        token = {"X-Anvil-Token": parts.fragment}
        file = "/api/runs/last/files/0"
        status, headers, body = fetch(file, **token)
        assert (status, body, headers["Content-Disposition"]) == (200, b"<script>", "attachment")
        assert headers["Content-Security-Policy"].startswith("sandbox")
        assert parts.fragment.encode() not in fetch("/")[2]
        for path, method in [(file, "GET"), ("/api/status", "GET"), ("/api/runs", "GET"), ("/api/jobs", "POST")]:
            assert fetch(path, method, Cookie=f"X-Anvil-Token={parts.fragment}")[0] == 401
            assert fetch(path, method, **{"X-Anvil-Token": parts.fragment[::-1]})[0] == 401
            assert fetch(path, method, Host=f"rebound.invalid:{parts.port}", **token)[0] == 403
            for origin in ["null", "http://127.0.0.1:1", "http://other.invalid"]:
                assert fetch(path, method, Origin=origin, **token)[0] == 403
