import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from misstep import replay
from misstep.replay.pack import Call, Pack

ORDER = {"name": "get_order", "arguments": {"id": "A1"}, "result": {"total": 129.9}}
REFUND = {"name": "refund", "arguments": {"id": "A1", "amount": 129.9}, "side_effect": True, "result": "done"}


def calling(*calls):
    """An agent that makes these calls and answers with their results."""
    return lambda request, session: [session.call(call["name"], call.get("arguments")) for call in calls]


def test_tools_answer_from_the_recording_and_side_effects_are_only_noted(make_pack):
    result = replay.run(make_pack([ORDER, REFUND]), calling(ORDER, REFUND))
    assert result.passed
    assert result.answer == [{"total": 129.9}, "done"]
    assert [call.name for call in result.side_effects] == ["refund"]


def test_a_call_that_the_recording_lacks_is_the_divergence(make_pack):
    result = replay.run(make_pack([ORDER]), calling(ORDER, {"name": "get_order", "arguments": {"id": "A2"}}))
    assert not result
    assert result.first_failure[:2] == (2, "divergence")
    assert 'get_order.id was "A2", expected "A1"' in str(result)


@pytest.mark.parametrize("caught", [Exception, BaseException])
def test_an_agent_cannot_swallow_the_divergence(make_pack, caught):
    def agent(request, session):
        with suppress(caught):
            session.call("drop_table")
        return session.call("refund", REFUND["arguments"])

    result = replay.run(make_pack([REFUND]), agent)
    assert [difference.kind for difference in result.differences] == ["divergence"]
    assert result.side_effects == []


def test_the_budget_allows_unrecorded_reads_but_never_side_effects(make_pack):
    pack = make_pack([ORDER, REFUND], budget={"unrecorded_reads": 1})

    def trying(*calls):
        def agent(request, session):
            for name in calls:
                with suppress(replay.ToolError):
                    session.call(name, {"id": "A2"})

        return replay.run(pack, agent)

    assert trying("get_order").passed
    assert not trying("get_order", "get_order").passed
    assert not trying("refund").passed
    assert not trying("never_seen").passed


def test_repeats_get_their_results_in_turn_and_an_endless_agent_is_stopped(make_pack):
    seen = []

    def agent(request, session):
        while True:
            seen.append(session.call("status"))

    steps = [{"name": "status", "result": word} for word in ("pending", "ready")]
    result = replay.run(make_pack(steps, budget={"extra_calls": 2}), agent)
    assert seen == ["pending", "ready", "ready", "ready"]
    assert result.first_failure[:2] == (5, "extra calls")


def test_a_read_sees_only_the_changes_that_the_agent_has_made(make_pack):
    pack = make_pack([ORDER, REFUND, {**ORDER, "result": {"total": 0}}])
    result = replay.run(pack, calling(ORDER, ORDER, REFUND, ORDER))
    assert result.answer == [{"total": 129.9}, {"total": 129.9}, "done", {"total": 0}]


def test_changing_a_result_does_not_change_the_pack(make_pack):
    pack = make_pack([ORDER])
    replay.run(pack, lambda request, session: session.call("get_order", {"id": "A1"}).clear())
    assert pack.steps[0].result == {"total": 129.9}


@pytest.mark.parametrize(
    ("raised", "caught"),
    [("TimeoutError", TimeoutError), ("KeyError", KeyError), ("Exception", Exception), ("HTTP 503", replay.ToolError),
     ("SystemExit", replay.ToolError), ("UnicodeDecodeError", replay.ToolError), ("print", replay.ToolError)],
)  # fmt: skip
def test_a_recorded_error_is_raised_as_its_own_type(make_pack, raised, caught):
    result = replay.run(make_pack([{"name": "read", "error": "no reply", "raised": raised}]), calling({"name": "read"}))
    assert isinstance(result.error, caught)
    assert result.error.type == raised
    assert result.first_failure.kind == "agent error"


@pytest.mark.parametrize(
    ("recorded", "live", "same"),
    [(5, 5.0, True), (0.3, 0.1 + 0.2, True), (129.9, Decimal("129.90"), True), ([1, 2], (1, 2), True),
     (5, "5", False), (1, True, False), (2**60, 2**60 + 1, False), ([1, 2], [2, 1], False), (129.9, 129.91, False)],
)  # fmt: skip
def test_arguments_are_compared_by_value(make_pack, recorded, live, same):
    pack = make_pack([{"name": "f", "arguments": {"x": recorded}}])
    assert replay.run(pack, calling({"name": "f", "arguments": {"x": live, "unset": None}})).passed is same


def test_a_frozen_function_keeps_its_signature_and_is_never_called(make_pack):
    def refund(id, amount, *, currency="USD", dry_run=False):
        """Give money back."""
        raise AssertionError("the real tool was called")

    def agent(request, session):
        twin = session.freeze(refund)
        assert (inspect.signature(twin), twin.__doc__) == (inspect.signature(refund), "Give money back.")
        return inspect.unwrap(twin)("A1", 129.9)

    recorded = {**REFUND, "arguments": {**REFUND["arguments"], "currency": "USD"}}
    assert replay.run(make_pack([REFUND]), agent).answer == "done"
    assert replay.run(make_pack([recorded]), agent).answer == "done"


def test_an_async_agent_runs_inside_a_running_loop(make_pack):
    async def get_order(id): ...

    async def agent(request, session):
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(session.freeze(get_order)(id)) for id in request]
        return [task.result() for task in tasks]

    async def notebook(request):
        return replay.run(make_pack([ORDER], request=request), agent)

    assert asyncio.run(notebook(["A1"])).answer == [{"total": 129.9}]
    assert asyncio.run(notebook(["A1", "A2"])).first_failure.kind == "divergence"


def test_parallel_calls_each_get_their_own_result(make_pack):
    def agent(request, session):
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(lambda n: session.call("square", {"n": n}), reversed(range(30))))

    pack = make_pack([{"name": "square", "arguments": {"n": n}, "result": n * n} for n in range(30)])
    assert replay.run(pack, agent).answer == [n * n for n in reversed(range(30))]


def test_the_user_answers_in_turn_and_then_leaves(make_pack):
    pack = make_pack([{"kind": "user", "text": "A1"}])
    assert replay.run(pack, lambda _, session: [session.ask("Which?"), session.ask("More?")]).answer == ["A1", None]

    def chatterbox(request, session):
        while True:
            session.ask("Hello?")

    assert replay.run(pack, chatterbox).first_failure.kind == "extra calls"


def test_an_agent_that_never_ran_does_not_pass(make_pack):
    def streaming(request, session):
        yield "never started"

    assert "generator" in str(replay.run(make_pack(), streaming).first_failure)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(["read", "look", "write", "send"]), st.integers(0, 1), st.booleans())))
def test_the_recorded_calls_always_get_the_recorded_results(script):
    steps = [
        Call(
            name=name, arguments={"x": x}, side_effect=name in ("write", "send"), result=n, error="no" if bad else None
        )
        for n, (name, x, bad) in enumerate(script)
    ]
    result = replay.run(Pack(misstep_pack=1, trace_id="t", steps=steps, reference=steps[::-1]), replay.as_recorded)
    assert [step.result for step in result.steps] == list(range(len(script)))
