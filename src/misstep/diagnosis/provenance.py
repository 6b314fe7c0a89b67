"""Where a value in a call came from: the user, an earlier result, or nowhere."""

import re
from collections.abc import Iterator
from typing import Any

from misstep.diagnosis import values
from misstep.diagnosis.runs import Run, Step, Utterance

USER = "the user"
_WORD = re.compile(r"[a-z0-9]{2,}")


def sources(run: Run, step: Step, value: str) -> list[str]:
    """Everything before ``step`` that held a canonical value: `USER`, or a result as ``tool.field``."""
    found = [USER] if any(mentions(turn.text, value) for turn in turns_before(run, step)) else []
    for call in _results_holding(run, step, value):
        for path, members in values.fields(call.output).items():
            if value in values.bag(members) or (values.is_prose(members[0]) and mentions(str(members[0]), value)):
                found.append(f"{call.name}.{path}".rstrip("."))
    return found


def mentions(text: str, value: str) -> bool:
    """Whether prose states a canonical value, as a whole word or number."""
    bare, plain = value.lstrip("#$"), values.canonical(text)
    if bare not in plain and bare not in plain.replace(",", ""):
        return False
    return (
        bare in values.facts(plain)
        or not bare[:1].isdigit()
        or re.search(rf"(?<![\d.]){re.escape(bare)}(?!\.?\d)", plain) is not None
    )


def turns_before(run: Run, step: Step) -> list[Utterance]:
    return [turn for turn in run.requests if turn.position < step.position]


def asked_for(run: Run, step: Step, used: set[str], wanted: set[str], kept: set[str]) -> Utterance | None:
    """The user's turn that made the agent pass the values ``used`` where it should have passed ``wanted``.

    A user rarely types an id. They say "the black one", so each value also goes by the words of the record that an
    earlier result gave for it. ``kept`` are the values of the same field that were right: a user who lists all of
    those and none of ``wanted`` has asked for the omission.
    """
    right = _names(run, step, wanted)
    chosen = [_names(run, step, {value}) - right for value in used or kept]
    right -= _names(run, step, used or kept)
    if not chosen or not all(chosen):
        return None
    script = _words(str(run.expectation.get("instruction") or ""))
    best, most = None, 0
    for turn in turns_before(run, step):
        said = _words(turn.text) | {value for value in used | wanted if len(value) > 3 and mentions(turn.text, value)}
        hits = [names & said for names in chosen]
        named = set().union(*hits)
        # A simulated user who only repeats their script has not gone astray.
        scripted = named <= script and not right & script
        margin = len(named) - len(right & said)
        if all(hits) and not scripted and margin > 0 and margin >= most:
            best, most = turn, margin
    return best


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def _names(run: Run, step: Step, identifiers: set[str]) -> set[str]:
    """The values themselves, and the words of the records that they identify."""
    names = set(identifiers)
    for value in identifiers:
        for call in _results_holding(run, step, value):
            for record in _records(call.result, value):
                names |= _words(" ".join(_descriptions(record)))
    return names


def _results_holding(run: Run, step: Step, value: str) -> Iterator[Step]:
    core = value.strip("<>")  # a pseudonym's label may differ from place to place
    earlier = (call for call in run.calls if call.position < step.position and not call.failed)
    return (call for call in earlier if call.output and core in call.output.lower())


def _records(result: Any, value: str) -> Iterator[dict[str, Any]]:
    """The entries of a list or map in ``result`` that ``value`` identifies: the options that were there to choose from."""
    pending = list(result.values()) if isinstance(result, dict) else [result]
    for node in pending:
        if isinstance(node, dict):
            if any(isinstance(member, str) and member.lower() == value for member in node.values()):
                yield node
            pending.extend(node.values())
        elif isinstance(node, list):
            pending.extend(node)


def _descriptions(record: dict[str, Any]) -> Iterator[str]:
    for member in record.values():
        for text in member.values() if isinstance(member, dict) else [member]:
            if isinstance(text, str) and not values.is_prose(text) and not values.is_pseudonym(text):
                yield text
