"""What a report says, whichever form it is written in."""

from dataclasses import dataclass
from typing import NamedTuple

from misstep.analyses import overview
from misstep.analyses.display import counted
from misstep.analyses.explain import explain
from misstep.analyses.overview import Contrast
from misstep.analyses.run import Run, example_run, read_run
from misstep.analyses.summary import Summary, summary
from misstep.charts import wording
from misstep.charts.cards import changes, failures, marks, running
from misstep.charts.parts import Card, Tile
from misstep.diagnosis.taxonomy import UNKNOWN
from misstep.store import Selection

TOP_CAUSES = 3
EXAMPLE_ROWS = 14


class Cause(NamedTuple):
    """One of the commonest categories, with a run that shows it."""

    title: str
    layer: str
    extent: str
    fix: str | None
    example: Run


@dataclass
class Report:
    title: str
    #: Which runs it covers.
    scope: str
    #: The most important first.
    findings: list[str]
    tiles: list[Tile]
    #: By heading. The causes come after these.
    sections: dict[str, list[Card]]
    breakdown: list[Card]
    causes: list[Cause]
    quality: list[str]


def gather(bench: Selection, title: str, baseline: str | None, candidate: str | None) -> Report:
    facts = summary(bench)
    if baseline is not None and candidate is not None:
        contrast: Contrast | None = Contrast(baseline, candidate, baseline, candidate)
    else:
        contrast = next(iter(overview.contrasts(bench)), None)

    findings = [facts.headline]
    sections = {"Rates": [failures.trend(bench, layers=False) or failures.reliability(bench)]}
    if contrast:
        change = explain(bench, contrast.baseline, contrast.candidate)
        # A change is news, and goes before the standing rate.
        findings.insert(0 if change.verdict in ("worse", "better") else 1, f"{contrast.name}. {change.headline}")
        sections["What changed"] = [*changes.explanation(change, contrast, headline=False)]
    elif facts.rate.failures and len((found := explain(bench)).slices):
        sections["Rates"].append(changes.concentrations(found))

    causes = _causes(bench, facts)
    if causes:
        first = causes[0]
        findings.append(f"The commonest cause is “{first.title}”, in the {first.layer} layer: {first.extent}.")
    breakdown = [failures.causes(bench, top=8)] if facts.rate.failures else []
    if bench.rows("select 1 from traces where tool_errors > 0 limit 1"):
        breakdown.append(running.tool_health(bench, top=4))
    present = {heading: [card for card in cards if card] for heading, cards in sections.items() if any(cards)}
    tiles = failures.headline(bench)
    return Report(title, _scope(bench, facts), findings, tiles, present, breakdown, causes, _quality(facts))


def _scope(bench: Selection, facts: Summary) -> str:
    scope = counted(facts.runs, "run")
    if facts.period:
        scope += ", {:%Y-%m-%d %H:%M} to {:%Y-%m-%d %H:%M} UTC".format(*facts.period)
    # A filter is the user's own text, and may name a person.
    return f"{scope}, where {bench.redactor.text(bench.filter)}" if bench.filter else scope


def _causes(bench: Selection, facts: Summary) -> list[Cause]:
    causes = []
    for row in facts.categories[facts.categories["layer"] != UNKNOWN].head(TOP_CAUSES).itertuples():
        run = read_run(bench, example_run(bench.where(marks.category(row.layer, row.category).filter)))
        extent = f"{counted(row.failures, 'run')}, {wording.percent(row.share)} of failures"
        fix = (run.verdict.failure or {}).get("fix")
        causes.append(Cause(wording.category(row.category), row.layer, extent, fix, run))
    return causes


def _quality(facts: Summary) -> list[str]:
    counts = (
        (facts.rate.unknown, "run", "with an unknown outcome, left out of every rate."),
        (facts.unverified, "successful run", "that nothing verified beyond a normal end."),
        (facts.rate.disputed, "verdict", "that the evidence contradicts, counted as given."),
    )
    notes = [f"{counted(number, noun)} {rest}" for number, noun, rest in counts if number] + facts.notes
    return notes if facts.rejects else [*notes, "No record was rejected as unreadable."]
