"""The first look at a set of runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from misstep.analyses.display import Block, Displayed, Grid, Heading
from misstep.analyses.rates import failure_breakdown, failure_rate
from misstep.diagnosis.taxonomy import UNKNOWN, describe
from misstep.phrasing import between, counted, percent
from misstep.sqltext import sql_file
from misstep.store import Selection

if TYPE_CHECKING:
    import pandas as pd

_TOP_CATEGORIES = 5


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Displayed):
    """Print it, or show it in a notebook."""

    runs: int
    #: The first start and the last; None unless most runs have a clock.
    period: tuple[datetime, datetime] | None
    #: The row of `failure_rate`.
    rate: "pd.Series"
    #: Successes that no grader or person confirmed.
    unverified: int
    #: `failure_breakdown` by layer, and by layer and category.
    layers: "pd.DataFrame"
    categories: "pd.DataFrame"
    #: Records in the store's sources that could not be read.
    rejects: int
    #: Sentences on what limits these figures.
    notes: list[str]

    @property
    def headline(self) -> str:
        rate = self.rate
        if not self.runs:
            return "No runs."
        if not rate.n:
            return f"{counted(self.runs, 'run')}, and none has a known outcome."
        return (
            f"Failure rate {percent(rate.rate)} (95% interval {between(rate.low, rate.high)}): "
            f"{rate.failures:,} of {counted(rate.n, 'run')} with a known outcome failed."
        )

    def _blocks(self) -> Iterator[Block]:
        yield self.headline
        if self.runs:
            period = ", from {:%Y-%m-%d %H:%M} to {:%Y-%m-%d %H:%M} UTC".format(*self.period) if self.period else ""
            doubts = f"{self.rate.unknown:,} unknown, {self.rate.disputed:,} disputed"
            yield f"{counted(self.runs, 'run')}{period}: {doubts}."
        if self.unverified:
            successes = counted(self.rate.n - self.rate.failures, "success", "successes")
            yield f"Nothing verified {self.unverified:,} of the {successes}: those runs only ended normally."
        if len(self.layers):
            titles = (">failures", ">share", ">95% interval")
            yield Heading("Failures by layer")
            yield Grid(("layer", *titles), [(row.layer, *_share(row)) for row in self.layers.itertuples()])
            top = self.categories.head(_TOP_CATEGORIES).itertuples()
            yield Heading("Top categories")
            yield Grid(
                ("layer", "category", *titles), [(row.layer, describe(row.category).title, *_share(row)) for row in top]
            )
        if self.notes:
            yield Heading("Data quality")
            yield from self.notes


def summary(bench: Selection) -> Summary:
    """How often the runs fail, in which layers and categories, and how far the data can be trusted."""
    counts = bench.arrow(sql_file(__package__, "sql/summary.sql")).to_pylist()[0]
    rate = failure_rate(bench).astype(object).iloc[0]
    layers = failure_breakdown(bench, "layer")
    return Summary(
        runs=counts["runs"],
        period=(counts["first_start"], counts["last_start"]) if 2 * counts["no_clock"] < counts["runs"] else None,
        rate=rate,
        unverified=counts["unverified"],
        layers=layers,
        categories=failure_breakdown(bench, ["layer", "category"]),
        rejects=counts["rejects"],
        notes=list(_notes(counts, rate, unplaced=int(layers.failures[layers.layer == UNKNOWN].sum()))),
    )


def _share(row: Any) -> tuple[str, ...]:
    return f"{row.failures:,}", percent(row.share), between(row.low, row.high)


def _notes(counts: dict[str, Any], rate: "pd.Series", *, unplaced: int) -> Iterator[str]:
    if counts["rejects"]:
        yield f"{counted(counts['rejects'], 'record')} could not be read: see the rejects table."
    if counts["sampled"]:
        yield f"Runs were sampled. They stand for {counted(counts['represented'], 'run')}, and rates are weighted."
    elif rate.n_effective < 0.8 * rate.n:
        yield (
            f"The runs repeat {counted(counts['tasks'], 'task')}, so they tell as much as "
            f"{counted(round(rate.n_effective), 'independent run')} would. The intervals allow for that."
        )
    if counts["versions"] > 1:
        yield f"These figures pool {counts['versions']:,} versions of the agent: failure_rate(by='version') parts them."
    if counts["runs"] and not counts["has_content"]:
        yield "No messages, arguments or results were recorded, so only errors and limits can be diagnosed."
    for number, noun, rest in (
        (counts["inferred"], "failure", "inferred from the trace, in a run that ended normally."),
        (unplaced, "failure", "with no evidence of a cause."),
        (counts["no_clock"], "run", "with no clock, left out of anything over time."),
        (counts["no_tokens"], "run", "with model calls but no token counts."),
        (counts["unpriced"], "run", "with tokens but no price: add the model to [prices] in misstep.toml."),
    ):
        if number:
            yield f"{counted(number, noun)} {rest}"
