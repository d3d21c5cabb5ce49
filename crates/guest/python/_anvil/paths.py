"""Where a path leads, and whether that is inside the roots. It calls `posix` itself, since a script may mock `os`."""

from posix import getcwd, readlink
from typing import Any

# As many as the kernel follows.
_MAX_LINKS = 40
_SYSTEM = (
    "/etc/",
    "/opt/",
    "/run/",
    "/var/cache/",
    "/var/db/",
    "/var/lib/",
    "/var/run/",
    "/Library/",
    "/System/",
    "/private/etc/",
)


def resolve(path: str, directory: int | None = None, *, follow: bool = True) -> str:
    """Like `realpath`, from the descriptor `directory`. Parts that do not exist are taken for directories."""
    if path.startswith("/"):
        reached = ""
    elif directory is None or directory < 0:
        reached = getcwd().rstrip("/")
    else:
        reached = readlink(f"/proc/self/fd/{directory}").rstrip("/")
    remaining = [part for part in reversed(path.split("/")) if part]
    links = 0
    while remaining:
        part = remaining.pop()
        if part == "..":
            reached = reached.rpartition("/")[0]
        elif part not in ("", "."):
            target = _link(f"{reached}/{part}") if (remaining or follow) and links < _MAX_LINKS else None
            if target is None:
                reached = f"{reached}/{part}"
            else:
                links += 1
                reached = "" if target.startswith("/") else reached
                remaining += reversed(target.split("/"))
    return reached or "/"


def _link(path: str) -> str | None:
    try:
        return readlink(path)
    except OSError:
        return None


class Roots:
    """The daemon's `Roots`."""

    def __init__(self, roots: dict[str, Any]) -> None:
        layout = roots["layout"]
        self.own = _prefixes([layout["work"], *layout["temporary"]])
        self._writable = _prefixes(roots["writable"])
        self._libraries = _prefixes(roots["libraries"])
        self._readable = self._writable + self.own + _prefixes([*roots["data"], layout["own_proc"]]) + self._libraries
        self._system = (*_SYSTEM, *roots["probes"], *self._libraries)

    def allow(self, access: str, path: str) -> bool:
        path = path.rstrip("/") + "/"
        if path.startswith(self._writable if access in ("write", "make_directory") else self._readable):
            return True
        return access in ("enter", "make_directory") and any(root.startswith(path) for root in self._readable)

    def is_library(self, path: str) -> bool:
        return f"{path}/".startswith(self._libraries) and ".." not in path

    def is_system(self, path: str) -> bool:
        """Whether a library might go there of its own accord."""
        return f"{path}/".startswith(self._system)


def _prefixes(roots: list[str]) -> tuple[str, ...]:
    return tuple(root.rstrip("/") + "/" for root in roots)
