"""Queries over a store, or over some of its runs."""

import copy
import difflib
import functools
import getpass
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Self, TypeVar

import duckdb
import pyarrow as pa

from misstep.errors import QueryError, StoreError
from misstep.redaction import Redactor
from misstep.settings import Settings
from misstep.sqltext import identifier, json_pointer, literal
from misstep.store import catalog, labels
from misstep.store.folder import Store
from misstep.tables import LAYERS, OUTCOMES, PUBLIC, TRACES

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
Params = Sequence[Any] | Mapping[str, Any] | None
Tables = Mapping[str, Any] | None

_CAUSE_COLUMNS = ("layer", "category", "step")
_MAY_BE_PERSONAL = re.compile(r"@|\d{3}")


class _Latest:
    """The store's views, made again when a load or a label has changed it. Shared by all selections of a store."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.lock = threading.RLock()
        self.version: object = None

    def database(self) -> duckdb.DuckDBPyConnection:
        if (version := self.store.version) != self.version:
            self._database, self.version = catalog.connect(self.store), version
        return self._database


class Selection:
    """The runs of a store that pass a filter. It always shows the store's latest commit."""

    def __init__(self, store: Store, settings: Settings) -> None:
        store.manifest()
        self.store = store
        self.settings = settings
        #: The SQL condition on ``traces`` that chose these runs, or None for all of them.
        self.filter: str | None = None
        self._latest = _Latest(store)
        self._narrowed: tuple[duckdb.DuckDBPyConnection, duckdb.DuckDBPyConnection] | None = None

    def sql(self, query: str, params: Params = None, *, tables: Tables = None) -> "pd.DataFrame":
        """Run DuckDB SQL over ``spans``, ``events``, ``traces``, ``findings``, ``failures``, ``labels``, ``rejects``.

        Args:
            query: The tables hold the selected runs only.
            params: Values for ``?`` or ``$name``.
            tables: Further DataFrames or Arrow tables, by the name that the query uses.
        """
        return self._run(lambda con: _frame(con.execute(query, params)), tables)

    def arrow(self, query: str, params: Params = None, *, tables: Tables = None) -> pa.Table:
        """Like `sql`, as an Arrow table."""
        return self._run(lambda con: con.sql(query, params=params).to_arrow_table(), tables)

    def rows(self, query: str, params: Params = None, *, tables: Tables = None) -> list[tuple[Any, ...]]:
        """Like `sql`, as a list of tuples."""
        return self._run(lambda con: con.execute(query, params).fetchall(), tables)

    def where(self, condition: str | None = None, /, **equals: Any) -> Self:
        """The same workbench over fewer runs.

        Args:
            condition: SQL on ``traces``, which may also use a failed run's ``layer``, ``category`` and ``step``.
            **equals: Columns or attributes with the value, or a list of the values, to keep.

        Examples:
            ``bench.where("tenant = 'acme' and tool_errors > 0")``, ``bench.where(version="v8", layer="tool")``
        """
        terms = [self.filter, condition, *(self._equals(name, value) for name, value in equals.items())]
        present = [term for term in terms if term]
        narrower = copy.copy(self)
        narrower.filter = present[0] if len(present) == 1 else " and ".join(map(_bracketed, present)) or None
        narrower._narrowed = None
        narrower.rows("select 1")  # a mistake in the filter is reported here, where it was made
        return narrower

    @property
    def everything(self) -> Self:
        """The whole store, whatever filter this selection has."""
        whole = copy.copy(self)
        whole.filter, whole._narrowed = None, None
        return whole

    @functools.cached_property
    def redactor(self) -> Redactor:
        return Redactor.from_settings(self.settings)

    def expression(self, name: str) -> str:
        """The SQL, on ``traces``, for a column, an attribute of the run, ``"day"``, ``"hour"`` or a cause column."""
        if name in TRACES.names:
            return identifier(name)
        if name in ("day", "hour"):
            # Plain timestamps are truncated many times faster than zoned ones, and ours are all UTC.
            return f"make_timestamptz(epoch_us(date_trunc('{name}', make_timestamp(epoch_us(started_at)))))"
        if name in _CAUSE_COLUMNS:
            return f"(select cause from (select trace_id as run, {name} as cause from failures) where run = trace_id)"
        # A dot is part of an attribute's name, or else leads into an object.
        words = name.split(".")
        for cut in range(len(words), 0, -1):
            path = literal(json_pointer(".".join(words[:cut]), *words[cut:]))
            if self.everything.rows(f"select 1 from traces where json_exists(attributes, {path}) limit 1"):
                return f"json_extract_string(attributes, {path})"
        if name.lower() in (*TRACES.names, "day", "hour", *_CAUSE_COLUMNS):
            return self.expression(name.lower())
        recorded = self.everything.rows("select distinct unnest(json_keys(attributes)) from traces order by 1")
        known = [*TRACES.names, "day", "hour", *_CAUSE_COLUMNS, *(key for (key,) in recorded)]
        raise QueryError(f"Runs have no column or attribute {name!r}. {_suggestion(name, known)}")

    def resolve(self, trace_id: object) -> str:
        """The id of the one run in the store that has this id, or whose id starts with it."""
        wanted, whole = str(trace_id), self.everything
        if whole.rows("select 1 from stored.traces where trace_id = ?", [wanted]):
            return wanted
        # A chat log's own id gets a digest added, since another agent's log may use it too.
        digested = "select trace_id from stored.traces where trace_id[:-14] = ? and trace_id[-13] = '-' limit 2"
        if len(found := whole.rows(digested, [wanted])) == 1:
            return found[0][0]
        starting = whole.rows("select trace_id from stored.traces where starts_with(trace_id, ?) limit 3", [wanted])
        if len(starting) == 1 and len(wanted) >= 6:
            return starting[0][0]
        similar = starting or whole.rows(
            "select trace_id from stored.traces where jaro_similarity(trace_id, $1) > 0.8"
            " order by levenshtein(trace_id, $1), trace_id limit 3",
            [wanted[:200]],
        )
        advice = "Did you mean " + " or ".join(repr(row[0]) for row in similar) + "?" if similar else ""
        raise QueryError(f"No run has the id {wanted!r}. {advice or 'find() looks for runs by any id or text.'}")

    def label(
        self,
        trace_id: str,
        *,
        outcome: str | None = None,
        span_id: str | None = None,
        layer: str | None = None,
        category: str | None = None,
        note: str | None = None,
        author: str | None = None,
        sampled: bool = False,
    ) -> None:
        """Save a person's verdict on a run. It replaces any earlier one, and overrides the rules everywhere.

        Args:
            trace_id: The run.
            outcome: ``success``, ``failure`` or ``unknown``. Naming a layer implies ``failure``.
            span_id: The root cause.
            layer: One of the five layers.
            category: One of Misstep's categories, or your own.
            note: Free text. It is redacted like a trace.
            author: By default, the login name.
            sampled: The run was drawn at random, so its label may be used to correct the rules' shares.
        """
        for what, value, allowed in (("outcome", outcome, OUTCOMES), ("layer", layer, (*LAYERS, "unknown"))):
            if value is not None and value not in allowed:
                raise QueryError(f"{value!r} is no {what}. Choose from: {', '.join(allowed)}.")
        # Under the lock, so that a deletion either finds this label or has already taken the run away.
        with labels.editing(self.store) as history:
            trace_id = self.resolve(trace_id)
            same_category = self.rows("select fix from stored.failures where category = ? limit 1", [category])
            history.append(
                {
                    "trace_id": trace_id,
                    "span_id": span_id,
                    "outcome": outcome or ("failure" if layer else None),
                    "layer": layer,
                    "category": self.redactor.text(category) if category else None,
                    "note": self.redactor.text(note) if note else None,
                    "author": self.redactor.text(author or getpass.getuser()),
                    "labelled_at": datetime.now(UTC),
                    "sampled": sampled,
                    "step": None if span_id is None else self._step(trace_id, span_id),
                    "fix": same_category[0][0] if same_category else None,
                }
            )

    def undo_label(self, trace_id: str | None = None) -> str | None:
        """Take back the latest label, or the latest on one run. Returns that run's id, or None if there was none."""
        wanted = None if trace_id is None else self.resolve(trace_id)
        with labels.editing(self.store) as history:
            numbers = [number for number, row in enumerate(history) if wanted in (None, row["trace_id"])]
            return history.pop(numbers[-1])["trace_id"] if numbers else None

    def _step(self, trace_id: str, span_id: str) -> str:
        query = "select coalesce(tool, kind) from stored.spans where trace_id = ? and span_id = ?"
        if found := self.rows(query, [trace_id, span_id]):
            return found[0][0]
        raise QueryError(f"Run {trace_id!r} has no span {span_id!r}.")

    def _equals(self, name: str, value: Any) -> str:
        column = name if name in _CAUSE_COLUMNS else self.expression(name)
        values = value if isinstance(value, list | tuple | set) else [value]
        is_text = name not in TRACES.names or TRACES.schema.field(name).type == pa.string()
        # Attributes are read as text, and so are ids that look like numbers.
        as_text = [str(v).lower() if isinstance(v, bool) else str(v) for v in values if v is not None]
        # Runs hold an address or a phone number only as its pseudonym. Ids of runs are never replaced.
        as_text = [self.redactor.text(v) if name != "trace_id" and _MAY_BE_PERSONAL.search(v) else v for v in as_text]
        known = as_text if is_text else [v for v in values if v is not None]
        tests = [f"{column} = {literal(v)}" for v in known] + [f"{column} is null"] * (None in values)
        return " or ".join(tests) or "false"

    def _run(self, action: Callable[[duckdb.DuckDBPyConnection], T], tables: Tables) -> T:
        with self._latest.lock:
            while True:
                version = self.store.version
                try:
                    con = self._connection()
                    for name, table in (tables or {}).items():
                        con.register(name, table)
                    try:
                        return action(con)
                    finally:
                        for name in tables or {}:
                            con.unregister(name)
                except duckdb.Error as error:
                    if self.store.version == version:  # otherwise a commit took a file away under us
                        raise self._explained(error) from None

    def _connection(self) -> duckdb.DuckDBPyConnection:
        database = self._latest.database()
        if self.filter is None:
            return database
        if self._narrowed is None or self._narrowed[0] is not database:
            self._narrowed = database, _narrow(database.cursor(), self.filter)
        return self._narrowed[1]

    def _explained(self, error: duckdb.Error) -> Exception:
        if isinstance(error, duckdb.IOException) and str(self.store.path) in str(error):
            return StoreError(f"{self.store.path} is damaged: {error}")
        return QueryError(str(error))


def _narrow(con: duckdb.DuckDBPyConnection, condition: str) -> duckdb.DuckDBPyConnection:
    """Shadow the public views, on this connection only, with ones that hold the runs that meet ``condition``."""
    source = "traces"
    if re.search(rf"(?i)\b({'|'.join(_CAUSE_COLUMNS)})\b", condition):
        causes = f"(select trace_id, {', '.join(_CAUSE_COLUMNS)} from failures)"
        source = f"(from traces left join {causes} using (trace_id)) as traces"
    chosen = f"create temp table chosen_runs as select trace_id from {source} where {_bracketed(condition)}"
    if len(con.extract_statements(chosen)) != 1:
        raise QueryError("A filter is one SQL condition, such as tenant = 'acme'.")
    con.execute("set enable_progress_bar = false")
    try:
        con.execute(chosen)
    except (duckdb.BinderException, duckdb.ParserException, duckdb.ConversionException) as error:
        cause = str(error).partition("\n\nLINE")[0]
        hint = "\nFor an attribute, write where(name=value) or attributes ->> 'name'." * ("not found" in cause)
        raise QueryError(f"Cannot filter on {condition}. {cause}{hint}") from None
    for table in PUBLIC:
        if "trace_id" in table.names:
            con.execute(
                f"create temp view {table.name} as from memory.main.{table.name} semi join chosen_runs using (trace_id)"
            )
    return con


def _bracketed(condition: str) -> str:
    return f"({condition}\n)" if "--" in condition else f"({condition})"


def _frame(result: duckdb.DuckDBPyConnection) -> "pd.DataFrame":
    """The result as a DataFrame. DuckDB would hand over a sum of integers as a float."""
    sums = [place for place, column in enumerate(result.description or []) if str(column[1]) == "HUGEINT"]
    frame = result.df()
    for place in sums:
        column = frame.iloc[:, place]
        if not (column.abs() >= 2**53).any():
            frame.isetitem(place, column.astype("Int64" if column.hasnans else "int64"))
    return frame


def _suggestion(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name, known, n=3)
    return f"Did you mean {' or '.join(map(repr, close))}?" if close else f"Choose from: {', '.join(known[:60])}."
