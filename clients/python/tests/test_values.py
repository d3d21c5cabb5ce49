"""Values that are copied into and out of a jail: variables, tool arguments, tool results and step values."""

import base64
import dataclasses
import datetime as dt
import json
import random
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import ORDERS, value_of
from PIL import Image

from anvil_sandbox import BadInputError
from anvil_sandbox._values import values

LEAVES = [
    *(None, True, 0, -(2**53), 7**9000, 1.5, float("inf"), 2j, "", "日本\0\ud800", "$", b"\xff", Decimal("1.10")),
    *(dt.date(2026, 1, 2), dt.datetime(2026, 1, 2, 3, 4, 5, 6, dt.timezone.utc), dt.time(1, 2), dt.timedelta(-1, 2)),
]


def random_value(rng, depth=3):
    """Returns a leaf, or containers of leaves nested up to `depth` levels."""

    def random_leaves():
        return rng.sample(LEAVES, rng.randrange(4))

    def random_dict():
        candidates = [*random_leaves(), (1, frozenset(random_leaves()))]
        return {key: random_value(rng, depth - 1) for key in candidates[: rng.randrange(5)]}

    makers = [
        lambda: rng.choice(LEAVES),
        lambda: set(random_leaves()),
        lambda: [random_value(rng, depth - 1) for _ in random_leaves()],
        lambda: tuple(random_value(rng, depth - 1) for _ in random_leaves()),
        random_dict,
    ]
    return rng.choice(makers if depth else makers[:2])()


def round_trip(session, value):
    """Copies `value` four times: as a variable, a tool's argument, the tool's result and the step's value."""
    session.add_tools({"echo": lambda value: value})
    session.set_variables({"value": value})
    return value_of(session, "echo(value=value)")


def test_any_nesting_of_plain_values_comes_back_equal(session):
    for seed in range(200):
        value = random_value(random.Random(seed))
        back = round_trip(session, value)
        assert (back == value, type(back)) == (True, type(value)), seed


def test_the_depth_limit_allows_64_levels_and_ignores_brackets_in_strings():
    value = '[{\\"' * 200
    for _ in range(64):
        value = (value,)
    assert values.decode(values.encode(value)) == value


def test_arrays_and_images_come_back_equal(session):
    for array in (
        np.arange(6.0).reshape(2, 3).T,
        np.array(["a", "bc"]),
        np.array(["2026"], "M8[D]"),
        np.zeros((0, 2)),
        np.array(3),
        np.array([[1, "a"], [None, (2,)]], object),
    ):
        back = round_trip(session, array)
        assert (back.dtype, back.shape, back.tolist(), back.flags.writeable) == (
            array.dtype,
            array.shape,
            array.tolist(),
            True,
        )
    for image in (Image.effect_noise((9, 5), 50).convert(mode) for mode in ("1", "RGB", "P")):
        assert round_trip(session, image).convert("RGBA").tobytes() == image.convert("RGBA").tobytes()


def test_tables_come_back_equal(session):
    orders = pd.read_csv(ORDERS)
    days = pd.date_range("2026-01-01", periods=2, tz="Europe/Oslo")
    for table in (
        orders,
        orders.iloc[:0],
        orders.groupby(["region", "units"]).agg({"unit_price": ["sum", "max"]}),
        pd.DataFrame([[1, 2.5, "a"]], columns=["x", "x", 3]),
        pd.DataFrame(
            {"n": pd.array([1, None]), "c": pd.Categorical(["a", "b"]), "d": days, "m": [Decimal("1.5"), None]}
        ),
        pd.DataFrame({"mixed": [1, "a"], "lists": [[1], []]}, index=pd.Index(["p", "q"], name="key")),
    ):
        pd.testing.assert_frame_equal(round_trip(session, table), table)
    for series in (
        orders["units"],
        pd.Series([1, 2], pd.period_range("2026-01", periods=2, freq="M")),
        pd.Series([1, 2], pd.interval_range(0, 2)),
    ):
        pd.testing.assert_series_equal(round_trip(session, series), series)
    binned = pd.cut(orders["units"], 3).value_counts()
    assert round_trip(session, binned).to_dict() == binned.to_dict()


def test_other_objects_are_returned_as_their_repr_and_never_unpickled(session, tmp_path):
    code = f"""import os, numpy
class Trap:
    def __reduce__(self): return os.mkdir, ({str(tmp_path / "canary")!r},)
    def __repr__(self): return 'a trap'
loop = []; loop.append(loop)
[Trap(), {{Trap(): range(2)}}, loop, numpy.int64(3), numpy.datetime64('2026-01-02', 'ns')]"""
    assert value_of(session, code) == ["a trap", {"a trap": "range(0, 2)"}, ["..."], 3, dt.datetime(2026, 1, 2)]
    assert not (tmp_path / "canary").exists()


def test_large_values_are_copied_up_to_the_limit(session):
    session.add_tools({"size": len})
    assert value_of(session, "size(bytes(40 << 20))") == 40 << 20
    assert "past the limit of 128 MB" in session.run("size(bytes(100 << 20))").reason
    assert value_of(session, "import numpy; numpy.zeros(9_000_000)").startswith("array([0., 0.")
    with pytest.raises(BadInputError, match="pass it as a file"):
        session.set_variables({"x": bytes(129 << 20)})


def forged_table(table, **options):
    """Returns the encoded form of a DataFrame, with its Arrow data replaced by `table`."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return json.loads(values.encode(pd.DataFrame({"a": [1]}))) | {"arrow": base64.b64encode(sink.getvalue()).decode()}


@pytest.mark.parametrize(
    ("make_encoding", "expected_error"),
    [
        (lambda: forged_table(pa.table({"0": np.zeros(1 << 20)}), compression="zstd"), "compressed"),
        (
            lambda: forged_table(pa.table({"0": pa.Array.from_buffers(pa.null(), 2**30, [None])})),
            "larger than its data",
        ),
        (lambda: forged_table(pa.table({"0": [[None]]})), "nested"),
        (lambda: {"$": "array", "dtype": "O", "shape": [1], "base64": "AAAAAAAAAAA="}, "not a plain type"),
        (lambda: {"$": "array", "dtype": "f8", "shape": [2**40, 0], "base64": ""}, "larger than its data"),
        (lambda: {"$": "image", "mode": "RGB", "size": [10**5, 10**5], "base64": ""}, "larger than its data"),
        (lambda: {"$": "set", "items": [n * (2**61 - 1) for n in range(9999)]}, "collide"),
        (lambda: '["]\\"\\\\", ' * 100_000, "nested too deeply"),
        (lambda: "[]," * 6_000_000, "too large"),
    ],
)
def test_malicious_encodings_are_rejected(make_encoding, expected_error):
    value = make_encoding()
    with pytest.raises(ValueError, match=expected_error):
        values.decode(value if isinstance(value, str) else json.dumps(value))


@dataclasses.dataclass(frozen=True)
class Point:
    x: int


CYCLIC_LIST = []
CYCLIC_LIST.append(CYCLIC_LIST)


@pytest.mark.parametrize(
    "value",
    [
        Point(1),
        [{"at": Point(1)}],
        {Point(1): 2},
        ORDERS,
        iter([1]),
        pd.Series([Point(1)]),
        np.array([Point(1)]),
        CYCLIC_LIST,
    ],
)
def test_sending_an_object_that_is_not_data_is_an_error(session, value):
    session.add_tools({"fetch": lambda: value})
    reason = session.run("len(fetch())").reason
    assert reason.startswith("TypeError: the tool 'fetch' ran, but") and "cannot be copied" in reason
    with pytest.raises(BadInputError, match=r"the variable 'given': .* cannot be copied"):
        session.set_variables({"given": value})


def test_pandas_intervals_and_periods_keep_their_types_in_the_jail(session):
    days = pd.date_range("2026-01-01", periods=4)
    session.set_variables(
        {"bins": pd.cut(pd.Series([1, 9]), [0, 5, 10]), "span": pd.Interval(*days[:2]), "month": pd.Period("2026-03")}
    )
    assert value_of(session, "bins[1].left, span.length.days, (month + 1).month") == (5, 1, 4)


def test_a_value_an_argument_and_output_of_over_4_mb_arrive_whole(client):
    text = "".join(f"{number}é" for number in range(800_000))
    with client.session(tools={"echo": lambda value: value}, output_mb=16) as session:
        result = session.run("text = echo(''.join(f'{number}é' for number in range(800_000)))\nprint(text)\ntext")
    assert len(text.encode()) > 5 << 20
    assert (result.value == text, result.stdout == text + "\n", result.notices) == (True, True, [])
