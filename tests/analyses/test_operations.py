import numpy as np
import pytest

import misstep
from misstep.analyses.operations import operations, tool_health
from misstep.analyses.spending import cost, latency, step_latency
from tests.analyses.made_up import load, model, run, tool

PRICES = "[prices.own]\ninput = 1\noutput = 10"  # 1,000 tokens in and 100 out: $0.002


def gate(kind, decision, seconds=0.1):
    return {"name": kind, "kind": kind, "status": "ok", "seconds": seconds, "output": {"decision": decision}}


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    timeout = tool("pay", error="TimeoutError", seconds=0.9)
    runs = [
        run(seconds=1, tenant="a", steps=[model("own"), timeout, tool("pay"), tool("search", result="[]")]),
        run(True, seconds=2, tenant="a", steps=[model("own"), tool("pay", error="ValueError")]),
        run(seconds=3, tenant="a", steps=[gate("guardrail", "block"), tool("transfer_to_human")]),
        run(
            seconds=40, tenant="b", steps=[model("own"), model("unheard-of", 300, 0), gate("approval", "approved", 10)]
        ),
        run(True, seconds=50, tenant="b", steps=[gate("approval", "expired", 30)]),
        run(seconds=60, tenant="b", **{"agent.outcome": "max_turns_exceeded"}),
    ]
    return load(tmp_path_factory.mktemp("operations"), runs, PRICES)


def test_tool_health_counts_each_mishap(bench):
    health = tool_health(bench).set_index("tool")
    assert health.loc["pay", ["calls", "errors", "timeouts", "empty", "retries"]].tolist() == [3, 2, 1, 0, 1]
    assert health.loc["pay", ["error_rate", "p50_ms"]].tolist() == pytest.approx([2 / 3, 100], abs=0.01)
    assert health.loc["search", ["empty_rate", "empty_low"]].tolist() == pytest.approx([1, misstep.wilson(1, 1).low])
    assert tool_health(bench, by=None).calls.tolist() == [5]
    assert tool_health(bench.where(tenant="b"), by=["tool", "day"]).empty


def test_calls_that_fail_together_count_as_one(tmp_path):
    runs = [run(steps=[tool("pay", error="Oops" if place < 6 else None)] * 5) for place in range(40)]
    row = tool_health(load(tmp_path, runs)).iloc[0]
    assert (row.calls, row.errors) == (200, 30)
    assert (row.error_low, row.error_high) == pytest.approx((0.0706, 0.2907), abs=5e-5)


def test_what_befell_the_runs(bench):
    table = operations(bench, by="tenant").set_index("tenant")
    counts = ["runs", "limit_hits", "handoffs", "guardrail_blocks", "approvals", "approval_timeouts"]
    assert table[counts].to_numpy().tolist() == [[3, 0, 1, 1, 0, 0], [3, 1, 0, 0, 2, 1]]
    assert table.loc["a", ["steps_mean", "retries_per_run"]].tolist() == pytest.approx([7 / 3, 1 / 3])
    assert table.loc["b", ["approval_timeout_rate", "approval_wait_p50_ms"]].tolist() == pytest.approx([0.5, 20_000])
    assert np.isnan(table.approval_timeout_rate["a"])


def test_percentiles_are_numpys(bench):
    expected = np.percentile([1, 2, 3, 40, 50, 60], [50, 95, 99]) * 1000
    assert latency(bench).iloc[0].tolist() == pytest.approx([6, *expected])
    assert step_latency(bench).set_index("step").p99_ms["pay"] == pytest.approx(np.percentile([900, 100, 100], 99))


def test_cost_says_how_much_is_unpriced(bench):
    a, b = cost(bench, by="tenant").itertuples()
    assert (a.cost_usd, a.cost_per_run, a.cost_per_success) == pytest.approx((0.004, 0.002, 0.004))
    assert (a.tokens_per_run, a.unpriced_tokens) == (1100, 0)
    assert (b.cost_usd, b.unpriced_runs, b.unpriced_tokens) == pytest.approx((0.002, 1, 300))
    assert b.unpriced_share == pytest.approx(300 / 1400)
    assert np.isnan([b.cost_per_run, a.cache_read_tokens]).all()


def test_sampled_runs_stand_for_those_that_were_dropped(tmp_path):
    slow = [run(True, seconds=30, steps=[model("own"), tool("pay", error="Oops")]) for _ in range(4)]
    quick = [run(seconds=1, weight=32, steps=[model("own"), tool("pay")]) for _ in range(3)]
    bench = load(tmp_path, slow + quick, PRICES)
    assert latency(bench).iloc[0].tolist() == [7, 1000, 1000, 30_000]
    assert tool_health(bench).error_rate[0] == pytest.approx(0.04)
    assert cost(bench).loc[0, ["cost_usd", "cost_per_success"]].tolist() == pytest.approx([0.2, 0.2 / 96])


@pytest.mark.parametrize("analysis", [tool_health, operations, latency, step_latency, cost])
def test_every_metric_copes_with_no_runs_and_no_clock(native, analysis):
    assert analysis(native.where("false"), by="hour").empty
    assert analysis(native, by=["hour", "layer"]).hour.isna().any()


def test_the_airline_calls_are_all_counted(airline):
    assert tool_health(airline)[["calls", "errors"]].sum().tolist() == [1164, 73]


def test_an_approval_may_be_a_pair_of_events(write_jsonl):
    ids = {"traceId": "t", "spanId": "s"}
    root = {**ids, "name": "agent", "startedAt": "2026-12-28T09:00:00Z", "endedAt": "2026-12-28T09:01:00Z"}
    events = [
        {**ids, "eventId": name, "type": name, "occurredAt": f"2026-12-28T09:00:{second}Z"}
        for name, second in (("approval_requested", 10), ("approval_granted", 52))
    ]
    row = operations(misstep.load(write_jsonl([root, *events]))).iloc[0]
    assert (row.approvals, row.approval_timeouts, row.approval_wait_p50_ms) == (1, 0, 42_000)


def test_a_run_with_no_counts_is_not_one_with_no_price(tmp_path):
    steps = [model("home-made")], [model("home-made", None, None)], []
    table = load(tmp_path, [run(steps=some) for some in steps]).cost()
    assert table.loc[0, ["runs", "runs_without_tokens", "unpriced_runs"]].tolist() == [3, 1, 1]
