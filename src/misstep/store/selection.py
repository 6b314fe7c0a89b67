"""Queries over a store, or over some of its runs."""

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Self, TypeVar

import duckdb
import pyarrow as pa

from misstep.errors import QueryError
from misstep.sqltext import literal
from misstep.store.opened import CAUSE_COLUMNS, OpenStore
from misstep.tables import PUBLIC, TRACES

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
Params = Sequence[Any] | Mapping[str, Any] | None
Tables = Mapping[str, Any] | None

_MAY_BE_PERSONAL = re.compile(r"@|\d{3}")


class Selection:
    """The runs of a store that pass a filter. It always shows the store's latest commit.

    Whatever does not depend on the filter belongs to ``store``, and ``Selection(bench.store)`` is every run.
    """

    def __init__(self, store: OpenStore) -> None:
        self.store = store
        #: The SQL condition on ``traces`` that chose these runs, or None for all of them.
        self.filter: str | None = None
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
        """Like `sql`, as a list of tuples of plain Python values."""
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

    def _equals(self, name: str, value: Any) -> str:
        column = name if name in CAUSE_COLUMNS else self.store.expression(name)
        values = value if isinstance(value, list | tuple | set) else [value]
        is_text = name not in TRACES.names or TRACES.schema.field(name).type == pa.string()
        # Attributes are read as text, and so are ids that look like numbers.
        as_text = [str(v).lower() if isinstance(v, bool) else str(v) for v in values if v is not None]
        # Runs hold an address or a phone number only as its pseudonym. Ids of runs are never replaced.
        as_text = [
            self.store.redactor.text(v) if name != "trace_id" and _MAY_BE_PERSONAL.search(v) else v for v in as_text
        ]
        known = as_text if is_text else [v for v in values if v is not None]
        tests = [f"{column} = {literal(v)}" for v in known] + [f"{column} is null"] * (None in values)
        return " or ".join(tests) or "false"

    def _run(self, action: Callable[[duckdb.DuckDBPyConnection], T], tables: Tables) -> T:
        def with_tables(database: duckdb.DuckDBPyConnection) -> T:
            con = self._connection(database)
            with ExitStack() as registered:
                for name, table in (tables or {}).items():
                    con.register(name, table)
                    registered.callback(con.unregister, name)
                return action(con)

        return self.store.read(with_tables)

    def _connection(self, database: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
        if self.filter is None:
            return database
        if self._narrowed is None or self._narrowed[0] is not database:
            self._narrowed = database, _narrow(database.cursor(), self.filter)
        return self._narrowed[1]


def _narrow(con: duckdb.DuckDBPyConnection, condition: str) -> duckdb.DuckDBPyConnection:
    """Shadow the public views, on this connection only, with ones that hold the runs that meet ``condition``."""
    source = "traces"
    if re.search(rf"(?i)\b({'|'.join(CAUSE_COLUMNS)})\b", condition):
        causes = f"(select trace_id, {', '.join(CAUSE_COLUMNS)} from failures)"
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
