"""What the agent said, and whether a run that did and said everything right was failed unjustly."""

import re
from collections.abc import Iterator

from misstep.diagnosis import values
from misstep.diagnosis.causes.suspects import CONVINCING, Suspect
from misstep.diagnosis.comparison import wording
from misstep.diagnosis.comparison.alignment import EXTRA, Alignment, closest
from misstep.diagnosis.comparison.standard import EXPECTED, SAME_TASK, Harm, Standard
from misstep.diagnosis.runs import Run, Utterance
from misstep.diagnosis.vocabulary import asks, declines

_QUANTITY = re.compile(r"\d{1,7}(\.\d+)?")


def unsaid(run: Run) -> list[str]:
    """The grader's expected outputs that no reply contains."""
    expected = run.expectation.get("expected_outputs")
    if not expected or not isinstance(expected, list) or not run.replies:
        return []
    said = " ".join(reply.text for reply in run.replies).lower().replace(",", "")
    return [str(output) for output in expected if str(output).lower().replace(",", "") not in said]


def omissions(run: Run) -> Iterator[Suspect]:
    """For each expected output that was never given, the reply that gave something else in its place."""
    for output in unsaid(run):
        if mistaken := _mistaken_for(run, values.canonical(output)):
            reply, fact = mistaken
            yield Suspect(
                reply.position, "wrong_answer", f"The reply says {fact}; the grader expected {output}.", CONVINCING
            )
        else:
            yield Suspect(
                run.replies[-1].position, "wrong_answer", f"No reply says {output}, which the grader expected.", 0.5
            )


def _mistaken_for(run: Run, wanted: str) -> tuple[Utterance, str] | None:
    """The first stated value that looks like ``wanted``: an id of its form, or a number within a fifth of it."""
    is_quantity = _QUANTITY.fullmatch(wanted) is not None
    for reply in run.replies:
        # Numbered lists and quoted details are full of small numbers that answer nothing.
        for fact in values.facts(re.sub(r"(?m)^\s*(\d+\.|-) .*$", "", reply.text)):
            if is_quantity and _QUANTITY.fullmatch(fact) and fact.count(".") == wanted.count("."):
                if abs(float(fact) - float(wanted)) <= float(wanted) / 5 and not _was_read(run, fact):
                    return reply, fact
            elif not is_quantity and values.form(fact) == values.form(wanted):
                return reply, fact
    return None


def _was_read(run: Run, amount: str) -> bool:
    """Whether an amount stood in a record, rather than being worked out. A small count is in any record by chance."""
    records = (call.output for call in run.successes if call.output and call.output.startswith(("{", "[")))
    return len(amount) > 3 and any(amount in record for record in records)


def open_question(run: Run) -> Iterator[Suspect]:
    """A run that did nothing but ask its user what they meant, and never found out."""
    if not (run.requests and run.replies) or run.is_conversation or any(call.kind == "tool" for call in run.calls):
        return
    # A long reply has answered something, and only closes on a courteous question.
    if asks((reply := run.replies[0]).text) and len(reply.text) < 200:
        evidence = f"The agent could only ask back: {values.shown((reply.text,))}"
        yield Suspect((run.requests[0].step or reply).position, "unclear_request", evidence, 0.5)


def departures(run: Run, standard: Standard) -> Iterator[Suspect]:
    """A final answer that lacks a figure which all passing runs give, or states one that the run never saw."""
    finals = [reference.run.answer for reference in standard.references]
    if standard.sort == EXPECTED or not run.has_content or run.answer is None or None in finals:
        return
    reply, usual = run.answer, [set(values.facts(final.text)) for final in finals if final]
    stated = {fact for said in run.replies for fact in values.facts(said.text)}
    is_single = not run.is_conversation
    if standard.sort == SAME_TASK and (is_single or standard.support > 1):
        # With one passing run to go by, a figure counts only if this run saw it too: it may be a receipt number.
        common = {fact for fact in set.intersection(*usual) if standard.support > 1 or _was_seen(run, fact)}
        if (lacking := sorted(common - stated)) and (wrong := _unseen(run)):
            evidence = f"The answer says {wrong[0]}; it is {lacking[0]} in {wording.PASSING}."
            yield Suspect(reply.position, "wrong_answer", evidence, 0.8 if is_single else 0.4)
        elif lacking and standard.support > 1:
            evidence = f"The answer lacks {lacking[0]}, which is in {wording.PASSING}."
            yield Suspect(reply.position, "wrong_answer", evidence, 0.5 if is_single else 0.3)
    if is_single and (wrong := _unseen(run)) and not any(_unseen(reference.run) for reference in standard.references):
        yield Suspect(reply.position, "wrong_answer", f"The answer says {wrong[0]}, which no result had given.", 0.7)
    if declines(reply.text) and not any(declines(final.text) for final in finals if final):
        yield Suspect(reply.position, "gave_up", "The calls went as in passing runs, but the answer declines.", 0.4)


def _unseen(run: Run) -> list[str]:
    stated = values.facts(run.answer.text) if run.answer else ()
    return [fact for fact in stated if len(fact) > 1 and not _was_seen(run, fact)]


def _was_seen(run: Run, fact: str) -> bool:
    texts = (
        text for step in run.steps if step.kind != "eval" for text in (step.input, step.kind != "model" and step.output)
    )
    return any(fact in text.lower() for text in texts if text)


def unjust_verdict(alignment: Alignment, position: int, *, doubted: bool) -> Iterator[Suspect]:
    """A fail for a run that does not diverge, as far as the trace can show that it deserved to pass."""
    run, reference, standard = alignment.run, alignment.reference, alignment.standard
    if not standard.alike or not run.has_content or unsaid(run) or _chose_freely(run, standard):
        return
    if "expected_actions" in run.expectation:
        grounds, confidence = "made exactly the expected changes", 0.8
    elif (
        not standard.verified or not run.calls or any(call.input is None and call.output is None for call in run.calls)
    ):
        return
    elif any(_gist(run) == _gist(other.run) for other in standard.references):
        grounds, confidence = f"did and said the same as passing run {reference.trace_id}", 0.8
    elif not run.is_conversation and (any(call.role != "read" for call in run.calls) or _states_facts(run)):
        grounds, confidence = f"made the same calls as passing run {reference.trace_id}", 0.55
    else:
        return
    if "expected_actions" not in run.expectation and _is_about_other_things(alignment):
        confidence = min(confidence, 0.5)  # nothing vouches for what it read
    if doubted:
        confidence = 0.35
    versions = [
        {step.version for step in each.steps if step.kind == "eval"}
        for each in (run, *(r.run for r in standard.references))
    ]
    new = sorted(filter(None, versions[0].difference(*versions[1:])))
    if new and any(map(any, versions[1:])):
        yield Suspect(
            position, "grader_changed", f"Grader {new[0]} failed a run that {grounds} under an earlier one.", confidence
        )
    else:
        yield Suspect(position, "verdict_contradicted", f"The grader failed a run that {grounds}.", confidence)


def _is_about_other_things(alignment: Alignment) -> bool:
    """Whether the run and its reference began by asking about different customers, orders or the like."""
    first = next((pair for pair in alignment.pairs if pair.step and pair.other and pair.step.kind == "tool"), None)
    return bool(
        first and first.step and first.other and values.bags(first.step.input) != values.bags(first.other.input)
    )


def _chose_freely(run: Run, standard: Standard) -> bool:
    """Whether a change was aimed at one of several options, and no reference can say that it was the right one."""
    return any(
        "[]" in source and standard.is_free(call, field)
        for call in run.successes
        if call.role != "read"
        for field, source in standard.habit(call.name).sources.items()
    )


def undeserved_pass(run: Run) -> str | None:
    """How a run that passed failed to make the expected changes, if it did."""
    expected = Standard.expected(run, {})
    if expected is None:
        return None
    alignment = closest(run, expected)
    for pair in alignment.differences(Harm.SURE):
        # Expected actions often leave out bookkeeping, so an extra call counts only if it surely changes something.
        if pair.kind != EXTRA or alignment.place(pair).role == "write":
            return f"The grader passed a run that did not do as expected. {wording.describe(alignment, pair)}"
    return None


def _gist(run: Run) -> str | None:
    """The final answer with its ids and numbers masked."""
    return run.answer and re.sub(r"\S*\d\S*", "#", run.answer.text)


def _states_facts(run: Run) -> bool:
    return run.answer is not None and any(values.facts(run.answer.text))
