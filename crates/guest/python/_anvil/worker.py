"""A worker that is locked in: waits for code, and runs it once."""

import contextlib
import gc
import io
import os
import resource
import signal
import socket
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from . import figures, script
from .hook import Hook
from .pages import Pages
from .session import Session
from .wire import Control


@dataclass
class Place:
    """Its jail's directories."""

    work: str
    figures: str
    temporary: str


@dataclass
class Inheritance:
    """What a template has done for all of its workers."""

    usual_hook: Hook | None = None
    # What any run needs, and what one needs that uses the libraries.
    run_pages: Pages = field(default_factory=Pages)
    library_pages: Pages = field(default_factory=Pages)
    # Whether it had to leave `site`, and so every import, to its workers.
    run_site: bool = False


class StepError(Exception):
    pass


@contextlib.contextmanager
def step(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise StepError({"step": name, "cause": str(error)}) from error


def serve(control: Control, place: Place, inheritance: Inheritance) -> None:
    try:
        with step("prepare the interpreter"):
            _freshen(place, run_site=inheritance.run_site)
    except StepError as error:
        control.send({"Err": error.args[0]})
        return
    control.send({"Ok": None})
    inheritance.run_pages.touch(control.has_message)
    ending = _run(control, inheritance)
    # The daemon has replied by the time it ends this process.
    with contextlib.suppress(Exception):
        control.receive()
    os._exit(ending.exit_code)


def rehearse(inheritance: Inheritance) -> None:
    """Plays both parts of a run, which leaves this process fit for no other."""
    daemon, control = (Control(end.detach()) for end in socket.socketpair())
    limits = [{"resource": resource.RLIMIT_CORE, "value": 0}]
    daemon.send(
        {"rich_values": None, "path": "/a.py", "argv": [], "rlimits": limits, "environment": {}, "hook": "usual"}
    )
    daemon.send({"source": "import sys\nfor word in 'ab': print(f'{word}', len(sys.argv) + 0.5, flush=True)"})
    _run(control, inheritance)


def _run(control: Control, inheritance: Inheritance) -> script.Ending:
    # What is collected at the end is then only the script's.
    gc.freeze()
    while (briefing := control.receive()) == "prime":
        inheritance.library_pages.touch(control.has_message)
    hook = _prepare(briefing, control, inheritance.usual_hook)
    if briefing["rich_values"] is not None:
        Session(control, briefing["rich_values"], hook).serve()
    ending = script.run(control.receive()["source"], briefing["path"])
    with contextlib.suppress(Exception):
        control.send({"ended": vars(ending)})
    return ending


def _freshen(place: Place, *, run_site: bool) -> None:
    if os.environ["TMPDIR"] != place.temporary:
        os.environ.update(HOME=place.temporary, TMPDIR=place.temporary)
        if "tempfile" in sys.modules:
            vars(sys.modules["tempfile"])["tempdir"] = None
    if run_site:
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
    figures.deliver_to(place.figures)


def _prepare(briefing: dict[str, Any], control: Control, usual_hook: Hook | None) -> Hook | None:
    for limit in briefing["rlimits"]:
        _, allowed = resource.getrlimit(limit["resource"])
        value = limit["value"] if allowed == resource.RLIM_INFINITY else min(limit["value"], allowed)
        resource.setrlimit(limit["resource"], (value, value))
    os.environ.update(briefing["environment"])
    script.prepare(briefing["path"], briefing["argv"])
    plan = briefing["hook"]
    hook = usual_hook if plan == "usual" else Hook(plan["own"]) if plan else None
    if hook:
        hook.install(briefing["path"], control.send)
    return hook
