"""Where failures concentrate, and what changed."""

from typing import Any

from misstep.analyses import rates
from misstep.analyses.explain import Explanation
from misstep.analyses.overview import Contrast
from misstep.charts.cards import marks
from misstep.charts.parts import Card, Gauge, Mark, Part, Remark, Row, Table, Text
from misstep.charts.wording import category, count, interval, missing, name, percent, points
from misstep.store import Selection


def rate_by(bench: Selection, by: str, *, top: int = 10) -> Card:
    """A forest plot of the failure rate for the commonest values of a column or attribute."""
    groups = rates.failure_rate(bench, by=by).dropna(subset="rate")
    shown = groups.nlargest(top, "n").sort_values("rate", ascending=False)
    overall = rates.failure_rate(bench)["rate"].iloc[0]
    rows = [
        Row(
            [
                name(value),
                Gauge(row.rate, row.low, row.high, 0, shown["high"].max(), reference=overall),
                Text(percent(row.rate), interval(row.low, row.high)),
                count(row.n),
            ],
            marks.value(bench, by, value),
        )
        for value, row in zip(shown.iloc[:, 0], shown.itertuples(), strict=True)
    ]
    table = Table(["", "", "Failure rate", "Runs"], "ngff", rows, len(groups) - len(rows))
    return Card(f"By {by}", "the line is the overall rate", [table if rows else Remark("No run has a known outcome.")])


def concentrations(found: Explanation, *, top: int = 6) -> Card:
    """From an explanation with no baseline."""
    slices, overall = found.slices.head(top), found.rates["rate"].iloc[0]
    rows = [
        Row(
            [
                name(row.label),
                Gauge(row.rate, row.low, row.high, 0, slices["high"].max(), reference=overall),
                Text(percent(row.rate), interval(row.low, row.high)),
                percent(row.rate_elsewhere),
                count(row.n),
            ],
            Mark("slice", name(row.label), row.slice),
        )
        for row in slices.itertuples()
    ]
    table = Table(["Slice", "", "Failure rate", "Elsewhere", "Runs"], "ngfff", rows, len(found.slices) - len(rows))
    parts = [table if rows else Remark("No slice fails more often than chance would explain.")]
    return Card("Where failures concentrate", "slices that survive false-discovery control", parts, wide=True)


def verdict(found: Explanation, contrast: Contrast, *, headline: bool) -> Card:
    sides = zip(
        (contrast.baseline_name, contrast.candidate_name),
        (contrast.baseline, contrast.candidate),
        found.rates.itertuples(),
        strict=True,
    )
    rows = [
        Row(
            [
                Text(name(title), side.side),
                None if missing(side.rate) else Gauge(side.rate, side.low, side.high, 0, found.rates["high"].max()),
                Text(percent(side.rate), interval(side.low, side.high)),
                count(side.n),
                count(side.unknown),
            ],
            Mark("slice", name(title), condition),
        )
        for title, condition, side in sides
    ]
    table = Table(["", "", "Failure rate", "Runs", "Unknown"], "ngfff", rows)
    parts: list[Part] = [Remark(found.headline, quiet=False), table] if headline else [table]
    return Card(name(contrast.name), found.verdict or "", parts, wide=True)


def moved_slices(found: Explanation, contrast: Contrast, *, top: int = 6) -> Card:
    slices = found.slices.head(top)
    rows = [
        Row(
            [name(row.label), *_change(row, slices), f"{row.explained:.0%}"],
            Mark("slice", name(row.label), f"({contrast.candidate}) and ({row.slice})"),
        )
        for row in slices.itertuples()
    ]
    table = Table(["Slice", *_CHANGE, "Explains"], "ngfff", rows, len(found.slices) - len(rows))
    parts = [table if rows else Remark("No slice changed more than chance would explain.")]
    return Card("Where it changed", "slices that survive false-discovery control", parts, wide=True)


def moved_causes(found: Explanation, contrast: Contrast, *, top: int = 5) -> Card | None:
    moved = found.causes[found.causes["q_value"] <= 1 - found.confidence]
    causes = moved.head(top)
    rows = []
    for row in causes.itertuples():
        cause = marks.category(row.layer, row.category)
        title = Text(category(row.category), "" if missing(row.step) else f"at {name(row.step)}", row.layer)
        rows.append(
            Row([title, *_change(row, causes)], cause._replace(filter=f"({contrast.candidate}) and {cause.filter}"))
        )
    table = Table(["Cause", *_CHANGE], "ngff", rows, len(moved) - len(rows))
    return Card("Which causes moved", "as a share of all runs", [table], wide=True) if rows else None


def moved_traffic(found: Explanation, contrast: Contrast, *, top: int = 4) -> Card | None:
    rows = [
        Row(
            [
                name(row.label),
                f"{percent(row.share_baseline)} → {percent(row.share_candidate)}",
                percent(row.rate),
                points(row.effect),
            ],
            Mark("slice", name(row.label), f"({contrast.candidate}) and ({row.slice})"),
        )
        for row in found.mix.head(top).itertuples()
    ]
    table = Table(
        ["Slice", "Share of runs", "Failure rate", "Effect, points"], "tfff", rows, len(found.mix) - len(rows)
    )
    return (
        Card("How the traffic shifted", "a change in the mix, not in the agent", [table], wide=True) if rows else None
    )


def explanation(found: Explanation, contrast: Contrast, *, headline: bool = True) -> list[Card]:
    details = (draw(found, contrast) for draw in (moved_slices, moved_causes, moved_traffic))
    return [verdict(found, contrast, headline=headline), *filter(None, details)]


_CHANGE = ("", "Before → after", "Change, points")


def _change(row: Any, rows: Any) -> list[str | Text | Gauge]:
    """The cells under `_CHANGE`, on a scale that all of ``rows`` share."""
    return [
        Gauge(row.difference, row.low, row.high, min(rows["low"].min(), 0), max(rows["high"].max(), 0), reference=0),
        f"{percent(row.rate_baseline)} → {percent(row.rate_candidate)}",
        Text(points(row.difference), f"{points(row.low)} to {points(row.high)}"),
    ]
