"""Starts `anvil console`, and drives its page in Chromium."""

import contextlib
import os
import shutil
import subprocess

import openpyxl
from conftest import ANVIL
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=120_000)


@contextlib.contextmanager
def console():
    """Starts `anvil console` and yields its link, whose fragment is the access token."""
    with subprocess.Popen([ANVIL, "console", "--timeout", "120"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        path = shutil.which("chromium")
        yield playwright.chromium.launch(executable_path=path, ignore_default_args=["--hide-scrollbars"])


@contextlib.contextmanager
def console_page(browser, **options):
    """Yields the console's page. Afterwards, asserts that it had no script error, dialog or request to another site."""
    with console() as link, browser.new_page(viewport={"width": 1280, "height": 800}, **options) as page:
        page.set_default_timeout(120_000)
        requests = []
        errors = []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: errors.append(dialog.message) or dialog.dismiss())
        page.goto(link)
        expect(page.locator("#isolation")).to_be_visible()
        try:
            yield page
        except Exception:
            save_screenshot(page, "failure-" + os.environ["PYTEST_CURRENT_TEST"].split("::")[1][:60])
            raise
        finally:
            assert not errors
        assert all(url.startswith((link.partition("#")[0], "data:", "blob:")) for url in requests)
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280


def save_screenshot(page, name):
    if directory := os.environ.get("ANVIL_SCREENSHOTS"):
        page.screenshot(path=f"{directory}/{name}.png")


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)


def upload(page, file):
    page.locator("#picker").set_input_files(file)
    expect(page.locator("#files")).to_contain_text(file)


def send(page, tab, field, text):
    expect(page.locator("#stop")).to_be_hidden()
    page.locator(tab).click()
    page.locator(field).fill(text)
    page.locator(field).press("Control+Enter")


def run(page, code):
    send(page, "#code-tab", "#code", code)


def ask(page, request):
    send(page, "#ask-tab", "#request", request)


def panel(page):
    """The tab that is open on the workbook's side."""
    return page.locator(".panel:not([hidden])")


def open_tab(page, name):
    page.locator("#tabs").get_by_role("tab", name=name).click()
    return panel(page)


def expect_review(page, verdict):
    """Waits until the review and its grid have loaded."""
    expect(panel(page).locator(".verdict h2")).to_contain_text(verdict)
    expect(panel(page).get_by_label("I have reviewed it")).to_be_enabled()
    expect(panel(page).get_by_role("grid")).to_have_attribute("aria-busy", "false")


def expect_cursor(page, address, text):
    """Asserts which cell is selected, what it shows, and that all of it is in view."""
    expect(panel(page).locator(".cell-details b")).to_have_text(address)
    cursor = panel(page).locator("[role=gridcell][aria-selected=true]")
    expect(cursor).to_have_text(text)
    expect(cursor).to_be_in_viewport(ratio=0.99)
    return cursor


def column_texts(page, number):
    """The cells in view of the grid's column with this number, counting from 1."""
    return panel(page).locator(f"[role=gridcell][aria-colindex='{number + 1}']")


def download_reviewed(page, path):
    panel(page).get_by_label("I have reviewed it").check()
    with page.expect_download() as download:
        panel(page).get_by_role("button", name="Download").click()
    download.value.save_as(path)
    expect(panel(page).locator(".actions")).to_contain_text("Downloaded")
    return path
