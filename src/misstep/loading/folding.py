"""One call, one span: what makes ``count(*)`` and ``sum()`` over spans right.

Instrumentation comes in layers, so one call is often recorded several times::

    chat claude              the framework: has the messages     -> kind `other`, no usage
      messages.create        the provider's SDK: has the tokens  -> the `model` span, with both

The innermost span is kept, since it is one request even where a wrapper retries, and since it ends first, so
it is stored first. Twins that were recorded side by side, or in two traces, are treated as if they were nested.
"""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from misstep.conventions.arrays import among, known, mask, replace, whole
from misstep.engine import query
from misstep.loading.folding_messages import fill_from_events, fill_tools_from_messages
from misstep.sqltext import sql_file
from misstep.tables import USAGE, with_columns

NONE = -1
#: Deeper than any real tree. It bounds the walks where recorded parents form a cycle.
_MAX_DEPTH = 256
#: JavaScript's clock has milliseconds only, and two processes never quite agree.
_SLACK_US = 2000
_NARROW = ["trace_id", "span_id", "parent_id", "name", "kind", "started_at", "duration_ms", "status", "model"]
_NARROW += ["response_id", "input_tokens", "output_tokens", "tool", "tool_call_id"]
_DETAILS = ("input", "output", "model", "version", "finish_reason", "response_id", "tool_call_id")
_ENDING = ("status", "error_type", "error_message")


def fold(spans: pa.Table, events: pa.Table, con: duckdb.DuckDBPyConnection) -> tuple[pa.Table, pa.Table]:
    """``spans``, whole runs in order, with each call and each amount once. Folding again changes nothing."""
    if not len(spans):
        return spans, events
    spans = fill_from_events(spans, events)
    tree = _Tree(spans)
    wrappers = _wrappers(spans, tree, con)
    if (wrappers != NONE).any():
        spans = _merge(_nest(spans, wrappers, tree), wrappers, con)
    return fill_tools_from_messages(_without_totals(spans, tree), tree.run), events


def adoptions(con: duckdb.DuckDBPyConnection) -> pa.Table:
    """The model spans in the view ``candidates`` that are another run's call, recorded as a trace of their own."""
    calls = """
        select *, row_number() over (order by trace_id, span_id) as row, 0 as scope,
            parent_id is null and min(span_id) over run = max(span_id) over run as may_move
        from (from candidates union all by name
              (select 0 as input_tokens, 0 as output_tokens, '' as tool, '' as tool_call_id limit 0))
        window run as (partition by trace_id)"""
    return con.sql(f"""
        with calls as materialized ({calls}), twins as ({sql_file(__package__, "folding_twins.sql")})
        select
            stray.trace_id, stray.span_id, twin.trace_id as new_trace_id,
            -- A stray that is loaded again meets its own adopted copy.
            if(twin.span_id = stray.span_id, twin.parent_id, twin.span_id) as new_parent_id
        from twins join calls as stray on stray.row = inner_row join calls as twin on twin.row = outer_row
        where stray.trace_id <> twin.trace_id and outer_row not in (select inner_row from twins)
    """).to_arrow_table()


class _Tree:
    """The spans' places, as arrays of row numbers and microseconds."""

    def __init__(self, spans: pa.Table) -> None:
        self.run = np.cumsum(spans["position"].to_numpy() == 0)
        self.start = spans["started_at"].cast(pa.int64()).to_numpy().astype(float)
        self.end = self.start + spans["duration_ms"].to_numpy() * 1000

        # Few ids are ever a parent, so only those are hashed.
        named = spans["parent_id"].combine_chunks().dictionary_encode()
        own = pc.fill_null(pc.index_in(spans["span_id"], named.dictionary), NONE).to_numpy()
        base = self.run * (len(named.dictionary) + 1)
        parents = np.flatnonzero(own != NONE)
        wanted = base + pc.fill_null(named.indices, NONE).to_numpy()
        self.parent = _look_up(wanted, base[parents] + own[parents], parents)
        self.parent[self.parent == np.arange(len(spans))] = NONE

    def nearest(self, rows: np.ndarray, through: np.ndarray) -> np.ndarray:
        """The first ancestor of each row that is not in the mask ``through``."""
        above = self.parent[rows]
        for _ in range(_MAX_DEPTH):
            if not (passing := (above != NONE) & through[above]).any():
                break
            above[passing] = self.parent[above[passing]]
        return above


def _look_up(wanted: np.ndarray, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The value of the first key that equals each of ``wanted``, or ``NONE``."""
    if not len(keys):
        return np.full(len(wanted), NONE)
    order = np.argsort(keys, kind="stable")
    at = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    return np.where(keys[at] == wanted, values[at], NONE)


def _wrappers(spans: pa.Table, tree: _Tree, con: duckdb.DuckDBPyConnection) -> np.ndarray:
    """For each span, the span around it that records the same call, or ``NONE``."""
    wrappers = np.full(len(spans), NONE)
    plumbing, unsettled = among(spans["kind"], ["other"]), []
    for kind in ("model", "tool"):
        of_kind = among(spans["kind"], [kind])
        rows = np.flatnonzero(of_kind)
        above = tree.nearest(rows, through=plumbing)
        nested = (above != NONE) & of_kind[above]
        inner, outer = rows[nested], above[nested]
        same = _same_call(spans, tree, kind, inner, outer)
        wrappers[inner[same]] = outer[same]
        # Only a run in which two unrelated calls overlap can hold twins side by side.
        free = rows[wrappers[rows] == NONE]
        overlaps = (np.diff(tree.run[free]) == 0) & (tree.start[free[1:]] + 1 < tree.end[free[:-1]])
        unsettled.append(free[np.isin(tree.run[free], tree.run[free[1:][overlaps]])])

    if len(rows := np.concatenate(unsettled)):
        calls = spans.select(_NARROW).take(rows)
        for name, values in {"row": rows, "scope": tree.run[rows], "may_move": np.ones(len(rows), bool)}.items():
            calls = calls.append_column(name, pa.array(values))
        twins = query(con, sql_file(__package__, "folding_twins.sql"), calls=calls)
        wrappers[twins["inner_row"].to_numpy()] = twins["outer_row"].to_numpy()
    return wrappers


def _same_call(spans: pa.Table, tree: _Tree, kind: str, inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """Whether each nested pair is one call. Some recorders make each step the child of the step before."""

    def equal(column: str) -> pa.ChunkedArray:
        return pc.equal(spans[column].take(inner), spans[column].take(outer))

    def differs(column: str) -> np.ndarray:
        return mask(pc.invert(equal(column)))

    within = (tree.start[inner] < tree.end[outer]) & ~(tree.end[inner] > tree.end[outer] + _SLACK_US)
    if kind == "tool":
        return within & (mask(equal("tool_call_id")) | (mask(equal("tool")) & ~differs("tool_call_id")))
    same_usage = mask(equal("input_tokens")) & mask(equal("output_tokens"))
    overlapping = ~(tree.start[inner] > tree.end[outer] + _SLACK_US)
    return within | (overlapping & (mask(equal("response_id")) | (same_usage & ~differs("response_id"))))


def _nest(spans: pa.Table, wrappers: np.ndarray, tree: _Tree) -> pa.Table:
    """Put a call under the twin beside it, so that an error in both is one error on its way up."""
    beside = (wrappers != NONE) & (tree.parent == tree.parent[wrappers])
    tree.parent[beside] = wrappers[beside]
    twins = whole(spans["span_id"].take(wrappers[beside]))
    return with_columns(spans, parent_id=replace(whole(spans["parent_id"]), beside, twins))


def _merge(spans: pa.Table, wrappers: np.ndarray, con: duckdb.DuckDBPyConnection) -> pa.Table:
    """Hand what each wrapper knows to the last call inside it, one layer at a time from the inside."""
    wrapped = np.flatnonzero(wrappers != NONE)
    calls_inside = np.bincount(wrappers[wrapped], minlength=len(spans))
    last_inside = np.full(len(spans), NONE)
    last_inside[wrappers[wrapped]] = wrapped
    is_tool, failed = among(spans["kind"], ["tool"]), among(spans["status"], ["error"])

    # Values move by changing the row that each is read from, so that wide columns are copied once.
    source = {name: np.where(known(spans[name]), np.arange(len(spans)), NONE) for name in (*_DETAILS, *USAGE, *_ENDING)}
    keepers = layer = wrapped[calls_inside[wrapped] == 0]
    alone = np.ones(len(keepers), bool)
    while (heirs := (wrappers[layer] != NONE) & (last_inside[wrappers[layer]] == layer)).any():
        keepers, layer = keepers[heirs], wrappers[layer[heirs]]
        # Around several calls, the wrapper's usage is a total and its ending is not that of any one of them.
        alone = alone[heirs] & (calls_inside[layer] == 1)
        # The agent saw what the outermost tool span says, even where the server went on to succeed.
        overrules = is_tool[keepers] & alone
        unanswered = failed[keepers] | (source["output_tokens"][keepers] == NONE)
        ends_it = alone & failed[layer] & (overrules | unanswered)
        for name, rows in source.items():
            lacking = rows[keepers] == NONE
            if name in _ENDING:
                moves = ends_it & (lacking | ~failed[keepers])
            else:
                moves = lacking & alone if name in USAGE else lacking | overrules
            moves &= rows[layer] != NONE
            rows[keepers[moves]] = rows[layer[moves]]
            if name in USAGE:
                rows[layer[alone]] = NONE
            elif name in ("input", "output"):
                rows[layer[alone & mask(pc.equal(_take(spans[name], rows[keepers]), spans[name].take(layer)))]] = NONE
        spans = _share_attributes(spans, keepers[alone], layer[alone], con)

    role = pc.if_else(known(spans["parent_id"]), "other", "agent")
    is_wrapper = calls_inside > 0
    return with_columns(
        spans,
        kind=pc.if_else(is_wrapper, role, spans["kind"]),
        tool=pc.if_else(is_wrapper, None, spans["tool"]),
        **{name: _take(spans[name], rows) for name, rows in source.items()},
    )


def _take(column: pa.ChunkedArray, rows: np.ndarray) -> pa.ChunkedArray:
    return column.take(pa.array(rows, mask=rows == NONE))


def _share_attributes(
    spans: pa.Table, keepers: np.ndarray, wrappers: np.ndarray, con: duckdb.DuckDBPyConnection
) -> pa.Table:
    texts, order = spans["attributes"].combine_chunks(), np.argsort(keepers)
    pairs = pa.table({"own": texts.take(keepers[order]), "outer_": texts.take(wrappers[order])})
    merged = query(
        con, "select coalesce(try(json_merge_patch(outer_, own))::varchar, own, outer_) from pairs", pairs=pairs
    )
    changed = np.zeros(len(spans), bool)
    changed[keepers] = True
    return with_columns(spans, attributes=replace(texts, changed, merged[0].combine_chunks()))


def _without_totals(spans: pa.Table, tree: _Tree) -> pa.Table:
    """Drop the amounts that repeat those of the spans below. A total with nothing below it is all there is."""
    is_model, is_plan = among(spans["kind"], ["model"]), among(spans["kind"], ["plan"])
    is_container = among(spans["kind"], ["agent", "other"])
    # A run's total also covers the spans whose parent is missing.
    roots = np.flatnonzero(among(spans["kind"], ["agent"]) & (tree.parent == NONE))
    parent = np.where(
        (tree.parent == NONE) & ~among(spans["kind"], ["agent"]),
        _look_up(tree.run, tree.run[roots], roots),
        tree.parent,
    )
    is_parent = np.zeros(len(spans), bool)
    is_parent[parent[parent != NONE]] = True

    for name in USAGE:
        has = known(spans[name])
        if not (has & is_parent & ~is_model).any():
            continue
        amounts = np.nan_to_num(spans[name].to_numpy().astype(float))
        rows, above = _ancestry(np.flatnonzero(has), parent)

        def below(which: np.ndarray, weights: np.ndarray, pairs: tuple[np.ndarray, ...] = (rows, above)) -> np.ndarray:
            return np.bincount(pairs[1], (which * weights)[pairs[0]], len(which))

        ones = np.ones(len(spans))
        # A container's figure is unreliable wherever calls have their own. A step's may be its own fee.
        repeated = is_container & (below(is_model | is_plan, ones) > 0)
        repeated |= is_container & (below(~is_container, amounts) >= amounts * 0.999) & (below(~is_container, ones) > 0)
        repeated |= ~is_model & (below(is_model, ones) > 0) & (amounts >= below(is_model, amounts) * 0.999)
        # Of totals within totals, the outermost is complete.
        repeated[rows[(is_container & has & ~repeated)[above] & is_container[rows]]] = True
        spans = with_columns(spans, **{name: pc.if_else(repeated, None, spans[name])})
    return spans


def _ancestry(rows: np.ndarray, parent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of one of ``rows`` and an ancestor of it."""
    pairs, above = [], parent[rows]
    for _ in range(_MAX_DEPTH):
        going = (above != NONE) & (above != rows)
        rows, above = rows[going], above[going]
        pairs.append((rows, above))
        if not len(rows):
            break
        above = parent[above]
    return np.concatenate([pair[0] for pair in pairs]), np.concatenate([pair[1] for pair in pairs])
