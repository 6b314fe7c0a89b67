"""Recorded times, however they were spelt, as UTC instants."""

import duckdb
import pyarrow as pa

from misstep.engine import query
from misstep.sqltext import literal
from misstep.tables import TIME

#: Spellings beyond ISO 8601 that cannot be misread. ``01/02/2027`` can, so it is not here.
_DATES = (
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%d.%m.%Y",
    "%a, %d %b %Y",
)
_CLOCKS = (
    "",
    " %H:%M",
    " %H:%M:%S",
    " %H:%M:%S.%f",
    " %H:%M:%S %z",
    " %H:%M:%S%z",
    " %H:%M:%S GMT",
    " %I:%M:%S %p",
)
_SPELLINGS = [date + clock for date in _DATES for clock in _CLOCKS]
_SPELLINGS += ["%Y-%m-%d %H:%M:%S %z", "%Y-%m-%d %H:%M:%S.%f %z", "%Y-%m-%d %H:%M:%S,%g"]
_SPELLINGS += ["%Y%m%dT%H%M%SZ", "%Y%m%dT%H%M%S", "%a %b %d %H:%M:%S %Y"]


def time_sql(text: str) -> str:
    """The SQL that reads the text expression ``text`` as ISO 8601 or as a time since the epoch.

    The unit follows from the size: between 1973 and 5138, seconds, milliseconds, microseconds and nanoseconds do
    not overlap. Nanoseconds exceed 2^53, so they stay integers. A time with no zone is UTC.
    """
    number = f"try_cast({text} as double)"
    micros = f"""case
        when {number} < 1e11 then try_cast({number} * 1e6 as bigint)
        when {number} < 1e14 then try_cast({number} * 1e3 as bigint)
        when {number} < 1e17 then try_cast({number} as bigint)
        else try_cast({text} as bigint) // 1000 end"""
    return f"""case
        when contains({text}, ':') or {text} like '____-%' or {text} like '____/%' then try_cast({text} as timestamptz)
        else make_timestamptz(greatest({micros}, -1).nullif(-1)) end"""


def to_time(values: pa.Array | pa.ChunkedArray, con: duckdb.DuckDBPyConnection) -> pa.Array:
    """Text or numbers as UTC times; null where a value is not a time."""
    if values.null_count == len(values):
        return pa.nulls(len(values), TIME)
    table = pa.table({"value": values})
    source = "from (select value::varchar as text from recorded)"
    times = query(con, f"select {time_sql('text')} as time {source}", recorded=table)
    if times["time"].null_count > values.null_count:
        spelt = f"try_strptime(text, {literal(_SPELLINGS)})::timestamptz"
        times = query(con, f"select coalesce({time_sql('text')}, {spelt}) as time {source}", recorded=table)
    return times["time"].cast(TIME).combine_chunks()
