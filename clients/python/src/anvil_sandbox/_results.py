"""Results, with the names of the proto. Their text comes from the jail: escape it wherever it is shown."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from . import _sandbox_pb2 as pb
from ._errors import AnvilError
from ._values import values

_Record = TypeVar("_Record")

Diff = pb.Diff


@dataclass(frozen=True)
class Denial:
    layer: str
    operation: str
    target: str
    line: int | None
    column: int | None
    message: str
    hint: str
    count: int

    def __str__(self) -> str:
        return f"{f'line {self.line}: ' if self.line else ''}{self.message}. Hint: {self.hint}"


@dataclass(frozen=True)
class Artifact:
    path: str
    change: str
    size: int
    sha256: str
    content: bytes = dataclasses.field(repr=False)


@dataclass(frozen=True)
class LeftOut:
    path: str
    reason: str


@dataclass(frozen=True)
class Usage:
    wall_ms: float
    cpu_ms: float
    peak_memory_bytes: int


@dataclass(frozen=True)
class CapabilityDecision:
    name: str
    granted: bool
    reason: str


@dataclass(frozen=True)
class Connection:
    target: str
    allowed: bool
    address: str | None
    count: int


@dataclass(frozen=True)
class Stage:
    stage: str
    start_ms: float
    duration_ms: float


@dataclass(frozen=True)
class Peak:
    limit: str
    peak: float
    cap: float


@dataclass(frozen=True)
class BlastRadius:
    files_read: list[str]
    files_written: list[str]
    hosts_reached: list[str]
    capabilities: list[str]
    denials: int
    peaks: list[Peak]
    layers: list[str]


def record(kind: type[_Record], message: Any, **given: object) -> _Record:
    """The dataclass `kind`, from the message's fields of the same names."""
    return kind(**{name: _field(message, name) for name in kind.__annotations__.keys() - given}, **given)


def _field(message: Any, name: str) -> Any:
    if message.DESCRIPTOR.fields_by_name[name].has_presence and not message.HasField(name):
        return None
    value = getattr(message, name)
    return value if isinstance(value, str | int | float) else list(value)


class CheckResult:
    """What the precheck makes of code."""

    def __init__(self, message: pb.CheckResult | pb.RunResult) -> None:
        self.outcome: str = _OUTCOMES.get(message.outcome, "error")
        self.denials = [record(Denial, denial) for denial in message.denials]
        self.capabilities = [record(CapabilityDecision, decision) for decision in message.capabilities]
        self.notices = list(message.notices)

    @property
    def ok(self) -> bool:
        return self.outcome == "ok"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in vars(self).items() if v and k[0] != '_')})"


class Result(CheckResult):
    """Everything about a finished run."""

    def __init__(self, message: pb.RunResult, contents: dict[str, bytes]) -> None:
        super().__init__(message)
        self._message = message
        self.run_id: str = message.run_id
        self.reason: str = message.reason
        self.exit_code: int | None = message.exit_code if message.HasField("exit_code") else None
        self.signal: int | None = message.signal if message.HasField("signal") else None
        self.stdout: str = message.stdout.decode(errors="replace")
        self.stderr: str = message.stderr.decode(errors="replace")
        self.stdout_dropped_bytes: int = message.stdout_dropped_bytes
        self.stderr_dropped_bytes: int = message.stderr_dropped_bytes
        self.artifacts = [record(Artifact, artifact, content=contents[artifact.path]) for artifact in message.artifacts]
        self.deleted = list(message.deleted)
        self.isolation: str = message.isolation

    @property
    def files(self) -> dict[str, bytes]:
        """The artifacts' content, by path."""
        return {artifact.path: artifact.content for artifact in self.artifacts}

    @property
    def figures(self) -> list[Artifact]:
        """The artifacts that are PNG images, which include the figures that were shown or left open."""
        return [artifact for artifact in self.artifacts if artifact.content.startswith(b"\x89PNG")]

    @property
    def diffs(self) -> list[Diff]:
        """One for each artifact that is a new version of an input."""
        return list(self._message.diffs)

    @property
    def left_out(self) -> list[LeftOut]:
        return [record(LeftOut, entry) for entry in self._message.left_out]

    @property
    def usage(self) -> Usage:
        return record(Usage, self._message.usage)

    @property
    def connections(self) -> list[Connection]:
        return [record(Connection, connection) for connection in self._message.connections]

    @property
    def trace(self) -> list[Stage]:
        return [record(Stage, stage) for stage in self._message.trace]

    @property
    def blast_radius(self) -> BlastRadius:
        card = self._message.blast_radius
        return record(BlastRadius, card, peaks=[record(Peak, peak) for peak in card.peaks])


class StepResult(Result):
    """How one step of a session ended."""

    def __init__(self, message: pb.StepResult, contents: dict[str, bytes]) -> None:
        super().__init__(message.result, contents)
        self._value_json = message.value_json
        self.state_lost: bool = message.state_lost

    @cached_property
    def value(self) -> Any:
        """The value of the last statement."""
        try:
            return values.decode(self._value_json) if self._value_json else None
        except ValueError as error:
            raise AnvilError(f"the jail sent a bad value: {error}") from None


class Downloads:
    """Puts the pieces of a stream's files together."""

    def __init__(self) -> None:
        self._pieces: dict[str, list[bytes]] = {}
        self._current: list[bytes] = []

    def add(self, piece: pb.File) -> None:
        if piece.path:
            self._current = self._pieces[piece.path] = []
        self._current.append(piece.content)

    def contents(self) -> dict[str, bytes]:
        return {path: b"".join(pieces) for path, pieces in self._pieces.items()}


_OUTCOMES = {number: name.removeprefix("OUTCOME_").lower() for name, number in pb.Outcome.items() if number}
