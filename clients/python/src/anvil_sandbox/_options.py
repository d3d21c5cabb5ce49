"""The keyword options of runs and sessions, and their conversion to request fields."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict, get_args

from . import _sandbox_pb2 as pb
from ._errors import BadInputError

Rollback = Literal["killed", "failed", "never"]
"""Which of a session's steps are undone: those that end the interpreter, all that are not `ok`, or none."""

DiffTarget = bool | str | Mapping[str, str]
"""What outputs are compared with.

True lets the daemon pair outputs with inputs, and False compares nothing. A string names the input to compare with.
A mapping gives an input's name for each output's name.
"""


class Options(TypedDict, total=False):
    """The keywords that runs and sessions share. The profile sets each limit's default and maximum."""

    profile: str
    capabilities: Sequence[str]
    skip: Sequence[str]
    stdin: str | bytes
    env: Mapping[str, str]
    seed: int
    model_characters: int
    timeout_seconds: float
    cpu_seconds: float
    cpu_share: float
    memory_mb: float
    file_size_mb: float
    disk_mb: float
    file_count: int
    threads: int
    processes: int
    descriptors: int
    output_mb: float


def request_fields(options: Options) -> dict[str, Any]:
    """Converts `options` to the fields that `RunRequest` and `OpenSession` share."""
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"there is no option {min(unknown)!r}; there are: {', '.join(Options.__annotations__)}")
    remaining: dict[str, Any] = dict(options)
    fields = {"profile": remaining.pop("profile", "")}
    for name in ("capabilities", "skip"):
        value = remaining.pop(name, ())
        # Protobuf would split a single string into its characters.
        fields[name] = [value] if isinstance(value, str) else value
    stdin = remaining.pop("stdin", None) or b""
    fields["stdin"] = stdin.encode() if isinstance(stdin, str) else stdin
    fields["env"] = dict(remaining.pop("env", None) or {})
    fields["time_zone"] = _time_zone()
    if not all(isinstance(part, str) for variable in fields["env"].items() for part in variable):
        raise BadInputError("each name and value in `env` must be a string")
    fields["seed"] = remaining.pop("seed", None)
    if fields["seed"] is not None and not 0 <= fields["seed"] < 1 << 64:
        raise BadInputError("`seed` must be from 0 to 2**64 - 1")
    fields["for_model"] = pb.ModelTextOptions(output_characters=remaining.pop("model_characters", 0))
    fields["limits"] = pb.Limits(**remaining)
    return fields


def _time_zone() -> str:
    """This process's time zone. The daemon may have been started in another."""
    if "TZ" in os.environ:
        return os.environ["TZ"]
    with contextlib.suppress(OSError, IndexError):
        return os.readlink("/etc/localtime").rsplit("/zoneinfo/", 1)[1]
    return ""


def rollback_field(rollback: Rollback) -> str:
    """Converts the `rollback` argument to the name of the proto's value."""
    if rollback not in get_args(Rollback):
        raise BadInputError(f"`rollback` must be one of {', '.join(map(repr, get_args(Rollback)))}")
    return f"ROLLBACK_{rollback.upper()}"


def diff_fields(diff: DiffTarget) -> dict[str, Any]:
    """Converts the `diff` argument to fields of `RunRequest`."""
    if isinstance(diff, bool):
        return {"no_diff": not diff}
    # The key "" stands for every output of the same kind as the input.
    against = {"": diff} if isinstance(diff, str) else diff
    return {"diff": pb.DiffOptions(against=against)}
