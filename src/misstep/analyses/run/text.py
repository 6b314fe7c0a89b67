"""A run written out for a terminal, for a ticket, or as a story."""

import re
from collections.abc import Iterator

from misstep.analyses.run.content import (
    CLOCK_NOTES,
    OUTCOME_SOURCES,
    cause_title,
    gist,
    opening_request,
    passages,
    remarks,
    run_facts,
)
from misstep.analyses.run.reading import Run
from misstep.analyses.run.story import ending, moments
from misstep.analyses.run.tree import Step
from misstep.phrasing import clip, counted, duration, one_line
from misstep.printing import harmless

BAR_WIDTH = 16
MAX_INDENT = 12


def as_text(run: Run, *, max_rows: int | None = 200) -> str:
    """The run as a tree for a terminal, with no control characters. A longer run keeps its most telling steps."""
    lines = [
        f"{one_line(run.trace_id)}: {_outcome(run)}",
        " · ".join(f"{name.lower()} {value}" for name, value in run_facts(run).items()),
        "",
        *(f"{name}: {one_line(text, 1000)}" for name, text in _statements(run).items()),
    ]
    lines += ["", *_tree(run, max_rows), "", CLOCK_NOTES[run.clock]]
    return harmless("\n".join(lines).replace("\n\n\n", "\n\n").rstrip())


def as_markdown(run: Run, *, max_rows: int | None = 40) -> str:
    """The run for a ticket: verdict, evidence, the failing step's content, and the steps.

    Whatever came from the trace stands in code, where it can be no link, image, mention or markup.
    """
    lines = [f"### Run {code(run.trace_id)}: {_outcome(run)}", ""]
    lines += [f"- **{name}:** {code(text)}" for name, text in _statements(run).items()]
    lines.append("- " + " · ".join(f"{name} {code(value)}" for name, value in run_facts(run).items()))
    for passage in passages(run, run.cause) if run.cause else ():
        if not passage.earlier:
            title = passage.title if passage.title.isalpha() else code(passage.title)
            lines += ["", f"**{title}** at the root cause", "", _fenced(clip(passage.text, 1500))]
    lines += ["", "**Steps**", "", _fenced("\n".join(_tree(run, max_rows))), "", CLOCK_NOTES[run.clock]]
    return harmless("\n".join(lines).rstrip()) + "\n"


def as_story(run: Run, *, max_rows: int | None = 80) -> str:
    """The run as a timeline in plain language, with no control characters."""
    lines = []
    for number, moment in enumerate(moments(run, max_rows), start=1):
        line = " ".join(filter(None, (moment.when and f"[{moment.when}]", moment.sentence, moment.subject)))
        if moment.quote:
            line += f" ({moment.quote})." if moment.subject else f": “{moment.quote}”"
        elif moment.subject:
            line += "."
        if moment.sequel:
            line += f" {moment.sequel} {moment.result}".rstrip()
        lines.append(f"{number:>2}. {line}")
        if moment.step and moment.step is run.cause and run.verdict.failure:
            lines.append(f"    This is where it went wrong. {one_line(run.verdict.failure['evidence'], 1000)}")
    return harmless("\n".join([*lines, "", ending(run)]))


def code(text: str | None) -> str:
    """``text`` as a Markdown code span, on one line."""
    line = one_line(text, 1000)
    ticks = _ticks(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line or not line else f"`{line}`"


def _fenced(text: str) -> str:
    ticks = _ticks(text, 3)
    return f"{ticks}text\n{text}\n{ticks}"


def _ticks(text: str, least: int) -> str:
    """More backticks than ``text`` has in a row, so that it cannot close its own code."""
    return "`" * max([least, *(len(found) + 1 for found in re.findall("`+", text))])


def _outcome(run: Run) -> str:
    trace = run.verdict.trace
    source = OUTCOME_SOURCES.get(trace["outcome_source"])
    return trace["outcome"] + (f" ({source}{', disputed' if trace['disputed'] else ''})" if source else "")


def _statements(run: Run) -> dict[str, str]:
    """What was asked and what was found, leaving out whatever there is none of."""
    said = {"Request": opening_request(run)}
    if failure := run.verdict.failure:
        layer = "" if failure["layer"] == "unknown" else f"{failure['layer']} layer. "
        place = f" at {_place(run.cause)}" if run.cause else ""
        said |= {"Root cause": layer + cause_title(failure) + place, "Evidence": failure["evidence"]}
        said["Usual fix"] = failure["fix"]
    if dispute := run.verdict.dispute:
        said["Disputed"] = dispute["evidence"]
    if run.divergence and run.diverges_at:
        said["First divergence"] = f"{_place(run.diverges_at)}. {run.divergence['detail']}"
    if run.verdict.label and run.verdict.label["note"] != said.get("Evidence"):
        said["Note"] = run.verdict.label["note"]
    return {name: text for name, text in said.items() if text}


def _place(step: Step) -> str:
    return f"{one_line(step.name, 80)} (span {one_line(step.span_id, 80)})"


def _tree(run: Run, limit: int | None) -> Iterator[str]:
    """A line a step. Bars and times come first, so that wide characters in the names cannot misalign them."""
    for step in run.excerpt(limit):
        if isinstance(step, int):
            yield f"  … {counted(step, 'more span')} …"
            continue
        first = min(int(step.start / run.extent * BAR_WIDTH), BAR_WIDTH - 1)
        length = max(round(min(step.end / run.extent, 1) * BAR_WIDTH) - first, 1)
        bar = ("·" * first + "█" * length).ljust(BAR_WIDTH, "·")
        timing = f"{bar} {duration(step.duration_ms):>8} " if run.clock != "order" else ""
        marks = [
            *(["ROOT CAUSE"] if step is run.cause else []),
            *(["DISPUTED"] if step is run.disputed_at else []),
            *(["FIRST DIVERGENCE"] if step is run.diverges_at else []),
            *(["error"] if step.failed else []),
            *remarks(run, step),
        ]
        given, result, calls = gist(run, step, 70 if step.kind == "tool" else 100)
        parts = [
            one_line(step.name, 60),
            marks and f"[{', '.join(marks)}]",
            given,
            result and (f"→ {result}" if step.kind != "model" else result),
            calls and f"calls {calls}",
        ]
        pointer = "▶" if step is run.cause else "✗" if step.failed else " "
        yield f"{pointer} {timing}{'  ' * min(step.depth, MAX_INDENT)}{' '.join(str(p) for p in parts if p)}"
