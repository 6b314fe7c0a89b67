"""`phrasing` for the cells of a DataFrame, where whatever is missing reads as a dash."""

from typing import Any

from misstep import phrasing
from misstep.diagnosis.taxonomy import describe
from misstep.printing import harmless
from misstep.store.selection import is_missing

UNKNOWN = "–"


def name(value: Any) -> str:
    """A value that runs were grouped by."""
    return "(none)" if is_missing(value) else harmless(phrasing.one_line(str(value)))


def category(value: str) -> str:
    return name(describe(value).title)


def count(value: float) -> str:
    return UNKNOWN if is_missing(value) else f"{value:,.0f}"


def percent(value: float) -> str:
    return UNKNOWN if is_missing(value) else phrasing.percent(value)


def interval(low: float, high: float) -> str:
    return "" if is_missing(low) else f"{percent(low).removesuffix('%')}–{percent(high)}"


def points(change: float) -> str:
    """A difference of two rates, in percentage points."""
    return UNKNOWN if is_missing(change) else phrasing.points(change).replace("-", "−")


def duration(ms: float) -> str:
    return UNKNOWN if is_missing(ms) else phrasing.duration(ms)


def dollars(amount: float) -> str:
    return UNKNOWN if is_missing(amount) else phrasing.dollars(amount)
