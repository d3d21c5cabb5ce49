"""A worker: steps into a jail, locks itself in, waits for code, and runs it once."""

import contextlib
import faulthandler
import io
import json
import os
import resource
import signal
import socket
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from . import figures, kernel, rehearsal, script
from .hook import Hook
from .session import Session
from .wire import Control

_IDLE_SECONDS = 0.05
# The only ones with which the first filter allows sendmsg.
_HANDOVER_FLAGS = socket.MSG_NOSIGNAL | socket.MSG_EOR | socket.MSG_DONTROUTE


@dataclass
class Descriptors:
    """In the order that the daemon sends them."""

    pid_namespace: int
    user_namespace: int
    mount_namespace: int
    net_namespace: int
    ipc_namespace: int
    uts_namespace: int
    ruleset: int
    relay: int
    control: int
    handover: int
    stacks: int
    stdout: int
    stderr: int
    cgroup: int | None = None


@dataclass
class Setup:
    """The same for all of a template's workers."""

    filters: list[bytes]
    work_directory: str
    figure_directory: str
    # Whether the template had to leave `site`, and so every import, to its workers.
    run_site: bool
    # What the template's libraries hold open.
    inherited: list[int]


class StepError(Exception):
    pass


@contextlib.contextmanager
def _step(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise StepError({"step": name, "cause": str(error)}) from error


def main(descriptors: Descriptors, setup: Setup) -> None:
    control = Control(descriptors.control)
    try:
        _enter(descriptors, setup)
        _lock(descriptors, setup)
        with _step("prepare the interpreter"):
            _freshen(setup)
            faulthandler.register(signal.SIGURG, descriptors.stacks, all_threads=False)
    except StepError as error:
        control.send({"Err": error.args[0]})
        return
    control.send({"Ok": None})
    if not control.has_message(_IDLE_SECONDS):
        # Most of a short job's time goes in copying the template's pages. With time to spare, that is done beforehand.
        with contextlib.suppress(Exception):
            rehearsal.tables()
    briefing = control.receive()
    hook = _prepare(briefing, control)
    if briefing["rich_values"] is not None:
        Session(control, briefing["rich_values"], hook).serve()
    ending = script.run(control.receive()["source"], briefing["path"])
    # The daemon replies on this word, and does not wait for the process to be taken down.
    with contextlib.suppress(Exception):
        control.send({"ended": vars(ending)})
        control.receive()
    os._exit(ending.exit_code)


def _enter(descriptors: Descriptors, setup: Setup) -> None:
    with _step("start the worker's session"):
        # Otherwise kill(0) would reach the template.
        os.setsid()
    if descriptors.cgroup is not None:
        with _step("join the cgroup"):
            os.write(descriptors.cgroup, b"0")
    for name in ("user", "mount", "net", "ipc", "uts"):
        with _step(f"join the {name} namespace"):
            kernel.join_namespace(getattr(descriptors, f"{name}_namespace"))
    with _step("enter the working directory"):
        os.chdir(setup.work_directory)


def _lock(descriptors: Descriptors, setup: Setup) -> None:
    with _step("drop capabilities"):
        kernel.drop_privileges()
    with _step("apply Landlock"):
        kernel.apply_landlock(descriptors.ruleset)
    with _step("test Landlock"), contextlib.suppress(PermissionError):
        # Its mode lets anyone list the root, so nothing but Landlock can refuse this.
        os.listdir("/")
        raise RuntimeError("the root directory could be listed")
    with _step("replace descriptors"):
        _replace_descriptors(descriptors, setup.inherited)
    with _step("load the seccomp filters"), socket.socket(fileno=descriptors.handover) as handover:
        main_filter, seal = setup.filters
        listener, can_be_signalled = kernel.load_filter_with_listener(main_filter)
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener))
        handover.sendmsg([json.dumps(can_be_signalled).encode()], [rights], _HANDOVER_FLAGS)
        os.close(listener)
        kernel.load_filter(seal)


def _replace_descriptors(descriptors: Descriptors, inherited: list[int]) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    # Covered and not closed: a stale object would later close whichever file had taken its number.
    for number in (0, *inherited):
        os.dup2(null, number)
    os.dup2(descriptors.stdout, 1)
    os.dup2(descriptors.stderr, 2)
    for number in (null, *vars(descriptors).values()):
        if number not in (None, descriptors.control, descriptors.handover, descriptors.stacks):
            os.close(number)


def _freshen(setup: Setup) -> None:
    if setup.run_site:
        import site

        site.main()
    # `random` reseeds itself after a fork.
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Python ignores this one. Left to kill, it tells the daemon first-hand that a file grew too large.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    # As at a terminal, so that output is live and a killed run keeps what it printed.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    figures.deliver_to(setup.figure_directory)


def _prepare(briefing: dict[str, Any], control: Control) -> Hook | None:
    for limit in briefing["rlimits"]:
        _, allowed = resource.getrlimit(limit["resource"])
        value = limit["value"] if allowed == resource.RLIM_INFINITY else min(limit["value"], allowed)
        resource.setrlimit(limit["resource"], (value, value))
    os.environ.update(briefing["environment"])
    script.prepare(briefing["path"], briefing["args"])
    if not briefing["hook"]:
        return None
    hook = Hook(briefing["hook"], briefing["path"], control.send)
    hook.install()
    return hook
