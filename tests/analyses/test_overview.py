from datetime import UTC, datetime, timedelta

import pytest

from misstep.analyses.overview import Extent, facets
from tests import small_weeks
from tests.analyses.made_up import load, run


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return small_weeks.two_days(tmp_path_factory.mktemp("days"))


def test_the_first_version_is_no_release(bench):
    assert bench.releases().to_numpy().tolist() == [["v2", datetime(2026, 12, 29, tzinfo=UTC), "v1"]]


def test_the_latest_change(bench):
    assert bench.latest_change() == ("version = 'v1'", "version = 'v2'")
    assert bench.where(version="v1").latest_change() == (None, None)


def test_a_release_with_no_known_outcome_is_not_compared(demo):
    ungraded = demo.where("version = 'v7' or outcome = 'unknown'")
    assert "version" not in ungraded.latest_change()[0]
    assert demo.where(outcome="unknown").latest_change() == (None, None)


def test_facets_are_conditions_and_each_comes_once(demo):
    assert set(facets(demo)) == {"version", "tenant", "model", "task.type", "channel"}


@pytest.mark.parametrize(
    ("runs", "hours", "grain"), [(9, 0.5, None), (500, 20, "hour"), (5000, 168, "day"), (100_000, 168, "hour")]
)
def test_the_grain_of_a_trend(runs, hours, grain):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    assert Extent(runs, start, start + timedelta(hours=hours)).grain == grain


@pytest.mark.parametrize(
    ("difference", "compared"),
    [("none", True), ("suite", False), ("application", False), ("renamed", True), ("grading", False), ("crash", True)],
)
def test_only_like_runs_are_compared_unasked(tmp_path, difference, compared):
    old = [run(trace_id=f"old{n}", task=f"a{n}", version="v1") for n in range(12)]
    tasks = "a" if difference == "renamed" else "b"
    new = [run(difference == "crash", task=f"{tasks}{n}", version="v2", at=1) for n in range(12)]
    for (root,) in new if difference in ("application", "renamed") else ():
        root["name"] = "another"
    bench = load(tmp_path, old + new)
    if joined := {"suite": {"suite": "x"}, "grading": {"passed": True}, "crash": {"passed": True}}.get(difference):
        bench.join(bench.where(version="v1").traces[["trace_id"]].assign(**joined))
    assert bench.latest_change() == (("version = 'v1'", "version = 'v2'") if compared else (None, None))
