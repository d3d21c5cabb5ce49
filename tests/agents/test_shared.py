"""What the adapters share: storing the work, and the shell. One adapter stands for all."""

import asyncio
import os
import subprocess
import sys
import time

import pytest
from conftest import anvil, changes, stored_runs

from anvil_sandbox import AnvilError, BadInputError
from anvil_sandbox.deepagents import AnvilSandbox


def test_a_session_without_changes_stores_nothing(project):
    before = stored_runs()
    with AnvilSandbox(["."]) as sandbox:
        sandbox.execute("cp prices.xlsx /tmp/; echo a > a.txt")
        sandbox.execute("rm a.txt")
        assert sandbox.save() == []
    assert sandbox.run_ids == [] and stored_runs() == before


def test_the_same_work_is_stored_once(project):
    with AnvilSandbox(["."]) as sandbox:
        sandbox.execute("echo a > a.txt")
        first = sandbox.save()
        assert sandbox.save() == first
        sandbox.execute("rm docs/notes.txt")
        second = sandbox.save()
    assert sandbox.run_ids == first + second
    assert [changes(*first), changes(*second)] == [(["a.txt"], []), (["a.txt"], ["docs/notes.txt"])]


def test_work_is_applied_although_the_last_command_failed(project):
    with AnvilSandbox(["."]) as sandbox:
        sandbox.execute("echo a > a.txt")
        sandbox.execute("echo b > b.txt; false")
    anvil("apply", *sandbox.run_ids, "--yes")
    assert project.contents() == project.original | {"a.txt": b"a\n"}


def test_a_run_lists_the_models_commands_and_no_file_operations(project):
    with AnvilSandbox(["."]) as sandbox:
        sandbox.execute("echo half > a.txt; false")
        sandbox.write("/anvil/work/a.txt", "whole")
        sandbox.execute("echo printed")
        assert sandbox.download_files(["/anvil/work/missing"])[0].error == "file_not_found"
    shown = anvil("show", *sandbox.run_ids)
    assert "echo printed" in shown and "python3" not in shown and "missing" not in shown
    anvil("apply", *sandbox.run_ids, "--yes")
    assert project.contents() == project.original | {"a.txt": b"whole"}


def test_a_change_by_a_background_process_is_stored():
    with AnvilSandbox() as sandbox:
        sandbox.execute("(sleep 1; touch late.txt) &")
        while not sandbox._shell.session.exists("late.txt"):
            time.sleep(0.05)
    assert changes(*sandbox.run_ids) == (["late.txt"], [])


def test_work_that_could_not_be_stored_can_be_stored_later(project, monkeypatch):
    sandbox = AnvilSandbox(["."])
    sandbox.execute("echo a > a.txt")
    with monkeypatch.context() as patch, pytest.raises(AnvilError):
        patch.setenv("XDG_STATE_HOME", str(project.path / "prices.xlsx"))
        sandbox.close()
    sandbox.close()
    assert changes(*sandbox.run_ids) == (["a.txt"], [])


def test_a_program_that_exits_without_closing_stores_the_work(project):
    program = "from anvil_sandbox.deepagents import AnvilSandbox; s = AnvilSandbox(['.']); s.execute('touch a'); 1 / 0"
    stderr = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=300).stderr
    assert "anvil show" in stderr and changes(stderr.split()[-1]) == (["a"], [])


def test_the_work_outlasts_the_daemon(project):
    with AnvilSandbox(["."]) as sandbox:
        sandbox.execute("echo kept > a.txt")
        anvil("stop")
        lost = sandbox.execute("true")
        assert lost.exit_code == 125 and "the jail was restarted" in lost.output
        assert sandbox.execute("cat a.txt").output == "kept\n"
    assert changes(*sandbox.run_ids) == (["a.txt"], [])


def test_a_wrong_option_raises_at_once():
    with pytest.raises(TypeError, match="no option 'timeout'"):
        AnvilSandbox(timeout=1)
    with pytest.raises(BadInputError, match="maximum"):
        AnvilSandbox(memory_mb=10**9)
    with pytest.raises(BadInputError, match="process"):
        AnvilSandbox(profile="default")


def test_a_model_cannot_raise_the_users_timeout():
    with AnvilSandbox(timeout_seconds=3) as sandbox:
        assert "timeout after 3 s" in sandbox.execute("sleep 600", timeout=500).output


def test_files_of_any_name_and_size_pass_a_small_output_limit():
    path, content = "/tmp/-a b/$(touch x)'\n\".bin", os.urandom(300_000)
    with AnvilSandbox(output_mb=0.1) as sandbox:
        assert sandbox.upload_files([(path, content)])[0].error is None
        assert sandbox.download_files([path])[0].content == content
    assert sandbox.run_ids == []


@pytest.mark.asyncio
async def test_cancelling_a_waiting_command_does_not_stop_the_running_one():
    with AnvilSandbox() as sandbox:
        running = asyncio.create_task(sandbox.aexecute("touch /anvil/work/started; sleep 3; rm started; echo done"))
        while not await asyncio.to_thread(sandbox._shell.session.exists, "started"):
            assert not running.done()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(sandbox.aexecute("touch never"), 0.1)
        assert (await running).output == "done\n"
        assert (await sandbox.aexecute("ls")).output == ""
