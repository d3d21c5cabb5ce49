"""Takes a freshly forked process into its jail, and locks it in with whatever the rung has."""

import contextlib
import faulthandler
import json
import os
import signal
import socket
import struct
from dataclasses import dataclass

from . import kernel, worker
from .wire import Control
from .worker import StepError, step

# The only ones with which the first filter allows sendmsg: MSG_NOSIGNAL, MSG_EOR and MSG_DONTROUTE.
_HANDOVER_FLAGS = 0x4084


@dataclass
class Setup:
    """The same for all of a template's workers."""

    filters: list[bytes]
    # What stands for the worker's pid in the filters.
    own_pid: int
    has_namespaces: bool
    inheritance: worker.Inheritance
    # What the template's libraries hold open.
    inherited: list[int]


def main(descriptors: dict[str, int], place: worker.Place, setup: Setup) -> None:
    control = Control(descriptors["control"])
    # The daemon says when it has this process's descriptor, and so could reap it.
    control.receive()
    try:
        _enter(descriptors, place)
        _lock(descriptors, setup)
    except StepError as error:
        control.send({"Err": error.args[0]})
        return
    worker.serve(control, place, setup.inheritance)


def _enter(descriptors: dict[str, int], place: worker.Place) -> None:
    with step("start the worker's session"):
        # Otherwise kill(0) would reach the template.
        os.setsid()
    if "cgroup" in descriptors:
        with step("join the cgroup"):
            os.write(descriptors["cgroup"], b"0")
    # The first gives the right to the rest.
    for name in ("user", "mnt", "net", "ipc", "uts"):
        if name in descriptors:
            with step(f"join the {name} namespace"):
                kernel.join_namespace(descriptors[name])
    with step("enter the working directory"):
        os.chdir(place.work)


def _lock(descriptors: dict[str, int], setup: Setup) -> None:
    with step("drop capabilities"):
        kernel.drop_privileges(has_namespaces=setup.has_namespaces)
    if "ruleset" in descriptors:
        with step("apply Landlock"):
            kernel.apply_landlock(descriptors["ruleset"])
        with step("test Landlock"), contextlib.suppress(PermissionError):
            # Its mode lets anyone list the root, so nothing but Landlock can refuse this.
            os.listdir("/")
            raise RuntimeError("the root directory could be listed")
    with step("replace descriptors"):
        _replace_descriptors(descriptors, setup.inherited)
    if setup.filters:
        with step("load the seccomp filters"), socket.socket(fileno=descriptors["handover"]) as handover:
            _load_filters(handover, setup)
            faulthandler.register(signal.SIGURG, descriptors["stacks"], all_threads=False)


def _load_filters(handover: socket.socket, setup: Setup) -> None:
    main_filter, seal = setup.filters
    main_filter = main_filter.replace(struct.pack("I", setup.own_pid), struct.pack("I", os.getpid()))
    listener, can_be_signalled = kernel.load_filter_with_listener(main_filter)
    rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener))
    handover.sendmsg([json.dumps(can_be_signalled).encode()], [rights], _HANDOVER_FLAGS)
    os.close(listener)
    kernel.load_filter(seal)


def _replace_descriptors(descriptors: dict[str, int], inherited: list[int]) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    # Covered and not closed: a stale object would later close whichever file had taken its number.
    for number in (0, *inherited):
        os.dup2(null, number)
    os.dup2(descriptors["stdout"], 1)
    os.dup2(descriptors["stderr"], 2)
    os.close(null)
    for name, number in descriptors.items():
        if name not in ("control", "handover", "stacks"):
            os.close(number)
