"""Merging as a part of `anvil run` and `anvil apply`, and taking a part of a change."""

import json
import os
import pty
from pathlib import Path

from conftest import ANVIL, anvil, edit, group_id, groups, merge, rows, run, value, warnings
from workbooks import sales

CHANGES = """
    for row in range(2, 6): sheet.cell(row, 3).value *= 2
    sheet['A2'] = 'quill'; sheet.delete_rows(3); sheet.append(['nib', 1, 50, '=B5*C5'])
    book['Totals']['B9'] = '=SUM(Data!D2:D5)+0'; book.create_sheet('Notes')['A1'] = 'hello'
"""


def test_the_next_script_reads_numbers():
    sales()
    run("sales.xlsx", "sheet['B2'] = 10")
    assert "Totals!B9  48,200 → 56,200" in anvil("apply", "last", "--yes").stdout
    code = "import pandas; print(pandas.read_excel('sales.xlsx').amount.sum())"
    assert anvil("run", "-", "sales.xlsx", stdin=code).stdout == "56200\n"


def test_artifacts_and_as_written_have_the_scripts_own_bytes():
    sales()
    assert warnings(run("sales.xlsx", "sheet.delete_rows(3)", "--out", "out")) == []
    assert value("Totals!B9", "out/sales.xlsx") == "=SUM(Data!D2:D5)"
    assert "stale_formula" in anvil("apply", "last", "--yes", "--as-written").stdout
    assert Path("sales.xlsx").read_bytes() == Path("out/sales.xlsx").read_bytes()


def test_a_merged_file_that_is_lost_or_altered_is_made_again():
    sales()
    reviewed = run("sales.xlsx", "sheet['B2'] = 10")["new"]["sha256"]
    (stored,) = Path(os.environ["XDG_STATE_HOME"]).glob("anvil/runs/*/merged/*")
    good = stored.read_bytes()
    stored.write_bytes(b"altered")
    assert json.loads(anvil("show", "last", "--json").stdout)["diffs"][0]["new"]["sha256"] == reviewed == stored.name
    anvil("apply", "last", "--yes")
    assert Path("sales.xlsx").read_bytes() == good


def test_a_copy_under_a_new_name_is_merged_but_an_extract_is_not():
    sales()
    code = """import openpyxl, pandas
book = openpyxl.load_workbook('sales.xlsx'); book['Data']['B2'] = 10; book.save('sales_new.xlsx')
pandas.read_excel('sales.xlsx').head(3).to_excel('sales_top.xlsx', index=False)"""
    anvil("run", "-", "sales.xlsx", stdin=code)
    anvil("apply", "last", "--yes")
    assert value("Totals!B9", "sales_new.xlsx", data_only=True) == 56200 and value("Data!B2", "sales.xlsx") == 2
    assert value("Sheet1!D2", "sales_top.xlsx") == 2000


def test_each_group_can_be_taken_alone_or_left_out():
    sales()
    whole = edit("sales.xlsx", CHANGES)
    prices, name, removed, added = (group_id(whole, words) for words in ("multiplied", "item", "removed", "row added"))
    assert whole["sheets"][0]["rows"][0]["id"] == removed and prices in [
        edits.get("id") for edits in whole["sheets"][0]["edits"]
    ]
    for args, items, total in [
        (["--only", prices], ["pen", "ink", "pad", "cap"], 84400),
        (["--only", name, "--only", removed], ["quill", "pad", "cap"], 36200),
        (["--except", f"{prices},{removed}"], ["quill", "ink", "pad", "cap", "nib"], 48250),
        (["--except", added], ["quill", "pad", "cap"], 72400),
    ]:
        part = edit("sales.xlsx", CHANGES, *args)
        assert [row[0] for row in rows()[1:]] == items and value("Totals!B9", data_only=True) == total
        assert [row[3] for row in rows()[1:]] == [f"=B{row}*C{row}" for row in range(2, len(items) + 2)]
        assert groups(part) == groups(whole) and part["results"][0]["new"] == str(total)


def test_a_group_counts_added_rows_as_the_diff_does():
    sales()
    diff = edit("sales.xlsx", "sheet['A40'] = 'note'; sheet['A43'] = 'more'")
    assert diff["summary"]["rows_added"] == 2 and group_id(diff, ": 2 rows added")


def test_a_merged_csv_file_is_described_as_its_original_is():
    Path("old.csv").write_text("item,count\npen,1\nink,2\n")
    Path("new.csv").write_text("item,count\npen,1\nink,3\n")
    diff = merge("old.csv", "new.csv")
    assert diff["new"]["dialect"] == diff["old"]["dialect"]


def test_ids_are_unique_in_a_run_and_only_leaves_out_other_files():
    for name in "a.csv", "b.csv":
        Path(name).write_text("k,v\nx,1\ny,2\n")
    code = "for name in 'a.csv', 'b.csv', 'c.txt': open(name, 'w').write('k,v\\nx,1\\ny,3\\n')"
    assert '[2] column B "v", 1 cell' in anvil("run", "-", "a.csv", "b.csv", stdin=code).stderr
    assert "no group with the id '3'" in anvil("apply", "last", "--yes", "--only", "3", code=2).stderr
    anvil("apply", "last", "--yes", "--only", "2")
    assert [path.read_text()[-2] for path in sorted(Path().iterdir())] == ["2", "3"]


def test_another_choice_needs_an_undo_first():
    sales()
    name = group_id(run("sales.xlsx", CHANGES), "item")
    anvil("apply", "last", "--yes", "--only", name)
    assert "undo that first" in anvil("apply", "last", "--yes", code=1).stderr
    anvil("undo", "last")
    anvil("apply", "last", "--yes")
    assert value("Notes!A1", "sales.xlsx") == "hello"


def test_the_prompt_takes_a_choice_and_shows_it_before_it_asks_again():
    sales()
    name = group_id(run("sales.xlsx", CHANGES), "item")
    process, terminal = pty.fork()
    if not process:
        os.execv(ANVIL, [ANVIL, "apply", "last"])
    screens = []
    for answer in "only 99", f"only {name}", "y":
        screens.append(b"")
        while b"show [a]ll changes: " not in screens[-1]:
            screens[-1] += os.read(terminal, 4096)
        os.write(terminal, f"{answer}\n".encode())
    assert os.waitpid(process, 0)[1] == 0
    assert b"no group with the id" in screens[1] and b"Merged without" in screens[2]
    assert [row[:3] for row in rows("sales.xlsx")[1:3]] == [["quill", 2, 1000], ["ink", 5, 2400]]
