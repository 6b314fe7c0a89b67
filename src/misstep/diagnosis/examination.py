"""Stage 2: all that can be told from each run by itself, for a group of whole runs at once.

A built-in detector is one file in ``detectors/``. It reads the tables of ``sql/steps.sql`` and selects rows for
``noticed``, whose columns are explained there.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from misstep.diagnosis import custom, tasks, values, vocabulary
from misstep.engine import query
from misstep.settings import Settings
from misstep.sqltext import literal, sql_file
from misstep.tables import SPANS, TEXT, with_columns

#: In order: a detector may read what those before it noticed. ``limits`` follows, once the endings are known.
_DETECTORS = (
    "errors", "arguments", "loops", "results", "duplicates", "denials", "answers", "context", "crashed_graders",
)  # fmt: skip


def examine(
    spans: pa.Table,
    events: pa.Table,
    runs: pa.Table,
    con: duckdb.DuckDBPyConnection,
    settings: Settings,
    detectors: Sequence[custom.Detector] = (),
) -> dict[str, pa.Table]:
    """Outcomes, tasks and anomalies of some whole runs.

    Args:
        spans: Sorted by run and position.
        events: Those of the same runs.
        runs: One row of ``traces`` for each run, in the same order, with no outcome yet.
        con: Any connection. It is left as it was.
        settings: For the user's ``[[detectors]]``.
        detectors: The user's Python detectors.

    Returns:
        ``runs`` completed, and three private tables for `conclude`: ``signs`` (anomalies), ``calls`` and ``sketches``.
    """
    with _workspace(spans, events, runs, con) as work:
        _notice(work)
        if detectors or "detectors" in settings.values:
            work.register("found", custom.detect(work, settings, detectors))
            work.execute(_sql("found"))
        work.execute(f"create temp table endings as {_sql('endings')}")
        _detect(work, "limits")

        outcomes, openings = query(work, _sql("outcomes")), query(work, _sql("openings"))
        signs, calls, sketches = (query(work, _sql(name)) for name in ("signs", "calls", "sketches"))

    unnamed = pc.is_null(runs["task_id"])
    requests = tasks.opening_requests(openings, spans["input"], wanted=unnamed)
    task_id = pc.coalesce(runs["task_id"], tasks.task_ids(pc.if_else(unnamed, requests, None)))
    calls = with_columns(calls.drop_columns("structure"), shape=_each(values.shape, calls["structure"]))
    return {
        "runs": with_columns(runs, task_id=task_id, **{name: outcomes[name] for name in outcomes.column_names}),
        "signs": _located(signs, spans),
        "calls": _located(calls, spans),
        "sketches": with_columns(sketches, family=tasks.families(requests), prompt=openings["prompt"]),
    }


@contextmanager
def _workspace(
    spans: pa.Table, events: pa.Table, runs: pa.Table, con: duckdb.DuckDBPyConnection
) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection of its own with the tables of ``steps.sql``, so that they all go when it closes."""
    row = np.arange(len(spans))
    run = np.cumsum(spans["position"].to_numpy() == 0) - 1
    turn = np.maximum.accumulate(np.where(pc.equal(spans["kind"], "model").to_numpy(), row, -1))
    tools = pc.unique(pc.coalesce(spans["tool"], spans["name"]).filter(pc.equal(spans["kind"], "tool"))).drop_null()
    tables = {
        "spans": spans.select(SPANS.names),
        "events": events,
        "traces": runs,
        "numbered": with_columns(spans, run=pa.array(run), row=pa.array(row), turn=pa.array(turn)),
        "numbered_events": with_columns(events, place=pa.array(np.arange(len(events)))),
        "numbered_runs": with_columns(runs, run=pa.array(np.arange(len(runs)))),
        "roles": pa.table({"tool": tools, "role": _each(vocabulary.role, tools)}),
    }
    with con.cursor() as work:
        for name, table in tables.items():
            work.register(name, table)
        work.execute(f"set variable greeting = {literal(tasks.GREETING)}; {_sql('steps')}")
        yield work


def _notice(work: duckdb.DuckDBPyConnection) -> None:
    errors = query(work, _sql("errors"))
    work.register("read_errors", with_columns(errors, reading=_each(vocabulary.read_error, errors["clue"])))
    work.execute("create temp table errors as from read_errors")
    for table in ("origins", "verdicts"):
        work.execute(f"create temp table {table} as {_sql(table)}")
    for detector in _DETECTORS:
        _detect(work, detector)


def _detect(work: duckdb.DuckDBPyConnection, detector: str) -> None:
    work.execute(f"insert into noticed by name ({sql_file(__package__, f'detectors/{detector}.sql')}\n)")


def _sql(name: str) -> str:
    return sql_file(__package__, f"sql/{name}.sql")


def _each(function: Callable[[str], str], texts: pa.Array | pa.ChunkedArray) -> pa.Array:
    """``function`` of every text, worked out once for each distinct one."""
    distinct = pc.unique(texts).drop_null()
    return pa.array(map(function, distinct.to_pylist()), TEXT).take(pc.index_in(texts, distinct))


def _located(rows: pa.Table, spans: pa.Table) -> pa.Table:
    """``rows`` with the ids and position of a span in place of its ``row``."""
    place = spans.select(["trace_id", "span_id", "position"]).take(rows["row"])
    return with_columns(place, **{name: rows[name] for name in rows.column_names if name != "row"})
