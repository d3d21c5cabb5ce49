"""The template: a warm interpreter that forks workers and reaps them. It never sees a user's code or data."""

import contextlib
import gc
import json
import os
import select
import socket
import sys
import traceback
from typing import Any

from . import entry, host, kernel, preload, rehearsal, worker
from .hook import Hook
from .pages import Pages

_MESSAGE_BYTES = 1 << 16
_MOST_DESCRIPTORS = 16


def main(plan: dict[str, Any]) -> None:
    # Off stdin, where a library might read from it.
    daemon = socket.socket(fileno=os.dup(0))
    with open(os.devnull) as null:
        os.dup2(null.fileno(), 0)
    if not plan["has_namespaces"]:
        host.have_no_users()
        host.keep_semaphores_private()
    try:
        preloaded = preload.preload(plan["preload"], plan["skipped"], will_fork=True)
    except preload.UnforkableError as error:
        _send(daemon, {"Ok": {"unforkable": error.args}})
        os._exit(0)
    sys.stdout.flush()
    inherited = [number for number in _open_descriptors() if number > 2 and number != daemon.fileno()]
    inheritance = worker.Inheritance(Hook(plan["hook"]), run_site=preload.SITE in plan["skipped"])
    setup = entry.Setup(
        filters=[bytes.fromhex(program) for program in plan["filters"]],
        own_pid=plan["own_pid"],
        has_namespaces=plan["has_namespaces"],
        inheritance=inheritance,
        inherited=inherited,
    )
    # Otherwise a worker's first full collection would touch, and so copy, every page of the libraries' objects.
    gc.collect()
    gc.freeze()
    inheritance.run_pages = Pages.survey(lambda: worker.rehearse(inheritance))
    inheritance.library_pages = Pages.survey(rehearsal.everything)
    _send(daemon, {"Ok": {"ready": {"version": sys.version.split()[0], **vars(preloaded)}}})
    _Forker(daemon, setup).serve()
    os._exit(0)


def _open_descriptors() -> list[int]:
    # The listing's own descriptor has been closed by the time it is checked.
    return [int(name) for name in os.listdir("/proc/self/fd") if os.path.lexists(f"/proc/self/fd/{name}")]


def _send(channel: socket.socket, message: Any, *descriptors: int) -> None:
    # Once the daemon has dropped its end, it no longer wants to know.
    with contextlib.suppress(ConnectionError):
        socket.send_fds(channel, [json.dumps(message).encode()], descriptors)


class _Forker:
    def __init__(self, daemon: socket.socket, setup: entry.Setup) -> None:
        self._daemon = daemon
        self._setup = setup
        self._events = select.poll()
        # By pidfd: each worker's pid, and the channel on which the daemon hears of it.
        self._workers: dict[int, tuple[int, socket.socket]] = {}

    def serve(self) -> None:
        self._events.register(self._daemon, select.POLLIN)
        while True:
            for ready, _ in self._events.poll():
                if ready in self._workers:
                    self._reap(ready)
                    continue
                message, received, _, _ = socket.recv_fds(self._daemon, _MESSAGE_BYTES, _MOST_DESCRIPTORS)
                if not message:
                    return
                names, place = json.loads(message)
                self._fork(dict(zip(names, received, strict=True)), worker.Place(**place))

    def _fork(self, descriptors: dict[str, int], place: worker.Place) -> None:
        # A worker that kept a copy would hide the template's death from the daemon, and each would wait for the other.
        relay = socket.socket(fileno=descriptors.pop("relay"))
        try:
            if "pid" in descriptors:
                kernel.join_namespace(descriptors["pid"])
            pid = os.fork()
        except OSError as error:
            _send(relay, {"Err": {"step": "fork a worker into the jail", "cause": str(error)}})
            relay.close()
        else:
            if pid == 0:
                relay.close()
                self._become_worker(descriptors, place)
            pidfd = kernel.open_process(pid)
            self._workers[pidfd] = (pid, relay)
            self._events.register(pidfd, select.POLLIN)
            _send(relay, {"Ok": pid}, pidfd)
        for descriptor in descriptors.values():
            os.close(descriptor)

    def _become_worker(self, descriptors: dict[str, int], place: worker.Place) -> None:
        try:
            self._daemon.close()
            for pidfd, (_, relay) in self._workers.items():
                os.close(pidfd)
                relay.close()
            entry.main(descriptors, place, self._setup)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _reap(self, pidfd: int) -> None:
        pid, relay = self._workers.pop(pidfd)
        self._events.unregister(pidfd)
        os.close(pidfd)
        _, status, usage = os.wait4(pid, 0)
        code = os.waitstatus_to_exitcode(status)
        sample = {"cpu_seconds": usage.ru_utime + usage.ru_stime, "peak_resident_bytes": usage.ru_maxrss * 1024}
        with relay:
            _send(relay, [{"code": code} if code >= 0 else {"signal": -code}, sample])
