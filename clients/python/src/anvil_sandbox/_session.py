"""Sessions: jails that keep their state between steps, and whose code can call functions in this process."""

import contextlib
import importlib.util
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from . import _sandbox_pb2 as pb
from ._daemon import Daemon, run_command
from ._errors import AnvilError, BadInputError, SessionLostError
from ._files import ExecutableContent, Files, Source, read_files, split_into_chunks
from ._options import Options, Rollback, request_fields, rollback_field
from ._results import CapabilityDecision, ChunkAssembler, StepResult, from_message
from ._session_files import SessionFiles, Upload, Uploads, normalize
from ._stream import Stream
from ._tools import LAST_EVENTS, Tool, ToolRunner, Tools, tools_by_name
from ._values import values

if TYPE_CHECKING:
    from typing_extensions import Self

# What this process needs to decode each kind of value. If a library is missing, the jail sends the `repr` instead.
_LIBRARIES_BY_VALUE_KIND = {"array": ["numpy"], "table": ["pandas", "pyarrow"], "image": ["PIL"]}
# It brings the jail and our copy of its state up to date, and is left out of a saved run.
_EMPTY_STEP = "pass  # anvil"


@dataclass
class _Answer:
    """What the daemon sends for one request."""

    last: pb.SessionResponse = field(default_factory=pb.SessionResponse)
    files: ChunkAssembler = field(default_factory=ChunkAssembler)
    sizes: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Mark:
    """A state of a session, from `Session.checkpoint`. It lasts as long as the session's jail."""

    number: int
    # Marks are numbered for each stream, and a fresh jail has a new stream.
    _stream: object = field(repr=False)
    _encoded_variables: dict[str, str] = field(repr=False)
    _files: SessionFiles = field(repr=False)


def _decodable_value_kinds() -> list[str]:
    return [kind for kind, modules in _LIBRARIES_BY_VALUE_KIND.items() if all(map(importlib.util.find_spec, modules))]


class Session:
    """A jail that keeps its variables and files between steps. Create one with `Client.session`.

    Any thread may run a step, and steps run one at a time. A step that is killed is rolled back. If that is not
    possible, the next step gets a fresh jail with the session's files and tools, and the variables that the caller set.
    """

    def __init__(
        self, daemon: Daemon, options: Options, rollback: Rollback, tool_timeout_seconds: float | None
    ) -> None:
        self._daemon = daemon
        self._options = options
        self._open_request = pb.OpenSession(
            rich_values=_decodable_value_kinds(),
            rollback=rollback_field(rollback),
            tool_timeout_seconds=tool_timeout_seconds,
            **request_fields(options),
        )
        # A step cannot end while its own thread is in a tool, whatever the tool's deadline.
        self._runs_all_tools_in_threads = tool_timeout_seconds is not None
        # Held from a request until its answer.
        self._request_lock = threading.RLock()
        self._tool_runner: ToolRunner | None = None
        self._open_lock = threading.Lock()
        self._is_closed = False
        self._stream: Stream[pb.SessionResponse] | None = None
        self._opened = pb.SessionOpened()
        # Guards our copy of the jail's state, from which a fresh jail is set up. Tools may change it during a step.
        self._state_lock = threading.Lock()
        self._files = SessionFiles()
        self._tools: dict[str, Tool] = {}
        self._encoded_variables: dict[str, str] = {}
        # The tools, variables and directories to send with the next step, and the notices to add to its result.
        self._unsent_names: set[str] = set()
        self._unsent_directories: list[str] = []
        self._notices: list[str] = []

    @property
    def files(self) -> dict[str, bytes]:
        """The content of each file in the working directory, as the next step will find it."""
        with self._state_lock:
            return self._files.current()

    @property
    def has_changes(self) -> bool:
        """Whether `files` differs from the inputs."""
        with self._state_lock:
            return self._files.has_changes()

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
        """Puts `files` in the working directory before the next step, replacing files of the same names.

        They are inputs: `save` compares the later files with them.
        """
        inputs = read_files(files, self._daemon, self._options)
        with self._state_lock:
            self._files.add_inputs(inputs)
            self._unsent_directories += inputs.listing.empty_directories
            self._notices += inputs.listing.notices

    def add_tools(self, tools: Tools, *, ends_step: bool = False) -> None:
        """Lets the code call `tools` from the next step on. They run in this process.

        With `ends_step`, the step ends as soon as one of these tools returns.
        """
        with self._state_lock:
            for name, tool in tools_by_name(tools).items():
                self._tools[name] = Tool(tool, ends_step)
                self._encoded_variables.pop(name, None)
                self._unsent_names.add(name)

    def remove_tools(self, names: Iterable[str]) -> None:
        """Removes the tools with these names. Code that still calls one gets a `NameError`."""
        with self._state_lock:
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
        with self._state_lock:
            self._encoded_variables |= encoded
            self._unsent_names |= encoded.keys()

    def run(self, code: str, files: Files | None = None, *, timeout_seconds: float | None = None) -> StepResult:
        """Adds `files` and runs `code` as one step. `timeout_seconds` overrides the session's limit for this step.

        Ctrl-C interrupts the step. The session keeps its state unless the code ignores the interrupt.
        """
        step = pb.Step(code=code, timeout_seconds=timeout_seconds)
        with self._idle() as stream:
            if files:
                self.add_files(files)
            with self._state_lock:
                names, self._unsent_names = self._unsent_names, set()
                for name in names:
                    if name in self._encoded_variables:
                        step.variables[name] = self._encoded_variables[name]
                    elif name in self._tools:
                        step.tools.add(name=name, ends_step=self._tools[name].ends_step)
            return self._run_step(stream, step, names)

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
        return self._exec(command, timeout_seconds)

    def read_file(self, path: str) -> bytes:
        """The content of a file in the working directory, as it is now. Raises `FileNotFoundError` if there is none."""
        with self._idle() as stream, self._request(stream, pb.SessionRequest(read_file=path)) as answer:
            return b"".join(answer.files.contents().values())

    def write_file(self, path: str, content: Source, *, executable: bool = False) -> None:
        """Creates or replaces a file in the working directory, and any directories above it. This is an edit."""
        data = read_files({path: content}, self._daemon, self._options)[path]
        name, confirm = normalize(path), pb.SessionRequest(write_files=pb.WriteFiles())
        with self._idle() as stream:
            # An input of this name must not be lost, and an invalid one must not leave this edit waiting.
            if self._files.unsent:
                with self._request(stream, confirm):
                    pass
            with self._state_lock:
                self._files.unsent[name] = Upload(ExecutableContent(data) if executable else data)
            with self._request(stream, confirm):
                self._files.note_edit(name)

    def list_files(self, path: str = ".") -> dict[str, int]:
        """The size of each regular file at or below `path`, by its path from the working directory."""
        with self._idle() as stream, self._request(stream, pb.SessionRequest(list_files=path)) as answer:
            return answer.sizes

    def delete_file(self, path: str) -> None:
        """Deletes a file, or a directory with all that is in it. Raises `FileNotFoundError` if there is none."""
        with self._idle() as stream, self._request(stream, pb.SessionRequest(delete_file=path)):
            self._files.note_deleted(path)

    def exists(self, path: str) -> bool:
        """Whether anything is at `path` in the working directory. This does not wait for a step that is running."""
        self._ensure_open()
        request = pb.ExistsRequest(session_id=self._opened.session_id, path=path)
        with self._state_lock:
            names = [*self._files.unsent, *self._unsent_directories]
        try:
            if self._daemon.call("Sessions/Exists", request, pb.ExistsResponse).exists:
                return True
        except BadInputError:
            raise
        except AnvilError:
            # The jail has ended, and a fresh one will get these.
            names = list(self.files)
        return any(PurePosixPath(name).is_relative_to(path) for name in names)

    def checkpoint(self) -> Mark:
        """Marks the variables and files as they are now. Raises `BadInputError` if they cannot be kept."""
        with self._idle() as stream:
            # These travel with a step.
            if self._unsent_directories or self._unsent_names & self._encoded_variables.keys():
                step = self.run(_EMPTY_STEP)
                if not step.ok:
                    raise BadInputError(f"no checkpoint was made, because the variables were not set: {step.reason}")
            with self._request(stream, pb.SessionRequest(checkpoint=pb.Checkpoint())) as answer:
                return Mark(answer.last.marked, stream, dict(self._encoded_variables), self._files.copy())

    def restore(self, mark: Mark) -> StepResult:
        """Puts the variables and files back as they were at `mark`. Tools stay. The result lists the changed files."""
        with self._idle() as stream:
            if not isinstance(mark, Mark) or mark._stream is not stream:
                raise BadInputError("the mark is not from this session, or was lost with the session's state")
            with self._request(stream, pb.SessionRequest(restore=pb.Restore(mark=mark.number)), {}) as answer:
                result = self._take_result(answer)
                if result.state_lost:
                    raise SessionLostError(f"{result.reason}. Its variables are gone; the next step gets a fresh jail")
                self._files = replace(mark._files.copy(), in_jail=self._files.in_jail, unsent={})
                variables = mark._encoded_variables.items()
                self._encoded_variables = {name: text for name, text in variables if name not in self._tools}
                self._unsent_names &= self._tools.keys()
                return result

    def save(self) -> str:
        """Stores the session so far as one run, for `anvil show`, `anvil apply` and `anvil undo`. Returns its id.

        This changes none of your files. It also works once the session has been closed.
        """
        self._collect_files()
        with self._state_lock:
            saved = self._files.as_saved_session(self._open_request.profile).SerializeToString()
        return str(run_command(["save", *self._daemon.command_options()], AnvilError, saved)["run_id"])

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

    def _collect_files(self) -> None:
        """Fetches the files that a process in the background has written since the last step."""
        if self._stream:
            with contextlib.suppress(AnvilError), self._idle() as stream:
                self._run_step(stream, pb.Step(code=_EMPTY_STEP), set())

    def _add_edits(self, files: Mapping[str, bytes]) -> None:
        """Like `add_files`, but `save` counts these as changes. Unlike `write_file`, a tool may call it."""
        with self._state_lock:
            for name, content in files.items():
                self._files.unsent[name] = Upload(content)
                self._files.note_edit(name)

    @contextlib.contextmanager
    def _idle(self) -> Iterator[Stream[pb.SessionResponse]]:
        """Waits for any other thread's request to be answered, and yields the session's stream."""
        if (runner := self._tool_runner) and runner.is_calling():
            raise AnvilError("a tool cannot run code in the session that called it; open another session")
        with self._request_lock:
            yield self._ensure_open()

    def _ensure_open(self) -> Stream[pb.SessionResponse]:
        """Returns the session's stream, first starting a jail if there is none."""
        if stream := self._stream:
            return stream
        with self._open_lock:
            if self._is_closed:
                raise AnvilError("the session is closed; open another with Client.session()")
            if self._stream is None:
                stream = self._daemon.open("Sessions/Session", pb.SessionResponse)
                stream.send(pb.SessionRequest(open=self._open_request))
                self._opened = stream.receive().opened
                # The new jail is empty, so the next step must send everything.
                with self._state_lock:
                    self._unsent_names = {*self._tools, *self._encoded_variables}
                    self._files.resend_all()
                self._stream = stream
            return self._stream

    def _close_stream(self) -> None:
        stream = self._stream
        self._stream = None
        if stream:
            stream.close()

    def _exec(self, command: pb.Command, timeout_seconds: float | None, is_internal: bool = False) -> StepResult:
        """An internal command is an adapter's own. A saved run has the files that it wrote, but does not list it."""
        with self._idle() as stream:
            return self._run_step(stream, pb.Step(command=command, timeout_seconds=timeout_seconds), set(), is_internal)

    def _run_step(
        self, stream: Stream[pb.SessionResponse], step: pb.Step, names: set[str], is_internal: bool = False
    ) -> StepResult:
        """`names` are those of the step's tools and variables. They are sent again unless the jail has defined them."""
        if self._unsent_directories:
            with self._state_lock:
                step.directories.extend(self._unsent_directories)
                self._unsent_directories.clear()
        try:
            with self._request(stream, pb.SessionRequest(step=step)) as answer:
                message = answer.last.result
                if step.code != _EMPTY_STEP:
                    while self._notices:
                        message.result.notices.append(self._notices.pop(0))
                    if not message.rolled_back:
                        self._files.note_step(step, message.result, is_internal)
                result = self._take_result(answer)
                # A step that the precheck blocks never starts.
                if not (result.outcome == "blocked" and result.exit_code is None):
                    names = set()
                return result
        finally:
            with self._state_lock:
                self._unsent_names |= names

    def _take_result(self, answer: _Answer) -> StepResult:
        """Applies a step's changes to our copy of the jail's state."""
        result = StepResult(answer.last.result, answer.files.contents())
        self._files.note_changes(result)
        if result.state_lost:
            self._close_stream()
        return result

    @contextlib.contextmanager
    def _request(
        self, stream: Stream[pb.SessionResponse], request: pb.SessionRequest, files: Uploads | None = None
    ) -> Iterator[_Answer]:
        """Sends `files`, or else the unsent ones, and `request`. Raises if the daemon refuses.

        The caller records the answer while this holds `_state_lock`. An interruption is raised only after that.
        """
        with self._state_lock:
            files = dict(self._files.unsent) if files is None else files
        answer = _Answer()
        interruption = self._exchange(stream, files, request, answer)
        refusal = answer.last.refused if answer.last.HasField("refused") else None
        with self._state_lock:
            self._files.note_sent(files, refusal.files_taken if refusal else None)
            if refusal:
                raise (FileNotFoundError if refusal.not_found else BadInputError)(refusal.reason)
            try:
                yield answer
            finally:
                if interruption:
                    raise interruption

    def _exchange(
        self, stream: Stream[pb.SessionResponse], files: Uploads, request: pb.SessionRequest, answer: _Answer
    ) -> BaseException | None:
        """Fills `answer`. Returns the exception that has interrupted the wait for it, if one has."""
        self._tool_runner = runner = ToolRunner(stream, self._tools, always_in_threads=self._runs_all_tools_in_threads)
        try:
            for chunk in split_into_chunks({name: upload.content for name, upload in files.items()}):
                stream.send(pb.SessionRequest(file=chunk))
            stream.send(request)
            try:
                _receive(runner, answer)
            except AnvilError:
                raise
            except BaseException as interruption:
                # Usually KeyboardInterrupt. Stop the step and read its result first, so the session stays usable.
                self.interrupt()
                _receive(runner, answer)
                return interruption
            return None
        except BaseException as error:
            self._close_stream()
            if isinstance(error, AnvilError):
                raise SessionLostError(f"{error}. Its variables are gone; the next step gets a fresh jail") from None
            raise
        finally:
            self._tool_runner = None


def _receive(runner: ToolRunner, answer: _Answer) -> None:
    while (event := (response := runner.receive()).WhichOneof("event")) not in LAST_EVENTS:
        if event == "file":
            answer.files.add(response.file)
        elif event == "listed":
            answer.sizes[response.listed.path] = response.listed.size
    answer.last = response
