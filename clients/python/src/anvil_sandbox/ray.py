"""Maps a Ray Dataset of programs through one Anvil daemon on each node."""

import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import pyarrow
from ray.data import Dataset

from . import BadInputError, BusyError, Client, Options
from ._options import request_fields

if TYPE_CHECKING:
    from typing_extensions import Unpack

_RETRY_SECONDS = 0.1
_COLUMNS = pyarrow.schema(
    {
        "outcome": pyarrow.string(),
        "reason": pyarrow.string(),
        "exit_code": pyarrow.int64(),
        "stdout": pyarrow.large_string(),
        "stderr": pyarrow.large_string(),
        "denials": pyarrow.large_string(),
        "wall_ms": pyarrow.float64(),
    }
)


def run_programs(
    programs: Dataset,
    *,
    column: str = "code",
    socket: str | None = None,
    batch_size: int = 64,
    **options: "Unpack[Options]",
) -> Dataset:
    """Runs the code in each row's `column` in a fresh jail, and returns the dataset with the results added.

    The new columns are `outcome`, `reason`, `exit_code`, `stdout`, `stderr`, `denials` (as JSON) and `wall_ms`.
    Each task connects to its node's daemon as `Client(socket)` does, so the first task on a node starts the daemon.
    """
    # Raises for an unknown option now, rather than later inside a task.
    request_fields(options)

    def run_batch(batch: pyarrow.Table) -> pyarrow.Table:
        if column not in batch.column_names:
            raise BadInputError(f"the dataset has no column {column!r}; name the one that holds the code with column=")
        if taken := set(batch.column_names) & set(_COLUMNS.names):
            raise BadInputError(f"the result would replace the dataset's column {min(taken)!r}; rename that first")
        # Two threads, so that one jail is built while another runs.
        with Client(socket) as client, ThreadPoolExecutor(2) as threads:
            # Invalid options should fail the whole job. Check them here, as `_run` would turn the error into a row.
            with contextlib.suppress(BusyError):
                client.check("pass", **options)
            rows = list(threads.map(lambda code: _run(client, code, options), batch[column].to_pylist()))
        results = pyarrow.Table.from_pylist(rows, _COLUMNS)
        return pyarrow.table(batch.columns + results.columns, batch.column_names + results.column_names)

    return programs.map_batches(run_batch, batch_size=batch_size, batch_format="pyarrow")


def _run(client: Client, code: str | None, options: Options) -> dict[str, Any]:
    """Runs one program and returns its result columns. Retries while the daemon's queue is full."""
    while True:
        try:
            result = client.run(code or "", **options)
        except BusyError:
            time.sleep(_RETRY_SECONDS)
        except BadInputError as error:
            return {"outcome": "error", "reason": str(error), "stdout": "", "stderr": "", "denials": "[]"}
        else:
            row = {name: getattr(result, name) for name in ("outcome", "reason", "exit_code", "stdout", "stderr")}
            return row | {"denials": json.dumps([*map(asdict, result.denials)]), "wall_ms": result.usage.wall_ms}
