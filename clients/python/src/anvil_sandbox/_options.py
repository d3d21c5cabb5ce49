"""What a run or a session asks of its profile."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from . import _sandbox_pb2 as pb

Against = bool | str | Mapping[str, str]
"""Whether outputs are compared with inputs; or with which input, for all of them or by the output's name."""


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
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"there is no option {min(unknown)!r}; there are: {', '.join(Options.__annotations__)}")
    limits: dict[str, Any] = dict(options)
    lists = {name: limits.pop(name, ()) for name in ("capabilities", "skip")}
    lists = {name: [given] if isinstance(given, str) else given for name, given in lists.items()}
    return {"profile": limits.pop("profile", ""), **lists, "limits": pb.Limits(**limits)}


def diff_fields(diff: Against) -> dict[str, Any]:
    if isinstance(diff, bool):
        return {"no_diff": not diff}
    return {"diff": pb.DiffOptions(against={"": diff} if isinstance(diff, str) else diff)}
