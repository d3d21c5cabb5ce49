"""The synchronous client: single runs, checks, diffs, merges and sessions."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from . import _sandbox_pb2 as pb
from ._daemon import Daemon
from ._errors import BadInputError
from ._files import (
    DiffInput,
    Files,
    InputFiles,
    list_inputs,
    merge_requests,
    read_diff_input,
    read_files,
    split_into_chunks,
)
from ._options import DiffTarget, Options, Rollback, diff_fields, request_fields
from ._results import CheckResult, ChunkAssembler, Diff, MergeResult, Result
from ._session import Session
from ._stream import Stream
from ._tools import Tools

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Client:
    """Runs code through the Anvil daemon. Any number of threads may share a client.

    It connects to `socket`, or else to `ANVIL_SOCKET`. With neither, it uses the system's daemon if there is one, and
    otherwise your own, which it starts when needed.
    """

    def __init__(self, socket: str | os.PathLike[str] | None = None) -> None:
        self._daemon = Daemon(socket)

    def run(
        self,
        code: str,
        files: Files | None = None,
        *,
        args: Sequence[str] = (),
        diff: DiffTarget = True,
        merge: bool = False,
        **options: "Unpack[Options]",
    ) -> Result:
        """Runs `code` in a fresh jail, with `files` in its working directory and `args` in `sys.argv[1:]`.

        Code that fails or is blocked raises nothing: see `Result.outcome`. By default, outputs that are new versions of
        inputs are compared with them. `diff` can name the input, map outputs to inputs, or be False to compare nothing.
        With `merge`, their edits are also made in the inputs: see `Result.merged`.
        """
        inputs = read_files(files, self._daemon, options)
        with self._start_run(code, inputs, args, diff, merge, options) as stream:
            return receive_result(stream, inputs.listing.notices)

    def check(self, code: str, files: Files | None = None, **options: "Unpack[Options]") -> CheckResult:
        """Reports what the precheck would refuse, without running `code`. Only the names of `files` are used."""
        names = list_inputs(files).sources
        request = pb.RunRequest(code=code, files=[pb.File(path=name) for name in names], **request_fields(options))
        return CheckResult(self._daemon.call("Sandbox/Check", request, pb.CheckResult))

    def diff(
        self, old: DiffInput, new: DiffInput, *, delimiter: str = "", encoding: str = "", decimal: str = ""
    ) -> Diff:
        """Compares two files, cell by cell if they are tables. The keywords override what is guessed about CSV."""
        dialect = pb.Dialect(delimiter=delimiter, encoding=encoding, decimal=decimal)
        request = pb.DiffRequest(
            old=read_diff_input(old), new=read_diff_input(new), options=pb.DiffOptions(old=dialect, new=dialect)
        )
        return self._daemon.call("Sandbox/Diff", request, pb.Diff)

    def merge(
        self,
        original: DiffInput,
        edited: DiffInput,
        *,
        only: Sequence[str] = (),
        exclude: Sequence[str] = (),
        delimiter: str = "",
        encoding: str = "",
        decimal: str = "",
    ) -> MergeResult:
        """Makes the edits of a workbook or CSV file in its original, and keeps all else that the original has.

        `only` and `exclude` take ids from `diff.merge.groups` of an earlier merge. The other keywords are as in `diff`.
        """
        if isinstance(only, str) or isinstance(exclude, str):
            raise BadInputError("`only` and `exclude` each take a list of ids")
        dialect = pb.Dialect(delimiter=delimiter, encoding=encoding, decimal=decimal)
        first = pb.MergeRequest(only=only, exclude=exclude, options=pb.DiffOptions(old=dialect, new=dialect))
        requests = merge_requests(original, edited, first)
        with contextlib.closing(self._daemon.open("Sandbox/Merge", pb.MergeResponse)) as stream:
            for request in requests:
                stream.send(request, is_last=request is requests[-1])
            pieces = []
            while not (response := stream.receive()).HasField("diff"):
                pieces.append(response.content)
        return MergeResult(b"".join(pieces) if response.diff.merge.merged else None, response.diff)

    def session(
        self,
        files: Files | None = None,
        *,
        tools: Tools = (),
        variables: Mapping[str, object] | None = None,
        rollback: Rollback = "killed",
        tool_timeout_seconds: float | None = None,
        **options: "Unpack[Options]",
    ) -> Session:
        """Creates a session: a jail that keeps its state between steps, and whose code can call `tools`.

        The jail starts when the session is first used or entered with `with`. `rollback` says which steps are undone.
        A tool call that takes longer than `tool_timeout_seconds`, or else 600, raises `TimeoutError` in the code.
        """
        session = Session(self._daemon, options, rollback, tool_timeout_seconds)
        session.add_files(files or {})
        session.add_tools(tools)
        session.set_variables(variables or {})
        return session

    def close(self) -> None:
        """Ends this client's runs and sessions."""
        self._daemon.close()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start_run(
        self, code: str, inputs: InputFiles, args: Sequence[str], diff: DiffTarget, merge: bool, options: Options
    ) -> contextlib.closing[Stream[pb.RunStreamResponse]]:
        """Sends the request and its files. Leaving the returned context ends the run."""
        request = pb.RunStreamRequest(
            run=pb.RunRequest(code=code, args=args, merge=merge, **diff_fields(diff), **request_fields(options))
        )
        request.run.directories.extend(inputs.listing.empty_directories)
        stream = self._daemon.open("Sandbox/RunStream", pb.RunStreamResponse)
        stream.send(request)
        for chunk in split_into_chunks(inputs):
            stream.send(pb.RunStreamRequest(file=chunk))
        stream.send(pb.RunStreamRequest(start=pb.Start()))
        return contextlib.closing(stream)


def receive_result(stream: Stream[pb.RunStreamResponse], input_notices: Sequence[str]) -> Result:
    """Waits for a run to end, collecting its output files on the way."""
    output_files, merged_files = ChunkAssembler(), ChunkAssembler()
    while True:
        response = stream.receive()
        if response.HasField("result"):
            response.result.notices.extend(input_notices)
            return Result(response.result, output_files.contents(), merged_files.contents())
        if response.HasField("file"):
            output_files.add(response.file)
        if response.HasField("merged"):
            merged_files.add(response.merged)
