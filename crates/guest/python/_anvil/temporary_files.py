"""Names the files that code has saved under `~` or `/tmp`, because they do not come back with the result."""

import contextlib
import itertools
import os
import re
import sys
from collections.abc import Iterator
from posix import scandir, statvfs
from typing import Any

from . import notices, user_code
from .import_hooks import after_import

# What libraries create for their own use, besides what `tempfile` names.
_LIBRARY_FILE = re.compile(r"\.|etilqs_|.*(\.cache|\.lock|-journal|-wal|-shm)$")
_LIBRARY_DIRECTORY = re.compile(
    r"\.|__pycache__$|.*[-_]cache$|(scikit_learn_|seaborn-|nltk_)data$|(pytest-of|pymp|polars)-|joblib|torchinductor_"
)
_RANDOM_NAME_CHARACTERS = 8
_MAX_ENTRIES = 1000
_MAX_NAMED = 5

_random_names: set[str] = set()
_reported: set[str] = set()
_free_space: tuple[int, int] | None = None


def install() -> None:
    after_import("tempfile", _record_random_names)


def _record_random_names() -> None:
    sequence = sys.modules["tempfile"]._RandomNameSequence
    next_name = sequence.__next__

    def recorded_name(names: Any) -> str:
        name: str = next_name(names)
        _random_names.add(name)
        return name

    sequence.__next__ = recorded_name


def may_have_changed() -> bool:
    """Whether files have come, gone or grown since the last call. This takes a hundredth of the time of a search."""
    global _free_space
    if _is_on_host():
        return True
    status = statvfs(user_code.temporary_directory)
    before, _free_space = _free_space, (status.f_ffree, status.f_bfree)
    return before != _free_space


def report_new() -> None:
    # The caller can point TMPDIR at the output.
    if f"{user_code.temporary_directory}/".startswith((f"{user_code.work_directory}/", ".")):
        return
    paths = sorted(set(_saved_files()) - _reported)
    if not paths:
        return
    _reported.update(paths)
    names = [path.replace(user_code.temporary_directory, "~", 1) if _is_on_host() else path for path in paths]
    rest = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    place = os.path.relpath(user_code.output_directory, user_code.work_directory)
    notices.add(
        "Files in the home or temporary directory are not returned. To keep one, save or copy it to "
        f"{'the working directory' if place == '.' else place + '/'}: {', '.join(names[:_MAX_NAMED])}{rest}"
    )


def _is_on_host() -> bool:
    """Without namespaces the directory has a long path, which the code knows only as `~`."""
    return user_code.temporary_directory != "/tmp"


def _saved_files() -> Iterator[str]:
    directories = [user_code.temporary_directory]
    entries_left = _MAX_ENTRIES
    while directories and entries_left:
        with contextlib.suppress(OSError), scandir(directories.pop()) as entries:
            for entry in itertools.islice(entries, entries_left):
                entries_left -= 1
                is_directory = entry.is_dir(follow_symlinks=False)
                if _is_scratch(entry.name, is_directory=is_directory) or entry.is_symlink() or _is_mounted(entry.path):
                    continue
                if is_directory:
                    directories.append(entry.path)
                else:
                    yield entry.path


def _is_mounted(path: str) -> bool:
    """A profile's read-only paths, and the interpreter, may be mounted below /tmp."""
    return path not in _reported and bool(statvfs(path).f_flag & os.ST_RDONLY)


def _is_scratch(name: str, *, is_directory: bool) -> bool:
    parts = (name[start : start + _RANDOM_NAME_CHARACTERS] for start in range(len(name)))
    pattern = _LIBRARY_DIRECTORY if is_directory else _LIBRARY_FILE
    return bool(pattern.match(name)) or not _random_names.isdisjoint(parts)
