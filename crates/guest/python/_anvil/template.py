"""Starts a template: a warm interpreter that workers are forked from. It never sees a user's code or data."""

import functools
import gc
import os
import socket
import sys
from typing import Any

from _anvil_lockdown import fork_server, template_server

from . import (
    early_imports,
    library_fixes,
    no_namespaces,
    prefault,
    preload,
    system_info,
    warm_up,
    work_alias,
    workbench,
    worker,
)
from .hook import Hook
from .prefault import Pages


def main(plan: dict[str, Any], lockdown_plan: dict[str, Any]) -> None:
    # The channel moves off stdin, where a library might read from it.
    daemon = socket.socket(fileno=os.dup(0))
    with open(os.devnull) as null:
        os.dup2(null.fileno(), 0)
    if not lockdown_plan["has_namespaces"]:
        no_namespaces.disable_user_and_host_files()
        no_namespaces.keep_semaphores_in_memory()
        no_namespaces.keep_shared_values_in_temporary_files()
        work_alias.install()
    system_info.install(has_namespaces=lockdown_plan["has_namespaces"])
    if plan["workbench"]:
        workbench.install(plan["workbench"])
    library_fixes.install()
    try:
        preloaded = preload.preload(plan["preload"], plan["skipped"], will_fork=True)
    except preload.UnforkableError as error:
        fork_server.send(daemon, {"Ok": {"unforkable": {"step": error.step, "obstacle": error.obstacle}}})
        os._exit(0)
    sys.stdout.flush()
    warm_state = worker.WarmState(Hook(plan["hook"]), run_site=preload.SITE in plan["skipped"])
    _prepare_memory(warm_state)
    # A learned template does without this, because it would copy the memory that it shares with this one.
    prefault.use_huge_pages()
    if warm_up.has_work():
        warm_state.library_pages = Pages.touched_by(warm_up.run_all)
    report = {"Ok": {"ready": {"version": sys.version.split()[0], **vars(preloaded)}}}
    # Each later round of this loop is a learned template, which the previous round's template server has forked.
    while True:
        requests, daemon_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        if os.fork():
            break
        daemon.close()
        daemon_end.close()
        daemon, imports = template_server.serve(requests)
        _import_for_caller(imports, plan["work_directory"])
        _prepare_memory(warm_state)
    with requests, daemon_end:
        fork_server.send(daemon, report, daemon_end.fileno())
    fork_server.ForkServer(daemon, lockdown_plan, functools.partial(worker.serve, warm_state)).serve()
    os._exit(0)


def _import_for_caller(imports: list[str], work_directory: str | None) -> None:
    """Exits if that fails, or makes this process unsafe to fork. Each run then imports the libraries itself."""
    is_usable = False
    try:
        # A library may remember the directory in which it was imported.
        os.chdir(work_directory or ".")
        with early_imports.tracking_generators():
            for name in imports:
                early_imports.perform(name)
        is_usable = not fork_server.obstacle_to_forking()
    finally:
        if not is_usable:
            os._exit(1)


def _prepare_memory(warm_state: worker.WarmState) -> None:
    # Otherwise a worker's first full collection would touch, and so copy, every page of the libraries' objects.
    gc.collect()
    gc.freeze()
    warm_state.all_pages = Pages.resident()
    warm_state.run_pages = Pages.touched_by(lambda: worker.run_sample_script(warm_state))
