"""Values as data: JSON, with an object of a "$" key for each other kind. Nothing here runs what it reads.

The jail and the Python client share this file.
"""

import base64
import collections
import datetime
import decimal
import itertools
import json
import math
import sys
from collections.abc import Callable, Collection
from typing import Any

from . import tables

MAX_BYTES = 128 << 20
RICH_KINDS = ("array", "table", "image")
_MAX_DEPTH = 64
# A tuple or a set takes two levels of JSON.
_MAX_JSON_DEPTH = 2 * _MAX_DEPTH + 8
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_BRACKET_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_MAX_ITEMS = 10_000_000
_MAX_REPR_CHARACTERS = 100_000
_MAX_EQUAL_HASHES = 100
# What every reader of JSON holds exactly.
_MAX_PLAIN_INTEGER = 1 << 53
_ARRAY_KINDS = "biufcmMSU"


class TooLargeError(ValueError):
    pass


class NotDataError(TypeError):
    pass


def encode(value: object, rich_kinds: Collection[str] = RICH_KINDS, max_bytes: int = MAX_BYTES) -> str:
    """For a value that leaves the jail. What is not data, or is of an unlisted rich kind, becomes its `repr`."""
    return _Encoder(rich_kinds, max_bytes).to_json(value)


def encode_exactly(value: object) -> str:
    """For a value that enters the jail, whose code would compute with a `repr`. What is not data raises."""
    return _ExactEncoder(RICH_KINDS, MAX_BYTES).to_json(value)


def decode(text: str) -> Any:
    """Raises `ValueError` for whatever `encode` would not have made."""
    if len(text) > MAX_BYTES or _count_items(text) > _MAX_ITEMS:
        raise TooLargeError("the value is too large to decode")
    if _is_too_deep(text):
        raise ValueError("the value is nested too deeply to decode")
    try:
        return json.loads(text, object_hook=lambda fields: _DECODERS[fields["$"]](fields) if "$" in fields else fields)
    except Exception as error:
        raise ValueError(f"the value cannot be decoded: {type(error).__name__}: {error}"[:300]) from None


def describe(value: object) -> str:
    try:
        return repr(value)[:_MAX_REPR_CHARACTERS]
    except Exception:
        return object.__repr__(value)


def _count_items(text: str) -> int:
    return max(text.count(",") + text.count("[") + text.count("{"), text.count('"') // 4)


def _is_too_deep(text: str) -> bool:
    """`json` recurses on the C stack, which overflows in a program that has raised Python's recursion limit."""
    if text.count("[") + text.count("{") <= _MAX_JSON_DEPTH:
        return False
    outside_strings = "".join(text.replace("\\\\", "").replace('\\"', "").split('"')[::2])
    steps = outside_strings.encode(errors="replace").translate(_BRACKET_STEPS, _NOT_BRACKETS)
    return max(itertools.accumulate(memoryview(steps).cast("b")), default=0) > _MAX_JSON_DEPTH


def _is(value: object, module: str, *classes: str) -> bool:
    """Imports nothing: a value's library is loaded already."""
    return module in sys.modules and isinstance(value, tuple(getattr(sys.modules[module], name) for name in classes))


class _Encoder:
    def __init__(self, rich_kinds: Collection[str], max_bytes: int) -> None:
        self._rich_kinds = rich_kinds
        self._max_bytes = self._bytes_left = max_bytes
        self._enclosing: list[int] = []

    def to_json(self, value: object) -> str:
        text = json.dumps(self.encode(value), separators=(",", ":"))
        if len(text) > self._max_bytes or _count_items(text) > _MAX_ITEMS:
            raise self.too_large()
        return text

    def too_large(self) -> TooLargeError:
        limit = f"{self._max_bytes >> 20} MB and {_MAX_ITEMS} items"
        return TooLargeError(f"the value is past the limit of {limit}; pass it as a file")

    def encode(self, value: Any) -> Any:
        self.spend(len(value) if isinstance(value, str) else 8)
        if value is None or isinstance(value, bool | str):
            return value
        if isinstance(value, int):
            return int(value) if abs(value) < _MAX_PLAIN_INTEGER else {"$": "int", "hex": hex(value)}
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else {"$": "float", "text": repr(float(value))}
        if id(value) in self._enclosing or len(self._enclosing) == _MAX_DEPTH:
            return self._too_deep()
        self._enclosing.append(id(value))
        try:
            return (
                self._container(value)
                if isinstance(value, list | tuple | set | frozenset | dict)
                else self._other(value)
            )
        finally:
            self._enclosing.pop()

    def spend(self, count: int) -> None:
        self._bytes_left -= count
        if self._bytes_left < 0:
            raise self.too_large()

    def binary(self, data: bytes | bytearray) -> str:
        self.spend(len(data))
        return base64.b64encode(data).decode()

    def _container(self, value: Any) -> Any:
        if isinstance(value, dict):
            if "$" not in value and all(isinstance(key, str) for key in value):
                return {key: self.encode(item) for key, item in value.items()}
            return {"$": "dict", "keys": [*map(self._key, value)], "values": [*map(self.encode, value.values())]}
        if isinstance(value, set | frozenset):
            return {"$": "set" if isinstance(value, set) else "frozenset", "items": [*map(self._key, value)]}
        items = [*map(self.encode, value)]
        return items if isinstance(value, list) else {"$": "tuple", "items": items}

    def _key(self, key: object) -> Any:
        encoded = self.encode(key)
        is_unhashable = isinstance(encoded, list) or (isinstance(encoded, dict) and encoded.get("$") in (None, "dict"))
        return self._not_data(key) if is_unhashable else encoded

    def _other(self, value: Any) -> Any:
        if "pandas" in sys.modules and (value is sys.modules["pandas"].NaT or value is sys.modules["pandas"].NA):
            return None
        if isinstance(value, bytes | bytearray):
            return {"$": "bytes", "base64": self.binary(value)}
        for kind in (datetime.datetime, datetime.date, datetime.time):
            if isinstance(value, kind):
                return {"$": kind.__name__, "text": kind.isoformat(value)}  # type: ignore[arg-type]
        if isinstance(value, datetime.timedelta):
            return {"$": "timedelta", "parts": [value.days, value.seconds, value.microseconds]}
        if isinstance(value, decimal.Decimal):
            return {"$": "decimal", "text": str(value)}
        if isinstance(value, complex):
            return {"$": "complex", "text": repr(complex(value))}
        if _is(value, "numpy", "generic") and not _is(value, "numpy", "longdouble", "clongdouble"):
            # In nanoseconds, `item` would give a bare number.
            return self.encode((value.astype(f"{value.dtype.kind}8[us]") if value.dtype.kind in "mM" else value).item())
        return self._rich(value) or self._not_data(value)

    def _not_data(self, value: Any) -> Any:
        return describe(value)

    def _too_deep(self) -> Any:
        return "..."

    def _rich(self, value: Any) -> dict[str, Any] | None:
        if "array" in self._rich_kinds and _is(value, "numpy", "ndarray"):
            if value.dtype.kind not in _ARRAY_KINDS or _is(value, "numpy.ma", "MaskedArray"):
                return {"$": "objects", "shape": value.shape, "items": self.encode(value.ravel().tolist())}
            self.spend(value.nbytes // 3)
            return {
                "$": "array",
                "dtype": value.dtype.str,
                "shape": value.shape,
                "base64": self.binary(value.tobytes()),
            }
        if "table" in self._rich_kinds and _is(value, "pandas", "DataFrame", "Series"):
            self.spend(value.size)
            return {"$": "table", **tables.encode(value, self.encode, self.binary)}
        if "image" in self._rich_kinds and _is(value, "PIL.Image", "Image"):
            # Bare pixels, so that the reader runs no image decoder.
            image = value.convert("RGBA") if value.mode in ("P", "PA") else value
            return {"$": "image", "mode": image.mode, "size": image.size, "base64": self.binary(image.tobytes())}
        return None


class _ExactEncoder(_Encoder):
    def _not_data(self, value: Any) -> Any:
        # pandas labels rows with these, as `cut` and `to_period` do.
        if _is(value, "pandas", "Interval"):
            return {"$": "interval", "ends": self.encode([value.left, value.right]), "closed": value.closed}
        if _is(value, "pandas", "Period"):
            return {"$": "period", "ordinal": self.encode(value.ordinal), "freq": value.freqstr}
        raise NotDataError(
            f"an object of type {type(value).__qualname__} cannot be copied into the jail; "
            "convert it to plain data first, such as a dict, a list or a str"
        )

    def _too_deep(self) -> Any:
        raise NotDataError(f"a value that holds itself, or is over {_MAX_DEPTH} levels deep, cannot be copied")


def _hashable(keys: list[Any]) -> list[Any]:
    """Keys chosen to collide would take quadratic time to put in a set."""
    if (
        len(keys) > _MAX_EQUAL_HASHES
        and max(collections.Counter(map(str, map(hash, keys))).values()) > _MAX_EQUAL_HASHES
    ):
        raise ValueError("its keys collide")
    return keys


def _decode_array(fields: dict[str, Any]) -> Any:
    import numpy

    dtype = numpy.dtype(str(fields["dtype"]))
    if dtype.kind not in _ARRAY_KINDS:
        raise ValueError(f"{dtype} is not a plain type")
    return _reshape(numpy.frombuffer(bytearray(base64.b64decode(fields["base64"])), dtype), fields["shape"])


def _decode_objects(fields: dict[str, Any]) -> Any:
    import numpy

    return _reshape(numpy.fromiter(fields["items"], object), fields["shape"])


def _reshape(array: Any, shape: list[int]) -> Any:
    if math.prod(side for side in shape[:_MAX_DEPTH] if isinstance(side, int) and side) > max(array.size, _MAX_ITEMS):
        raise ValueError("its shape is larger than its data")
    return array.reshape(shape)


def _decode_image(fields: dict[str, Any]) -> Any:
    from PIL import Image

    pixels, (width, height) = (base64.b64decode(fields["base64"]), map(int, fields["size"]))
    if max(width, 1) * max(height, 1) > 8 * max(len(pixels), 1024):
        raise ValueError("its size is larger than its data")
    return Image.frombytes(fields["mode"], (width, height), pixels)


def _decode_interval(fields: dict[str, Any]) -> Any:
    import pandas

    kinds = {datetime.datetime: pandas.Timestamp, datetime.timedelta: pandas.Timedelta}
    left, right = (kinds[type(end)](end) if type(end) in kinds else end for end in fields["ends"])
    return pandas.Interval(left, right, str(fields["closed"]))


def _decode_period(fields: dict[str, Any]) -> Any:
    import pandas

    return pandas.Period(ordinal=int(fields["ordinal"]), freq=str(fields["freq"]))


_DECODERS: dict[str, Callable[[dict[str, Any]], object]] = {
    "int": lambda fields: int(fields["hex"], 16),
    "float": lambda fields: float(fields["text"]),
    "complex": lambda fields: complex(fields["text"]),
    "decimal": lambda fields: decimal.Decimal(str(fields["text"])),
    "bytes": lambda fields: base64.b64decode(fields["base64"]),
    "tuple": lambda fields: tuple(fields["items"]),
    "set": lambda fields: set(_hashable(fields["items"])),
    "frozenset": lambda fields: frozenset(_hashable(fields["items"])),
    "dict": lambda fields: dict(zip(_hashable(fields["keys"]), fields["values"], strict=True)),
    "datetime": lambda fields: datetime.datetime.fromisoformat(fields["text"]),
    "date": lambda fields: datetime.date.fromisoformat(fields["text"]),
    "time": lambda fields: datetime.time.fromisoformat(fields["text"]),
    "timedelta": lambda fields: datetime.timedelta(*fields["parts"]),
    "array": _decode_array,
    "objects": _decode_objects,
    "table": lambda fields: tables.decode(fields, MAX_BYTES),
    "image": _decode_image,
    "interval": _decode_interval,
    "period": _decode_period,
}
