"""Putting the spans of whole runs in order, each once."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from misstep import engine
from misstep.sqltext import sql_file
from misstep.tables import EVENTS, STORED_SPANS, conform, whole, with_columns


def ordered_spans(spans: pa.Table, con: duckdb.DuckDBPyConnection) -> pa.Table:
    """``spans``, which stand in order of arrival, merged by id, sorted by run and start, and numbered."""
    spans = _merge_resent(spans, con)
    runs = _ranks(spans["trace_id"])
    starts = pc.fill_null(spans["started_at"].cast(pa.int64()), np.iinfo(np.int64).max).to_numpy()
    order = np.lexsort((starts, runs))  # stable, so ties keep file order
    runs = runs[order]
    return with_columns(spans.take(order), position=pa.array(np.arange(len(runs)) - np.searchsorted(runs, runs)))


def ordered_events(events: pa.Table, con: duckdb.DuckDBPyConnection) -> pa.Table:
    """``events`` by run and time, with each resent one once."""
    if not len(events):
        return events
    keys = with_columns(events.drop_columns("attributes"), arrival=pa.array(np.arange(len(events))))
    sql = """select min(arrival) as row from events group by trace_id, span_id, event_id
             order by trace_id, min(occurred_at), row"""
    return conform(events.take(engine.query(con, sql, events=keys)["row"]), EVENTS.schema)


def _merge_resent(spans: pa.Table, con: duckdb.DuckDBPyConnection) -> pa.Table:
    identity = _codes(spans["trace_id"])[0] * len(spans) + _codes(spans["span_id"])[0]
    in_order = np.sort(identity)
    repeated = in_order[1:][in_order[1:] == in_order[:-1]]
    if not len(repeated):
        return spans
    is_resent = np.isin(identity, repeated)
    numbered = with_columns(spans, position=pa.array(np.arange(len(spans))))
    merged = engine.query(con, sql_file(__package__, "resent.sql"), copies=numbered.filter(is_resent))
    return pa.concat_tables([numbered.filter(~is_resent), conform(merged, STORED_SPANS)]).sort_by("position")


def _codes(texts: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    encoded = whole(texts).dictionary_encode()
    return encoded.indices.to_numpy().astype(np.int64), encoded.dictionary


def _ranks(texts: pa.ChunkedArray) -> np.ndarray:
    """A number for each text that sorts as the text does. Only the distinct texts are compared."""
    codes, distinct = _codes(texts)
    return pc.rank(distinct).to_numpy()[codes]
