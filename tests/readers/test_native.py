from datetime import UTC, datetime

import pytest

import misstep
from tests.builders import run, span


def test_each_shape_is_counted(native):
    counts = native.rows("select trace_id, span_count, model_calls, tool_calls, tool_errors from traces")
    by_id = {trace_id: rest for trace_id, *rest in counts}
    assert len(by_id) == 16
    assert by_id["recovered"] == [8, 4, 3, 1]
    assert by_id["decided-twice"] == [6, 3, 2, 0]
    assert by_id["tr_3"] == [4, 0, 1, 0]
    assert by_id["run-2"] == [3, 1, 1, 1]


def test_tokens_add_up_by_a_plain_sum(native):
    totals = "select sum(input_tokens), sum(cache_read_tokens), sum(cache_write_tokens), sum(output_tokens)"
    for table in ("spans", "traces"):
        assert native.rows(f"{totals} from {table} where trace_id = 'clean'") == [(3600, 1600, 800, 150)]
        assert native.rows(f"{totals} from {table} where trace_id = 'run-1'") == [(210, None, None, 35)]


def test_no_clock_means_file_order_and_no_start(native):
    spans = native.rows("select span_id, started_at from spans where trace_id = 'tr_1' order by position")
    assert spans == [("sp_task", None), ("sp_plan", None), ("sp_tool", None), ("sp_eval", None)]
    facts = "select task_id, tenant, version, tool_version, duration_ms, round(cost_usd, 6) from traces"
    assert native.rows(f"{facts} where trace_id = 'tr_3'") == [
        ("buy-kettle", "north", "shop_v8", "stock_v4", 2100, 0.005)
    ]


def test_events_and_the_log_line(native):
    events = native.rows(
        "select type, occurred_at from events where trace_id = 'sent-once' and span_id = 's2' order by 1"
    )
    assert events == [("external_accepted", datetime(2026, 12, 28, 1, 0, 2, tzinfo=UTC)), ("tool_call_finished", None)]


@pytest.mark.parametrize(
    "start",
    [
        1798416000.25,
        1798416000250,
        1798416000250000,
        "1798416000250000000",
        "2026-12-28T00:00:00.250Z",
        "2026-12-28T08:00:00.250+08:00",
        "2026-12-28 00:00:00.250000",
        "2026/12/28 00:00:00.25",
        "2026-12-27 19:00:00.250000 -0500",
        "28 Dec 2026 00:00:00.250000",
    ],
)
def test_one_instant_in_any_spelling(write_jsonl, start):
    bench = misstep.load(write_jsonl([span("t", "root") | {"start": start}]))
    assert bench.rows("select started_at, duration_ms from spans") == [
        (datetime(2026, 12, 28, 0, 0, 0, 250000, UTC), 750)
    ]


def test_an_ambiguous_date_is_not_guessed(write_jsonl):
    bench = misstep.load(write_jsonl([span("t", "root") | {"start": "01/02/2027 10:00"}]))
    assert bench.rows("select started_at, attributes ->> '/misstep.unread_time' from spans") == [
        (None, "01/02/2027 10:00")
    ]
    assert "1 span kept without a time" in str(bench.loaded)


def test_field_names_in_any_case(write_jsonl):
    shouted = [{key.upper(): value for key, value in record.items()} for record in run("t")]
    assert misstep.load(write_jsonl(shouted)).rows("select model_calls, tool_calls, duration_ms from traces") == [
        (1, 1, 4000)
    ]


def test_events_listed_on_a_span(write_jsonl):
    record = span("t", "root") | {"events": [{"name": "paused", "time": 1798416000.5, "attrs": {"why": "approval"}}]}
    events = misstep.load(write_jsonl([record])).rows(
        "select span_id, type, epoch(occurred_at), attributes from events"
    )
    assert events == [("root", "paused", 1798416000.5, '{"why":"approval"}')]
