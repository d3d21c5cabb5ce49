"""The client: single runs, checks and sessions."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from . import _sandbox_pb2 as pb
from ._daemon import Daemon
from ._files import Compared, Files, compared, pieces, read_files
from ._options import Against, Options, diff_fields, request_fields
from ._results import CheckResult, Diff, Downloads, Result
from ._session import Session, Tools
from ._stream import Stream

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Client:
    """Reaches the daemon at `socket` or `ANVIL_SOCKET`, or else the system's or your own, which it starts if need be.

    Any number of threads may share one.
    """

    def __init__(self, socket: str | os.PathLike[str] | None = None) -> None:
        self._daemon = Daemon(socket)

    def run(
        self,
        code: str,
        files: Files | None = None,
        *,
        args: Sequence[str] = (),
        diff: Against = True,
        **options: "Unpack[Options]",
    ) -> Result:
        """Runs `code` in a fresh jail, with `files` in its working directory."""
        with self._start(code, files, args, diff, options) as stream:
            return finish(stream)

    def check(self, code: str, files: Files | None = None, **options: "Unpack[Options]") -> CheckResult:
        """Says what the precheck would refuse, and runs nothing."""
        request = pb.RunRequest(
            code=code, files=[pb.File(path=name) for name in files or ()], **request_fields(options)
        )
        return CheckResult(self._daemon.call("Sandbox/Check", request, pb.CheckResult))

    def diff(self, old: Compared, new: Compared, *, delimiter: str = "", encoding: str = "", decimal: str = "") -> Diff:
        """Compares two files, cell by cell if they are tables. The keywords override what is guessed about CSV."""
        dialect = pb.Dialect(delimiter=delimiter, encoding=encoding, decimal=decimal)
        request = pb.DiffRequest(old=compared(old), new=compared(new), options=pb.DiffOptions(old=dialect, new=dialect))
        return self._daemon.call("Sandbox/Diff", request, pb.Diff)

    def session(
        self,
        files: Files | None = None,
        *,
        tools: Tools = (),
        variables: Mapping[str, object] | None = None,
        **options: "Unpack[Options]",
    ) -> Session:
        """A jail that keeps its state between steps, and whose code can call `tools`."""
        session = Session(self._daemon, options)
        session.add_files(files or {})
        session.add_tools(tools)
        session.set_variables(variables or {})
        return session

    def close(self) -> None:
        """Ends its runs and sessions."""
        self._daemon.close()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(
        self, code: str, files: Files | None, args: Sequence[str], diff: Against, options: Options
    ) -> contextlib.closing[Stream[pb.RunStreamResponse]]:
        request = pb.RunStreamRequest(
            run=pb.RunRequest(code=code, args=args, **diff_fields(diff), **request_fields(options))
        )
        contents = read_files(files, self._daemon, options)
        stream = self._daemon.open("Sandbox/RunStream", pb.RunStreamResponse)
        stream.send(request)
        for piece in pieces(contents):
            stream.send(pb.RunStreamRequest(file=piece))
        stream.send(pb.RunStreamRequest(start=pb.Start()))
        return contextlib.closing(stream)


def finish(stream: Stream[pb.RunStreamResponse]) -> Result:
    downloads = Downloads()
    while not (response := stream.receive()).HasField("result"):
        if response.HasField("file"):
            downloads.add(response.file)
    return Result(response.result, downloads.contents())
