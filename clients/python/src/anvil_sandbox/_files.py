"""Reads input files and turns them into request messages."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from . import _sandbox_pb2 as pb
from ._daemon import Daemon, run_command
from ._errors import BadInputError
from ._options import Options, request_fields

_CHUNK_BYTES = 1 << 18
_MAX_DIFF_BYTES = 16 << 20
_MAX_MERGE_BYTES = 256 << 20
# If the files on disk total more than this, we ask the daemon whether they fit the jail before reading them.
_SIZE_CHECK_BYTES = 64 << 20

Source = bytes | str | os.PathLike[str]
"""A file's content as bytes or text, or a `Path` to read it from. A `str` is never taken as a path."""

Files = Mapping[str, Source] | Sequence[str | os.PathLike[str]]
"""Input files by their names in the jail, or else the paths of files and directories, as `anvil exec` takes them."""

DiffInput = os.PathLike[str] | tuple[str, bytes | str]
"""One side of a diff or a merge: a `Path`, or a pair of a file name and its content."""


class ExecutableContent(bytes):
    """The content of a file that has its execute bits set."""


class InputListing(NamedTuple):
    """What `files` stands for. Each key and name is a name in the jail."""

    sources: Mapping[str, Source]
    # The path of each directory that was given.
    directories: Mapping[str, str] = {}
    empty_directories: Sequence[str] = ()
    # What was left out of a directory.
    notices: Sequence[str] = ()


class InputFiles(dict[str, bytes]):
    """Each file's content by its name in the jail, and where the files have come from."""

    def __init__(self, listing: InputListing) -> None:
        sources = listing.sources.items()
        super().__init__({name: _read(name, source) for name, source in sources})
        self.listing = listing
        self.origins = {name: os.path.realpath(source) for name, source in sources if isinstance(source, os.PathLike)}


def read_files(files: Files | None, daemon: Daemon, options: Options) -> InputFiles:
    """Large files that exceed the disk limit raise `BadInputError` unread."""
    if isinstance(files, InputFiles):
        return files
    listing = list_inputs(files)
    size = sum(_size_on_disk(source) for source in listing.sources.values())
    if size > _SIZE_CHECK_BYTES:
        request = pb.RunRequest(code="pass", input_bytes=size, **request_fields(options))
        daemon.call("Sandbox/Check", request, pb.CheckResult)
    return InputFiles(listing)


def list_inputs(files: Files | None) -> InputListing:
    if not files:
        return InputListing({})
    if isinstance(files, Mapping):
        return InputListing(files)
    if isinstance(files, str | bytes | os.PathLike):
        raise BadInputError("`files` is a list of paths, or a mapping from each name to its content")
    for path in files:
        # Raises `FileNotFoundError`, as a missing path in a mapping does.
        os.stat(path)
    listed = run_command(["inputs", "--", *(os.fspath(path) for path in files)], BadInputError)
    return InputListing(
        {file["name"]: Path(file["origin"]) for file in listed["files"]},
        {directory["name"]: directory["origin"] for directory in listed["directories"]},
        listed["empty_directories"],
        listed["notices"],
    )


def split_into_chunks(files: Mapping[str, bytes]) -> Iterator[pb.File]:
    """Yields the messages that upload `files`. Only a file's first chunk has its path. An empty file has one chunk."""
    for name, content in files.items():
        yield pb.File(path=name, content=content[:_CHUNK_BYTES], executable=isinstance(content, ExecutableContent))
        for start in range(_CHUNK_BYTES, len(content), _CHUNK_BYTES):
            yield pb.File(content=content[start : start + _CHUNK_BYTES])


def read_diff_input(file: DiffInput) -> pb.File:
    """Returns the message for one side of a diff."""
    name, source = _named_source(file)
    if _size_on_disk(source) > _MAX_DIFF_BYTES:
        raise BadInputError(f"{name!r} is past the limit of 16 MB for both files; `anvil diff` takes larger ones")
    return pb.File(path=name, content=_read(name, source))


def merge_requests(original: DiffInput, edited: DiffInput, first: pb.MergeRequest) -> list[pb.MergeRequest]:
    """Returns the messages of a merge. `first` has its options."""
    requests = [first]
    for field, file in (("original", original), ("edited", edited)):
        name, source = _named_source(file)
        if _size_on_disk(source) > _MAX_MERGE_BYTES:
            raise BadInputError(f"{name!r} is larger than the limit of 256 MB")
        getattr(first, field).path = name
        for chunk in split_into_chunks({name: _read(name, source)}):
            requests.append(pb.MergeRequest())
            getattr(requests[-1], field).content = chunk.content
    return requests


def _named_source(file: DiffInput) -> tuple[str, Source]:
    return file if isinstance(file, tuple) else (Path(file).name, Path(file))


def _size_on_disk(source: Source) -> int:
    return os.path.getsize(source) if isinstance(source, os.PathLike) else 0


def _read(name: str, source: Source) -> bytes:
    if not name:
        raise BadInputError("a file's name is empty")
    if isinstance(source, os.PathLike):
        content = Path(source).read_bytes()
        return ExecutableContent(content) if os.stat(source).st_mode & stat.S_IXUSR else content
    return source.encode() if isinstance(source, str) else bytes(memoryview(source))
