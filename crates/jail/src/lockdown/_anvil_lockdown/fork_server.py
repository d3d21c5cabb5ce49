"""The template's main loop: it forks a worker for each request from the daemon, and reaps it."""

import contextlib
import json
import os
import select
import socket
import time
import traceback
from collections.abc import Callable
from typing import Any

from . import kernel
from .confine import Directories, LockdownPlan, confine
from .control import Control, StepError

_MESSAGE_BYTES = 1 << 16
_MAX_DESCRIPTORS = 16
_THREAD_EXIT_SECONDS = 0.1

# Runs in a worker once it is locked in. The last argument is the pipe for stack traces, if there is one.
WorkerMain = Callable[[Control, Directories, int | None], None]


def obstacle_to_forking() -> str | None:
    """Says what this process has done that makes it unsafe to fork workers from, if anything."""
    deadline = time.monotonic() + _THREAD_EXIT_SECONDS
    # A thread that has been told to end, such as the font cache's timer, needs a moment.
    while len(os.listdir("/proc/self/task")) > 1:
        if time.monotonic() > deadline:
            return "starts threads, which a fork would break"
        time.sleep(0.002)
    with open("/proc/self/maps", "rb") as maps:
        if any(line.split()[1] in (b"rw-s", b"rwxs") for line in maps):
            return "maps writable memory that all runs would share"
    return None


def send(channel: socket.socket, message: Any, *descriptors: int) -> None:
    # If the daemon has closed its end, it no longer needs the message.
    with contextlib.suppress(ConnectionError):
        socket.send_fds(channel, [json.dumps(message).encode()], descriptors)


class ForkServer:
    def __init__(self, daemon: socket.socket, plan: dict[str, Any], worker_main: WorkerMain) -> None:
        """Create it after all imports, because it notes which descriptors are open."""
        # The second test leaves out the descriptor of the listing itself.
        open_now = [int(name) for name in os.listdir("/proc/self/fd") if os.path.lexists(f"/proc/self/fd/{name}")]
        inherited = [number for number in open_now if number > 2 and number != daemon.fileno()]
        filters = [bytes.fromhex(program) for program in plan["filters"]]
        self._plan = LockdownPlan(filters, plan["has_namespaces"], inherited)
        self._daemon = daemon
        self._worker_main = worker_main
        self._events = select.poll()
        # By pidfd: each worker's pid, and the channel on which its start and exit are reported.
        self._workers: dict[int, tuple[int, socket.socket]] = {}

    def serve(self) -> None:
        """Returns when the daemon closes its channel."""
        self._events.register(self._daemon, select.POLLIN)
        while True:
            for ready, _ in self._events.poll():
                if ready in self._workers:
                    self._reap(ready)
                    continue
                message, received, _, _ = socket.recv_fds(self._daemon, _MESSAGE_BYTES, _MAX_DESCRIPTORS)
                if not message:
                    return
                names, directories = json.loads(message)
                self._fork(dict(zip(names, received, strict=True)), Directories(**directories))

    def _fork(self, descriptors: dict[str, int], directories: Directories) -> None:
        reports = socket.socket(fileno=descriptors.pop("reports"))
        try:
            # Joining a pid namespace affects only later children. The worker becomes pid 2, after the keeper.
            if "pid" in descriptors:
                kernel.join_namespace(descriptors["pid"])
            pid = os.fork()
        except OSError as error:
            send(reports, {"Err": {"step": "fork a worker into the jail", "cause": str(error)}})
            reports.close()
        else:
            if pid == 0:
                # If the worker kept this open, the daemon would not notice the template's death.
                reports.close()
                self._become_worker(descriptors, directories)
            pidfd = kernel.open_pidfd(pid)
            self._workers[pidfd] = (pid, reports)
            self._events.register(pidfd, select.POLLIN)
            send(reports, {"Ok": pid}, pidfd)
        for descriptor in descriptors.values():
            os.close(descriptor)

    def _become_worker(self, descriptors: dict[str, int], directories: Directories) -> None:
        try:
            # A worker must hold nothing of the template's or of another worker's.
            self._daemon.close()
            for pidfd, (_, reports) in self._workers.items():
                os.close(pidfd)
                reports.close()
            control = Control(descriptors["control"])
            # The daemon sends this once it has the worker's pidfd, and so is able to reap it.
            control.receive()
            try:
                confine(descriptors, directories, self._plan)
            except StepError as error:
                control.send({"Err": error.args[0]})
            else:
                self._worker_main(control, directories, descriptors.get("stacks"))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _reap(self, pidfd: int) -> None:
        pid, reports = self._workers.pop(pidfd)
        self._events.unregister(pidfd)
        os.close(pidfd)
        _, status, usage = os.wait4(pid, 0)
        code = os.waitstatus_to_exitcode(status)
        sample = {"cpu_seconds": usage.ru_utime + usage.ru_stime, "peak_resident_bytes": usage.ru_maxrss * 1024}
        with reports:
            send(reports, [{"code": code} if code >= 0 else {"signal": -code}, sample])
