"""Conversations with `anvil ask`: on a terminal, and with `--continue`."""

import json
import os
import pty
import select
import subprocess
from pathlib import Path

import openpyxl
import pytest
from conftest import ANVIL, CLEAN_CODE, CLEANED_ORDERS, DONE, ORDERS, anvil, code_reply, text_reply

SORT_CODE = (
    "head, *rest = open('orders.csv').readlines()\n"
    "open('orders.csv', 'w').writelines([head, *sorted(rest, key=lambda row: row.split(',')[1])])"
)
SORTED_ORDERS = "id,city,total\n2,Haifa,20\n3,Lima,30\n1,Oslo,10\n"
APPROVAL = "or show [a]ll changes: "
NEXT = "(or Enter to stop): "


def replace_code(old, new):
    return f"text = open('orders.csv').read()\nopen('orders.csv', 'w').write(text.replace({old!r}, {new!r}))"


class Terminal:
    def __init__(self, *args):
        self.descriptor, other_end = pty.openpty()
        self.process = subprocess.Popen([ANVIL, "ask", *args], stdin=other_end, stdout=other_end, stderr=other_end)
        os.close(other_end)

    def answer(self, prompt, line):
        """Waits for the prompt and types the line. Returns what was shown since the last answer."""
        shown = b""
        while not shown.endswith(prompt.encode()):
            assert select.select([self.descriptor], [], [], 120)[0], shown.decode()
            shown += os.read(self.descriptor, 65536)
        os.write(self.descriptor, f"{line}\n".encode())
        return shown.decode()

    def exit_code(self):
        return self.process.wait(120)


@pytest.fixture
def start(model):
    started = []

    def start(replies, *args):
        model.replies[:] = replies
        started.append(Terminal(*args or ["remove the empty rows", "orders.csv"]))
        return started[0]

    yield start
    for terminal in started:
        terminal.process.kill()
        os.close(terminal.descriptor)


def ask(model, replies, *args):
    model.replies[:] = replies
    ran = anvil("ask", *args, "--json")
    return {**json.loads(ran.stdout), "status": ran.returncode}


def first_user_message(model, request_index):
    return model.requests[request_index]["messages"][1]["content"]


def test_a_follow_up_builds_on_the_result_and_its_diff_is_against_the_original(start, model, folder):
    terminal = start([code_reply(CLEAN_CODE), DONE, code_reply(f"assert len(rows) == 4\n{SORT_CODE}"), DONE])
    terminal.answer(APPROVAL, "Now also sort it")
    shown = terminal.answer(APPROVAL, "y")
    assert "1 row removed" in shown and "1 row moved" in shown
    assert terminal.exit_code() == 0 and (folder / "orders.csv").read_text() == SORTED_ORDERS
    message = first_user_message(model, 2)
    assert (
        '"remove the empty rows"' in message and '[3,["2","Haifa"' in message and message.endswith("Now also sort it")
    )
    assert anvil("undo", "last").returncode == 0 and (folder / "orders.csv").read_text() == ORDERS


def test_any_turn_can_be_taken_back(start, folder):
    edits = [CLEAN_CODE, replace_code("Oslo", "Turin"), SORT_CODE, replace_code("Lima", "Cusco")]
    replies = [reply for code in edits for reply in (code_reply(code), DONE)]
    terminal = start(replies)
    terminal.answer(APPROVAL, "only the Oslo row: make it Turin")
    terminal.answer(APPROVAL, "a sorted list, please")
    terminal.answer(APPROVAL, "back 7")
    assert "no turn 7" in terminal.answer(APPROVAL, "back 2")
    shown = terminal.answer(APPROVAL, "Lima is Cusco")
    assert "taken back: a sorted list, please" in shown and "Turin" not in shown.rpartition("taken back")[2]
    terminal.answer(APPROVAL, "yes")
    assert terminal.exit_code() == 0
    assert (folder / "orders.csv").read_text() == CLEANED_ORDERS.replace("Lima", "Cusco")


def test_taking_back_the_first_turn_starts_from_the_original(start, folder):
    terminal = start([code_reply(CLEAN_CODE), DONE, code_reply(replace_code("Oslo", "Turin")), DONE])
    terminal.answer(APPROVAL, "back")
    terminal.answer(NEXT, "Oslo is Turin")
    terminal.answer(APPROVAL, "y")
    assert terminal.exit_code() == 0 and (folder / "orders.csv").read_text() == ORDERS.replace("Oslo", "Turin")


def test_a_yes_answers_the_models_question_and_approves_nothing(start, model, folder):
    question = text_reply("QUESTION: Shall I sort them too?")
    terminal = start([code_reply(CLEAN_CODE), question, code_reply(SORT_CODE), DONE])
    assert "The model asks:\r\nShall I sort them too?" in terminal.answer(f"Your answer {NEXT}", "yes")
    terminal.answer(APPROVAL, "n")
    assert "Shall I sort them too?" in first_user_message(model, 2)
    assert terminal.exit_code() == 0 and (folder / "orders.csv").read_text() == ORDERS


def test_a_follow_up_that_the_endpoint_refuses_loses_nothing(start, folder):
    terminal = start([code_reply(CLEAN_CODE), DONE, (401, {}, {"error": "no"})])
    terminal.answer(APPROVAL, "sort it")
    assert "the last result stands" in terminal.answer(APPROVAL, "y")
    assert terminal.exit_code() == 0 and (folder / "orders.csv").read_text() == CLEANED_ORDERS


def test_a_question_is_answered_with_continue(model, folder):
    asked = ask(model, [text_reply("Do rows of commas count?")], "remove the empty rows", "orders.csv")
    assert (asked["status"], asked["ending"], asked["reply"]) == (1, "question", "Do rows of commas count?")
    assert ask(model, [code_reply(CLEAN_CODE), DONE], "they do", "--continue", asked["run_id"])["status"] == 0
    assert anvil("apply", "last", "--yes").returncode == 0
    assert (folder / "orders.csv").read_text() == CLEANED_ORDERS
    assert "Requests:\n  remove the empty rows\n  they do\n" in anvil("show", "last").stdout
    assert "has been applied" in ask(model, [], "sort it", "--continue", "last")["error"]


def test_a_follow_up_never_runs_under_another_profile(model):
    ask(model, [text_reply("Which rows?")], "remove some rows", "orders.csv", "--profile", "strict")
    result = ask(model, [], "the empty ones", "--continue", "last")
    assert result["status"] == 2 and "--profile strict" in result["error"]


def test_a_follow_up_that_changes_nothing_more_is_no_success(model):
    ask(model, [code_reply(CLEAN_CODE), DONE], "remove the empty rows", "orders.csv")
    result = ask(model, [code_reply(CLEAN_CODE), DONE, DONE], "sort it", "--continue", "last")
    assert (result["status"], result["ending"]) == (1, "failed")
    assert "unfinished" not in result["artifacts"][0]


def test_the_files_of_a_failed_turn_stay_unfinished_until_a_turn_finishes_them(model):
    def is_unfinished(replies, *args):
        return "unfinished" in ask(model, replies, "clean and sort it", *args)["artifacts"][0]

    assert is_unfinished([code_reply(CLEAN_CODE), text_reply("CANNOT: By what?")], "orders.csv")
    assert is_unfinished([text_reply("QUESTION: By city?")], "--continue", "last")
    assert not is_unfinished([code_reply(SORT_CODE), DONE], "--continue", "last")


def test_a_follow_up_has_the_files_that_were_shown_and_no_earlier_answer(model, folder):
    random_id = "import uuid; open('id.txt', 'w').write(uuid.uuid4().hex); open('answer.txt', 'w').write('42')"
    first = ask(model, [code_reply(random_id), DONE], "make an id", "orders.csv")
    Path("more.txt").write_text("!")
    append = "open('id.txt', 'a').write(open('more.txt').read())"
    second = ask(model, [code_reply(append), DONE], "add this", "more.txt", "--continue", "last")
    (artifact,) = second["artifacts"]
    assert Path(artifact["saved_to"]).read_text() == Path(first["artifacts"][1]["saved_to"]).read_text() + "!"
    assert [turn["answer"] for turn in second["turns"]] == ["42", ""]


@pytest.mark.parametrize(("profile", "directory"), [("default", ""), ("strict", "artifacts/")])
def test_the_script_of_two_turns_edits_next_months_workbook(model, folder, profile, directory):
    def save_month(price):
        book = openpyxl.Workbook()
        for row in [["item", "price"], ["old", 1], ["pen", price], ["Total", "=SUM(B2:B3)"]]:
            book.active.append(row)
        book.save("prices.xlsx")

    def edit(source, line):
        load = f"import openpyxl\nbook = openpyxl.load_workbook('{source}prices.xlsx')\nsheet = book.active"
        return code_reply(f"{load}\n{line}\nbook.save('{directory}prices.xlsx')")

    def applied():
        assert anvil("apply", "last", "--yes").returncode == 0
        return list(openpyxl.load_workbook("prices.xlsx", data_only=True).active.values)[1:]

    save_month(10)
    ask(model, [edit("", "sheet.delete_rows(2)"), DONE], "drop old", "prices.xlsx", "--profile", profile)
    double = edit(directory, "sheet['B2'] = sheet['B2'].value * 2")
    result = ask(model, [double, DONE], "double it", "--continue", "last", "--profile", profile)
    assert applied() == [("pen", 20), ("Total", 20)]
    save_month(35)
    Path("monthly.py").write_text(result["code"])
    assert anvil("run", "monthly.py", "prices.xlsx", "--profile", profile).returncode == 0
    assert applied() == [("pen", 70), ("Total", 70)]
