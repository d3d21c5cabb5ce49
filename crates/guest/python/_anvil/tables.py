"""Encodes DataFrames and Series as an Arrow stream, or as plain columns when Arrow cannot be used.

The jail and the Python client share this file. A stream may be hostile, so decoding rejects any stream that could
expand to much more than its own size.
"""

import base64
import contextlib
import importlib
import json
import struct
from collections.abc import Callable
from typing import Any

# The field numbers in Arrow's Message.fbs on the path from a message to its batch's compression setting.
_MESSAGE_HEADER, _DICTIONARY_DATA, _BATCH_COMPRESSION = 2, 1, 3
_PANDAS_TYPES = ("pandas.period", "pandas.interval")


def encode(table: Any, encode_value: Callable[[Any], Any], encode_bytes: Callable[[bytes], str]) -> dict[str, Any]:
    is_series = table.ndim == 1
    # Arrow needs column names to be unique strings. So the columns are numbered, and the real labels are sent apart.
    frame = table.to_frame() if is_series else table
    fields = {
        "is_series": is_series,
        "labels": encode_value([table.name] if is_series else list(frame.columns)),
        "label_names": encode_value(list(frame.columns.names)),
        "index_names": encode_value(list(frame.index.names)),
    }
    frame = frame.set_axis([str(position) for position in range(frame.shape[1])], axis=1)
    stream = _to_stream(frame.rename_axis([None] * frame.index.nlevels))
    if stream is not None:
        return fields | {"arrow": encode_bytes(stream)}
    columns = [frame[position].tolist() for position in frame]
    return fields | {"index": encode_value(list(frame.index)), "columns": encode_value(columns)}


def decode(fields: dict[str, Any], max_bytes: int) -> Any:
    import pandas

    if "arrow" in fields:
        frame = _from_stream(base64.b64decode(fields["arrow"]), max_bytes)
        frame = frame.rename_axis(list(fields["index_names"]))
    else:
        index = _index(fields["index"], fields["index_names"])
        if any(not isinstance(column, list) for column in fields["columns"]):
            raise ValueError("a column is no list")
        frame = pandas.DataFrame(dict(enumerate(fields["columns"])), index=index)
    if fields["is_series"]:
        series = frame.iloc[:, 0]
        series.name = fields["labels"][0]
        return series
    return frame.set_axis(_index(fields["labels"], fields["label_names"]), axis=1)


def _index(labels: list[Any], names: list[Any]) -> Any:
    import pandas

    if len(names) > 1:
        return pandas.MultiIndex.from_tuples(labels, names=names)
    return pandas.Index(labels, name=names[0], tupleize_cols=False)


def _to_stream(frame: Any) -> bytes | None:
    # pyarrow may be missing, and refuses a column of mixed types.
    with contextlib.suppress(ImportError, TypeError, ValueError, NotImplementedError, OverflowError):
        import pyarrow

        table = pyarrow.Table.from_pandas(frame, nthreads=1)
        if table.num_columns and all(_is_flat(field.type) for field in table.schema):
            sink = pyarrow.BufferOutputStream()
            with pyarrow.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table)
            return bytes(sink.getvalue())
    return None


def _from_stream(stream: bytes, max_bytes: int) -> Any:
    import pyarrow

    with contextlib.suppress(ImportError):
        importlib.import_module("pandas.core.arrays.arrow.extension_types")
    if any(map(_is_compressed, pyarrow.ipc.MessageReader.open_stream(stream))):
        raise ValueError("the table is compressed")
    reader = pyarrow.ipc.open_stream(stream)
    if not all(_is_flat(field.type) for field in reader.schema):
        raise ValueError("the table has a nested column")
    table = reader.read_all()
    # A small stream can describe a huge table: a column of nulls takes no bytes, and columns can share a buffer.
    if table.num_rows * max(table.num_columns, 1) > max_bytes or table.nbytes > max_bytes:
        raise ValueError("the table is larger than its data")
    table.validate(full=True)
    metadata = table.schema.pandas_metadata
    needed: dict[str, Any] = {key: metadata[key] for key in ("columns", "index_columns")} | {"column_indexes": []}
    return table.replace_schema_metadata({"pandas": json.dumps(needed)}).to_pandas(use_threads=False)


def _is_flat(kind: Any) -> bool:
    """Whether a column of the Arrow type `kind` holds one simple value in each row, and no lists or structs."""
    from pyarrow import types

    if getattr(kind, "extension_name", None) in _PANDAS_TYPES:
        return True
    if types.is_dictionary(kind):
        # Arrow cannot read back a dictionary of pandas' own types.
        return not hasattr(kind.value_type, "extension_name") and _is_flat(kind.value_type)
    string_tests = (types.is_string, types.is_large_string, types.is_binary, types.is_large_binary)
    return any(test(kind) for test in (types.is_null, types.is_primitive, types.is_decimal, *string_tests))


def _is_compressed(message: Any) -> bool:
    """Reads the message's header directly, because pyarrow always decompresses a batch, to whatever size it claims."""
    data = message.metadata.to_pybytes()
    if message.type == "schema":
        return False
    batch = _field_position(data, struct.unpack_from("<I", data)[0], _MESSAGE_HEADER)
    if message.type == "dictionary":
        batch = _field_position(data, batch, _DICTIONARY_DATA)
    return bool(_field_position(data, batch, _BATCH_COMPRESSION)) or b"experimental_compression" in data


def _field_position(data: bytes, table: int, field: int) -> int:
    """The position in `data` that a field of a FlatBuffers table points to, or 0 if the field is absent."""
    vtable = table - struct.unpack_from("<i", data, table)[0]
    slot = 4 + 2 * field
    offset = struct.unpack_from("<H", data, vtable + slot)[0] if slot < struct.unpack_from("<H", data, vtable)[0] else 0
    return int(table + offset + struct.unpack_from("<I", data, table + offset)[0]) if offset else 0
