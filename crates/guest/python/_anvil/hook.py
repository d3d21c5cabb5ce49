"""The audit hook. It refuses what the kernel would refuse next, but with a clear message and a line number."""

import builtins
import os
import socket
import sys
from collections.abc import Callable
from os import fsdecode
from typing import Any

from . import paths, work_alias
from .imports import ImportGuard
from .refusal import Refuser, SandboxBlocked
from .replacements import replace

# The audit events that take paths. Each path is described by its index in the event's arguments, the index of its
# `dir_fd` argument, the kind of access, and whether a symbolic link in its last part is followed.
_PATH_EVENTS: dict[str, list[tuple[int, int | None, str, bool]]] = {
    "os.listdir": [(0, None, "read", True)],
    "os.scandir": [(0, None, "read", True)],
    "pathlib.Path.glob": [(0, None, "read", True)],
    "pathlib.Path.rglob": [(0, None, "read", True)],
    "os.chdir": [(0, None, "enter", True)],
    "os.mkdir": [(0, 2, "make_directory", False)],
    "os.remove": [(0, 1, "write", False)],
    "os.rmdir": [(0, 1, "write", False)],
    "shutil.rmtree": [(0, 1, "write", False)],
    "os.rename": [(0, 2, "write", False), (1, 3, "write", False)],
    "os.link": [(0, 2, "write", False), (1, 3, "write", False)],
    "os.symlink": [(1, 2, "write", False)],
    "os.truncate": [(0, None, "write", True)],
    "os.chmod": [(0, 2, "write", True)],
    # These events do not say whether a link is to be followed, and shutil sets the times and owners of links.
    "os.chown": [(0, 3, "write", False)],
    "os.utime": [(0, 3, "write", False)],
    "os.setxattr": [(0, None, "write", False)],
    "os.removexattr": [(0, None, "write", False)],
}
_PROCESS_EVENTS = ("os.fork", "os.forkpty", "os.system", "os.exec", "os.posix_spawn", "subprocess.Popen")
_SOCKET_EVENTS = ("socket.connect", "socket.sendto", "socket.sendmsg", "socket.bind")
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# macOS has no O_PATH.
_O_PATH: int = getattr(os, "O_PATH", 0)


class Hook:
    """Checks audit events against `plan`, which is the daemon's `HookPlan`."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self._refuser = Refuser(plan)
        self._roots = self._refuser.roots
        self._imports = ImportGuard(plan, self._refuser)
        self._proxy = tuple(plan["proxy"] or ())
        self._allows_processes: bool = plan["allows_processes"]

    def install(self, script: str, send: Callable[[object], None]) -> None:
        """Starts checking, for the rest of the process. `script` is a file name, and `send` writes to the daemon."""
        self._refuser.script = script
        self._refuser.send = send
        self._real_open = os.open
        handlers: dict[str, Callable[[str, tuple[Any, ...]], None]] = {"open": self._on_open}
        handlers |= dict.fromkeys(_PATH_EVENTS, self._on_path)
        # Processes may talk to each other. Only the daemon can tell which addresses are theirs.
        if not self._allows_processes:
            handlers |= dict.fromkeys(_PROCESS_EVENTS, self._on_process)
            handlers |= dict.fromkeys(_SOCKET_EVENTS, self._on_socket)
        handlers |= dict.fromkeys(
            ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"), self._on_lookup
        )

        def audit(event: str, args: tuple[Any, ...]) -> None:
            if event in handlers:
                handlers[event](event, args)

        replace(os, "open", lambda *args, **options: self._open_at(*args, **options))
        vars(builtins)["SandboxBlocked"] = SandboxBlocked
        self._imports.install()
        sys.addaudithook(audit)

    def set_script(self, script: str) -> None:
        """Makes refusals give their line in `script`. Each step of a session has its own file name."""
        self._refuser.script = script

    def _open_at(self, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
        """Replaces `os.open`, whose audit event leaves out `dir_fd`. `_on_open` reads `dir_fd` from this frame."""
        return self._real_open(path, flags, mode, dir_fd=dir_fd)

    def _on_open(self, _event: str, args: tuple[Any, ...]) -> None:
        path, mode, flags = args
        directory = None
        # Only `os.open` raises this event without a mode.
        if mode is None:
            caller = sys._getframe(1).f_back
            if caller and caller.f_code.co_filename == "<anvil work_alias>":
                caller = caller.f_back
            if not caller or caller.f_code is not Hook._open_at.__code__:
                # The caller kept the real `os.open` from before the hook was installed, so `dir_fd` is unknown.
                # If the kernel refuses the call, the daemon still reports it.
                return
            directory = caller.f_locals["dir_fd"]
        access = "enter" if flags & _O_PATH else "write" if flags & _WRITE_FLAGS else "read"
        self._check_path(path, directory, access, follow=not flags & (os.O_NOFOLLOW | os.O_EXCL))

    def _on_path(self, event: str, args: tuple[Any, ...]) -> None:
        for position, directory_position, access, follow in _PATH_EVENTS[event]:
            directory = args[directory_position] if directory_position and directory_position < len(args) else None
            self._check_path("." if args[position] is None else args[position], directory, access, follow=follow)

    def _check_path(self, path: Any, directory: int | None, access: str, *, follow: bool) -> None:
        try:
            written = fsdecode(path)
            if not written or (access == "read" and self._roots.is_library(written)):
                return
            # `shutil` and `pathlib` raise their events before the alias is rewritten.
            target = paths.resolve(work_alias.real_path(written), directory, follow=follow)
        except (TypeError, ValueError, OSError):
            # `path` is a descriptor, which is already open, or a bad argument, which the call itself will report.
            return
        if not self._roots.allows(access, target):
            rule = "read" if access in ("read", "enter") else "write"
            self._refuser.refuse(
                rule,
                target,
                written,
                libraries_try_this=self._roots.is_system_path(target),
                # After a missing file, `Path.mkdir` would go on to try each parent.
                is_hidden=access != "make_directory" and not self._roots.allows("read", target),
                has_other_base=not written.startswith("/") and paths.resolve(".", directory) != self._roots.work,
            )

    def _on_process(self, event: str, args: tuple[Any, ...]) -> None:
        program = f"({fsdecode(args[0])!r})" if args else ""
        self._refuser.refuse("process", event + program, libraries_try_this=True)

    def _on_socket(self, event: str, args: tuple[Any, ...]) -> None:
        address = args[1]
        if isinstance(address, tuple):
            if event == "socket.connect" and address == self._proxy:
                return
            target = _format_endpoint(*address[:2])
        elif address is None:
            return
        else:
            target = fsdecode(address if isinstance(address, str) else bytes(address)).replace("\0", "@")
        self._refuser.refuse("listen" if event == "socket.bind" else "connect", target)

    def _on_lookup(self, event: str, args: tuple[Any, ...]) -> None:
        host = fsdecode(args[0]) if isinstance(args[0], str | bytes) else ""
        if self._allows_processes and host in ("localhost", "127.0.0.1", os.uname().nodename):
            return
        if host and (event == "socket.gethostbyaddr" or not _is_ip_address(host)):
            # The modules `email` and `uuid` look up this host's own name.
            self._refuser.refuse(
                "connect", _format_endpoint(host, *args[1:2]), libraries_try_this=host == os.uname().nodename
            )


def _format_endpoint(host: object, port: object = None) -> str:
    name = f"[{host}]" if ":" in str(host) else str(host) or "0.0.0.0"
    return name if port is None else f"{name}:{port}"


def _is_ip_address(host: str) -> bool:
    try:
        socket.inet_pton(socket.AF_INET6 if ":" in host else socket.AF_INET, host)
    except (OSError, ValueError):
        return False
    return True
