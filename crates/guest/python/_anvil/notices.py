"""Collects sentences for the result's `notices`. A session gives each one only once."""

import json

# A worker's whole message must stay under 64 KB, and the last value may take 48 KB of it.
_MAX_JSON_BYTES = 8000
_MAX_CHARACTERS = 600

_pending: list[str] = []
_given: set[str] = set()


def add(notice: str) -> None:
    notice = notice.encode(errors="backslashreplace").decode()[:_MAX_CHARACTERS]
    if notice not in _given:
        _given.add(notice)
        _pending.append(notice)


def take() -> list[str]:
    """Returns the new notices that fit in one message. The rest wait for the next step."""
    taken: list[str] = []
    while _pending and len(json.dumps([*taken, _pending[0]])) <= _MAX_JSON_BYTES:
        taken.append(_pending.pop(0))
    return taken
