"""A session that has been rolled back never hangs, whatever threads its libraries had."""

import asyncio

import pytest
from conftest import serve, value_of

from anvil_sandbox import AsyncClient, BadInputError, Client

# The code that starts a library's threads, an expression that needs them, and whether a fork can do without them.
LIBRARIES = {
    "polars": (
        "import polars as pl; df = pl.DataFrame({'a': [n % 7 for n in range(300_000)]})",
        "df.group_by('a').len().sort('a')['len'].to_list()",
        False,
    ),
    "duckdb": (
        "import duckdb; db = duckdb.connect(config={'threads': 3})",
        "db.sql('select sum(range) from range(3000000)').fetchall()",
        False,
    ),
    "OpenMP": (
        "import numpy as np; from sklearn.cluster import KMeans; points = np.random.default_rng(0).random((5000, 2))",
        "round(KMeans(3, random_state=0).fit(points).inertia_, 3)",
        True,
    ),
    "pyarrow": (
        "import pandas as pd; pd.DataFrame({'a': range(200_000), 'b': 'x'}).to_parquet('t.parquet')",
        "int(pd.read_parquet('t.parquet').a.sum())",
        True,
    ),
    "multiprocessing": (
        "from multiprocessing.pool import ThreadPool; pool = ThreadPool(2)",
        "pool.map(abs, [-1, -2])",
        False,
    ),
    # It starts no thread, but closes its font files in a child.
    "matplotlib": (
        "import io, matplotlib.pyplot as plt; figure = plt.figure(); figure.suptitle('Title'); out = io.BytesIO()",
        "out.seek(0); figure.savefig(out, format='raw'); hash(out.getvalue())",
        True,
    ),
    "tqdm": ("from tqdm import tqdm", "sum(tqdm(range(9)))", True),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_library_works_after_a_rollback_and_a_restore(client, library):
    setup, work, is_copied = LIBRARIES[library]
    with client.session(env={"OMP_NUM_THREADS": "3"}, timeout_seconds=120) as session:
        value_of(session, setup)
        expected = value_of(session, work)
        mark = session.checkpoint()
        for _ in range(2):
            result = session.run(f"{work}\nimport os; os._exit(1)")
            assert result.rolled_back and ("again" in result.for_model()) != is_copied, result
            assert value_of(session, work) == expected
        session.restore(mark)
        assert value_of(session, work) == expected


def test_a_step_that_may_have_used_the_network_is_never_replayed():
    with serve(profile="preload = []\n[capabilities]\nnetwork = true") as daemon, Client(daemon.socket) as client:
        session = client.session(capabilities=["network"])
        value_of(session, "x = 1")
        assert session.run("import os; os._exit(1)").rolled_back
        value_of(session, "import threading; threading.Thread(target=threading.Event().wait).start()")
        result = session.run("import os; os._exit(1)")
        assert result.state_lost and "may have used the network" in result.for_model()


def test_all_sessions_share_one_budget_for_saved_states():
    with serve(config="memory_budget_mb = 600") as daemon, Client(daemon.socket) as client:
        first, second = client.session({"big": bytes(120 << 20)}), client.session({"big": bytes(120 << 20)})
        first.checkpoint()
        with pytest.raises(BadInputError, match="daemon's memory"):
            second.checkpoint()
        assert value_of(second, "len(open('big').read(5))") == 5


def test_the_asyncio_session_has_marks(socket):
    async def main():
        async with AsyncClient(socket) as client, client.session(rollback="failed") as session:
            await session.run("x = 1")
            mark = await session.checkpoint()
            await session.run("x = 2; open('a', 'w')")
            assert (await session.run("x = 3; 1 / 0")).rolled_back
            assert ((await session.run("x")).value, session.files) == (2, {"a": b""})
            assert (await session.restore(mark)).deleted == ["a"]
            assert ((await session.run("x")).value, session.files) == (1, {})

    asyncio.run(main())
