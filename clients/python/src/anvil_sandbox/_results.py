"""The results of runs, checks and steps. Attributes have the names of the fields in sandbox.proto.

Text in a result comes from untrusted code, so escape it wherever it is shown.
"""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from . import _sandbox_pb2 as pb
from ._errors import AnvilError
from ._files import ExecutableContent
from ._values import values

_Dataclass = TypeVar("_Dataclass")

# For example, OUTCOME_CPU_LIMIT becomes "cpu_limit".
_OUTCOME_NAMES = {
    number: name.removeprefix("OUTCOME_").lower()
    for name, number in pb.Outcome.items()
    if number != pb.OUTCOME_UNSPECIFIED
}

Diff = pb.Diff
"""How two files differ. This is the proto message itself."""


@dataclass(frozen=True)
class Denial:
    """One operation that the policy refused, with the layer that refused it and a hint on what to do instead."""

    layer: str
    operation: str
    target: str
    line: int | None
    column: int | None
    message: str
    hint: str
    count: int
    model_hint: str = ""
    program: str = ""

    def __str__(self) -> str:
        location = f"line {self.line}: " if self.line else ""
        return f"{location}{self.message}. Hint: {self.hint}"


@dataclass(frozen=True)
class Artifact:
    """A file that the code created or modified in its working directory."""

    path: str
    change: str
    size: int
    sha256: str
    content: bytes = dataclasses.field(repr=False)


@dataclass(frozen=True)
class LeftOut:
    """An entry of the working directory that was not returned, such as a symlink, and the reason."""

    path: str
    reason: str


@dataclass(frozen=True)
class Usage:
    """The time and memory that the code used, measured from outside the jail."""

    wall_ms: float
    cpu_ms: float
    peak_memory_bytes: int


@dataclass(frozen=True)
class CapabilityDecision:
    """Whether the profile granted a requested capability, and why."""

    name: str
    granted: bool
    reason: str


@dataclass(frozen=True)
class Connection:
    """The code's attempts to connect to one target, and whether the policy allowed them."""

    target: str
    allowed: bool
    address: str | None
    count: int


@dataclass(frozen=True)
class Stage:
    """The timing of one stage of a run. `start_ms` counts from the arrival of the request."""

    stage: str
    start_ms: float
    duration_ms: float


@dataclass(frozen=True)
class Peak:
    """The most that the code used of one limit, beside that limit's cap."""

    limit: str
    peak: float
    cap: float


@dataclass(frozen=True)
class BlastRadius:
    """What the code touched, as seen from outside the jail."""

    files_read: list[str]
    files_written: list[str]
    hosts_reached: list[str]
    capabilities: list[str]
    denials: int
    peaks: list[Peak]
    layers: list[str]


@dataclass(frozen=True)
class MergeResult:
    """The original with the edits made in it, and its diff. If `content` is None, `diff.merge.reason` says why."""

    content: bytes | None = dataclasses.field(repr=False)
    diff: Diff


def from_message(cls: type[_Dataclass], message: Any, **overrides: object) -> _Dataclass:
    """Builds the dataclass `cls` from the proto fields of the same names, except for those in `overrides`."""
    fields = {name: _field_value(message, name) for name in cls.__annotations__ if name not in overrides}
    return cls(**fields, **overrides)


def _field_value(message: Any, name: str) -> Any:
    """Returns a proto field as a plain value: None if it is optional and unset, and a list if it is repeated."""
    if message.DESCRIPTOR.fields_by_name[name].has_presence and not message.HasField(name):
        return None
    value = getattr(message, name)
    return value if isinstance(value, str | int | float) else list(value)


class CheckResult:
    """What the precheck found in the code, without running it."""

    def __init__(self, message: pb.CheckResult | pb.RunResult) -> None:
        self.outcome: str = _OUTCOME_NAMES.get(message.outcome, "error")
        self.denials = [from_message(Denial, denial) for denial in message.denials]
        self.capabilities = [from_message(CapabilityDecision, decision) for decision in message.capabilities]
        self.notices = list(message.notices)

    @property
    def ok(self) -> bool:
        """Whether the outcome is `ok`."""
        return self.outcome == "ok"

    def __repr__(self) -> str:
        shown = [f"{name}={value!r}" for name, value in vars(self).items() if value and not name.startswith("_")]
        return f"{type(self).__name__}({', '.join(shown)})"


class Result(CheckResult):
    """The outcome, output, files and measurements of a finished run."""

    def __init__(
        self, message: pb.RunResult, contents: dict[str, bytes], merged: dict[str, bytes] | None = None
    ) -> None:
        super().__init__(message)
        self._message = message
        self._merged = merged or {}
        self.run_id: str = message.run_id
        self.reason: str = message.reason
        self.exit_code: int | None = message.exit_code if message.HasField("exit_code") else None
        self.signal: int | None = message.signal if message.HasField("signal") else None
        self.stdout: str = message.stdout.decode(errors="replace")
        self.stderr: str = message.stderr.decode(errors="replace")
        self.stdout_dropped_bytes: int = message.stdout_dropped_bytes
        self.stderr_dropped_bytes: int = message.stderr_dropped_bytes
        self.artifacts = [
            from_message(Artifact, artifact, content=contents[artifact.path]) for artifact in message.artifacts
        ]
        self.deleted = list(message.deleted)
        self.isolation: str = message.isolation

    def for_model(self) -> str:
        """The one text that a language model should read of this result. Its length is bounded."""
        text = self._message.for_model
        return (text.output + text.value + text.report) or "(no output)\n"

    @property
    def files(self) -> dict[str, bytes]:
        """The artifacts' content, by path."""
        return {artifact.path: artifact.content for artifact in self.artifacts}

    @property
    def merged(self) -> dict[str, bytes]:
        """With `merge=True`: by an artifact's path, its input with the artifact's edits made in it."""
        return dict(self._merged)

    @property
    def figures(self) -> list[Artifact]:
        """The artifacts that are PNG images. These include matplotlib figures that the code showed or left open."""
        return [artifact for artifact in self.artifacts if artifact.content.startswith(b"\x89PNG")]

    @property
    def diffs(self) -> list[Diff]:
        """A diff for each artifact that is a new version of an input."""
        return list(self._message.diffs)

    @property
    def splits(self) -> list[pb.Split]:
        """The input tables whose rows the code divided among several artifacts."""
        return list(self._message.splits)

    @property
    def left_out(self) -> list[LeftOut]:
        """The entries of the working directory that were not returned."""
        return [from_message(LeftOut, entry) for entry in self._message.left_out]

    @property
    def usage(self) -> Usage:
        """The time and memory that the code used."""
        return from_message(Usage, self._message.usage)

    @property
    def connections(self) -> list[Connection]:
        """The connections that the code attempted, allowed or not."""
        return [from_message(Connection, connection) for connection in self._message.connections]

    @property
    def trace(self) -> list[Stage]:
        """The run's stages in order, with their timings."""
        return [from_message(Stage, stage) for stage in self._message.trace]

    @property
    def blast_radius(self) -> BlastRadius:
        """The files, hosts and capabilities that the code used, and how near it came to its limits."""
        message = self._message.blast_radius
        return from_message(BlastRadius, message, peaks=[from_message(Peak, peak) for peak in message.peaks])


class StepResult(Result):
    """The result of one step of a session.

    `rolled_back` is true if the step was undone. `state_lost` is true if the jail ended, and its variables with it.
    """

    def __init__(self, message: pb.StepResult, contents: dict[str, bytes]) -> None:
        super().__init__(message.result, contents)
        self._value_json = message.value_json
        self.rolled_back: bool = message.rolled_back
        self.state_lost: bool = message.state_lost

    @cached_property
    def value(self) -> Any:
        """The value of the last statement."""
        try:
            return values.decode(self._value_json) if self._value_json else None
        except ValueError as error:
            raise AnvilError(f"the jail sent a bad value: {error}") from None


class ChunkAssembler:
    """Joins the file chunks of a response stream into whole files."""

    def __init__(self) -> None:
        self._chunks_by_path: dict[str, list[bytes]] = {}
        self._current_file: list[bytes] = []
        self._executables: set[str] = set()

    def add(self, chunk: pb.File) -> None:
        """Adds a chunk. One with a path starts a new file, and one without continues the previous file."""
        if chunk.path:
            self._current_file = []
            self._chunks_by_path[chunk.path] = self._current_file
            if chunk.executable:
                self._executables.add(chunk.path)
        self._current_file.append(chunk.content)

    def contents(self) -> dict[str, bytes]:
        """Returns each file's content by path."""
        contents = {path: b"".join(chunks) for path, chunks in self._chunks_by_path.items()}
        return contents | {path: ExecutableContent(contents[path]) for path in self._executables}
