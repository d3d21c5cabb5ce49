"""The keyword options of runs and sessions, and their conversion to request fields."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from . import _sandbox_pb2 as pb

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
    timeout_seconds: float
    cpu_seconds: float
    cpu_share: float
    memory_mb: float
    file_size_mb: float
    disk_mb: float
    file_count: int
    threads: int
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
    fields["limits"] = pb.Limits(**remaining)
    return fields


def diff_fields(diff: DiffTarget) -> dict[str, Any]:
    """Converts the `diff` argument to fields of `RunRequest`."""
    if isinstance(diff, bool):
        return {"no_diff": not diff}
    # The key "" stands for every output of the same kind as the input.
    against = {"": diff} if isinstance(diff, str) else diff
    return {"diff": pb.DiffOptions(against=against)}
