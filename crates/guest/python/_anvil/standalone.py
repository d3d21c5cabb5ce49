"""Starts a worker that is not forked from a template. It begins inside its jail, and imports the libraries itself."""

import os
import sys
from typing import Any

from _anvil_lockdown.confine import Directories
from _anvil_lockdown.control import Control

from . import library_fixes, preload, system_info, work_alias, worker


def main(plan: dict[str, Any], directories: dict[str, str]) -> None:
    control = Control(os.dup(0))
    saved_streams = {number: os.dup(number) for number in (1, 2)}
    null = os.open(os.devnull, os.O_RDWR)
    # What libraries print as they load is not part of a run's output.
    for number in (0, *saved_streams):
        os.dup2(null, number)
    work_alias.install()
    system_info.install(has_namespaces=False)
    library_fixes.install()
    try:
        preload.preload(plan["preload"], [], will_fork=False)
        sys.stdout.flush()
    finally:
        for number, copy in saved_streams.items():
            os.dup2(copy, number)
        for number in (null, *saved_streams.values()):
            os.close(number)
    worker.serve(worker.WarmState(), control, Directories(**directories), None)
