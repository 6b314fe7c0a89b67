"""The root cause of one failed run: the first step after which it could no longer go right.

Detectors, the comparison with references, the suite's habits and the final answer each put forward suspects. The
earliest convincing one is the cause; failing that, the likeliest; and where the run did all that passing runs do, the
verdict itself.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from misstep.diagnosis import answers, lapses, provenance, values
from misstep.diagnosis.alignment import OTHER_ARGUMENT, OTHER_RESULT, Alignment, Pair, compare
from misstep.diagnosis.blame import blame
from misstep.diagnosis.habits import Habits
from misstep.diagnosis.runs import Run
from misstep.diagnosis.standard import SAME_TASK, Harm, Standard
from misstep.diagnosis.suspects import CONVINCING, WORTH_SAYING, Suspect, likeliest

#: Errors that a careful agent meets in passing runs too. They count only if they kept a needed step from happening.
_EVERYDAY_ERRORS = ("invalid_call", "tool_error", "bad_value", "invented_argument", "unknown_tool")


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
        if alignment.standard.alike:
            signs = list(_weighed(signs, alignment, pair))
        explained = not case.ended_normally or any(sign.is_convincing for sign in signs)
        if not (alignment.is_trailing(pair) and explained):
            suspects.append(blame(alignment, pair, case.hidden))
    if expected is None:
        suspects += lapses.unfounded_arguments(run, case.passing, case.known)
        if not (case.passing and case.passing.sort == SAME_TASK):
            suspects += lapses.unmet_preconditions(run, case.known)
    if case.ended_normally:
        suspects += answers.omissions(run)
    cause = likeliest([*signs, *suspects])
    if (cause and cause.is_convincing) or not case.ended_normally:
        return cause
    return likeliest([cause, *_last_resorts(case, alignment)])


def why_unknown(case: Case) -> str:
    """What was missing for a diagnosis."""
    run, lacks = case.run, []
    if not any(step.input or step.output for step in run.steps if step.kind != "eval"):
        lacks.append("no messages, arguments or results were recorded")
    if not (case.passing and case.passing.alike) and "expected_actions" not in run.expectation:
        lacks.append("there is no passing run of this task to compare with")
    reason = ", and ".join(lacks) or "its calls do not depart from those of passing runs"
    error = "".join(f"{sign.evidence} " for sign in case.signs[-1:] if sign.is_error and not sign.recovered)
    return f"{error}No step shows what went wrong: {reason}."


def _decisive(alignment: Alignment) -> Pair | None:
    """The first divergence, unless a wrong argument tells which of the differences before it mattered.

    A look-up of the same wrong value does, however doubtful by itself. A result that changed does only if the value
    came from it, or if enough passing runs show that it never changes.
    """
    sure = alignment.differences(Harm.SURE)
    action = next((pair for pair in sure if pair.kind != OTHER_RESULT or not pair.fields), None)
    if action is None or action.kind != OTHER_ARGUMENT:
        return alignment.first
    involved, reached = _differing_values(action), alignment.place(action).position
    for pair in sure[: sure.index(action)]:
        if alignment.standard.support >= 3 or involved & _differing_values(pair):
            return pair
    for pair in [] if alignment.run.is_conversation else alignment.differences(Harm.DOUBTFUL):
        if alignment.place(pair).position < reached and involved & _differing_values(pair):
            pair.harm = Harm.SURE
            return pair
    return action


def _differing_values(pair: Pair) -> set[str]:
    sides = map(pair.values, pair.fields)
    return {value for ours, theirs in sides for value in set(values.bag(ours)) ^ set(values.bag(theirs))}


def _weighed(signs: list[Suspect], alignment: Alignment, first: Pair) -> Iterator[Suspect]:
    """The detectors' suspects in the light of the alignment."""
    needed = {pair.step.position: pair for pair in alignment.differences(Harm.SURE) if pair.step and pair.other}
    for sign in signs:
        if sign.confidence < WORTH_SAYING:
            continue
        if sign.is_error and (pair := needed.get(sign.shown_at)):
            sign = sign._replace(confidence=max(sign.confidence, 0.7), recovered=False)
            if pair.same_footing and sign.category in ("invalid_call", "bad_value", "invented_argument"):
                evidence = f"{sign.evidence} The same call, after the same changes, succeeds in passing runs."
                sign = sign._replace(
                    position=sign.shown_at, category="data_changed", evidence=evidence, confidence=0.75
                )
        elif alignment.is_trailing(first):  # whatever the run never got past is why it stopped short
            if not sign.recovered and sign.category != "limit_hit":
                sign = sign._replace(confidence=max(sign.confidence, CONVINCING))
        elif sign.is_error and sign.category in _EVERYDAY_ERRORS and sign.shown_at < alignment.place(first).position:
            sign = sign._replace(confidence=min(sign.confidence, 0.4))
        yield sign


def _last_resorts(case: Case, alignment: Alignment | None) -> Iterator[Suspect | None]:
    """Weaker evidence, for a run whose calls show nothing that is surely wrong."""
    if alignment is None or not alignment.standard.alike:
        yield from answers.open_question(case.run)
    elif alignment.first is None:
        flaws = list(answers.departures(case.run, alignment.standard))
        yield from flaws
        if doubts := alignment.differences(Harm.DOUBTFUL):
            yield blame(alignment, doubts[0], case.hidden)
        if case.verdict is not None and not flaws and likeliest(case.signs) is None:
            yield from answers.unjust_verdict(alignment, case.verdict, doubted=bool(doubts))
