"""Forks learned templates.

A template that has forked a worker forks all its later children into a jail. So before it does, it forks this server,
which keeps a copy of its memory and does nothing else.
"""

import json
import os
import signal
import socket

from . import fork_server, kernel

_MESSAGE_BYTES = 1 << 16


def serve(requests: socket.socket) -> tuple[socket.socket, list[str]]:
    """Returns only in a new template, with its channel to the daemon and the names that it should import."""
    kernel.die_with_parent()
    # The kernel then reaps the children. The daemon waits for each through a pidfd.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        message, descriptors, _, _ = socket.recv_fds(requests, _MESSAGE_BYTES, 2)
        if not message:
            os._exit(0)
        if not os.fork():
            break
        for descriptor in descriptors:
            os.close(descriptor)
    requests.close()
    daemon = socket.socket(fileno=descriptors[0])
    for ruleset in descriptors[1:]:
        kernel.apply_landlock(ruleset)
        os.close(ruleset)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    pidfd = kernel.open_pidfd(os.getpid())
    fork_server.send(daemon, {"Ok": os.getpid()}, pidfd)
    os.close(pidfd)
    # Until the daemon has the pidfd, it finds this process through the server's process group.
    os.setpgid(0, 0)
    return daemon, json.loads(message)
