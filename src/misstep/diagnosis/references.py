"""Fetching runs from a store, each with the passing runs that it is best compared with."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import msgspec
import pyarrow as pa

from misstep.diagnosis.habits import Habits
from misstep.diagnosis.runs import Run, Runs
from misstep.diagnosis.standard import SAME_TASK, SIMILAR, Reference, Standard
from misstep.sqltext import literal, sql_file
from misstep.tables import TEXT

#: So many runs are compared at a time. It bounds the text in memory; each batch reads the spans once.
_BATCH = 10_000
#: So few ids are worth spelling out in a query, where they let DuckDB skip most of each file.
_FEW = 50


class Ask(Protocol):
    """Runs SQL on a store's schema ``stored``, with further Arrow tables by their keywords."""

    def __call__(self, sql: str, /, **tables: pa.Table) -> pa.Table: ...


class Subject(NamedTuple):
    run: Run
    passing: Standard | None
    known: Habits


def fetch(ask: Ask, trace_ids: Iterable[str]) -> Runs:
    ids = sorted(set(trace_ids))
    spelt_out = "(" + ", ".join(map(literal, ids or [None])) + ")" if len(ids) <= _FEW else "(from wanted)"
    spans = ask(sql_file(__package__, "sql/runs.sql").replace("$chosen", spelt_out), wanted=_ids(ids))
    return Runs(spans.sort_by([("trace_id", "ascending"), ("position", "ascending")]))


def stream(ask: Ask, trace_ids: Sequence[str]) -> Iterator[Run]:
    """Like `fetch`, with only one batch in memory at a time."""
    for start in range(0, len(trace_ids), _BATCH):
        yield from fetch(ask, trace_ids[start : start + _BATCH]).values()


def assign(ask: Ask, trace_ids: pa.Table, distrusted: Iterable[str] = ()) -> pa.Table:
    """The references of each run, as in ``references.sql``. No ``distrusted`` run is among them."""
    return ask(sql_file(__package__, "sql/references.sql"), wanted=trace_ids, distrusted=_ids(distrusted))


def stored_habits(ask: Ask) -> dict[str, Habits]:
    rows = ask("select suite, habits from stored.habits").to_pylist()
    return defaultdict(dict, {row["suite"]: msgspec.json.decode(row["habits"], type=Habits) for row in rows})


def subjects(ask: Ask, assigned: pa.Table) -> Iterator[Subject]:
    """The runs of an assignment, in its order. Neighbours that have the same references share one standard."""
    known = stored_habits(ask)
    columns = assigned.select(["trace_id", "suite", "scope", "reference_ids", "copies", "support"])
    for start in range(0, len(assigned), _BATCH):
        rows = list(zip(*columns.slice(start, _BATCH).to_pydict().values(), strict=True))
        runs = fetch(ask, (each for trace_id, _, _, ids, *_ in rows for each in (trace_id, *(ids or ()))))
        for (suite, scope, ids, copies, support), alike in itertools.groupby(rows, key=lambda row: row[1:]):
            standard = None
            if scope:
                references = list(map(Reference, map(runs.__getitem__, ids), copies))
                sort = SAME_TASK if scope == "task" else SIMILAR
                standard = Standard(sort, references, known[suite], support=support, alike=scope != "tools")
            yield from (Subject(runs[trace_id], standard, known[suite]) for trace_id, *_ in alike)


def _ids(trace_ids: Iterable[str]) -> pa.Table:
    return pa.table({"trace_id": pa.array(trace_ids, TEXT)})
