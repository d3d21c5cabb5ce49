"""Runs a command as a child of the worker, and reports how it ended."""

import _signal  # type: ignore[import-not-found]
import errno
import os
from typing import Any

from _anvil_lockdown.control import Control

from . import stdin, user_code
from .script import ScriptEnd

# The exit codes that shells give.
_CANNOT_RUN = 126
_NOT_FOUND = 127
# A command must not inherit the signals that Python or an earlier step ignores. `run` sees to SIGCHLD.
_RESETTABLE_SIGNALS = _signal.valid_signals() - {_signal.SIGKILL, _signal.SIGSTOP, _signal.SIGCHLD}
# Code may have changed to a directory that it cannot list, such as the root. macOS has no O_PATH.
_OPEN_UNREADABLE: int = getattr(os, "O_PATH", os.O_RDONLY)


def run(argv: list[str], variables: dict[str, str], input_descriptor: int) -> ScriptEnd:
    # Copying `os.environ` itself would decode each variable.
    environment = vars(os.environ)["_data"] | {name.encode(): value.encode() for name, value in variables.items()}
    program = _find(argv[0], os.fsdecode(environment.get(b"PATH", b"")))
    # While it is ignored, no child's exit code is kept.
    if _signal.getsignal(_signal.SIGCHLD) == _signal.SIG_IGN:
        _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
    try:
        if program is None:
            raise FileNotFoundError
        pid = _spawn(program, argv, environment, input_descriptor)
    except FileNotFoundError:
        why = "its interpreter is missing" if program and os.path.exists(program) else "the jail has no such program"
        return ScriptEnd(_NOT_FOUND, f"{argv[0]!r:.100} was not found: {why}")
    except OSError as error:
        return ScriptEnd(_CANNOT_RUN, f"cannot run {argv[0]!r:.100}: {error.strerror}")
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return ScriptEnd(code) if code >= 0 else ScriptEnd(signal=-code)


def run_step(command: dict[str, Any], control: Control) -> ScriptEnd:
    """Takes the proto's `Command`, whose standard input the daemon is sending."""
    previous = os.open(".", _OPEN_UNREADABLE)
    try:
        with stdin.receive_file(control, user_code.temporary_directory) as standard_input:
            os.chdir(os.path.join(user_code.work_directory, command["directory"]))
            return run(command["argv"], {"PWD": os.getcwd(), **command["env"]}, standard_input.fileno())
    except (OSError, ValueError) as error:
        return ScriptEnd(_CANNOT_RUN, f"cannot start the command: {error}"[:300])
    finally:
        os.fchdir(previous)
        os.close(previous)


def _find(name: str, path: str) -> str | None:
    if "/" in name:
        return name
    candidates = (f"{directory or '.'}/{name}" for directory in path.split(":"))
    return next((file for file in candidates if os.access(file, os.X_OK) and not os.access(f"{file}/", os.F_OK)), None)


def _spawn(program: str, argv: list[str], environment: dict[bytes, bytes], input_descriptor: int) -> int:
    """The command gets a process group of its own, so that `kill 0` does not reach the worker."""
    try:
        return os.posix_spawn(
            program,
            argv,
            environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, input_descriptor, 0)],
            setpgroup=0,
            setsigmask=(),
            setsigdef=_RESETTABLE_SIGNALS,
        )
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    # As in a shell, a script may lack its `#!` line.
    return _spawn("/bin/sh", ["sh", program, *argv[1:]], environment, input_descriptor)
