import random

import pytest

import misstep
from misstep.analyses.checks import check
from misstep.settings import Settings
from misstep.store import OpenStore, Selection
from tests.analyses.made_up import load, model, run, tool

TROUBLES = {
    "failures": "success_drop",
    "tokens": "cost_jump",
    "slow": "latency_jump",
    "limits": "limit_hits",
    "flaky tool": "tool_errors",
    "outage": "tool_streak",
    "approvals": "approval_timeouts",
}


def day(rng, trouble, start):
    for place in range(200):
        hit = rng.random() < 0.4
        broken = (trouble == "flaky tool" and place % 2) or (trouble == "outage" and place >= 185)
        answer = "expired" if trouble == "approvals" and hit else "approved"
        steps = [
            model("unheard-of", rng.randrange(500, 1500) * (2 if trouble == "tokens" else 1)),
            tool("pay", error="ConnectionError" if broken else None),
            {"name": "ask", "kind": "approval", "status": "ok", "seconds": 0.1, "output": {"decision": answer}},
        ]
        failed = rng.random() < (0.4 if trouble == "failures" else 0.1)
        ending = {"agent.outcome": "max_turns_exceeded"} if trouble == "limits" and hit else {}
        seconds = rng.uniform(1, 3) * (2 if trouble == "slow" else 1)
        yield run(failed, at=start + place / 10, seconds=seconds, steps=steps, version=trouble, **ending)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    rng = random.Random(0)
    later = [one for trouble in ("none", *TROUBLES) for one in day(rng, trouble, 48)]
    wrong_clock = run(at=10_000, version="none")
    return load(tmp_path_factory.mktemp("checks"), [*day(rng, "before", 0), *later, wrong_clock])


def with_limits(bench, **limits):
    return Selection(OpenStore(bench.store, Settings({"checks": limits}))).where(bench.filter)


def failing(result):
    return set(result.table.check[result.table.status == "fail"])


def test_an_ordinary_day_passes(bench):
    result = check(bench.where(version=["before", "none"]))
    assert result.passed
    assert result
    assert result.table.query("check == 'success_drop' and subject.isna()").n.tolist() == [201]
    assert "skipped" not in set(result.table.status)


@pytest.mark.parametrize(("trouble", "name"), TROUBLES.items())
def test_each_trouble_fails_its_check_and_says_why(bench, trouble, name):
    result = check(bench.where(version=["before", trouble]))
    assert not result.passed
    assert failing(result) - {"success_drop", "failure_rate"} <= {name} <= failing(result)
    assert all(reason in str(result) for reason in result.table.reason[result.table.status == "fail"])


def test_a_release_is_checked_even_when_it_has_become_the_baseline(demo):
    table = check(demo).table
    assert table[table.status == "fail"][["check", "subject"]].to_numpy().tolist() == [["success_drop", "v8"]]


def test_unsupported_claims_are_counted(tmp_path):
    said = [{"role": "assistant", "content": "Done! Your refund has been processed successfully."}]
    steps = [tool("refund", error="ConnectionError"), model("m", **{"gen_ai.output.messages": said})]
    result = check(load(tmp_path, [run(steps=steps if place < 8 else []) for place in range(40)]))
    assert failing(result) == {"unsupported_claims"}
    assert "8 of 40 runs claimed" in str(result)


def test_a_few_bad_runs_are_not_enough(bench):
    few = "version = 'failures' and started_at < '2026-12-30 00:30'"
    result = check(bench, "version = 'before'", few)
    assert result.passed
    assert str(result).startswith("Too few runs")


def test_limits_can_be_moved_added_and_skipped(bench):
    two_days = bench.where(version=["before", "failures"])
    assert failing(check(with_limits(two_days, success_drop=0.5, failure_rate=0.2))) == {"failure_rate"}
    assert check(with_limits(two_days, skip=["success_drop"])).passed


@pytest.mark.parametrize("limits", [{"sucess_drop": 0.1}, {"success_drop": 5}, {"skip": ["sucess_drop"]}])
def test_a_mistake_in_the_limits_is_an_error_and_not_a_pass(bench, limits):
    with pytest.raises(misstep.MisstepError, match=r"\[checks\].*ess_drop"):
        check(with_limits(bench, **limits))


def test_no_runs_is_an_error_and_not_a_pass(bench):
    with pytest.raises(misstep.MisstepError, match="no runs"):
        check(bench.where("false"))


@pytest.mark.parametrize(("unclocked", "passed", "said"), [(40, False, "40 of 40 runs"), (3, True, "not check 3 runs")])
def test_runs_with_no_clock_are_checked_or_named(tmp_path, unclocked, passed, said):
    result = check(load(tmp_path, [*(run() for _ in range(100)), *(run(True, at=None) for _ in range(unclocked))]))
    assert result.passed == passed
    assert said in " ".join(str(result).split())
