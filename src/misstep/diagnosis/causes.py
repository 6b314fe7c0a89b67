"""The root cause of one failed run: the first step after which it could no longer go right.

Detectors, the comparison with references and the final answer each put forward suspects. The earliest convincing one
is the cause; failing that, the likeliest; and where the run did all that passing runs do, the verdict itself.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from misstep.diagnosis import answers, provenance, values, wording
from misstep.diagnosis.alignment import EXTRA, OTHER_ARGUMENT, OTHER_RESULT, OTHER_TOOL, Alignment, Pair, compare
from misstep.diagnosis.habits import ANYWHERE, Habits
from misstep.diagnosis.runs import Run, Step
from misstep.diagnosis.standard import EXPECTED, SAME_TASK, SIMILAR, Harm, Standard
from misstep.diagnosis.suspects import CONVINCING, Suspect, likeliest

#: Errors that a careful agent meets in passing runs too. They count only if they kept a needed step from happening.
_EVERYDAY_ERRORS = ("invalid_call", "tool_error", "bad_value", "invented_argument", "unknown_tool")
_GO_AHEAD = re.compile(r"(?i)\b(go ahead|proceed|i confirm|please (do|book|make|process))\b|^yes\b")


class Case(NamedTuple):
    """A failed run and all that is known about it."""

    run: Run
    signs: Sequence[Suspect]
    passing: Standard | None
    known: Habits
    #: The position of the span that holds a grader's fail, if that is what failed the run.
    verdict: int | None = None
    ended_normally: bool = True


def root_cause(case: Case) -> Suspect | None:
    run, signs = case.run, list(case.signs)
    alignment = compare(run, case.passing, Standard.expected(run, case.known))
    suspects = list(_unfounded_arguments(run, case.passing, case.known))
    if alignment and (pair := _decisive(alignment)):
        signs = [_weighed(sign, alignment, pair) for sign in signs]
        excused = not case.ended_normally or any(not sign.recovered and sign.confidence >= CONVINCING for sign in signs)
        if not (alignment.is_trailing(pair) and excused):
            suspects.extend(_blame(alignment, pair))
    if case.ended_normally:
        suspects.extend(answers.omissions(run))
    if cause := likeliest([*signs, *suspects]):
        if cause.confidence >= CONVINCING or not alignment or alignment.first:
            return cause
    return likeliest([*filter(None, [cause]), *_last_resorts(case, alignment)])


def _decisive(alignment: Alignment) -> Pair | None:
    """The first divergence, passing over a changed result if the wrong argument after it owes nothing to it."""
    differences = alignment.differences(Harm.SURE)
    action = next((pair for pair in differences if pair.kind != OTHER_RESULT or not pair.fields), None)
    if action is None or action.kind != OTHER_ARGUMENT:
        return alignment.first
    involved = {value for field in action.fields for side in action.values(field) for value in values.bag(side)}
    for pair in differences[: differences.index(action)]:
        sides = (
            set(map(values.canonical, ours)) ^ set(map(values.canonical, theirs))
            for ours, theirs in map(pair.values, pair.fields)
        )
        if alignment.standard.support >= 3 or any(involved & changed for changed in sides):
            return pair
    return action


def _weighed(sign: Suspect, alignment: Alignment, first: Pair) -> Suspect:
    """A detector's suspect in the light of the alignment."""
    if not sign.confidence or not alignment.standard.alike:
        return sign
    needed = {pair.step.position for pair in alignment.pairs if pair.step and pair.other and pair.harm == Harm.SURE}
    if sign.shown_at in needed and sign.is_error:
        return sign._replace(confidence=max(sign.confidence, 0.7), recovered=False)
    if alignment.is_trailing(first):  # whatever the run never got past is why it stopped short
        return (
            sign
            if sign.recovered or sign.category == "limit_hit"
            else sign._replace(confidence=max(sign.confidence, CONVINCING))
        )
    if sign.is_error and sign.category in _EVERYDAY_ERRORS and sign.shown_at < alignment.place(first).position:
        return sign._replace(confidence=min(sign.confidence, 0.4))
    return sign


def _blame(alignment: Alignment, pair: Pair) -> Iterator[Suspect]:
    """Whose fault a difference is. Another action points at policy or the user; another observation at the world."""
    run, place, evidence = alignment.run, alignment.place(pair), wording.describe(alignment, pair)
    confidence = _trust(alignment) if pair.harm == Harm.SURE else 0.4

    def suspect(category: str, step: Step = place, more: str = "") -> Suspect:
        return Suspect(
            step.position, category, f"{more} {evidence}".strip(), confidence, reference=alignment.reference.trace_id
        )

    if pair.kind == OTHER_RESULT:
        if category := _changed_world(alignment, pair):
            yield suspect(category)._replace(confidence=min(confidence, 0.75))
    elif lacking := _never_stated(alignment, pair):
        opening = run.requests[0].step or place
        yield suspect("unclear_request", opening, f"The request gave no {lacking}, which passing runs were told.")
    elif pair.kind == OTHER_ARGUMENT:
        if turn := _users_choice(run, pair):
            category = "bad_value" if place.failed or len(run.requests) == 1 else "wrong_request"
            yield suspect(category, turn.step or place, "The user asked for it:")
        else:
            yield suspect("wrong_argument")
    elif pair.kind == OTHER_TOOL:
        yield suspect("wrong_tool")
    elif pair.kind == EXTRA:
        yield suspect("gave_up" if place.role == "handoff" else "extra_action")
    elif pair.overtaken_by:
        yield suspect("wrong_order")
    elif not alignment.is_trailing(pair):
        yield suspect("skipped_step")
    elif last_word := _unanswered_go_ahead(run):
        yield suspect("cut_short", last_word, "The run ended on the user's go-ahead, before the agent could act.")
    else:
        yield suspect("gave_up" if place.role == "handoff" or answers.declines(place) else "skipped_step")


def _trust(alignment: Alignment) -> float:
    """How often a divergence from such references is the very step that a person would pick."""
    standard = alignment.standard
    if not standard.alike:
        return 0.3
    # A conversation offers many turns to blame, and its user may have asked for something else this time.
    if len(alignment.run.requests) > 2 or standard.sort == SIMILAR:
        return CONVINCING
    return 0.9 if standard.sort == EXPECTED or standard.support >= 3 else 0.8


def _changed_world(alignment: Alignment, pair: Pair) -> str | None:
    assert pair.step and pair.other
    call, other = pair.step, pair.other
    if call.failed:
        was_there = alignment.standard.sort == SAME_TASK and values.bags(call.input) == values.bags(other.input)
        return (
            "data_changed" if was_there and call.input and "not found" in (call.error_message or "").lower() else None
        )
    seen, usual = values.fields(call.output), values.fields(other.output)
    if not any(map(any, seen.values())):
        return "empty_result"
    if any("schema" in field for field in pair.fields) or (usual.keys() - seen.keys() and seen.keys() - usual.keys()):
        return "schema_changed"
    if (other.output or "").startswith((call.output or "").rstrip(".…")):
        return "truncated_result"
    return "wrong_result" if call.version != other.version else "data_changed"


def _users_choice(run: Run, pair: Pair) -> provenance.Utterance | None:
    assert pair.step
    for field in pair.fields:
        ours, theirs = (set(values.bag(side)) for side in pair.values(field))
        if turn := provenance.asked_for(run, pair.step, ours - theirs, theirs - ours, ours & theirs):
            return turn
    return None


def _never_stated(alignment: Alignment, pair: Pair) -> str | None:
    """An argument that the reference took from its user, when this run's only request has nothing like it."""
    run, reference = alignment.run, alignment.reference
    if len(run.requests) != 1 or not pair.other or not alignment.standard.alike:
        return None
    stated = {values.form(fact) for fact in values.facts(run.requests[0].text)}
    for call in reference.successes:
        for field, bag in values.bags(call.input).items():
            fact = bag[0].lstrip("#$")
            told = (values.facts(turn.text) for turn in reference.requests[:1])
            if len(fact) > 2 and any(fact in facts for facts in told) and values.form(fact) not in stated:
                return field or "value"
    return None


def _unanswered_go_ahead(run: Run) -> Step | None:
    turns = [step for step in run.steps if step.kind in ("user", "model", "tool")]
    asked = len(turns) > 2 and turns[-1].kind == "user" and turns[-2].kind == "model"
    return turns[-1] if asked and _GO_AHEAD.search(turns[-1].input or "") else None


def _unfounded_arguments(run: Run, passing: Standard | None, known: Habits) -> Iterator[Suspect]:
    """Arguments that no reference can vouch for, and that did not come from where passing runs always take them."""
    for call in run.calls:
        if call.name not in known or (call.failed and call.name in run.tools):
            continue
        for field, source in known[call.name].sources.items():
            members = values.fields(call.input).get(field)
            if not members or values.is_pseudonym(members[0]) or (passing and not passing.is_free(call, field)):
                continue
            found = provenance.sources(run, call, values.canonical(members[0]))
            if provenance.USER in found or source in found or (found and (source == ANYWHERE or call.role == "read")):
                continue
            if not run.requests or (call.role == "read" and run.tools[call.name] > 1):
                continue
            name, value = f"{call.name}.{field}".rstrip("."), values.shown(members)
            if offered := _offered(run, call, source):
                evidence = f"{name} was {value}; {wording.had_given(source)} {offered}, which is where passing runs take it from."
                yield Suspect(call.position, "wrong_argument", evidence, 0.8)
            elif not found:
                evidence = f"{name} was {value}, which came from nowhere; passing runs take it from {source}."
                yield Suspect(call.position, "invented_argument", evidence, 0.7)


def _offered(run: Run, call: Step, source: str) -> str | None:
    """What the usual source of an argument held in this run."""
    for earlier in reversed(run.successes):
        if earlier.position < call.position and source.startswith(earlier.name + "."):
            if members := values.fields(earlier.output).get(source[len(earlier.name) + 1 :]):
                return values.shown(members)
    return None


def _last_resorts(case: Case, alignment: Alignment | None) -> Iterator[Suspect]:
    """Weaker evidence, for a run whose calls show nothing that is surely wrong."""
    if not case.ended_normally:
        return
    if alignment is None or alignment.first:
        yield from answers.open_question(case.run)
        return
    doubts = alignment.differences(Harm.DOUBTFUL)
    for pair in doubts[:1]:
        yield from _blame(alignment, pair)
    flaws = list(answers.departures(case.run, alignment.standard))
    yield from flaws
    if case.verdict is not None and not flaws and all(sign.recovered or not sign.confidence for sign in case.signs):
        yield from answers.unjust_verdict(alignment, case.verdict, doubted=bool(doubts))
