"""What the adapters for agent frameworks share: their jails, and storing each jail's work as a run."""

import contextlib
import logging
import os
import threading
import weakref
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ._client import Client
from ._errors import AnvilError, BadInputError, SessionLostError
from ._files import Files
from ._options import Options, Rollback
from ._results import StepResult
from ._session import Session

if TYPE_CHECKING:
    from typing_extensions import Self

STATE_LOST = "The interpreter was restarted: your variables and imports are gone. Files and tools are still there."

_logger = logging.getLogger("anvil_sandbox")


class AdapterOptions(Options, total=False):
    """The keywords of an adapter: those of `Client.session`, and the `socket` of `Client`."""

    socket: str | os.PathLike[str] | None
    rollback: Rollback
    tool_timeout_seconds: float


class StepFailedError(Exception):
    """A step of Python code did not succeed. The message is the text for the model."""


class Jail:
    """One agent's session, and the run that holds its work."""

    def __init__(self, session: Session, options: AdapterOptions) -> None:
        self.session = session
        self.options = options
        self.is_closed = False
        self._run_id = ""
        self._saved_files: dict[str, bytes] | None = None
        self._save_lock = threading.Lock()

    def run_code(self, code: str, timeout_seconds: float | None = None) -> StepResult:
        """Runs a model's Python code. Raises `StepFailedError` unless the step succeeds."""
        try:
            result = self.session.run(code, timeout_seconds=timeout_seconds)
        except SessionLostError as error:
            raise StepFailedError(f"{error}. {STATE_LOST}") from None
        except BadInputError as error:
            raise StepFailedError(str(error)) from None
        if not result.ok or result.rolled_back or result.state_lost:
            raise StepFailedError(result.for_model() + (STATE_LOST if result.state_lost else ""))
        return result

    def save(self) -> str | None:
        """Returns the id of a run that holds the work so far, or None if no file differs from the inputs."""
        with self._save_lock:
            if not self.session.has_changes:
                return None
            files = self.session.files
            if files != self._saved_files:
                self._run_id, self._saved_files = self.session.save(), files
            return self._run_id

    def close(self) -> None:
        self.is_closed = True
        self.session.close()


_Jail = TypeVar("_Jail", bound=Jail)


class Jails(Generic[_Jail]):
    """An adapter's jails, by key. They all start from the same files, and have the same options."""

    def __init__(self, jail_type: type[_Jail], files: Files | None, options: AdapterOptions) -> None:
        if unknown := options.keys() - AdapterOptions.__optional_keys__:
            known = ", ".join(AdapterOptions.__annotations__)
            raise TypeError(f"there is no option {min(unknown)!r}; there are: {known}")
        self.run_ids: list[str] = []
        self._jail_type = jail_type
        self._files = files
        self._options = options
        self._client = Client(options.get("socket"))
        self._jails: dict[Hashable, _Jail] = {}
        self._lock = threading.Lock()
        # Most frameworks never close a sandbox. This also runs when the program exits.
        weakref.finalize(self, _save_abandoned, self._jails)

    def __deepcopy__(self, _: object) -> "Self":
        """Frameworks copy their agents. The copies' runs must still be listed by the adapter that the user holds."""
        return self

    def get(self, key: Hashable) -> _Jail | None:
        jail = self._jails.get(key)
        return None if jail is None or jail.is_closed else jail

    def get_or_create(self, key: Hashable) -> _Jail:
        with self._lock:
            if jail := self.get(key):
                return jail
            # A closed jail is still listed if its work could not be stored.
            self.close(key)
            options: dict[str, Any] = {name: value for name, value in self._options.items() if name != "socket"}
            jail = self._jails[key] = self._jail_type(self._client.session(self._files, **options), self._options)
            return jail

    def save_all(self) -> list[str]:
        return [run_id for jail in list(self._jails.values()) if (run_id := self._save(jail))]

    def close(self, key: Hashable) -> None:
        """Ends a jail and stores its work. If storing fails, the work is kept for another try."""
        if jail := self._jails.get(key):
            jail.close()
            self._save(jail)
            self._jails.pop(key, None)

    def discard(self, key: Hashable) -> None:
        """Ends a jail, and stores nothing."""
        if jail := self._jails.pop(key, None):
            jail.close()

    def close_all(self) -> None:
        # The stack runs every callback, so one failure does not cost the other jails their work.
        with contextlib.ExitStack() as stack:
            for key in reversed(list(self._jails)):
                stack.callback(self.close, key)

    def _save(self, jail: _Jail) -> str | None:
        run_id = jail.save()
        if run_id and run_id not in self.run_ids:
            self.run_ids.append(run_id)
        return run_id


def _save_abandoned(jails: dict[Hashable, _Jail]) -> None:
    for jail in list(jails.values()):
        jail.close()
        try:
            if run_id := jail.save():
                _logger.warning("An agent's sandbox was not closed. To see its work, run: anvil show %s", run_id)
        except (AnvilError, OSError) as error:
            _logger.error("An agent's work is lost, because it could not be stored: %s", error)


class Adapter:
    """The members that every adapter has."""

    _jails: Jails[Any]

    @property
    def run_ids(self) -> list[str]:
        """The runs that have been stored, oldest first. Pass one to `anvil show`, `anvil apply` or `anvil undo`."""
        return list(self._jails.run_ids)

    def save(self) -> list[str]:
        """Stores the work so far, and returns a run's id for each open jail in which a file has changed."""
        return self._jails.save_all()

    def close(self) -> None:
        """Ends the jails, and stores the work of each in which a file has changed."""
        self._jails.close_all()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
