"""Recorded times, however they were spelt, as UTC instants."""

import functools
import re
from contextlib import suppress
from datetime import datetime

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from misstep.arrays import whole
from misstep.engine import query
from misstep.sqltext import literal
from misstep.tables import COUNT, REAL, TEXT, TIME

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


def to_time(values: pa.Array | pa.ChunkedArray, con: duckdb.DuckDBPyConnection) -> pa.Array:
    """ISO 8601 text, or a time since the epoch, as UTC times; null where a value is neither. No zone means UTC."""
    if values.null_count == len(values):
        return pa.nulls(len(values), TIME)
    texts = whole(values).cast(TEXT)
    try:
        return _since_epoch(texts)
    except pa.ArrowInvalid:  # not all of them are numbers
        pass
    times = _read("try_cast(text as timestamptz)", texts, con)
    if times.null_count > texts.null_count:
        numbers = pc.if_else(pc.match_substring_regex(texts, r"^\d+(\.\d+)?([eE]\+?\d+)?$"), texts, None)
        spelt = _read(f"try_strptime(text, {literal(_SPELLINGS)})", pc.if_else(times.is_null(), texts, None), con)
        times = pc.coalesce(_since_epoch(numbers), times, spelt)
    return times


def milliseconds_between(starts: pa.Array | pa.ChunkedArray, ends: pa.Array | pa.ChunkedArray) -> pa.Array:
    return whole(pc.divide(pc.subtract(ends, starts).cast(COUNT).cast(REAL, safe=False), 1000))


def spelt_time(text: str) -> datetime:
    """One time in any of the spellings beyond ISO 8601. Anything else is a ValueError."""
    return datetime.strptime(text, _spelling(re.sub(r"\d", "1", text[:40])))


@functools.lru_cache(maxsize=1024)
def _spelling(shape: str) -> str:
    """Trying every spelling takes milliseconds, so it is done once for all times that differ only in their digits."""
    for spelling in (each.replace("%g", "%f") for each in _SPELLINGS if "1111" in shape):
        with suppress(ValueError):
            datetime.strptime(shape, spelling)
            return spelling
    return ""


def _read(expression: str, texts: pa.Array, con: duckdb.DuckDBPyConnection) -> pa.Array:
    sql = f"select if(isfinite(time), time, null) from (select {expression}::timestamptz as time from texts)"
    return whole(query(con, sql, texts=pa.table({"text": texts}))[0]).cast(TIME)


def _since_epoch(texts: pa.Array) -> pa.Array:
    """The unit follows from the size: from 1973 to 5138, seconds, milli-, micro- and nanoseconds do not overlap."""
    numbers = texts.cast(REAL).to_numpy(zero_copy_only=False)
    is_time = (numbers >= 0) & (numbers < 9e18)
    numbers = np.where(is_time, numbers, 0)
    micros = np.rint(numbers * np.select([numbers < 1e11, numbers < 1e14, numbers < 1e17], [1e6, 1e3, 1], 1e-3))
    micros = micros.astype(np.int64)
    # Nanoseconds exceed 2^53, so where they are written out, their digits are used rather than the float.
    if (exact := numbers >= 1e17).any():
        exact &= np.asarray(pc.ascii_is_decimal(texts).fill_null(False))
        micros[exact] = texts.filter(exact).cast(COUNT).to_numpy() // 1000
    return pa.array(micros, TIME, mask=~is_time)
