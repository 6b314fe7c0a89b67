"""What a step said and did, in words: a line for the tree, and passages for a closer look.

Everything returned is plain text of bounded length. Escaping it is the business of whoever writes it out.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from misstep.analyses.run.reading import Row, Run
from misstep.analyses.run.tree import Step
from misstep.diagnosis import taxonomy
from misstep.jsontext import decode_if_json, mapping
from misstep.messages import Message, parse_messages
from misstep.phrasing import dollars, duration, one_line

#: Beyond this many characters a value is shown as recorded, since parsing it would hold up the page.
PARSE_LIMIT = 2_000_000

CLOCK_NOTES = {
    "recorded": "",
    "durations": "No clock was recorded: spans are laid end to end, in file order.",
    "order": "No clock was recorded: steps are laid end to end, in the order of the log.",
}
OUTCOME_SOURCES = {
    "label": "labelled by a person",
    "evaluation": "graded",
    "status": "by its final status",
    "inferred": "inferred from its errors",
}


class Gist(NamedTuple):
    """A step in a few words. Each part may be empty."""

    given: str = ""
    result: str = ""
    calls: str = ""  # the tools that a model asked for


class Passage(NamedTuple):
    """A message, or a step's arguments or result."""

    title: str
    text: str
    role: str = "data"  # system, user, assistant, call, data or error
    earlier: bool = False  # the history that a model was given, before its latest turn


def window(text: str, limit: int, query: str = "") -> tuple[int, list[str], int]:
    """The part of a long text to show: its start, or else the stretch around the first match of ``query``.

    Returns how many characters come before it, its pieces (every second one is a match), and how many follow.
    """
    pattern = re.compile(f"({re.escape(query)})", re.IGNORECASE)
    found = pattern.search(text) if query else None
    start = max(found.start() - 200, 0) if found and found.end() > limit else 0
    part = text[start : start + limit]
    return start, pattern.split(part, maxsplit=200) if found else [part], len(text) - start - len(part)


def member_name(path: str | None) -> str:
    """How the last member of ``items[0].id`` is written in JSON: ``"id"``."""
    names = re.findall(r"[^.\[\]]+", re.sub(r"\[\d*\]", "", path or ""))
    return f'"{names[-1]}"' if names else ""


def category_title(category: str | None) -> str:
    return one_line(taxonomy.describe(category).title, 80)


def cause_title(failure: Row) -> str:
    return "No cause found" if failure["category"] == "unknown" else category_title(failure["category"])


def decoded(text: str | None) -> Any:
    """A JSON object or array as a value; anything else as it is."""
    return decode_if_json(text) if text and len(text) <= PARSE_LIMIT else text


def brief(text: str | None, limit: int = 200) -> str:
    """Arguments or a result on one line, without JSON's quotes: ``id: A1, items: [mug, lid]``."""
    value = decoded(text)
    if not value or value is text:
        return one_line(text, limit)
    return one_line(_unquoted(value, limit)[1:-1], limit)


def _unquoted(value: Any, room: int) -> str:
    """Stops soon after ``room`` characters, so it never goes through a large value, nor deep into one."""
    if not isinstance(value, dict | list):
        return compact(value)
    named = isinstance(value, dict)
    text = ""
    for member in value:
        if len(text) >= room:
            break
        text += (", " if text else "") + (f"{member}: " if named else "")
        text += _unquoted(value[member] if named else member, room - len(text) - 2)
    return f"({text})" if named else f"[{text}]"


def compact(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def gist(run: Run, step: Step, limit: int = 200) -> Gist:
    span = run.span(step)
    error = one_line(_error(span), limit)
    if step.kind == "model":
        replies = _messages(span["output"], "assistant")
        said = " ".join(reply.text for reply in replies if reply.text).replace("**", "")
        calls = ", ".join(call.name or "a tool" for reply in replies for call in reply.tool_calls)
        fallback = "" if calls else brief(span["output"], limit)
        return Gist(result=error or one_line(said, limit) or fallback, calls=one_line(calls, limit))
    if step.kind == "user":
        return Gist(given=one_line(span["input"], limit))
    if step.kind == "eval":
        return Gist(result=error or one_line(_score(span), limit) or brief(span["output"], limit))
    return Gist(brief(span["input"], limit), error or brief(span["output"], limit))


def opening_request(run: Run, limit: int = 200) -> str:
    """What the user asked: their first turn, or else their last message to the first model call."""
    if turn := next((step for step in run.steps if step.kind == "user"), None):
        return gist(run, turn, limit).given
    first = next((step for step in run.steps if step.kind == "model"), None)
    history = _messages(run.span(first)["input"], "user") if first else []
    return one_line(next((m.text for m in reversed(history) if m.role == "user" and m.text), ""), limit)


def passages(run: Run, step: Step) -> list[Passage]:
    """A step's content in reading order, at full length. Empty if none was recorded."""
    span = run.span(step)
    if step.kind == "model":
        history = [list(_spoken(message)) for message in _messages(span["input"], "user")]
        found = [passage._replace(earlier=True) for turn in history[:-1] for passage in turn]
        found += history[-1] if history else _unparsed("Input", span["input"]) or _prompted_by(run, step)
        replies = [passage for reply in _messages(span["output"], "assistant") for passage in _spoken(reply)]
        found += replies or _unparsed("Output", span["output"])
    elif step.kind == "user":
        found = [Passage("User", span["input"], "user")] if span["input"] else []
    else:
        given, result = ("Arguments", "Result") if step.kind == "tool" else ("Input", "Output")
        found = _unparsed(given, span["input"]) + _unparsed(result, span["output"])
    if error := _error(span):
        said_twice = (span["error_message"] or "").strip()
        found = [passage for passage in found if passage.text.strip() not in (said_twice, error)]
        found.insert(0, Passage("Error", error, "error"))
    return found


def span_facts(run: Run, step: Step) -> dict[str, str]:
    """What was measured and declared about a step, leaving out what is unknown."""
    span = run.span(step)
    return _known(
        {
            "Start": step.offset_ms is not None and "+" + duration(step.offset_ms),
            "Duration": duration(step.duration_ms),
            "Model": span["model"],
            "Version": span["version"],
            "Tokens in": _number(span["input_tokens"]),
            "Cache read": _number(span["cache_read_tokens"] or None),
            "Cache write": _number(span["cache_write_tokens"] or None),
            "Tokens out": _number(span["output_tokens"]),
            "Cost": dollars(span["cost_usd"]),
            "Stopped on": span["finish_reason"],
            "Message": _number(span["message_index"]),
        }
    )


def run_facts(run: Run) -> dict[str, str]:
    trace = run.verdict.trace
    tokens = [trace[name] for name in ("input_tokens", "output_tokens") if trace[name] is not None]
    return _known(
        {
            "Started": trace["started_at"] and f"{trace['started_at']:%Y-%m-%d %H:%M:%S} UTC",
            "Task": trace["task_id"],
            "Version": trace["version"],
            "Tenant": trace["tenant"],
            "Model": trace["model"],
            "Spans": _number(len(run.steps)),
            "Duration": duration(trace["duration_ms"]),
            "Tokens": tokens and _number(sum(tokens)),
            "Cost": dollars(trace["cost_usd"]),
        }
    )


def remarks(run: Run, step: Step) -> list[str]:
    """How a step sits in the run, where that is out of the ordinary."""
    unfinished = step.duration_ms is None and step.offset_ms is not None and step.kind != "user"
    said = {
        f"attempt {step.attempt}": step.attempt > 1,
        "parallel": step.parallel,
        "orphan": step.detached == "orphan",
        "parent cycle": step.detached == "cycle",
        "no end": unfinished and run.has_durations,
        "recovered": step.failed and any(row["recovered"] for row in run.findings.get(step.span_id, ())),
    }
    return [remark for remark, holds in said.items() if holds]


def indented(text: str | None) -> str:
    """JSON laid out for reading; other text as it is."""
    value = decoded(text)
    return value or "" if value is text else json.dumps(value, ensure_ascii=False, indent=2)


def _messages(text: str | None, role: str) -> list[Message]:
    return parse_messages(text, role) if text and len(text) <= PARSE_LIMIT else []


def _spoken(message: Message) -> Iterator[Passage]:
    if message.text:
        role = message.role if message.role in ("user", "assistant", "system") else "data"
        yield Passage(one_line(message.role, 40).capitalize(), message.text, role)
    for call in message.tool_calls:
        yield Passage(f"Calls {one_line(call.name, 80)}", indented(compact(call.arguments)), "call")
    for result in message.tool_results:
        yield Passage("Tool result", indented(compact(result.content)), "error" if result.is_error else "data")


def _unparsed(title: str, text: str | None) -> list[Passage]:
    return [Passage(title, indented(text))] if text else []


def _prompted_by(run: Run, step: Step) -> list[Passage]:
    """Where a model's input was not recorded, as in chat logs, the step before it is the next best thing."""
    before = run.steps[step.index - 1]
    if step.index == 0 or before.kind not in ("user", "tool"):
        return []
    if before.kind == "user":
        return passages(run, before)
    span = run.span(before)
    return _unparsed(f"After {one_line(before.name, 80)} returned", span["output"] or _error(span))


def _error(span: Row) -> str:
    if span["status"] != "error":
        return ""
    kind, message = span["error_type"] or "", span["error_message"] or ""
    adds_something = kind not in message and kind != "tool_error"
    return f"{kind}: {message}" if message and adds_something else message or kind or "error"


def _score(span: Row) -> str:
    attributes = mapping(decoded(span["attributes"]))
    names = ("gen_ai.evaluation.score.label", "gen_ai.evaluation.score.value")
    return next((f"score: {attributes[name]}" for name in names if attributes.get(name) is not None), "")


def _number(value: int | None) -> str:
    return "" if value is None else f"{value:,}"


def _known(facts: dict[str, Any]) -> dict[str, str]:
    return {name: one_line(value, 80) for name, value in facts.items() if value}
