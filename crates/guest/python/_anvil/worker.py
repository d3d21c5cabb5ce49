"""What a worker does once it is locked in: it waits for code, and runs one script or one session."""

import contextlib
import faulthandler
import gc
import io
import os
import resource
import signal
import socket
import sys
import time
from dataclasses import dataclass, field
from typing import Any

from _anvil_lockdown.confine import Directories, apply_rlimits
from _anvil_lockdown.control import Control, StepError, step

from . import commands, early_imports, figures, script, seeds, stdin, system_info, work_alias, workbench
from .hook import Hook
from .prefault import Pages
from .session import Session

_IDLE_MILLISECONDS = 10
_DISCARDED_BYTES = 4096


@dataclass
class WarmState:
    """What a template has prepared for all of its workers."""

    # The audit hook for a request that asks for no capability.
    default_hook: Hook | None = None
    # The pages that every run touches, those that common uses of the preloaded libraries touch, and the rest.
    run_pages: Pages = field(default_factory=Pages)
    library_pages: Pages = field(default_factory=Pages)
    all_pages: Pages = field(default_factory=Pages)
    # Set if `site` made the template unsafe to fork, so that each worker has to run it.
    run_site: bool = False


def serve(warm_state: WarmState, control: Control, directories: Directories, stack_pipe: int | None) -> None:
    try:
        with step("prepare the interpreter"):
            _reset_interpreter(directories, stack_pipe, run_site=warm_state.run_site)
    except StepError as error:
        control.send({"Err": error.args[0]})
        return
    control.send({"Ok": None})
    # In a busy pool the code comes at once, and taking the faults in advance would only add work.
    if not control.has_message(_IDLE_MILLISECONDS):
        warm_state.run_pages.prefault(until=control.has_message)
    end = _run(control, warm_state, directories.temporary)
    # Exiting would take a processor from the daemon's reply, so the worker waits to be killed.
    with contextlib.suppress(Exception):
        # The standard input may still be on its way.
        while True:
            control.receive_bytes(_DISCARDED_BYTES)
    os._exit(end.exit_code)


def run_sample_script(warm_state: WarmState) -> None:
    """Acts as both the daemon and the worker for one small run. The process is of no further use afterwards."""
    daemon, control = (Control(end.detach()) for end in socket.socketpair())
    limits = [{"resource": resource.RLIMIT_CORE, "soft": 0, "hard": 0}]
    options: dict[str, Any] = {"environment": {}, "show_value": False, "seed": None, "stdin": None}
    options |= {"work_alias": None, "disk_bytes": 0, "inline_figures": False, "certificates": None}
    daemon.send({"mode": "run", "path": "/a.py", "argv": [], "rlimits": limits, "hook": "default", **options})
    daemon.send({"source": "import sys\nfor word in 'ab': print(f'{word}', len(sys.argv) + 0.5, flush=True)"})
    _run(control, warm_state, os.environ["TMPDIR"])


def _run(control: Control, warm_state: WarmState, temporary: str) -> script.ScriptEnd:
    # The collection at the end of the run then visits only the script's own objects.
    gc.freeze()
    while (config := control.receive()) == "prefault":
        warm_state.library_pages.prefault(until=control.has_message)
        warm_state.all_pages.prefault(until=control.has_message)
    if config["mode"] == "command":
        end = _run_command(config, control, temporary)
    else:
        hook = _configure(config, control, warm_state.default_hook, temporary)
        if config["mode"] != "run":
            Session(control, config["mode"]["session"]["rich_values"], hook, show_value=config["show_value"]).serve()
        end = script.run(control.receive()["source"], config["path"], show_value=config["show_value"])
    with contextlib.suppress(Exception):
        control.send({"ended": vars(end)})
    return end


def _run_command(config: dict[str, Any], control: Control, temporary: str) -> script.ScriptEnd:
    _configure_process(config)
    if config["stdin"] == "sent":
        stdin.receive(control, temporary)
    # The message with the code is empty.
    control.receive()
    if config["stdin"] == "on_request":
        stdin.receive_through_pipe(control, temporary)
    return commands.run(config["argv"], {}, 0)


def _reset_interpreter(directories: Directories, stack_pipe: int | None, *, run_site: bool) -> None:
    """Undoes what a fork would otherwise share with the template, and sets up signals and output for a run."""
    if stack_pipe is not None:
        # The daemon signals a thread whose system call it has refused, to learn the script's line.
        faulthandler.register(signal.SIGURG, stack_pipe, all_threads=False)
    if os.environ["TMPDIR"] != directories.temporary:
        os.environ.update(HOME=directories.temporary, TMPDIR=directories.temporary)
        if "tempfile" in sys.modules:
            vars(sys.modules["tempfile"])["tempdir"] = None
    if run_site:
        import site

        site.main()
    if workbench.venv:
        workbench.create_venv()
    # `random` reseeds itself after a fork, but numpy does not.
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    early_imports.reseed()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Python ignores SIGXFSZ. If it kills the worker instead, its exit status tells the daemon of the oversized file.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    # Line buffering makes output live, and lets a killed run keep what it printed.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    figures.set_output_directory(directories.output)


def _configure_process(config: dict[str, Any]) -> None:
    """Applies the part of `RunConfig` that other programs inherit."""
    if workbench.venv and config["mode"] != "run":
        workbench.allow_thread_pools()
    os.environ.update(config["environment"])
    if config["certificates"]:
        with open(os.environ["SSL_CERT_FILE"], "w") as file:
            file.write(config["certificates"])
    apply_rlimits(config["rlimits"])


def _configure(config: dict[str, Any], control: Control, default_hook: Hook | None, temporary: str) -> Hook | None:
    """Applies the daemon's `RunConfig`."""
    work_alias.enable(config["work_alias"], os.getcwd())
    system_info.set_disk([os.getcwd(), os.environ["TMPDIR"]], config["disk_bytes"])
    _configure_process(config)
    script.prepare(config["path"], config["argv"])
    if "TZ" in config["environment"]:
        time.tzset()
    if config["seed"] is not None:
        seeds.apply(config["seed"])
    if config["stdin"]:
        {"sent": stdin.receive, "on_request": stdin.receive_when_used}[config["stdin"]](control, temporary)
    if config["inline_figures"]:
        figures.use_inline_mode()
    plan = config["hook"]
    if plan is None:
        return None
    hook = default_hook if plan == "default" else Hook(plan["custom"])
    if hook:
        hook.install(config["path"], control.send)
    return hook
