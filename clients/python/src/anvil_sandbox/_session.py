"""Sessions: jails that keep their state between steps, and whose code can call functions in this process."""

import importlib.util
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _sandbox_pb2 as pb
from ._daemon import Daemon
from ._errors import AnvilError, BadInputError, SessionLostError
from ._files import ExecutableContent, Files, Source, read_files, split_into_chunks
from ._options import Options, Rollback, request_fields, rollback_field
from ._results import CapabilityDecision, ChunkAssembler, StepResult, from_message
from ._stream import Stream
from ._values import values

if TYPE_CHECKING:
    from typing_extensions import Self

Tools = Mapping[str, Callable[..., Any]] | Iterable[Callable[..., Any]]
"""Functions that the code may call: a mapping from name to function, or functions known by their `__name__`."""

# What this process needs to decode each kind of value. If a library is missing, the jail sends the `repr` instead.
_LIBRARIES_BY_VALUE_KIND = {"array": ["numpy"], "table": ["pandas", "pyarrow"], "image": ["PIL"]}
_MAX_ERROR_CHARACTERS = 100_000


class _Tool(NamedTuple):
    function: Callable[..., Any]
    ends_step: bool


@dataclass
class _Received:
    """What the daemon sends ahead of its answer."""

    files: ChunkAssembler = field(default_factory=ChunkAssembler)
    sizes: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Mark:
    """A state of a session, from `Session.checkpoint`. It lasts as long as the session's jail."""

    number: int
    # Marks are numbered for each stream, and a fresh jail has a new stream.
    _stream: object = field(repr=False)
    _encoded_variables: dict[str, str] = field(repr=False)


def _decodable_value_kinds() -> list[str]:
    return [kind for kind, modules in _LIBRARIES_BY_VALUE_KIND.items() if all(map(importlib.util.find_spec, modules))]


def tools_by_name(tools: Tools) -> dict[str, Callable[..., Any]]:
    """Converts either form of `Tools` to a dict, and checks that each name is a Python identifier."""
    named = dict(tools) if isinstance(tools, Mapping) else {tool.__name__: tool for tool in tools}
    for name in named:
        if not name.isidentifier():
            raise BadInputError(f"code could not call a tool named {name!r}; pass the tools as {{name: function}}")
    return named


class Session:
    """A jail that keeps its variables and files between steps. Create one with `Client.session`.

    Any thread may run a step, and steps run one at a time. A step that is killed is rolled back. If that is not
    possible, the next step gets a fresh jail with the session's files and tools, and the variables that the caller set.
    """

    def __init__(self, daemon: Daemon, options: Options, rollback: Rollback) -> None:
        self._daemon = daemon
        self._options = options
        self._open_request = pb.OpenSession(
            rich_values=_decodable_value_kinds(), rollback=rollback_field(rollback), **request_fields(options)
        )
        # Reentrant, because a tool runs while `run` holds the lock, and may call methods such as `add_files`.
        self._lock = threading.RLock()
        self._is_running = False
        self._is_closed = False
        self._stream: Stream[pb.SessionResponse] | None = None
        self._opened = pb.SessionOpened()
        # Our copy of the jail's state, from which a fresh jail is set up.
        self._files: dict[str, bytes] = {}
        self._tools: dict[str, _Tool] = {}
        self._encoded_variables: dict[str, str] = {}
        # The files, and the names of the tools and variables, to send with the next step.
        self._unsent_files: dict[str, bytes] = {}
        self._unsent_names: set[str] = set()

    @property
    def files(self) -> dict[str, bytes]:
        """The content of each file in the working directory, as the next step will find it."""
        with self._lock:
            return self._files | self._unsent_files

    @property
    def imports(self) -> list[str]:
        """The modules that are both allowed and installed."""
        self._ensure_open()
        return list(self._opened.imports)

    @property
    def capabilities(self) -> list[CapabilityDecision]:
        """The profile's decision on each requested capability."""
        self._ensure_open()
        return [from_message(CapabilityDecision, decision) for decision in self._opened.capabilities]

    def add_files(self, files: Files) -> None:
        """Puts `files` in the working directory before the next step, replacing files of the same names."""
        with self._lock:
            self._unsent_files |= read_files(files, self._daemon, self._options)

    def add_tools(self, tools: Tools, *, ends_step: bool = False) -> None:
        """Lets the code call `tools` from the next step on. They run in this process, in the thread that called `run`.

        With `ends_step`, the step ends as soon as one of these tools returns.
        """
        with self._lock:
            for name, tool in tools_by_name(tools).items():
                self._tools[name] = _Tool(tool, ends_step)
                self._encoded_variables.pop(name, None)
                self._unsent_names.add(name)

    def remove_tools(self, names: Iterable[str]) -> None:
        """Removes the tools with these names. Code that still calls one gets a `NameError`."""
        with self._lock:
            for name in names:
                self._tools.pop(name, None)

    def set_variables(self, variables: Mapping[str, object]) -> None:
        """Copies `variables` into the jail before the next step. A value that is not data raises `BadInputError`."""
        encoded = {}
        for name, value in variables.items():
            try:
                encoded[name] = values.encode_exactly(value)
            except (values.TooLargeError, values.NotDataError) as error:
                raise BadInputError(f"cannot set the variable {name!r}: {error}") from None
        with self._lock:
            self._encoded_variables |= encoded
            self._unsent_names |= encoded.keys()

    def run(self, code: str, files: Files | None = None, *, timeout_seconds: float | None = None) -> StepResult:
        """Adds `files` and runs `code` as one step. `timeout_seconds` overrides the session's limit for this step.

        Ctrl-C interrupts the step. The session keeps its state unless the code ignores the interrupt.
        """
        with self._lock:
            stream = self._ensure_idle()
            if files:
                self.add_files(files)
            step = pb.Step(code=code, timeout_seconds=timeout_seconds)
            for name in self._unsent_names:
                if name in self._encoded_variables:
                    step.variables[name] = self._encoded_variables[name]
                elif name in self._tools:
                    step.tools.add(name=name, ends_step=self._tools[name].ends_step)
            return self._run_step(stream, pb.SessionRequest(step=step))

    def exec(
        self,
        argv: Sequence[str | os.PathLike[str]],
        *,
        cwd: str | os.PathLike[str] = "",
        env: Mapping[str, str] | None = None,
        stdin: str | bytes = b"",
        timeout_seconds: float | None = None,
    ) -> StepResult:
        """Runs a program as one step. No shell reads `argv`. The session's profile must allow processes.

        A relative `cwd` starts at the working directory. A command that passes a limit is killed. The session goes on.
        """
        if isinstance(argv, str | bytes):
            raise BadInputError("`argv` is a list of arguments; for a line of shell, pass ['sh', '-c', line]")
        command = pb.Command(
            argv=[os.fspath(argument) for argument in argv],
            directory=os.fspath(cwd),
            env=env,
            stdin=stdin.encode() if isinstance(stdin, str) else stdin,
        )
        with self._lock:
            stream = self._ensure_idle()
            # Tools and variables travel with Python code alone.
            waiting_names, self._unsent_names = self._unsent_names, set()
            try:
                step = pb.Step(command=command, timeout_seconds=timeout_seconds)
                return self._run_step(stream, pb.SessionRequest(step=step))
            finally:
                self._unsent_names |= waiting_names

    def read_file(self, path: str) -> bytes:
        """The content of a file in the working directory, as it is now. Raises `FileNotFoundError` if there is none."""
        received = _Received()
        self._call_on_files(pb.SessionRequest(read_file=path), received)
        return b"".join(received.files.contents().values())

    def write_file(self, path: str, content: Source, *, executable: bool = False) -> None:
        """Creates or replaces a file in the working directory, and any directories above it."""
        with self._lock:
            self.add_files({path: content})
            if executable:
                self._unsent_files[path] = ExecutableContent(self._unsent_files[path])
            self._call_on_files(pb.SessionRequest(write_files=pb.WriteFiles()), _Received())

    def list_files(self, path: str = ".") -> dict[str, int]:
        """The size of each regular file at or below `path`, by its path from the working directory."""
        received = _Received()
        self._call_on_files(pb.SessionRequest(list_files=path), received)
        return received.sizes

    def delete_file(self, path: str) -> None:
        """Deletes a file, or a directory with all that is in it. Raises `FileNotFoundError` if there is none."""
        with self._lock:
            self._call_on_files(pb.SessionRequest(delete_file=path), _Received())
            self._files = {
                name: content for name, content in self._files.items() if not PurePosixPath(name).is_relative_to(path)
            }

    def checkpoint(self) -> Mark:
        """Marks the variables and files as they are now. Raises `BadInputError` if they cannot be kept."""
        with self._lock:
            stream = self._ensure_idle()
            # Variables travel with a step.
            if self._unsent_names & self._encoded_variables.keys():
                step = self.run("pass")
                if not step.ok:
                    raise BadInputError(f"no checkpoint was made, because the variables were not set: {step.reason}")
            response = self._call_on_files(pb.SessionRequest(checkpoint=pb.Checkpoint()), _Received())
            return Mark(response.marked, stream, dict(self._encoded_variables))

    def restore(self, mark: Mark) -> StepResult:
        """Puts the variables and files back as they were at `mark`. Tools stay. The result lists the changed files."""
        with self._lock:
            stream = self._ensure_idle()
            if not isinstance(mark, Mark) or mark._stream is not stream:
                raise BadInputError("the mark is not from this session, or was lost with the session's state")
            received = _Received()
            request = pb.SessionRequest(restore=pb.Restore(mark=mark.number))
            response, interruption = self._exchange(stream, {}, request, received)
            if response.HasField("refused"):
                raise BadInputError(response.refused.reason)
            result = StepResult(response.result, received.files.contents())
            self._record_result(result, {}, set())
            if result.state_lost:
                raise SessionLostError(f"{result.reason}. Its variables are gone; the next step gets a fresh jail")
            self._encoded_variables = {n: text for n, text in mark._encoded_variables.items() if n not in self._tools}
            self._unsent_names &= self._tools.keys()
            self._unsent_files = {}
            if interruption:
                raise interruption
            return result

    def interrupt(self) -> None:
        """Ends the step in progress with the outcome `cancelled`. Call it from another thread or from a tool."""
        if stream := self._stream:
            stream.send(pb.SessionRequest(cancel=pb.Cancel()))

    def close(self) -> None:
        """Ends the session and its jail."""
        self._is_closed = True
        self._close_stream()

    def __enter__(self) -> "Self":
        self._ensure_open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ensure_idle(self) -> Stream[pb.SessionResponse]:
        if self._is_running:
            raise AnvilError("a tool cannot run code in the session that called it; open another session")
        return self._ensure_open()

    def _ensure_open(self) -> Stream[pb.SessionResponse]:
        """Returns the session's stream, first starting a jail if there is none."""
        with self._lock:
            if self._is_closed:
                raise AnvilError("the session is closed; open another with Client.session()")
            if self._stream is None:
                stream = self._daemon.open("Sessions/Session", pb.SessionResponse)
                stream.send(pb.SessionRequest(open=self._open_request))
                self._opened = stream.receive().opened
                self._stream = stream
                # The new jail is empty, so the next step must send everything.
                self._unsent_names = {*self._tools, *self._encoded_variables}
                self._unsent_files = self._files | self._unsent_files
            return self._stream

    def _close_stream(self) -> None:
        stream = self._stream
        self._stream = None
        if stream:
            stream.close()

    def _call_on_files(self, request: pb.SessionRequest, received: _Received) -> pb.SessionResponse:
        """Sends the pending files and a request that runs no code. Returns the answer, unless that is a refusal."""
        with self._lock:
            stream = self._ensure_idle()
            sent_files, self._unsent_files = self._unsent_files, {}
            response, interruption = self._exchange(stream, sent_files, request, received)
            if response.HasField("refused"):
                self._record_refusal(response.refused, sent_files, set())
                raise (FileNotFoundError if response.refused.not_found else BadInputError)(response.refused.reason)
            self._files |= sent_files
            if interruption:
                raise interruption
            return response

    def _run_step(self, stream: Stream[pb.SessionResponse], request: pb.SessionRequest) -> StepResult:
        """Sends the pending files and a step, waits for the result, and updates our copy of the jail's state."""
        sent_files, self._unsent_files = self._unsent_files, {}
        sent_names, self._unsent_names = self._unsent_names, set()
        received = _Received()
        response, interruption = self._exchange(stream, sent_files, request, received)
        if response.HasField("refused"):
            self._record_refusal(response.refused, sent_files, sent_names)
            raise BadInputError(response.refused.reason)
        result = StepResult(response.result, received.files.contents())
        self._record_result(result, sent_files, sent_names)
        if interruption:
            raise interruption
        return result

    def _exchange(
        self,
        stream: Stream[pb.SessionResponse],
        files: dict[str, bytes],
        request: pb.SessionRequest,
        received: _Received,
    ) -> tuple[pb.SessionResponse, BaseException | None]:
        """Sends `files` and `request`. Returns the answer, and any exception to raise once that has been recorded."""
        self._is_running = True
        try:
            for chunk in split_into_chunks(files):
                stream.send(pb.SessionRequest(file=chunk))
            stream.send(request)
            try:
                return self._receive_until_step_ends(stream, received), None
            except AnvilError:
                raise
            except BaseException as interruption:
                # Usually KeyboardInterrupt. Stop the step and read its result first, so the session stays usable.
                self.interrupt()
                return self._receive_until_step_ends(stream, received), interruption
        except BaseException as error:
            self._close_stream()
            self._files |= files
            if isinstance(error, AnvilError):
                raise SessionLostError(f"{error}. Its variables are gone; the next step gets a fresh jail") from None
            raise
        finally:
            self._is_running = False

    def _receive_until_step_ends(self, stream: Stream[pb.SessionResponse], received: _Received) -> pb.SessionResponse:
        """Collects files and answers tool calls, and returns the response that ends the step."""
        while True:
            response = stream.receive()
            event = response.WhichOneof("event")
            if event in ("result", "refused", "marked", "files_done"):
                return response
            if event == "file":
                received.files.add(response.file)
            elif event == "listed":
                received.sizes[response.listed.path] = response.listed.size
            elif event == "tool_call":
                stream.send(pb.SessionRequest(tool_result=self._call_tool(response.tool_call)))

    def _record_refusal(self, refusal: pb.StepRefused, sent_files: dict[str, bytes], sent_names: set[str]) -> None:
        """Queues again what the daemon did not accept from a step that it refused."""
        self._unsent_names |= sent_names
        # The daemon accepts files in order until one is invalid. We drop that one, and send those after it again.
        files = list(sent_files.items())
        self._files.update(files[: refusal.files_taken])
        self._unsent_files.update(files[refusal.files_taken + 1 :])

    def _record_result(self, result: StepResult, sent_files: dict[str, bytes], sent_names: set[str]) -> None:
        """Applies a finished step's changes to our copy of the jail's state."""
        self._files |= sent_files
        # A step that the precheck blocks never starts, so the jail has not defined its tools and variables.
        if result.outcome == "blocked" and result.exit_code is None:
            self._unsent_names |= sent_names
        # Files that exceeded the disk limit are not kept, because they would not fit the next jail either.
        if not (result.outcome == "disk_limit" and result.state_lost):
            self._files |= result.files
            for path in result.deleted:
                self._files.pop(path, None)
        if result.state_lost:
            self._close_stream()

    def _call_tool(self, call: pb.ToolCall) -> pb.ToolResult:
        """Runs a tool for the jail. An exception becomes part of the result, and the jail raises it in the code."""
        try:
            if call.name not in self._tools:
                raise NameError(f"there is no tool named {call.name[:100]!r}")
            args, kwargs = values.decode(call.arguments_json)
            if not (isinstance(args, list) and isinstance(kwargs, dict)):
                raise TypeError("the arguments are not a list and an object")
            result = self._tools[call.name].function(*args, **kwargs)
            try:
                return pb.ToolResult(id=call.id, value_json=values.encode_exactly(result))
            except values.NotDataError as error:
                raise TypeError(f"the tool {call.name!r} ran, but its result cannot be used: {error}") from None
        except Exception as error:
            # Protobuf strings must be valid UTF-8, so lone surrogates are escaped.
            message = str(error)[:_MAX_ERROR_CHARACTERS].encode(errors="backslashreplace").decode()
            return pb.ToolResult(
                id=call.id, error_types=[kind.__name__ for kind in type(error).__mro__], error_message=message
            )
