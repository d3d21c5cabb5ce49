"""The files that go with a request."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from . import _sandbox_pb2 as pb
from ._daemon import Daemon
from ._errors import BadInputError
from ._options import Options, request_fields

_PIECE_BYTES = 1 << 18
_MAX_COMPARED_BYTES = 16 << 20
# Past this, the daemon is asked whether the files could fit before they are read.
_LARGE_BYTES = 64 << 20

Source = bytes | str | os.PathLike[str]

Files = Mapping[str, Source]
"""By its name in the jail: a file's content, its text, or a `Path` to read it from."""

Compared = os.PathLike[str] | tuple[str, bytes | str]
"""A `Path`, or a name and the content."""


def read_files(files: Files | None, daemon: Daemon, options: Options) -> dict[str, bytes]:
    files = files or {}
    if (size := sum(map(_size_on_disk, files.values()))) > _LARGE_BYTES:
        request = pb.RunRequest(code="pass", input_bytes=size, **request_fields(options))
        daemon.call("Sandbox/Check", request, pb.CheckResult)
    return {name: _read(name, source) for name, source in files.items()}


def pieces(files: Mapping[str, bytes]) -> Iterator[pb.File]:
    for name, content in files.items():
        for start in range(0, len(content) or 1, _PIECE_BYTES):
            yield pb.File(path="" if start else name, content=content[start : start + _PIECE_BYTES])


def compared(file: Compared) -> pb.File:
    name, source = file if isinstance(file, tuple) else (Path(file).name, Path(file))
    if _size_on_disk(source) > _MAX_COMPARED_BYTES:
        raise BadInputError(f"{name!r} is past the limit of 16 MB for both files; `anvil diff` takes larger ones")
    return pb.File(path=name, content=_read(name, source))


def _size_on_disk(source: Source) -> int:
    return os.path.getsize(source) if isinstance(source, os.PathLike) else 0


def _read(name: str, source: Source) -> bytes:
    if not name:
        raise BadInputError("a file's name is empty")
    if isinstance(source, os.PathLike):
        return Path(source).read_bytes()
    return source.encode() if isinstance(source, str) else bytes(memoryview(source))
