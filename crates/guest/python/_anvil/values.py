"""Encodes Python values as JSON, and decodes them. Unlike pickle, decoding never runs code.

A value that JSON lacks becomes an object whose "$" key names its kind: `(1, 2)` is `{"$": "tuple", "items": [1, 2]}`.
The jail and the Python client share this file. The client decodes text from the jail, which may be hostile.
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
# The kinds that need a library to decode: numpy, pandas and Pillow. A caller lists those that it can take.
RICH_KINDS = ("array", "table", "image")
_MAX_DEPTH = 64
# A tuple or a set takes two levels of JSON.
_MAX_JSON_DEPTH = 2 * _MAX_DEPTH + 8
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
# As signed bytes, an opening bracket becomes 1 and a closing bracket becomes -1.
_BRACKETS_TO_DEPTH_CHANGES = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_MAX_ITEMS = 10_000_000
_MAX_REPR_CHARACTERS = 100_000
_MAX_EQUAL_HASHES = 100
# Larger integers lose precision in JSON readers that use doubles, such as JavaScript's.
_MAX_PLAIN_INTEGER = 1 << 53
# The values of numpy's `dtype.kind` whose bytes are plain data, with no pointers.
_ARRAY_KINDS = "biufcmMSU"


class TooLargeError(ValueError):
    pass


class NotDataError(TypeError):
    pass


def encode(
    value: object,
    rich_kinds: Collection[str] = RICH_KINDS,
    max_bytes: int = MAX_BYTES,
    convert: Callable[[object], object] | None = None,
) -> str:
    """Encodes a value that leaves the jail. Anything that is not data, or not in `rich_kinds`, becomes its `repr`.

    `convert` is offered such an object first. It returns data to send in its place, or the object itself.
    """
    return _Encoder(rich_kinds, max_bytes, convert).to_json(value)


def encode_exactly(value: object) -> str:
    """Encodes a value that enters the jail. Anything that is not data raises `NotDataError`.

    A `repr` would not do here, because the jail's code would go on to compute with it.
    """
    return _ExactEncoder(RICH_KINDS, MAX_BYTES).to_json(value)


def decode(text: str) -> Any:
    """Raises `ValueError` if `text` is too large, or is not something that `encode` could have made."""
    if len(text) > MAX_BYTES or _count_items(text) > _MAX_ITEMS:
        raise TooLargeError("the value is too large to decode")
    if _is_too_deep(text):
        raise ValueError("the value is nested too deeply to decode")
    try:
        return json.loads(text, object_hook=lambda fields: _DECODERS[fields["$"]](fields) if "$" in fields else fields)
    except Exception as error:
        raise ValueError(f"the value cannot be decoded: {type(error).__name__}: {error}"[:300]) from None


def describe(value: object) -> str:
    """A `repr` that has a limited length and does not raise."""
    try:
        return repr(value)[:_MAX_REPR_CHARACTERS]
    except Exception:
        return object.__repr__(value)


def _count_items(text: str) -> int:
    """Estimates the number of items in JSON text without parsing it."""
    return max(text.count(",") + text.count("[") + text.count("{"), text.count('"') // 4)


def _is_too_deep(text: str) -> bool:
    """Checked before parsing, because `json` can overflow the C stack in a program with a high recursion limit."""
    if text.count("[") + text.count("{") <= _MAX_JSON_DEPTH:
        return False
    outside_strings = "".join(text.replace("\\\\", "").replace('\\"', "").split('"')[::2])
    depth_changes = outside_strings.encode(errors="replace").translate(_BRACKETS_TO_DEPTH_CHANGES, _NOT_BRACKETS)
    return max(itertools.accumulate(memoryview(depth_changes).cast("b")), default=0) > _MAX_JSON_DEPTH


def _is_instance(value: object, module: str, *classes: str) -> bool:
    """`isinstance` for classes of an optional library. It imports nothing: a value's library is already loaded."""
    return module in sys.modules and isinstance(value, tuple(getattr(sys.modules[module], name) for name in classes))


class _Encoder:
    def __init__(
        self, rich_kinds: Collection[str], max_bytes: int, convert: Callable[[object], object] | None = None
    ) -> None:
        self._rich_kinds = rich_kinds
        self._convert = convert
        self._max_bytes = self._bytes_left = max_bytes
        self._parent_ids: list[int] = []

    def to_json(self, value: object) -> str:
        text = json.dumps(self.encode(value), separators=(",", ":"))
        if len(text) > self._max_bytes or _count_items(text) > _MAX_ITEMS:
            raise self.too_large()
        return text

    def too_large(self) -> TooLargeError:
        limit = f"{self._max_bytes >> 20} MB and {_MAX_ITEMS} items"
        return TooLargeError(f"the value is past the limit of {limit}; pass it as a file")

    def encode(self, value: Any) -> Any:
        self.count_bytes(len(value) if isinstance(value, str) else 8)
        if value is None or isinstance(value, bool | str):
            return value
        if isinstance(value, int):
            return int(value) if abs(value) < _MAX_PLAIN_INTEGER else {"$": "int", "hex": hex(value)}
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else {"$": "float", "text": repr(float(value))}
        if id(value) in self._parent_ids or len(self._parent_ids) == _MAX_DEPTH:
            return self._too_deep()
        self._parent_ids.append(id(value))
        try:
            if isinstance(value, list | tuple | set | frozenset | dict):
                return self._encode_container(value)
            return self._encode_other(value)
        finally:
            self._parent_ids.pop()

    def count_bytes(self, count: int) -> None:
        """Adds to the estimated size of the JSON, so that a value that is too large fails before it is all encoded."""
        self._bytes_left -= count
        if self._bytes_left < 0:
            raise self.too_large()

    def encode_bytes(self, data: bytes | bytearray) -> str:
        self.count_bytes(len(data))
        return base64.b64encode(data).decode()

    def _encode_container(self, value: Any) -> Any:
        if isinstance(value, dict):
            if "$" not in value and all(isinstance(key, str) for key in value):
                return {key: self.encode(item) for key, item in value.items()}
            return {"$": "dict", "keys": [*map(self._encode_key, value)], "values": [*map(self.encode, value.values())]}
        if isinstance(value, set | frozenset):
            return {"$": "set" if isinstance(value, set) else "frozenset", "items": [*map(self._encode_key, value)]}
        items = [*map(self.encode, value)]
        return items if isinstance(value, list) else {"$": "tuple", "items": items}

    def _encode_key(self, key: object) -> Any:
        """Encodes a key or a member of a set. One that would decode as a list or a dict is treated as not data."""
        encoded = self.encode(key)
        is_unhashable = isinstance(encoded, list) or (isinstance(encoded, dict) and encoded.get("$") in (None, "dict"))
        return self._not_data(key) if is_unhashable else encoded

    def _encode_other(self, value: Any) -> Any:
        if "pandas" in sys.modules and (value is sys.modules["pandas"].NaT or value is sys.modules["pandas"].NA):
            return None
        if isinstance(value, bytes | bytearray):
            return {"$": "bytes", "base64": self.encode_bytes(value)}
        for kind in (datetime.datetime, datetime.date, datetime.time):
            if isinstance(value, kind):
                return {"$": kind.__name__, "text": kind.isoformat(value)}  # type: ignore[arg-type]
        if isinstance(value, datetime.timedelta):
            return {"$": "timedelta", "parts": [value.days, value.seconds, value.microseconds]}
        if isinstance(value, decimal.Decimal):
            return {"$": "decimal", "text": str(value)}
        if isinstance(value, complex):
            return {"$": "complex", "text": repr(complex(value))}
        if _is_instance(value, "numpy", "generic") and not _is_instance(value, "numpy", "longdouble", "clongdouble"):
            # Times are converted to microseconds first, because for nanoseconds `item` returns a plain integer.
            return self.encode((value.astype(f"{value.dtype.kind}8[us]") if value.dtype.kind in "mM" else value).item())
        return self._encode_rich(value) or self._not_data(value)

    def _not_data(self, value: Any) -> Any:
        converted = self._convert(value) if self._convert else value
        return describe(value) if converted is value else self.encode(converted)

    def _too_deep(self) -> Any:
        return "..."

    def _encode_rich(self, value: Any) -> dict[str, Any] | None:
        if "array" in self._rich_kinds and _is_instance(value, "numpy", "ndarray"):
            if value.dtype.kind not in _ARRAY_KINDS or _is_instance(value, "numpy.ma", "MaskedArray"):
                return {"$": "objects", "shape": value.shape, "items": self.encode(value.ravel().tolist())}
            self.count_bytes(value.nbytes // 3)
            return {
                "$": "array",
                "dtype": value.dtype.str,
                "shape": value.shape,
                "base64": self.encode_bytes(value.tobytes()),
            }
        if "table" in self._rich_kinds and _is_instance(value, "pandas", "DataFrame", "Series"):
            self.count_bytes(value.size)
            return {"$": "table", **tables.encode(value, self.encode, self.encode_bytes)}
        if "image" in self._rich_kinds and _is_instance(value, "PIL.Image", "Image"):
            # Raw pixels are sent, so that the reader does not run an image decoder on untrusted data.
            image = value.convert("RGBA") if value.mode in ("P", "PA") else value
            return {"$": "image", "mode": image.mode, "size": image.size, "base64": self.encode_bytes(image.tobytes())}
        return None


class _ExactEncoder(_Encoder):
    def _not_data(self, value: Any) -> Any:
        # These two types appear as row labels, for example after `pandas.cut` or `to_period`.
        if _is_instance(value, "pandas", "Interval"):
            return {"$": "interval", "ends": self.encode([value.left, value.right]), "closed": value.closed}
        if _is_instance(value, "pandas", "Period"):
            return {"$": "period", "ordinal": self.encode(value.ordinal), "freq": value.freqstr}
        raise NotDataError(
            f"an object of type {type(value).__qualname__} cannot be copied into the jail; "
            "convert it to plain data first, such as a dict, a list or a str"
        )

    def _too_deep(self) -> Any:
        raise NotDataError(f"a value that holds itself, or is over {_MAX_DEPTH} levels deep, cannot be copied")


def _check_collisions(keys: list[Any]) -> list[Any]:
    """Returns `keys`, unless many have the same hash. Putting such keys in a set or dict would take quadratic time."""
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

    pixels = base64.b64decode(fields["base64"])
    width, height = map(int, fields["size"])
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
    "set": lambda fields: set(_check_collisions(fields["items"])),
    "frozenset": lambda fields: frozenset(_check_collisions(fields["items"])),
    "dict": lambda fields: dict(zip(_check_collisions(fields["keys"]), fields["values"], strict=True)),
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
