"""What a run or a session asks of its profile, and the files that go with it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from . import _sandbox_pb2 as pb
from ._errors import BadInputError

_PIECE_BYTES = 1 << 18

Files = Mapping[str, bytes | str | os.PathLike[str]]
"""By its name in the jail: a file's content, its text, or a `Path` to read it from."""

Compared = os.PathLike[str] | tuple[str, bytes | str]
"""A `Path`, or a name and the content."""

Against = bool | str | Mapping[str, str]
"""Whether outputs are compared with inputs; or with which input, for all of them or by the output's name."""


class Options(TypedDict, total=False):
    """The keywords that runs and sessions share. The profile sets each limit's default and maximum."""

    profile: str
    capabilities: Sequence[str]
    skip: Sequence[str]
    timeout_seconds: float
    cpu_seconds: float
    cpu_share: float
    memory_mb: float
    file_size_mb: float
    disk_mb: float
    file_count: int
    threads: int
    descriptors: int
    output_mb: float


def request_fields(options: Options) -> dict[str, Any]:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"there is no option {min(unknown)!r}; there are: {', '.join(Options.__annotations__)}")
    limits: dict[str, Any] = dict(options)
    lists = {name: limits.pop(name, ()) for name in ("capabilities", "skip")}
    lists = {name: [given] if isinstance(given, str) else given for name, given in lists.items()}
    return {"profile": limits.pop("profile", ""), **lists, "limits": pb.Limits(**limits)}


def read_files(files: Files | None) -> dict[str, bytes]:
    contents = {}
    for name, source in (files or {}).items():
        if not name:
            raise BadInputError("a file's name is empty")
        if isinstance(source, os.PathLike):
            contents[name] = Path(source).read_bytes()
        else:
            contents[name] = source.encode() if isinstance(source, str) else bytes(memoryview(source))
    return contents


def pieces(files: Mapping[str, bytes]) -> Iterator[pb.File]:
    for name, content in files.items():
        for start in range(0, len(content) or 1, _PIECE_BYTES):
            yield pb.File(path="" if start else name, content=content[start : start + _PIECE_BYTES])


def diff_fields(diff: Against) -> dict[str, Any]:
    if isinstance(diff, bool):
        return {"no_diff": not diff}
    return {"diff": pb.DiffOptions(against={"": diff} if isinstance(diff, str) else diff)}


def compared(file: Compared) -> pb.File:
    name, source = file if isinstance(file, tuple) else (Path(file).name, Path(file))
    return pb.File(path=name, content=read_files({name: source})[name])
