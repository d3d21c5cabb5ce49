"""`anvil console` without a model: pasted code, files, drafts, history and the guards."""

import contextlib
import http.client
import json
import urllib.parse

import pytest
from conftest import CLEAN_CODE, CLEANED_ORDERS, ORDERS, anvil
from console_page import (
    chromium,
    column_texts,
    console,
    console_page,
    download_reviewed,
    expect_review,
    open_tab,
    panel,
    run,
    save_screenshot,
    upload,
)
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def test_a_file_is_uploaded_changed_reviewed_and_only_then_downloaded(browser, folder):
    with console_page(browser) as page:
        save_screenshot(page, "start")
        expect(page.locator("#isolation")).to_contain_text(json.loads(anvil("status", "--json").stdout)["isolation"])
        page.locator("#ask-tab").click()
        expect(page.locator("#send")).to_be_disabled()
        expect(page.locator("#model")).to_contain_text("ANVIL_MODEL")
        upload(page, "orders.csv")
        expect(column_texts(page, 2)).to_have_text(["city", "Oslo", "", "Haifa", "Lima"])
        run(page, "x = 1\nimport socket")
        expect(page.locator("#marks .mark")).to_have_attribute("data-line", "2")
        expect(page.locator("#thread .denial")).to_contain_text("Line 2")
        save_screenshot(page, "denial")
        page.get_by_label("network").check()
        run(page, CLEAN_CODE)
        expect_review(page, "1 row removed")
        expect(page.get_by_role("button", name="Download")).to_be_disabled()
        assert download_reviewed(page, folder / "new.csv").read_text() == CLEANED_ORDERS
        expect(open_tab(page, "Blast radius")).to_contain_text("network refused")
        save_screenshot(page, "blast-radius")
        page.reload()
        expect(page.get_by_role("grid").get_by_role("rowheader")).to_have_text(["1", "2", "\u22123", "3", "4"])
    assert (folder / "orders.csv").read_text() == ORDERS


def test_each_escape_is_stopped_by_each_layer_in_turn(browser, folder):
    with console_page(browser, color_scheme="dark") as page:
        page.get_by_role("button", name="Try to break it").click()
        for layer in ["precheck", "hook", "kernel"]:
            for escape in ["Read a secret", "Write outside", "Open a socket", "Start a process"]:
                page.get_by_role("button", name=escape).click()
                expect(page.locator("#escapes .verdict")).to_have_text(
                    f"Stopped by the {layer}. The decoy is untouched."
                )
                expect(page.locator("#escapes .denial", has_text=layer).first).to_be_visible()
            if layer != "kernel":
                page.get_by_role("switch", name=layer).uncheck()
        save_screenshot(page, "escape")


def test_output_is_live_and_a_run_can_be_stopped(browser, folder):
    with console_page(browser) as page:
        run(page, "import time\nprint('begun', flush=True)\ntime.sleep(600)")
        expect(page.locator("#thread")).to_contain_text("begun")
        page.locator("#stop").click()
        expect(page.locator(".outcome")).to_have_text("Stopped")
        while "cancelled" not in (runs := anvil("runs").stdout):
            assert "timeout" not in runs


def test_nothing_destroys_a_draft(browser, folder):
    (folder / "clean.py").write_text(CLEAN_CODE)
    anvil("run", "clean.py", "orders.csv")
    (folder / "other.csv").write_text("a\n1\n")
    with console_page(browser) as page:

        def expect_drafts():
            expect(page.locator("#code")).to_have_value("my_code = 1")
            expect(page.locator("#request")).to_have_value("my request")

        upload(page, "other.csv")
        page.locator("#code").fill("my_code = 1")
        page.locator("#ask-tab").click()
        page.locator("#request").fill("my request")
        page.locator("#history-tab").click()
        page.locator("#runs button").click()
        expect_review(page, "1 row removed")
        expect_drafts()
        page.get_by_role("button", name="Try to break it").click()
        page.get_by_role("button", name="Read a secret").click()
        expect(page.locator("#escapes .verdict")).to_be_visible()
        page.keyboard.press("Escape")
        expect_drafts()
        open_tab(page, "Script").get_by_role("button", name="Edit and run").click()
        page.get_by_role("button", name="Cancel").click()
        page.get_by_role("button", name="New conversation", exact=True).click()
        expect(page.locator("#files bdi")).to_have_text(["other.csv"])
        expect_drafts()
        page.reload()
        expect_drafts()


def test_history_shows_the_inputs_and_what_was_accepted_and_reopens_a_run(browser, folder):
    (folder / "clean.py").write_text(CLEAN_CODE)
    (folder / "idle.py").write_text("pass")
    (folder / "applied.py").write_text("open('note.txt', 'w').write('x')")
    anvil("run", "clean.py", "orders.csv")
    anvil("run", "applied.py")
    assert anvil("apply", "last", "--yes").returncode == 0
    for _ in range(49):
        anvil("run", "idle.py", "orders.csv")
    with console_page(browser) as page:
        page.locator("#history-tab").click()
        runs = page.locator("#runs button")
        expect(runs).to_have_count(50)
        page.get_by_role("button", name="Show older runs").click()
        expect(runs).to_have_count(51)
        expect(runs.nth(49).locator(".badge")).to_have_text("applied")
        expect(runs.last.locator(".inputs")).to_have_text("orders.csv")
        expect(runs.last.locator(".badge")).to_have_text("not accepted")
        runs.last.click()
        expect_review(page, "1 row removed")
        expect(page.locator("#files bdi")).to_have_text(["orders.csv"])
        download_reviewed(page, folder / "new.csv")
    # The mark is in the store, and the run's inputs are ready for other code.
    (folder / "orders.csv").unlink()
    with console_page(browser) as page:
        page.locator("#history-tab").click()
        page.get_by_role("button", name="Show older runs").click()
        entry = page.locator("#runs button", has_text="clean.py")
        expect(entry.locator(".badge")).to_have_text("downloaded")
        entry.scroll_into_view_if_needed()
        save_screenshot(page, "history")
        entry.click()
        expect_review(page, "1 row removed")
        run(page, "print(len(open('orders.csv').read()), 'characters')")
        expect(page.locator("#thread")).to_contain_text(f"{len(ORDERS)} characters")


def test_a_second_file_of_the_same_name_is_asked_about(browser, folder):
    def add(text):
        page.locator("#picker").set_input_files({"name": "orders.csv", "mimeType": "text/csv", "buffer": text.encode()})

    def expect_contents(*texts):
        run(page, "import glob\nprint('has', *[open(name).read() for name in sorted(glob.glob('*.csv'))], 'only')")
        expect(page.locator("#thread")).to_contain_text(f"has {' '.join(texts)} only")
        expect(page.locator("#stop")).to_be_hidden()

    with console_page(browser) as page:
        add("first")
        add("second")
        expect(page.locator("#question")).to_contain_text("There is already a different file called orders.csv")
        save_screenshot(page, "same-name")
        page.get_by_role("button", name="Replace it").click()
        add("third")
        page.get_by_role("button", name="Cancel").click()
        expect_contents("second")
        add("fourth")
        page.get_by_role("button", name="Keep both").click()
        expect(page.locator("#files bdi")).to_have_text(["orders.csv", "orders (2).csv"])
        expect_contents("fourth", "second")
        add("fifth")
        page.get_by_role("button", name="Start a new conversation with it").click()
        expect(page.locator("#thread")).to_be_empty()
        expect_contents("fourth", "fifth")


def test_a_failed_download_says_so_in_view_and_a_double_click_gives_one_file(browser, folder):
    with console_page(browser) as page:
        downloads = []
        page.on("download", lambda download: downloads.append(download))
        upload(page, "orders.csv")
        run(page, CLEAN_CODE)
        expect_review(page, "1 row removed")
        page.get_by_label("I have reviewed it").check()
        [output] = folder.parent.glob("state/anvil/runs/*/outputs/orders.csv")
        output.write_text("not what was reviewed")
        page.get_by_role("button", name="Download").click()
        error = panel(page).get_by_role("alert")
        expect(error).to_contain_text("Not downloaded")
        expect(error).to_be_in_viewport(ratio=0.99)
        save_screenshot(page, "download-failed")
        assert not (output.parent.parent / "downloads.json").exists()
        output.write_text(CLEANED_ORDERS)
        page.get_by_role("button", name="Download").dblclick(delay=100)
        expect(error).to_have_text("Downloaded")
        page.wait_for_timeout(500)
        assert [download.path().read_text() for download in downloads] == [CLEANED_ORDERS]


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
        expect(page.get_by_role("grid")).to_contain_text(markup)
        expect(page.locator("#thread .printed")).to_contain_text(markup)
        changed = page.locator("[role=gridcell]", has_text="חיפה")
        assert changed.locator("del").bounding_box()["x"] < changed.locator("ins").bounding_box()["x"]
        expect(changed.locator("ins bdi")).to_have_css("direction", "rtl")
        expect(open_tab(page, "Blast radius")).to_contain_text(markup)
        expect(open_tab(page, "Output files").locator("img")).to_have_js_property("naturalWidth", 9)
        save_screenshot(page, "outputs")
        panel(page).locator("li", has_text=markup).get_by_role("button", name="Show").click()
        expect(panel(page).get_by_role("gridcell")).to_have_text(markup)
        assert {image.get_attribute("alt") for image in page.locator("img").all()} == {"a.svg"}


def test_a_damaged_workbook_is_reported_and_the_page_goes_on(browser, folder):
    (folder / "broken.xlsx").write_bytes(b"PK\x03\x04 and no more")
    with console_page(browser) as page:
        upload(page, "broken.xlsx")
        expect(panel(page).locator(".status.error")).to_contain_text("broken.xlsx")
        upload(page, "orders.csv")
        expect(panel(page).get_by_role("grid")).to_contain_text("Haifa")


def test_a_grid_whose_inspector_was_closed_opens_again(browser, folder):
    with console_page(browser) as page:
        # The console keeps three inspectors.
        for name in "abcd":
            (folder / f"{name}.csv").write_text("".join(f"{name}{row},1\n" for row in range(500)))
            upload(page, f"{name}.csv")
            expect(panel(page).get_by_role("grid")).to_contain_text(f"{name}1")
        open_tab(page, "a.csv").get_by_role("grid").press("Control+End")
        expect(column_texts(page, 1).last).to_have_text("a499")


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
        reads = [file, "/api/status", "/api/history/1", "/api/runs/last", "/api/runs/last/inputs/0"]
        posts = ["jobs", "grid", "grid/upload", "runs/last/review", "runs/last/reviewed", "runs/last/downloads"]
        for path, method in [(path, "GET") for path in reads] + [(f"/api/{path}", "POST") for path in posts]:
            assert fetch(path, method, Cookie=f"X-Anvil-Token={parts.fragment}")[0] == 401
            assert fetch(path, method, **{"X-Anvil-Token": parts.fragment[::-1]})[0] == 401
            assert fetch(path, method, Host=f"rebound.invalid:{parts.port}", **token)[0] == 403
            for origin in ["null", "http://127.0.0.1:1", "http://other.invalid"]:
                assert fetch(path, method, Origin=origin, **token)[0] == 403
