"""A session that is stored as a run, and then reviewed, applied and undone with the command."""

import asyncio
import json
import os
import shutil
import subprocess
import threading
from pathlib import Path

import openpyxl
import pytest
from conftest import ORDERS, eventually, value_of

from anvil_sandbox import AsyncClient, BadInputError


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A directory of the user's, below the current one. The store is the test's own."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("PATH", str(Path(os.environ["ANVIL_BINARY"]).parent), prepend=":")
    project = tmp_path / "home/project"
    (project / "sub").mkdir(parents=True)
    for name in ("a.txt", "b.txt", "sub/c.txt", ".env"):
        (project / name).write_text(f"old {name}\n")
    monkeypatch.chdir(project.parent)
    return project


def anvil(*arguments):
    finished = subprocess.run(["anvil", *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert finished.returncode == 0, finished
    return finished.stdout


def texts(directory):
    return {str(path.relative_to(directory)): path.read_text() for path in directory.rglob("*") if path.is_file()}


def test_the_work_of_all_steps_is_applied_and_undone(client, project):
    before = texts(project.parent)
    with client.session([project], profile="workbench") as session:
        first = session.run("open('project/a.txt', 'w').write('by code')")
        assert first.notices == ["hidden entries and virtual environments were left out: project/.env; "
                                 "to send one, name it too"]  # fmt: skip
        assert session.exec(["sh", "-c", "printf 'by command' > project/sub/new.txt"]).ok
        session.write_file("./project/b.txt", "by client")
        session.write_file("notes.txt", "outside")
        session.delete_file("project/sub/c.txt")
    run_id = session.save()
    assert texts(project.parent) == before
    shown = anvil("show", run_id)
    assert all(part in shown for part in ("by code", "by command", "old b.txt", "by client")), shown
    anvil("apply", run_id, "--yes")
    assert texts(project.parent) == {
        "project/.env": "old .env\n",
        "project/a.txt": "by code",
        "project/b.txt": "by client",
        "project/sub/new.txt": "by command",
        "notes.txt": "outside",
    }
    anvil("undo", run_id)
    assert texts(project.parent) == before


def test_a_workbook_is_merged_into_the_file_that_it_was_read_from(client, project):
    workbook = Path(shutil.copy(ORDERS.with_name("prices.xlsx"), project / "my prices.xlsx"))
    with client.session({"in.xlsx": workbook}) as session:
        value_of(session, "import openpyxl\nbook = openpyxl.load_workbook('in.xlsx')\nbook.active['A2'] = 'New name'")
        value_of(session, "book.save('in.xlsx')")
        run_id = session.save()
    assert json.loads(anvil("show", run_id, "--json"))["diffs"][0]["merge"]["merged"]
    anvil("apply", run_id, "--yes")
    assert openpyxl.load_workbook(workbook).active["A2"].value == "New name"


def test_what_was_undone_or_left_unfinished_is_not_applied(client, project):
    with client.session([project / "a.txt", project / "b.txt", project / "sub/c.txt"]) as session:
        mark = session.checkpoint()
        session.add_files({"late.txt": "late"})
        value_of(session, "open('a.txt', 'w').write('restored away')")
        session.restore(mark)
        assert session.run("import os\nopen('a.txt', 'w').write('killed')\nos.abort()").rolled_back
        assert not session.has_changes
        assert not session.run("for name in 'b.txt', 'c.txt': open(name, 'w').write('half')\n1 / 0").ok
        session.write_file("c.txt", "whole")
        assert session.has_changes
        run_id = session.save()
    assert not any(word in anvil("show", run_id) for word in ("restored away", "killed", "late.txt"))
    anvil("apply", run_id, "--yes")
    assert texts(project) == {
        ".env": "old .env\n",
        "a.txt": "old a.txt\n",
        "b.txt": "old b.txt\n",
        "sub/c.txt": "whole",
    }


def test_the_work_outlasts_the_jail_and_each_save_is_a_run_of_its_own(client, project):
    with client.session([project], rollback="never") as session:
        value_of(session, "open('project/a.txt', 'w').write('one')")
        assert session.run("import os\nos.abort()").state_lost
        first = session.save()
        value_of(session, "open('project/b.txt', 'w').write('two')")
        second, third = session.save(), session.save()
    assert len({first, second, third}) == 3
    anvil("apply", third, "--yes")
    assert [texts(project)[name] for name in ("a.txt", "b.txt")] == ["one", "two"]


def test_a_file_from_a_background_process_is_saved(socket, project):
    async def main():
        async with AsyncClient(socket).session([project], profile="workbench") as session:
            script = "(until [ -e go ]; do sleep 0.05; done; echo late > project/a.txt; mv go done) > /dev/null 2>&1 &"
            await session.exec(["sh", "-c", script])
            await session.write_file("go", "")
            while not await session.exists("done"):
                await asyncio.sleep(0.02)
            return await session.save()

    anvil("apply", asyncio.run(asyncio.wait_for(main(), 120)), "--yes")
    assert texts(project)["a.txt"] == "late\n"


def test_exists_does_not_wait_for_the_step(client):
    with client.session({"given/file": ""}, profile="workbench") as session:
        assert [session.exists(path) for path in ("given", "given/file", "give", "started")] == [
            True,
            True,
            False,
            False,
        ]
        script = "ln -s /etc link; touch started; sleep 600"
        step = threading.Thread(target=session.exec, args=[["sh", "-c", script]])
        step.start()
        eventually(lambda: session.exists("started"))
        assert (session.exists("link"), session.exists("link/passwd")) == (True, False)
        with pytest.raises(BadInputError):
            session.exists("../tmp")
        session.interrupt()
        step.join()


def test_paths_are_given_as_a_list(client, project):
    assert client.run("print(open('project/sub/c.txt').read())", ["project"]).stdout == "old sub/c.txt\n\n"
    with pytest.raises(FileNotFoundError, match="missing"):
        client.session(["missing"])
    with pytest.raises(BadInputError, match="a list of paths"):
        client.session("project")


def test_empty_directories_reach_a_run_and_outlast_a_rollback(client, project):
    (project / "out/empty").mkdir(parents=True)
    (project.parent / "alone").mkdir()
    code = "for name in 'project/out/empty/x', 'alone/x': open(name, 'w')"
    assert client.run(code, ["project", "alone"]).ok
    with client.session(["project", "alone"]) as session:
        assert session.run("import os\nos.abort()").rolled_back
        value_of(session, code)


def test_a_fresh_jail_gets_a_steps_script_with_its_execute_bit(client):
    with client.session(profile="workbench", rollback="never") as session:
        assert session.exec(["sh", "-c", "echo 'echo ran' > script; chmod +x script"]).ok
        assert session.run("import os\nos.abort()").state_lost
        assert session.exec(["./script"]).stdout == "ran\n"


def test_a_session_works_in_a_directory_that_has_been_deleted(client, project):
    shutil.rmtree(project.parent)
    with client.session() as session:
        assert value_of(session, "6 * 7") == 42


def test_the_run_has_the_code_of_every_step_and_the_output_of_the_last(client, project):
    with client.session() as session:
        for letter in "ab":
            value_of(session, f"print('{letter}' * 10_000)")
        session.write_file("note.txt", "")
        run_id = session.save()
    assert json.loads(anvil("show", run_id, "--json"))["stdout"] == "b" * 10_000 + "\n"
    assert "print('a' * 10_000)" in anvil("show", run_id)
