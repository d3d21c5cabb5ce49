"""Resolves paths, and checks them against the allowed roots. It uses `posix`, since a script may mock `os`."""

from posix import getcwd, getpid, readlink
from typing import Any

# The most symbolic links that Linux follows in one path.
_MAX_LINKS = 40
_SYSTEM_PREFIXES = (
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
    """Like `realpath`, starting from the descriptor `directory`. Parts that do not exist count as directories.

    Unless `follow` is set, a symbolic link in the last part is not followed.
    """
    if path.startswith("/"):
        resolved = ""
    elif directory is None or directory < 0:
        resolved = getcwd().rstrip("/")
    else:
        resolved = readlink(f"/proc/self/fd/{directory}").rstrip("/")
    remaining = [part for part in reversed(path.split("/")) if part]
    links = 0
    while remaining:
        part = remaining.pop()
        if part == "..":
            resolved = resolved.rpartition("/")[0]
        elif part not in ("", "."):
            target = _link_target(f"{resolved}/{part}") if (remaining or follow) and links < _MAX_LINKS else None
            if target is None:
                resolved = f"{resolved}/{part}"
            else:
                links += 1
                resolved = "" if target.startswith("/") else resolved
                remaining += reversed(target.split("/"))
    return resolved or "/"


def _link_target(path: str) -> str | None:
    try:
        return readlink(path)
    except OSError:
        return None


class Roots:
    """The policy crate's `Roots`. Each root is kept with a trailing slash, so that `startswith` matches whole parts."""

    def __init__(self, roots: dict[str, Any]) -> None:
        layout = roots["layout"]
        self.jail_directories = _prefixes([layout["work"], *layout["temporary"]])
        self.work: str = layout["work"]
        self._alias_link = _prefixes([roots["work_alias"]] if roots["work_alias"] and layout["is_alias_a_link"] else [])
        self._own_proc: str = layout["own_proc"]
        self._writable = _prefixes(roots["writable"])
        self._libraries = _prefixes(roots["libraries"])
        proc_paths = [layout["own_proc"], "/proc/self", *roots["generated"]]
        if roots["has_processes"]:
            proc_paths.append("/proc")
        self._readable = (
            self._writable + self.jail_directories + _prefixes([*roots["data"], *proc_paths]) + self._libraries
        )
        self._system = (*_SYSTEM_PREFIXES, *roots["probes"], *self._libraries)

    def allows(self, access: str, path: str) -> bool:
        path = path.rstrip("/") + "/"
        if path in self._alias_link:
            path = f"{self.work}/"
        # A session that has been rolled back has a new pid.
        if path.startswith("/proc/"):
            path = path.replace(f"/proc/{getpid()}/", f"{self._own_proc}/", 1)
        if path.startswith(self._writable if access in ("write", "make_directory") else self._readable):
            return True
        roots = self._readable + self._alias_link
        return access in ("enter", "make_directory") and any(root.startswith(path) for root in roots)

    def is_library(self, path: str) -> bool:
        return f"{path}/".startswith(self._libraries) and ".." not in path

    def is_system_path(self, path: str) -> bool:
        """Whether a library might use `path` without the script having asked it to."""
        return f"{path}/".startswith(self._system)


def _prefixes(roots: list[str]) -> tuple[str, ...]:
    return tuple(root.rstrip("/") + "/" for root in roots)
