"""`run_programs` on a local Ray cluster. Needs requirements-ray.txt."""

import json
import tempfile

import pytest
import ray

from anvil_sandbox.ray import run_programs


@pytest.fixture
def cluster(fresh_home, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    with tempfile.TemporaryDirectory() as directory:
        ray.init(
            address="local",
            num_cpus=2,
            include_dashboard=False,
            object_store_memory=200 << 20,
            _temp_dir=directory,
            _node_ip_address="127.0.0.1",
        )
        yield fresh_home
        ray.shutdown()


def test_a_dataset_runs_through_one_daemon_per_node(cluster):
    programs = [f"assert {number} % 7; print({number} ** 2)" for number in range(60)] + ["import socket", "", None]
    dataset = ray.data.from_items(
        [{"id": index, "code": code} for index, code in enumerate(programs)], override_num_blocks=4
    )
    rows = sorted(run_programs(dataset, batch_size=8).take_all(), key=lambda row: row["id"])
    expected = [("ok", f"{number**2}\n") if number % 7 else ("error", "") for number in range(60)]
    assert [(row["outcome"], row["stdout"]) for row in rows] == [
        *expected,
        ("blocked", ""),
        ("error", ""),
        ("error", ""),
    ]
    assert json.loads(rows[60]["denials"])[0]["target"] == "socket"
    log = (cluster / "anvil/daemon.log").read_text()
    assert (log.count("listening"), log.count("run_id=")) == (1, 61)
