"""Makes /mnt/data stand for the working directory in a jail without namespaces, where it cannot be a link.

Python's file functions are replaced by ones that rewrite the path. The kernel then checks the real path as usual, so
this grants nothing. C code that opens a path by itself is not covered.
"""

import builtins
import functools
import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from .import_hooks import after_import
from .replacements import replace

# The functions of `os` whose first argument is a path, and those whose first two are.
_ONE_PATH = (
    "access chdir chmod chown lchown listdir lstat mkdir mkfifo open readlink remove rmdir stat truncate unlink utime"
)
_TWO_PATHS = "link rename replace symlink"
_PATH_KEYWORDS = ("path", "file", "src", "dst")
# The modules of the standard library that keep such functions under names of their own.
_MODULES_WITH_COPIES = ("bz2", "glob", "lzma", "pathlib", "tarfile", "tempfile", "tokenize")

# Both are empty until a run begins.
_alias = ""
_work = ""


def install() -> None:
    """Call it before libraries are imported, because some keep their own references to these functions."""
    replaced = {}
    for owner, names, wrap in (
        (os, _ONE_PATH, _with_real_paths),
        (os, _TWO_PATHS, functools.partial(_with_real_paths, count=2)),
        (os, "scandir", _with_aliased_entries),
        # pyarrow and polars pass each path through `expanduser` on its way to their C code.
        (os.path, "realpath expanduser", _with_real_paths),
        (io, "open open_code", _with_real_paths),
    ):
        for name in names.split():
            real = getattr(owner, name)
            replaced[id(real)] = replace(owner, name, wrap(real))
    vars(builtins)["open"] = vars(io)["open"]
    # `importlib` reads a module's source through this name.
    vars(sys.modules["_io"])["open_code"] = vars(io)["open_code"]
    _replace_copies(replaced)
    after_import("sqlite3.dbapi2", _patch_sqlite)


def enable(alias: str | None, work: str) -> None:
    global _alias, _work
    _alias, _work = alias or "", work


def real_path(path: Any) -> Any:
    """Returns `path` itself unless it begins with the alias."""
    if type(path) is str:
        text = path
    elif isinstance(path, str | bytes | os.PathLike):
        text = os.fsdecode(path)
    else:
        return path
    if not _alias or text[:2] != _alias[:2]:
        return path
    if f"{text}/".startswith(f"{_alias}/"):
        real = _work + text[len(_alias) :]
    elif text == os.path.dirname(_alias):
        # `os.makedirs` looks for the parent first.
        real = os.path.dirname(_work)
    else:
        return path
    return os.fsencode(real) if isinstance(os.fspath(path), bytes) else real


def _with_real_paths(function: Callable[..., Any], count: int = 1) -> Callable[..., Any]:
    def call(*args: Any, **options: Any) -> Any:
        if len(args) < count:
            options |= {name: real_path(options[name]) for name in _PATH_KEYWORDS if name in options}
        try:
            return function(*map(real_path, args[:count]), *args[count:], **options)
        except OSError as error:
            if args and error.filename is not None and error.filename == real_path(args[0]) != args[0]:
                error.filename = os.fspath(args[0])
            raise

    return call


def _with_aliased_entries(scandir: Callable[..., Any]) -> Callable[..., Any]:
    """`glob` and `pathlib` expect the path of each entry to begin with the path that they listed."""

    def call(path: Any = None) -> Any:
        real = real_path(path)
        return scandir(path) if real is path else _Entries(scandir(real), os.fspath(path))

    return call


class _Entries(Iterator[Any]):
    def __init__(self, entries: Any, directory: Any) -> None:
        self.close = entries.close
        self._entries = entries
        self._directory = directory

    def __next__(self) -> Any:
        return _Entry(next(self._entries), self._directory)

    def __enter__(self) -> "_Entries":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Entry:
    def __init__(self, entry: os.DirEntry[Any], directory: Any) -> None:
        self._entry = entry
        self.path = os.path.join(directory, entry.name)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)

    def __fspath__(self) -> Any:
        return self.path


def _replace_copies(replaced: dict[int, Any]) -> None:
    """Reaches the modules that were imported before `install`, their classes, and their default arguments."""
    for module in filter(None, map(sys.modules.get, _MODULES_WITH_COPIES)):
        for owner in (module, *(value for value in vars(module).values() if isinstance(value, type))):
            for name, value in list(vars(owner).items()):
                if replacement := replaced.get(id(value.__func__ if isinstance(value, staticmethod) else value)):
                    setattr(owner, name, replacement)
                elif isinstance(value, FunctionType) and value.__defaults__:
                    value.__defaults__ = tuple(replaced.get(id(default), default) for default in value.__defaults__)


def _patch_sqlite() -> None:
    module = vars(sys.modules["sqlite3.dbapi2"])
    real = module["connect"]

    @functools.wraps(real)
    def connect(database: Any, *args: Any, **options: Any) -> Any:
        uri = re.fullmatch("(file:(?://)?)(.*)", database) if isinstance(database, str) else None
        return real(uri[1] + real_path(uri[2]) if uri else real_path(database), *args, **options)

    module["connect"] = connect
