"""A jail that keeps its state, and the host's side of its tool calls."""

import importlib.util
import itertools
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from . import _sandbox_pb2 as pb
from ._daemon import Daemon
from ._errors import AnvilError, BadInputError, SessionLostError
from ._files import Files, pieces, read_files
from ._options import Options, request_fields
from ._results import CapabilityDecision, Downloads, StepResult, record
from ._stream import Stream
from ._values import values

if TYPE_CHECKING:
    from typing_extensions import Self

Tools = Mapping[str, Callable[..., Any]] | Iterable[Callable[..., Any]]
"""Functions under names of your choice, or under their own."""

_LIBRARIES = {"array": ["numpy"], "table": ["pandas", "pyarrow"], "image": ["PIL"]}
_MAX_ERROR_CHARACTERS = 100_000


def by_name(tools: Tools) -> dict[str, Callable[..., Any]]:
    named = dict(tools) if isinstance(tools, Mapping) else {tool.__name__: tool for tool in tools}
    for name in named:
        if not name.isidentifier():
            raise BadInputError(f"code could not call a tool named {name!r}; pass the tools as {{name: function}}")
    return named


class Session:
    """Made by `Client.session`. Its steps run one at a time, from any thread.

    If the state is lost, the next step gets a fresh jail with the session's files, tools and given variables.
    """

    def __init__(self, daemon: Daemon, options: Options) -> None:
        self._daemon, self._options = daemon, options
        rich_values = [kind for kind, names in _LIBRARIES.items() if all(map(importlib.util.find_spec, names))]
        self._open_request = pb.OpenSession(rich_values=rich_values, **request_fields(options))
        self._lock = threading.RLock()
        self._is_running = self._is_closed = False
        self._stream: Stream[pb.SessionResponse] | None = None
        self._opened = pb.SessionOpened()
        self._files: dict[str, bytes] = {}
        self._tools: dict[str, tuple[Callable[..., Any], bool]] = {}
        self._variables: dict[str, str] = {}
        # Of those, what the jail does not have yet.
        self._unsent_files: dict[str, bytes] = {}
        self._unsent_names: set[str] = set()

    @property
    def files(self) -> dict[str, bytes]:
        """The working directory, as the next step will find it."""
        with self._lock:
            return self._files | self._unsent_files

    @property
    def imports(self) -> list[str]:
        """The modules that are both allowed and installed."""
        self._open()
        return list(self._opened.imports)

    @property
    def capabilities(self) -> list[CapabilityDecision]:
        self._open()
        return [record(CapabilityDecision, decision) for decision in self._opened.capabilities]

    def add_files(self, files: Files) -> None:
        """They are in the working directory from the next step on, in place of any of the same names."""
        with self._lock:
            self._unsent_files |= read_files(files, self._daemon, self._options)

    def add_tools(self, tools: Tools, *, ends_step: bool = False) -> None:
        """Each runs in this process when the code calls it. With `ends_step`, its return ends the step."""
        with self._lock:
            for name, tool in by_name(tools).items():
                self._tools[name] = (tool, ends_step)
                self._variables.pop(name, None)
                self._unsent_names.add(name)

    def remove_tools(self, names: Iterable[str]) -> None:
        """The code gets an error if it still calls them."""
        with self._lock:
            for name in names:
                self._tools.pop(name, None)

    def set_variables(self, variables: Mapping[str, object]) -> None:
        """They are set, as copies, before the next step."""
        encoded = {}
        for name, value in variables.items():
            try:
                encoded[name] = values.encode_exactly(value)
            except (values.TooLargeError, values.NotDataError) as error:
                raise BadInputError(f"cannot set the variable {name!r}: {error}") from None
        with self._lock:
            self._variables |= encoded
            self._unsent_names |= encoded.keys()

    def run(self, code: str, files: Files | None = None, *, timeout_seconds: float | None = None) -> StepResult:
        """Runs one step. Ctrl-C interrupts it, and keeps the state if the code will stop."""
        with self._lock:
            if self._is_running:
                raise AnvilError("a tool cannot run code in the session that called it; open another session")
            if files:
                self.add_files(files)
            stream, step = self._open(), pb.Step(code=code, timeout_seconds=timeout_seconds)
            for name in self._unsent_names:
                if name in self._variables:
                    step.variables[name] = self._variables[name]
                elif name in self._tools:
                    step.tools.add(name=name, ends_step=self._tools[name][1])
            self._is_running = True
            try:
                return self._converse(stream, step)
            finally:
                self._is_running = False

    def interrupt(self) -> None:
        """Ends the step in progress, from another thread or from a tool. Its outcome is `cancelled`."""
        if stream := self._stream:
            stream.send(pb.SessionRequest(cancel=pb.Cancel()))

    def close(self) -> None:
        self._is_closed = True
        self._drop()

    def __enter__(self) -> "Self":
        self._open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> Stream[pb.SessionResponse]:
        with self._lock:
            if self._is_closed:
                raise AnvilError("the session is closed; open another with Client.session()")
            if self._stream is None:
                stream = self._daemon.open("Sessions/Session", pb.SessionResponse)
                stream.send(pb.SessionRequest(open=self._open_request))
                self._opened = stream.receive().opened
                self._stream, self._unsent_names = stream, {*self._tools, *self._variables}
                self._unsent_files = self._files | self._unsent_files
            return self._stream

    def _drop(self) -> None:
        stream, self._stream = self._stream, None
        if stream:
            stream.close()

    def _converse(self, stream: Stream[pb.SessionResponse], step: pb.Step) -> StepResult:
        sent_files, sent_names = self._unsent_files, self._unsent_names
        self._unsent_files, self._unsent_names = {}, set()
        downloads, interruption = Downloads(), None
        try:
            for piece in pieces(sent_files):
                stream.send(pb.SessionRequest(file=piece))
            stream.send(pb.SessionRequest(step=step))
            try:
                last = self._await_end(stream, downloads)
            except AnvilError:
                raise
            except BaseException as error:
                interruption = error
                self.interrupt()
                last = self._await_end(stream, downloads)
        except BaseException as error:
            self._drop()
            self._files |= sent_files
            if isinstance(error, AnvilError):
                raise SessionLostError(f"{error}. Its variables are gone; the next step gets a fresh jail") from None
            raise
        if last.HasField("refused"):
            self._unsent_names |= sent_names
            self._files |= dict(itertools.islice(sent_files.items(), last.refused.files_taken))
            # Those after a bad file are sent again.
            self._unsent_files |= dict(itertools.islice(sent_files.items(), last.refused.files_taken + 1, None))
            raise BadInputError(last.refused.reason)
        result = StepResult(last.result, downloads.contents())
        self._files |= sent_files
        self._absorb(result, sent_names)
        if interruption:
            raise interruption
        return result

    def _await_end(self, stream: Stream[pb.SessionResponse], downloads: Downloads) -> pb.SessionResponse:
        while (kind := (response := stream.receive()).WhichOneof("event")) not in ("result", "refused"):
            if kind == "file":
                downloads.add(response.file)
            elif kind == "tool_call":
                stream.send(pb.SessionRequest(tool_result=self._answer(response.tool_call)))
        return response

    def _absorb(self, result: StepResult, sent_names: set[str]) -> None:
        if result.outcome == "blocked" and result.exit_code is None:
            self._unsent_names |= sent_names
        # Files that overran the disk would not fit the next jail either.
        if result.outcome != "disk_limit":
            self._files |= result.files
            for path in result.deleted:
                self._files.pop(path, None)
        if result.state_lost:
            self._drop()

    def _answer(self, call: pb.ToolCall) -> pb.ToolResult:
        try:
            if call.name not in self._tools:
                raise NameError(f"there is no tool named {call.name[:100]!r}")
            args, kwargs = values.decode(call.arguments_json)
            if not (isinstance(args, list) and isinstance(kwargs, dict)):
                raise TypeError("the arguments are not a list and an object")
            result = self._tools[call.name][0](*args, **kwargs)
            try:
                return pb.ToolResult(id=call.id, value_json=values.encode_exactly(result))
            except values.NotDataError as error:
                raise TypeError(f"the tool {call.name!r} ran, but its result cannot be used: {error}") from None
        except Exception as error:
            message = str(error)[:_MAX_ERROR_CHARACTERS].encode(errors="backslashreplace").decode()
            return pb.ToolResult(
                id=call.id, error_types=[kind.__name__ for kind in type(error).__mro__], error_message=message
            )
