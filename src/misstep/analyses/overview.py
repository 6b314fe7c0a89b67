"""What a first look at some runs needs: their extent, their releases, and what is worth comparing."""

from collections import Counter
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

from misstep.analyses.changes import change_points
from misstep.analyses.explain.conditions import find_sources
from misstep.sqltext import json_pointer, literal, sql_file
from misstep.store import Selection
from misstep.tables import TRACES

if TYPE_CHECKING:
    import pandas as pd

#: An hourly rate is mostly noise with fewer runs an hour than this.
BUSY_HOUR = 150

ORDERS = {
    "failures": "outcome <> 'failure', started_at desc, confidence desc",
    "newest": "started_at desc",
    "slowest": "duration_ms desc",
    "costliest": "cost_usd desc, input_tokens desc",
}

_USUAL_FACETS = ("version", "tenant", "model", "suite")
_MOST_VALUES, _FEW_VALUES, _SAMPLED_RUNS = 200, 12, 5000


class Extent(NamedTuple):
    """How many runs there are, and when the first and last started, if they have a clock."""

    runs: int
    first: datetime | None
    last: datetime | None

    @property
    def grain(self) -> str | None:
        """``"hour"`` or ``"day"``, whichever shows a trend better; None if the runs are too close for one."""
        if self.first is None or self.last is None:
            return None
        hours = (self.last - self.first) / timedelta(hours=1)
        if hours < 1:
            return None
        return "hour" if hours <= 60 or (hours <= 10 * 24 and self.runs / hours >= BUSY_HOUR) else "day"


class Contrast(NamedTuple):
    """Two sets of runs for `explain`, each as a filter and in words."""

    baseline: str
    candidate: str
    baseline_name: str
    candidate_name: str

    @property
    def name(self) -> str:
        return f"{self.candidate_name} against {self.baseline_name}"


def extent(bench: Selection) -> Extent:
    query = "select count(*), min(started_at), max(started_at) from traces"
    return Extent(*bench.rows(query)[0])


def facets(bench: Selection) -> dict[str, list[str]]:
    """The columns and attributes that split the runs into a few groups, each with its values, the commonest first."""
    attributes = {
        source.name: source.sql
        for source in find_sources(bench, None)[0]
        if source.pointer == json_pointer(source.name) and source.name not in TRACES.names  # as `by` can name them
    }
    found = _values(bench, {column: column for column in _USUAL_FACETS}, most=_MOST_VALUES, every=1)
    # Reading every run's attributes would cost more than the rest of a dashboard.
    every = extent(bench).runs // _SAMPLED_RUNS + 1
    for name, values in _values(bench, attributes, most=_FEW_VALUES + 1, every=every).items():
        repeats_a_column = any(set(values) <= set(found.get(column, ())) for column in _USUAL_FACETS)
        if len(values) <= _FEW_VALUES and not repeats_a_column:
            found[name] = values
    return found


def run_page(bench: Selection, *, order: str = "failures", first: int = 0, size: int = 8) -> list[dict[str, Any]]:
    """``size`` runs from place ``first`` in one of the `ORDERS`, each with its cause and the totals of the list."""
    query = f"{sql_file(__package__, 'sql/run_page.sql')} order by {ORDERS[order]}, trace_id limit ? offset ?"
    return bench.arrow(query, [size, first]).to_pylist()


def releases(bench: Selection) -> "pd.DataFrame":
    """The versions that arrived when others were already running, oldest first.

    Returns:
        ``version``, ``at`` (the start of its first run) and ``previous`` (the version released before it).
    """
    return bench.sql(sql_file(__package__, "sql/releases.sql"))


def latest_change(bench: Selection) -> tuple[str, str] | tuple[None, None]:
    """A baseline and a candidate filter for `explain`, or two Nones if the runs offer nothing to compare.

    It is the first of these that there is: the latest release against the one before, the two most used versions,
    the runs either side of a change in the rate, the two most used models, the last day against the days before.
    """
    found = contrasts(bench)
    return (found[0].baseline, found[0].candidate) if found else (None, None)


def contrasts(bench: Selection) -> list[Contrast]:
    """The comparisons that an analyst is likely to want, the likeliest first."""
    released = bench.rows(sql_file(__package__, "sql/releases.sql"))[::-1][:8]
    found = [_between("version", previous, version) for version, _, previous in released]
    if not found:
        found += _commonest_pair(bench, "version")
        found += [
            _since(at, f"The time since {at:%b %d %H:%M}", "the time before") for at in change_points(bench)["at"][::-1]
        ]
    found += _commonest_pair(bench, "model")
    _, first, last = extent(bench)
    if first and last and first.date() < last.date():
        found.append(_since(last.replace(hour=0, minute=0, second=0, microsecond=0), f"{last:%b %d}", "earlier days"))
    return [contrast for contrast in found if _is_decided(bench, contrast)]


def _is_decided(bench: Selection, contrast: Contrast) -> bool:
    """Both sides have an outcome to compare, which a release that is not graded yet does not."""
    sides = f"bool_or({contrast.baseline}) and bool_or({contrast.candidate})"
    return bool(bench.rows(f"select {sides} from traces where outcome <> 'unknown'")[0][0])


def _values(bench: Selection, expressions: dict[str, str], *, most: int, every: int) -> dict[str, list[str]]:
    """The ``most`` commonest values of each expression that has several, in one run of ``every``."""
    if not expressions:
        return {}
    histograms = ", ".join(f"histogram({sql})" for sql in expressions.values())
    (counts,) = bench.rows(f"select {histograms} from traces where hash(trace_id) % {every} = 0")
    return {
        name: [value for value, _ in Counter(count).most_common(most)]
        for name, count in zip(expressions, counts, strict=True)
        if count and len(count) > 1
    }


def _commonest_pair(bench: Selection, column: str) -> list[Contrast]:
    query = f"select {column} from traces where {column} is not null group by 1 order by count(*) desc, 1 limit 2"
    # Of two names, the longer or later one is usually the newer: v9, v10.
    values = sorted((value for (value,) in bench.rows(query)), key=lambda value: (len(value), value))
    return [_between(column, *values)] if len(values) == 2 else []


def _since(moment: datetime, after: str, before: str) -> Contrast:
    return Contrast(f"started_at < {literal(moment)}", f"started_at >= {literal(moment)}", before, after)


def _between(column: str, baseline: str, candidate: str) -> Contrast:
    return Contrast(f"{column} = {literal(baseline)}", f"{column} = {literal(candidate)}", baseline, candidate)
