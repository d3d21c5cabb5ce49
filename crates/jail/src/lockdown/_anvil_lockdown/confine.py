"""Takes a newly forked worker into its jail and locks it in. The daemon checks the result before it sends any code."""

import contextlib
import json
import os
import resource
import socket
import struct
from dataclasses import dataclass

from . import kernel
from .control import step

# The first filter allows sendmsg with these flags alone: MSG_NOSIGNAL, MSG_EOR and MSG_DONTROUTE.
_HANDOVER_FLAGS = 0x4084


@dataclass
class Directories:
    work: str
    # The part of `work` that code can change.
    output: str
    temporary: str


@dataclass
class LockdownPlan:
    """The same for all of a template's workers."""

    # The main seccomp filter and the one that ends the handover, or neither.
    filters: list[bytes]
    has_namespaces: bool
    # The descriptors that the template's libraries hold open.
    inherited: list[int]


def confine(descriptors: dict[str, int], directories: Directories, plan: LockdownPlan) -> None:
    """Applies each mechanism that has a descriptor. Only `control` and `stacks` stay open."""
    with step("start the worker's session"):
        # Otherwise kill(0) would reach the template.
        os.setsid()
    for name in ("cgroup", "cpu_cgroup"):
        if name in descriptors:
            with step("join the cgroup"):
                os.write(descriptors[name], b"0")
    # Joining the user namespace gives the capabilities to join the others. The template has joined the pid namespace.
    for name in ("user", "mnt", "net", "ipc", "uts"):
        if name in descriptors:
            with step(f"join the {name} namespace"):
                kernel.join_namespace(descriptors[name])
    with step("enter the working directory"):
        os.chdir(directories.work)
    with step("drop capabilities"):
        kernel.drop_privileges(has_namespaces=plan.has_namespaces)
    if "ruleset" in descriptors:
        with step("apply Landlock"):
            kernel.apply_landlock(descriptors["ruleset"])
        with step("test Landlock"), contextlib.suppress(PermissionError):
            # The root's mode lets anyone list it, so only Landlock can refuse this.
            os.listdir("/")
            raise RuntimeError("the root directory could be listed")
    with step("replace descriptors"):
        _replace_descriptors(descriptors, plan.inherited)
    if plan.filters:
        with step("load the seccomp filters"), socket.socket(fileno=descriptors["handover"]) as handover:
            _load_filters(handover, plan)


def apply_rlimits(rlimits: list[dict[str, int]]) -> None:
    """These depend on the request, so they are set later than the rest, just before its code runs."""
    for limit in rlimits:
        _, hard_limit = resource.getrlimit(limit["resource"])
        hard = limit["hard"] if hard_limit == resource.RLIM_INFINITY else min(limit["hard"], hard_limit)
        resource.setrlimit(limit["resource"], (min(limit["soft"], hard), hard))


def _replace_descriptors(descriptors: dict[str, int], inherited: list[int]) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    # If these were closed, a library's stale file object would later close whichever file had taken the number.
    for number in (0, *inherited):
        os.dup2(null, number)
    os.dup2(descriptors["stdout"], 1)
    os.dup2(descriptors["stderr"], 2)
    os.close(null)
    for name, number in descriptors.items():
        if name in ("control", "handover", "stacks"):
            os.set_inheritable(number, False)
        else:
            os.close(number)


def _load_filters(handover: socket.socket, plan: LockdownPlan) -> None:
    """Loads the main filter and hands its listener to the daemon. The second filter then refuses both calls."""
    main_filter, second_filter = plan.filters
    listener, can_be_signalled = kernel.load_filter_with_listener(main_filter)
    rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener))
    handover.sendmsg([json.dumps(can_be_signalled).encode()], [rights], _HANDOVER_FLAGS)
    os.close(listener)
    kernel.load_filter(second_filter)
