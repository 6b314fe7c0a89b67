"""Each chart is drawn by the real Vega, and read back from its SVG."""

from xml.etree import ElementTree

import pandas as pd
import pytest

from misstep import charts
from misstep.charts.theme import LAYER_COLOURS
from misstep.errors import QueryError
from tests import small_weeks


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return small_weeks.two_days(tmp_path_factory.mktemp("days"))


def drawn(chart):
    return ElementTree.fromstring(charts.show(chart).svg)


def words(chart):
    return [node.text for node in drawn(chart).findall(".//{*}text")]


def test_a_trend_names_its_days_and_releases(bench):
    assert {"Dec 28", "Dec 29", "v2"} <= set(words(charts.rate_over_time(bench.failure_rate("day"), bench.releases())))
    assert "v1" not in words(charts.over_time(bench.latency("hour"), {"p50_ms": "P50"}, bench.releases()))
    with pytest.raises(QueryError, match='by="day"'):
        charts.rate_over_time(bench.failure_rate())


def test_a_layer_keeps_its_colour_whichever_others_occur(bench):
    for chart in (
        charts.breakdown(bench.failure_breakdown(["layer", "category"])),
        charts.layers_over_time(bench.failure_breakdown(["day", "layer"])),
    ):
        fills = {node.get("fill") for node in drawn(chart).iter()}
        assert fills & set(LAYER_COLOURS.values()) == {LAYER_COLOURS["tool"]}


def test_a_forest_shows_each_row_with_its_denominator(bench):
    assert {"v1", "10.0% of 20", "v2", "60.0% of 20"} <= set(words(charts.forest(bench.failure_rate("version"))))
    assert "Failure rate (3 of 40 rows)" in words(charts.forest(bench.tasks(), top=3))


def test_names_stay_text_and_equal_names_stay_apart():
    names = ['"</svg>\\ 客户', "twin", "twin", None]
    rates = pd.DataFrame({"task.type": names, "n": 10, "failures": 1, "rate": 0.1, "low": 0.0, "high": 0.4})
    shown = words(charts.forest(rates))
    assert [word for word in shown if word in (*names, "(none)")] == [*names[:3], "(none)"]


@pytest.mark.parametrize(
    ("name", "start"),
    [("a\x1b[1m\ufffe", "a\ufffd[1m\ufffd"), ("ok 😀", "ok 😀"), ("long" + "😀" * 150, "long")],
    ids=["control", "emoji", "cut emoji"],
)
def test_any_character_can_be_drawn(name, start):
    rates = pd.DataFrame({"tenant": [name], "n": 10, "failures": 1, "rate": 0.1, "low": 0.0, "high": 0.4})
    moves = pd.DataFrame({"last_good": [name], "first_bad": "pay", "failures": 1, "traffic": 2, "rate": 0.5})
    for chart in (charts.forest(rates), charts.transitions(moves)):
        assert any(word.startswith(start) for word in words(chart) if word)


def test_transitions_count_failures(bench):
    assert {"start", small_weeks.TOOL, "14"} <= set(words(charts.transitions(bench.transitions())))


def test_pass_k_shows_the_published_airline_figures(airline):
    assert {"0.420", "0.273", "0.220", "0.200"} <= set(words(charts.pass_k(airline.pass_k())))


def test_a_chart_with_no_data_says_why(tmp_path):
    bench = small_weeks.bare(tmp_path)
    assert words(charts.rate_over_time(bench.failure_rate("day"))) == ["These runs have no clock."]
    assert words(charts.breakdown(bench.failure_breakdown())) == ["No failed runs."]
