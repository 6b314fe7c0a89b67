"""The root cause of one failed run: the first step after which it could no longer go right.

Detectors, the comparison with references and the final answer each put forward suspects. The earliest convincing one
is the cause; failing that, the likeliest; and where the run did all that passing runs do, the verdict itself.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from misstep.diagnosis import answers, provenance, values, wording
from misstep.diagnosis.alignment import EXTRA, OTHER_ARGUMENT, OTHER_RESULT, OTHER_TOOL, Alignment, Pair, compare
from misstep.diagnosis.habits import ANYWHERE, Habits
from misstep.diagnosis.runs import Run, Step
from misstep.diagnosis.standard import EXPECTED, SAME_TASK, SIMILAR, Harm, Standard
from misstep.diagnosis.suspects import CONVINCING, WORTH_SAYING, Suspect, likeliest
from misstep.diagnosis.vocabulary import claims_success, declines

#: Errors that a careful agent meets in passing runs too. They count only if they kept a needed step from happening.
_EVERYDAY_ERRORS = ("invalid_call", "tool_error", "bad_value", "invented_argument", "unknown_tool")
_GO_AHEAD = re.compile(r"(?i)\b(go ahead|proceed|i confirm|please (do|book|make|process))\b|^yes\b")


class Case(NamedTuple):
    """A failed run and all that is known about it."""

    run: Run
    signs: Sequence[Suspect]
    passing: Standard | None
    known: Habits
    hidden: provenance.Pseudonyms
    #: The position of the span that holds a grader's fail, if that is what failed the run.
    verdict: int | None
    ended_normally: bool


def root_cause(case: Case) -> Suspect | None:
    run, signs = case.run, list(case.signs)
    expected = Standard.expected(run, case.known)
    alignment = compare(run, case.passing, expected)
    suspects: list[Suspect | None] = []
    if alignment and (pair := _decisive(alignment)):
        signs = [_weighed(sign, alignment, pair) for sign in signs]
        explained = not case.ended_normally or any(sign.is_convincing for sign in signs)
        if not (alignment.is_trailing(pair) and explained):
            suspects.append(_blame(alignment, pair, case.hidden))
    if expected is None:
        suspects += _unfounded_arguments(run, case.passing, case.known)
    if case.ended_normally:
        suspects += answers.omissions(run)
    cause = likeliest([*signs, *suspects])
    if (cause and cause.is_convincing) or not case.ended_normally:
        return cause
    return likeliest([cause, *_last_resorts(case, alignment)])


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
    if sign.confidence < WORTH_SAYING or not alignment.standard.alike:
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


def _blame(alignment: Alignment, pair: Pair, hidden: provenance.Pseudonyms) -> Suspect | None:
    """Whose fault a difference is. Another action points at policy or the user; another observation at the world."""
    run, place = alignment.run, alignment.place(pair)
    confidence = _trust(alignment) if pair.harm == Harm.SURE else 0.4

    def suspect(category: str, step: Step = place, preface: str = "", about: Pair = pair) -> Suspect:
        evidence = f"{preface} {wording.describe(alignment, about)}".strip()
        return Suspect(step.position, category, evidence, confidence, reference=alignment.reference.trace_id)

    if pair.kind == OTHER_RESULT:
        category = _changed_world(alignment, pair)
        return suspect(category)._replace(confidence=min(confidence, 0.75)) if category else None
    if lacking := _never_stated(alignment, pair):
        return suspect("unclear_request", run.requests[0].step or place, f"The user never gave the {lacking}.")
    if pair.kind == OTHER_ARGUMENT:
        if not (choice := _users_choice(run, pair, hidden)):
            return suspect("wrong_argument")
        turn, field = choice
        category = "wrong_request" if run.is_conversation else "bad_value"
        return suspect(category, turn.step or place, "The user asked for it:", replace(pair, fields=(field,)))
    if pair.kind == OTHER_TOOL:
        return suspect("wrong_tool")
    if pair.overtaken_by:
        return suspect("wrong_order")
    if place.role == "handoff":
        return suspect("gave_up")
    if pair.kind == EXTRA:
        return suspect("extra_action")
    if not alignment.is_trailing(pair):
        return suspect("skipped_step")
    if last_word := _unanswered_go_ahead(run):
        return suspect("cut_short", last_word, "The run ended on the user's go-ahead, before the agent could act.")
    if claims_success(place.output) and not any(call.role == "write" for call in run.successes):
        return suspect("unsupported_claim", preface="The answer reports success.")
    return suspect("gave_up" if declines(place.output) else "skipped_step")


def _trust(alignment: Alignment) -> float:
    """How often a divergence from such references is the very step that a person would pick."""
    standard = alignment.standard
    if not standard.alike:
        return 0.3
    # A conversation offers many turns to blame, and its user may have asked for something else this time.
    if alignment.run.is_conversation or standard.sort == SIMILAR:
        return CONVINCING
    return 0.9 if standard.sort == EXPECTED or standard.support >= 2 else 0.8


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


def _users_choice(run: Run, pair: Pair, hidden: provenance.Pseudonyms) -> tuple[provenance.Utterance, str] | None:
    """The last turn in which the user chose a value that differs, and its field."""
    assert pair.step
    choices = []
    for field in pair.fields:
        ours, theirs = (
            {part for value in values.bag(side) for part in values.parts(value)} for side in pair.values(field)
        )
        if turn := provenance.asked_for(run, pair.step, ours - theirs, theirs - ours, ours & theirs, hidden):
            choices.append((turn, field))
    return max(choices, key=lambda choice: choice[0].position, default=None)


def _never_stated(alignment: Alignment, pair: Pair) -> str | None:
    """An argument that the reference took from its user's request, when this run's user said nothing like it."""
    run, reference = alignment.run, alignment.reference
    if not (run.requests and reference.requests and pair.other and alignment.standard.alike) or run.is_conversation:
        return None
    stated = {values.form(fact) for turn in run.requests for fact in values.facts(turn.text)}
    told = {
        fact for fact in values.facts(reference.requests[0].text) if len(fact) > 2 and values.form(fact) not in stated
    }
    for call in reference.successes if told else ():
        for field, bag in values.bags(call.input).items():
            # A run that found the value out by itself was not held back by the request.
            if bag[0].lstrip("#$") in told and not any(bag[0] in (own.input or "").lower() for own in run.successes):
                return field or "value"
    return None


def _unanswered_go_ahead(run: Run) -> Step | None:
    turns = [step for step in run.steps if step.kind in ("user", "model", "tool")]
    asked = len(turns) > 2 and turns[-1].kind == "user" and turns[-2].kind == "model"
    return turns[-1] if asked and _GO_AHEAD.search(turns[-1].input or "") else None


def _unfounded_arguments(run: Run, passing: Standard | None, known: Habits) -> Iterator[Suspect]:
    """Arguments that no reference can vouch for, and that did not come from where passing runs always take them."""
    for call in run.calls:
        # In a conversation much is looked up in passing, and paraphrased; only what was changed counts there.
        if (
            call.name not in known
            or (call.failed and call.name in run.tools)
            or (run.is_conversation and call.role == "read")
        ):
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
            elif not found and not value.replace(" ", "").isalpha():  # a word may be the user's, put another way
                evidence = f"{name} was {value}, which came from nowhere; passing runs take it from {source}."
                yield Suspect(call.position, "invented_argument", evidence, 0.7)


def _offered(run: Run, call: Step, source: str) -> str | None:
    """What the usual source of an argument held in this run."""
    for earlier in reversed(run.successes):
        if earlier.position < call.position and source.startswith(earlier.name + "."):
            if members := values.fields(earlier.output).get(source[len(earlier.name) + 1 :]):
                return values.shown(members)
    return None


def _last_resorts(case: Case, alignment: Alignment | None) -> Iterator[Suspect | None]:
    """Weaker evidence, for a run whose calls show nothing that is surely wrong."""
    if alignment is None or not alignment.standard.alike:
        yield from answers.open_question(case.run)
    if alignment is None or alignment.first or not alignment.standard.alike:
        return
    doubts = alignment.differences(Harm.DOUBTFUL)
    flaws = list(answers.departures(case.run, alignment.standard))
    yield from flaws
    if doubts:
        yield _blame(alignment, doubts[0], case.hidden)
    if case.verdict is not None and not flaws and likeliest(case.signs) is None:
        yield from answers.unjust_verdict(alignment, case.verdict, doubted=bool(doubts))
