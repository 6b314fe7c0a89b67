"""What the summary, the report and the cards say of public runs. The counts are those of each set's outcomes.csv."""

import pytest

import misstep
from misstep import charts
from misstep.analyses.overview import facets
from misstep.charts.cards import running
from tests.report.test_report import read

SIDES = {"baseline": "source_file like '%gpt-4o%'", "candidate": "source_file like '%bad_grader%'"}


@pytest.fixture(scope="module")
def badly_graded(shared):
    runs = shared / "runs"
    return misstep.load([runs / "tau_retail/runs/gpt-4o.json.gz", runs / "tau_retail_bad_grader/runs"])


@pytest.fixture(scope="module")
def mixed(shared):
    """Four agents in four files with no clock, and 20 runs of another suite with a clock and costs."""
    return misstep.load([shared / "runs/tau_retail/runs", shared / "runs/tau2_airline/runs"])


def test_a_broken_grader_is_named_beside_the_verdict_and_fixed_first(badly_graded, tmp_path):
    alone = badly_graded.where(SIDES["candidate"])
    rate = alone.failure_rate().iloc[0]
    assert (rate.failures, rate.n) == (2, 54)
    overturned = "42.6%"  # those two, and the 21 passes whose writes are not the expected ones
    assert overturned in alone.summary().headline
    assert overturned in str(alone.check())
    assert badly_graded.explain(**SIDES).headline.startswith("Better as graded")
    text = read(badly_graded.report(tmp_path / "report.md", **SIDES)).text
    assert "l0-4.1 is better than gpt-4o as graded" in text
    assert f"from 30.6% to {overturned}" in text
    assert "What to fix first 1. The grader" in text
    assert "1. The grader" in read(alone.report(tmp_path / "report.md")).text


def test_a_few_disputes_raise_no_doubt(demo):
    assert not demo.summary().doubt
    assert not demo.explain("version = 'v7'", "version = 'v8'").doubt


def test_files_that_hold_agents_are_parted_everywhere(mixed):
    files = mixed.summary().files.set_index("name")
    assert files.loc[["gpt-4o", "gpt-4.1-mini"], ["failures", "n"]].to_numpy().tolist() == [[15, 49], [20, 54]]
    assert all("tau_retail" in side for side in mixed.latest_change())
    assert "source_file" in facets(mixed)
    assert "source_file" in mixed.explain().conditions


def test_charts_name_agents_without_paths_or_nulls(mixed):
    for chart in (charts.pass_k(mixed.pass_k()), charts.forest(mixed.tasks())):
        svg = charts.show(chart).svg
        assert "subtasks" in svg
        assert "(none)" not in svg
        assert "tau_retail" not in svg


def test_times_and_costs_say_how_many_runs_they_cover(mixed):
    for card in (running.latency(mixed), running.cost(mixed)):
        assert "from 20 of 226 runs" in card.parts[0].text


@pytest.mark.parametrize("folder", ["langfuse", "inspect"])
def test_unrelated_runs_are_not_compared(shared, folder):
    assert misstep.load(shared / "traces" / folder).latest_change() == (None, None)
