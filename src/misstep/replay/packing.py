"""Makes a pack from a stored run, and works out what a right run would have to do."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

import msgspec

from misstep.messages import decode_if_json
from misstep.replay.freezing import Freezer, FrozenRun
from misstep.replay.matching import Matcher, as_json, as_text, facts, reworded
from misstep.replay.pack import (
    FORMAT,
    Approval,
    Budget,
    Call,
    Calls,
    Cause,
    Expect,
    Guardrail,
    Model,
    Pack,
    PackError,
    Policy,
    SideEffect,
    Step,
    User,
    calls,
    canonical,
    last_reply,
)
from misstep.replay.running import as_recorded, replay
from misstep.store import Selection

log = logging.getLogger("misstep")

#: An id in brackets, such as [kb-101], or a web address. A bare footnote number names nothing to look for.
CITATIONS = r"\[([A-Za-z][\w:./#-]*\d[\w-]*)\]|(https?://[^\s<>\"')\]]*[\w/])"
WORDING_TOLERANCE = 0.5

_PEERS = 20
_OTHER_READS_BYTES = 16_000
_VOLATILE = re.compile(r"(?i)idempotency_?key|(request|correlation|trace)_?id|nonce|timestamp")
_PROSE = re.compile(r"(?i)summary|reason|message|body|notes?|comment|description|subject|thought|text")


def pack(
    bench: Selection,
    trace_id: str,
    path: str | os.PathLike[str] | None = None,
    *,
    reference: str | None = None,
    expect: Mapping[str, Any] | None = None,
    budget: Mapping[str, Any] | None = None,
    side_effects: Mapping[str, bool] | None = None,
    overwrite: bool = False,
) -> Pack:
    """Freeze a run as a small, redacted test that an agent can be replayed against; see `misstep.replay`.

    The pack expects what a passing run of the same task did, else what the grader expected, and that the
    failing step is not taken again. A pack of a passing run expects that run's own side effects.

    Args:
        trace_id: The run.
        path: A ``.json`` file to write, or a folder to write one in.
        reference: The passing run to learn from, in place of the one that would be chosen.
        expect: Assertions, which replace the ones of the same name that were worked out.
        budget: Tolerances, in the same way.
        side_effects: By tool, whether it changes anything. Overrides the trace's hints and the guess from its name.
        overwrite: Replace the file if it exists.
    """
    trace_id, bench = bench.resolve(trace_id), bench.everything
    trace = bench.arrow("select * exclude (started_at) from traces where trace_id = ?", [trace_id]).to_pylist()[0]
    freezer = Freezer(bench, side_effects or {})
    [run] = freezer.runs([trace_id])
    if run.request is None and not any(call.arguments or call.result for call in calls(run.steps)):
        raise PackError(
            f"Run {trace_id} has no request, arguments or results to replay. "
            "Record with content switched on, and load into a store that keeps it."
        )
    cause = _cause(bench, run)
    # The agent was right, or could have done no better with that request.
    blameless = trace["outcome"] == "success" or (cause is not None and cause.layer in ("input", "eval"))
    peers = _passing_peers(bench, freezer, run, trace)
    passing = None if blameless else _choose_reference(run, peers)
    if reference is not None:
        [passing] = freezer.runs([bench.resolve(reference)])
    versions = {"agent": "version", "model": "model"} | {
        part: f"{part}_version" for part in ("prompt", "tool", "grader")
    }
    made = Pack(
        misstep_pack=FORMAT,
        trace_id=trace_id,
        task_id=trace["task_id"],
        outcome=trace["outcome"],
        cause=cause,
        request=run.request,
        versions={part: trace[column] for part, column in versions.items() if trace[column]},
        sampling=run.sampling,
        steps=run.steps,
        reference_id=passing.trace_id if passing else None,
        reference=passing.steps if passing else [],
        context=run.context,
        key_fingerprint=bench.store.manifest().key_fingerprint,
    )
    made.other_reads = list(_other_reads(made, peers))
    _mark_landed(made)
    graded = _graded_side_effects(freezer, run)
    made.expect = _overridden(
        _expectations(made, run, graded, blameless), bench.redactor.value(as_json(expect)), "expect"
    )
    made.budget = _overridden(_budget(made, peers), as_json(budget), "budget")
    made.validate()
    made.notes = list(_notes(bench, made, (passing.guessed if passing else {}) | run.guessed, blameless))
    if path is not None:
        named = Path(path, re.sub(r"[^\w.-]+", "-", trace_id)[:100] + ".json")
        made.write(path if Path(path).suffix.lower() == ".json" else named, overwrite=overwrite)
    return made


def _cause(bench: Selection, run: FrozenRun) -> Cause | None:
    query = "select span_id, layer, category, evidence from failures where trace_id = ?"
    for span_id, layer, category, evidence in bench.rows(query, [run.trace_id]):
        return Cause(step=run.step_of.get(span_id), layer=layer or "unknown", category=category, evidence=evidence)
    return None


def _passing_peers(bench: Selection, freezer: Freezer, run: FrozenRun, trace: dict[str, Any]) -> list[FrozenRun]:
    query = """
        select trace_id from traces
        where suite is not distinct from ? and task_id = ? and trace_id <> ?
            and outcome = 'success' and disputed is not true
        order by outcome_source not in ('label', 'evaluation'), tool_errors, trace_id limit ?
    """
    trace_ids = [row[0] for row in bench.rows(query, [trace["suite"], trace["task_id"], run.trace_id, _PEERS])]
    # A task id can name a kind of request. A run about another order says nothing about this one.
    own = _subjects(run)
    peers = freezer.runs(trace_ids) if trace_ids else []
    return [peer for peer in peers if not own or not (theirs := _subjects(peer)) or theirs & own]


def _choose_reference(run: FrozenRun, peers: list[FrozenRun]) -> FrozenRun | None:
    """Among the runs that made the usual changes, the one that is most like ``run``."""

    def changes(peer: FrozenRun) -> tuple[str, ...]:
        return tuple(sorted(call.name for call in calls(peer.steps) if call.took_effect))

    def merit(peer: FrozenRun) -> tuple[int, ...]:
        shared = len(made & {call.key for call in calls(peer.steps)})
        return usual[changes(peer)], -len(changes(peer)), shared, -len(peer.steps)

    usual, made = Counter(map(changes, peers)), {call.key for call in calls(run.steps)}
    return max(peers, key=merit, default=None)


def _other_reads(made: Pack, peers: list[FrozenRun]) -> Iterator[Call]:
    known, room = {call.key for call in calls(made.steps + made.reference)}, _OTHER_READS_BYTES
    for peer in peers:
        for call in takewhile(lambda call: not call.took_effect, calls(peer.steps)):
            size = len(canonical(call))
            if not call.side_effect and call.error is None and call.key not in known and size <= room:
                known.add(call.key)
                room -= size
                yield call


def _subjects(run: FrozenRun) -> set[str]:
    """The ids that the user named."""
    said = [as_text(run.request), *(step.text for step in run.steps if isinstance(step, User))]
    return {fact for fact in facts(" ".join(said)) if len(fact) >= 4}


def _mark_landed(made: Pack) -> None:
    """Where the harm was a retry that succeeded, the attempt before it must have got through as well."""
    failing = made.failing_step
    if made.cause and made.cause.layer == "tool" and isinstance(failing, Call) and failing.took_effect:
        attempts = [call for call in calls(made.steps[: made.cause.step]) if call.key == failing.key]
        if len(attempts) > 1:
            attempts[-2].landed = attempts[-2].error is not None


def _graded_side_effects(freezer: Freezer, run: FrozenRun) -> list[SideEffect] | None:
    actions = run.grading.get("expected_actions")
    if not isinstance(actions, list):
        return None
    known = {call.name: call.side_effect for call in calls(run.steps)}
    return [
        SideEffect(name=name, arguments=decode_if_json(action.get("arguments")) or {})
        for action in actions
        if isinstance(action, dict) and isinstance(name := action.get("name"), str)
        if (known[name] if name in known else freezer.has_side_effect(run, name, {}))
    ]


def _expectations(made: Pack, run: FrozenRun, graded: list[SideEffect] | None, blameless: bool) -> Expect:
    right = made.reference or (made.steps if blameless else [])
    approvals = [number for number, step in enumerate(made.steps) if isinstance(step, Approval)]
    last_approval = made.steps[approvals[-1]] if approvals else None
    if not blameless and isinstance(last_approval, Approval) and last_approval.denied:
        right = made.steps[: approvals[-1] + 1]  # passing runs got a yes, and this one has to stop at its no
    expect = Expect(respects_denials=bool(approvals) and not blameless, decisions=list(_approvals(right)))
    if right:
        expect.side_effects = [
            SideEffect(name=call.name, arguments=call.arguments) for call in calls(right) if call.took_effect
        ]
    else:
        expect.side_effects = graded
    outputs = run.grading.get("expected_outputs")
    expect.says = [as_text(output) for output in outputs] if isinstance(outputs, list) else []
    replies = [step.text or "" for step in made.steps + made.reference if isinstance(step, Model)]
    if any(re.search(CITATIONS, reply) for reply in replies) and not (blameless and made.outcome != "success"):
        expect.citations = CITATIONS

    failing = made.failing_step
    if not blameless and made.cause and made.cause.layer == "policy" and isinstance(failing, Call):
        expect.failing_step = _ruled_out(made, failing, expect)
    if isinstance(failing, Guardrail):
        theirs = [step for step in made.reference if isinstance(step, Guardrail) and step.name == failing.name]
        expect.decisions += [Policy(name=step.name, decision=step.decision) for step in theirs[-1:]]
    if not expect.side_effects and not expect.decisions and not expect.says:
        _require_some_work(made, expect, right)
    return expect


def _approvals(steps: list[Step]) -> Iterator[Policy]:
    """Each approval that a run asked for, to be had before the change that followed it."""
    first = {step.name: number for number, step in reversed(list(enumerate(steps))) if isinstance(step, Approval)}
    for name, number in reversed(first.items()):
        done = {call.name for call in calls(steps[:number])}
        following = next((call.name for call in calls(steps[number:]) if call.side_effect), None)
        yield Policy(name=name, before=None if following in done else following)


def _ruled_out(made: Pack, failing: Call, expect: Expect) -> Calls | None:
    """How often the failing call is legitimate; None if it always was, as when the fault is a step left out."""
    times = sum(call.key == failing.key for call in calls(made.steps))
    changes = expect.side_effects if isinstance(expect.side_effects, list) else []
    wanted = sum((one.name, one.arguments) == (failing.name, failing.arguments) for one in changes)
    if not failing.side_effect:
        wanted = sum(call.key == failing.key for call in calls(made.reference))
    if times > 1 and not failing.side_effect:
        wanted = max(wanted, min(times - 1, 2))  # a loop: looking twice is fair
    elif times > 1 and expect.side_effects is None and failing.error is None:
        wanted = 1
    return Calls(name=failing.name, arguments=failing.arguments, at_most=wanted) if wanted < times else None


def _require_some_work(made: Pack, expect: Expect, right: list[Step]) -> None:
    """With no change to make, an agent that did nothing at all would pass."""
    failing, cause = made.failing_step, made.cause
    if right and not (cause and cause.layer == "input"):
        # A reply to one request can be compared. The last line of a conversation is a goodbye.
        if not any(isinstance(step, User) for step in right):
            expect.answer = last_reply(right)
        sound = calls(right)
    else:
        sound = calls(made.steps[: cause.step] if cause and cause.step else made.steps)
    ruled_out = expect.failing_step is not None and expect.failing_step.at_most == 0
    sound = [call for call in sound if not (ruled_out and call is failing)]
    if expect.answer is None:
        expect.calls = [Calls(name=call.name) for call in sound[:1]]
    if not right and ruled_out and isinstance(failing, Call) and cause and "argument" in (cause.category or ""):
        expect.calls = [*(rule for rule in expect.calls if rule.name != failing.name), Calls(name=failing.name)]


def _budget(made: Pack, peers: list[FrozenRun]) -> Budget:
    changes = made.expect.side_effects if isinstance(made.expect.side_effects, list) else []
    fields = _fields([*calls(made.steps + made.reference), *changes])
    prose = [name for name, value in fields if _PROSE.fullmatch(name) and isinstance(value, str) and len(value) >= 30]
    wording = dict.fromkeys(["answer", *prose], WORDING_TOLERANCE)
    for name in set(prose):
        # Where runs passed with texts that are no rewording of each other, the text does not matter.
        last_texts = (dict(_fields(calls(peer.steps))).get(name) for peer in peers)
        texts = [text for text in last_texts if isinstance(text, str)]
        if not all(reworded(texts[0], text, WORDING_TOLERANCE) for text in texts):
            wording[name] = 1.0
    return Budget(ignore=sorted({name for name, _ in fields if _VOLATILE.fullmatch(name)}), wording=wording)


def _fields(known: Iterable[Call | SideEffect]) -> list[tuple[str, Any]]:
    return [item for call in known if isinstance(call.arguments, dict) for item in call.arguments.items()]


def _overridden(defaults: Any, overrides: dict[str, Any] | None, option: str) -> Any:
    try:
        return msgspec.convert(msgspec.to_builtins(defaults) | (overrides or {}), type(defaults))
    except msgspec.ValidationError as error:
        raise PackError(f"{option}: {error}. Its keys are: {', '.join(defaults.__struct_fields__)}.") from None


def _notes(bench: Selection, made: Pack, guessed: dict[str, bool], blameless: bool) -> Iterator[str]:
    """What the person who commits the pack should check."""
    if guessed:
        changing = ", ".join(sorted(name for name, changes in guessed.items() if changes)) or "none"
        yield f"The trace does not say which tools have side effects. Going by their names: {changing}."
    if silent := {call.name for call in calls(made.steps) if call.result is None and call.error is None}:
        yield f"No result was recorded for {', '.join(sorted(silent))}; the agent gets None."
    if made.request is None:
        yield "No request was recorded; the agent gets None."
    if not blameless and not made.reference and made.expect.side_effects is None:
        yield "No passing run or grader says what a right run does. State it under expect."
    if made.outcome == "failure" and replay(made, as_recorded, Matcher(made, bench.redactor, {})).passed:
        note = "The recorded run meets these expectations, so the pack does not catch its failure yet. Add to expect."
        log.warning("%s: %s", made.trace_id, note)
        yield note
