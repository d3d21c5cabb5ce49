"""Starts a template: a warm interpreter that workers are forked from. It never sees a user's code or data."""

import functools
import gc
import os
import socket
import sys
from typing import Any

from _anvil_lockdown import fork_server

from . import library_fixes, no_namespaces, preload, system_info, warm_up, work_alias, worker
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
    library_fixes.install()
    try:
        preloaded = preload.preload(plan["preload"], plan["skipped"], will_fork=True)
    except preload.UnforkableError as error:
        fork_server.send(daemon, {"Ok": {"unforkable": {"step": error.step, "obstacle": error.obstacle}}})
        os._exit(0)
    sys.stdout.flush()
    warm_state = worker.WarmState(Hook(plan["hook"]), run_site=preload.SITE in plan["skipped"])
    server = fork_server.ForkServer(daemon, lockdown_plan, functools.partial(worker.serve, warm_state))
    # Otherwise a worker's first full collection would touch, and so copy, every page of the libraries' objects.
    gc.collect()
    gc.freeze()
    warm_state.run_pages = Pages.touched_by(lambda: worker.run_sample_script(warm_state))
    warm_state.library_pages = Pages.touched_by(warm_up.run_all)
    fork_server.send(daemon, {"Ok": {"ready": {"version": sys.version.split()[0], **vars(preloaded)}}})
    server.serve()
    os._exit(0)
