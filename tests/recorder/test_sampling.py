import itertools
from collections import Counter

import pytest

import misstep
from misstep.errors import SettingsError
from misstep.recorder import Recorder, sampling
from misstep.recorder import recorder as recorder_module


@pytest.fixture(autouse=True)
def counted_ids(monkeypatch):
    ids = itertools.count(1)
    monkeypatch.setattr(recorder_module._UnseededIds, "generate_trace_id", lambda _: next(ids))


def test_every_failure_is_kept_and_weights_restore_the_rate(folder):
    recorder = Recorder(folder, sample=0.2)
    for number in range(1000):
        way = {0: "late verdict", 1: "limit", 2: "tool", 3: "cut off"}.get(number % 40, "fine")
        with recorder.run(task_id=way) as run:
            with recorder.tool("lookup", {"n": number}) as call:
                call.output("Error: unavailable" if way == "tool" else "found")
            if way == "cut off":
                with recorder.model("m") as call:
                    call.response({"content": "…", "stop_reason": "max_tokens"})
            if way == "limit":
                run.stop("max_turns")
        if way in ("late verdict", "fine"):
            run.evaluation("goal", passed=way == "fine")

    bench = misstep.load(folder)
    runs = Counter(bench.rows("select task_id, outcome, weight, tool_calls from traces"))
    assert 140 < runs.pop(("fine", "success", 5, 1)) < 220  # 180, give or take 12
    assert runs == {(way, "failure", 1, 1): 25 for way in ("late verdict", "limit", "tool", "cut off")}
    rate = bench.failure_rate().iloc[0]
    assert rate.low < 0.1 < rate.high


def test_a_run_that_never_ends_is_written_on_closing(folder, written):
    with Recorder(folder, sample=0.01) as recorder:
        stream = recorder.run(lambda: (yield recorder.tool(abs)(1)))()
        next(stream)
        assert written() == []
    assert [span["name"] for span in written()] == ["execute_tool abs"]


def test_a_run_too_large_to_hold_is_kept_whole(folder, written, monkeypatch):
    monkeypatch.setattr(sampling, "_MAX_HELD_SPANS", 5)
    recorder = Recorder(folder, sample=0.001)
    for size in (2, 2, 2, 20):
        with recorder.run():
            for _ in range(size):
                recorder.tool(abs)(1)
    assert len(written()) == 21
    assert written()[-1]["attrs"]["sampling.weight"] == 1


def test_a_verdict_long_after_a_run_shares_its_fate(folder, written, monkeypatch):
    monkeypatch.setattr(sampling, "_MAX_ENDED_RUNS", 0)
    recorder, runs = Recorder(folder, sample=0.5), []
    for _ in range(20):
        with recorder.run() as run:
            runs.append(run)
    kept = [span["trace_id"] for span in written()]
    for run in runs:
        run.evaluation("goal", passed=False)
    recorder.close()
    assert 0 < len(kept) < 20
    assert [span["trace_id"] for span in written()] == kept * 2


@pytest.mark.parametrize("share", [0, 10, float("nan")])
def test_a_share_must_be_one(folder, share):
    with pytest.raises(SettingsError, match="sample"):
        Recorder(folder, sample=share)
