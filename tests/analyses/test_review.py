import csv
import getpass
import shutil

import pandas as pd
import pytest

import misstep
from misstep.analyses.review import agreement, categorise, corrected_shares, export_labels, group_notes, review_queue
from misstep.errors import QueryError

# From data/README.md.
TOOL = ["gave-up", "backend-down", "retried-new-key", "key-ignored", "tr_3", "run-2"]
POLICY = ["misread", "stuck", "decided-twice"]


@pytest.fixture
def bench(native, tmp_path):
    return misstep.open(shutil.copytree(native.store.path, tmp_path / "store"))


def test_the_sample_is_of_failed_runs_and_stays_the_same(bench):
    queue = review_queue(bench)["trace_id"].tolist()
    assert sorted(queue) == sorted(TOOL + POLICY)
    assert review_queue(bench, size=4)["trace_id"].tolist() == queue[:4]
    assert review_queue(bench, seed=1)["trace_id"].tolist() != queue

    bench.label(queue[0], outcome="success", sampled=True)
    bench.label(queue[1], layer="tool")
    again = review_queue(bench)
    assert again["trace_id"].tolist() == queue
    assert again["done"].tolist() == [True] + [False] * 8


def test_only_a_draw_from_the_whole_store_counts_as_random(bench):
    assert review_queue(bench, "all")["sampled"].tolist() == [True] * 16
    assert not review_queue(bench.where("tool_errors > 0"))["sampled"].any()
    filtered = review_queue(bench, "layer = 'policy'")
    assert sorted(filtered["trace_id"]) == sorted(POLICY) and not filtered["sampled"].any()
    with pytest.raises(QueryError):
        review_queue(bench, "sampel")


def test_agreement(bench):
    assert agreement(bench).empty
    for trace_id, layer in {"gave-up": "tool", "tr_3": "tool", "run-2": "policy", "stuck": "policy"}.items():
        bench.label(trace_id, layer=layer, sampled=True)
    bench.label("misread", layer="input", span_id="misread.4")
    bench.label("clean", outcome="failure")
    table = agreement(bench).set_index(["labels", "aspect"])

    assert table[["agreed", "n"]].apply(tuple, axis=1).to_dict() == {
        ("sampled", "outcome"): (4, 4),
        ("sampled", "layer"): (3, 4),
        ("all", "outcome"): (5, 6),
        ("all", "layer"): (3, 5),
        ("all", "step"): (1, 1),
    }
    # Chance agreement is 3/4 * 1/2 + 1/4 * 1/2; Wilson's interval for 3 of 4 is from published tables.
    layer = table.loc["sampled", "layer"]
    assert layer[["kappa", "low", "high"]].tolist() == pytest.approx([0.5, 0.3006, 0.9544], abs=1e-4)


def test_shares_are_corrected_by_sampled_labels_only(bench):
    bench.label("misread", layer="eval")
    untouched = corrected_shares(bench, "layer").set_index("layer")
    assert untouched["rule_share"].to_dict() == pytest.approx({"tool": 6 / 9, "policy": 3 / 9})
    assert untouched["share"].isna().all()

    bench.label("gave-up", layer="tool", sampled=True)
    bench.label("tr_3", layer="environment", sampled=True)
    bench.label("run-2", outcome="success", sampled=True)
    table = corrected_shares(bench, "layer").set_index("layer")
    assert table["share"].to_dict() == pytest.approx({"policy": 3 / 7, "tool": 2 / 7, "environment": 2 / 7})
    assert ((table["low"] < table["share"]) & (table["share"] < table["high"])).all()
    assert set(table["n"]) == {3}


def test_shares_with_no_failures(bench):
    assert corrected_shares(bench.where("outcome = 'success'")).empty


NOTES = {
    "gave-up": "never retried the timeout",
    "backend-down": "a timeout, and it was not retried",
    "run-2": "timeouts are never retried",
    "misread": "退款金额错误",
    "tr_3": "退款金额多了十倍",
    "stuck": "kept searching",
}


def test_notes_that_share_words_become_a_category(bench):
    assert group_notes(bench).empty
    for trace_id, note in NOTES.items():
        bench.label(trace_id, layer="tool", note=note, author="model", sampled=True)
    groups = group_notes(bench)
    assert groups.groupby("name", sort=False)["trace_id"].agg(list).to_dict() == {
        "never retried timeout": ["backend-down", "gave-up", "run-2"],
        "退款金额": ["misread", "tr_3"],
        "kept searching": ["stuck"],
    }

    categorise(bench, groups.query("group == 1")["trace_id"], "no retry", layer="policy")
    kept = "select layer, note, author, sampled from labels where trace_id = 'gave-up'"
    assert bench.rows(kept) == [("policy", NOTES["gave-up"], "model", True)]
    assert bench.rows("select count(*) from failures where category = 'no retry'") == [(3,)]
    assert "no retry" in set(corrected_shares(bench)["category"])


def test_categorising_is_all_or_nothing(bench):
    bench.label("stuck", note="a loop")
    with pytest.raises(QueryError, match="'clean' has no label"):
        categorise(bench, ["stuck", "clean"], "mine")
    assert bench.rows("select category from labels") == [(None,)]


def test_export(bench, tmp_path):
    bench.label("misread", layer="input", category="@team", note='=SUM(A1) "金额"\nsecond line')
    with export_labels(bench, tmp_path / "labels.CSV").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["note"], row["category"]) == ('\'=SUM(A1) "金额"\nsecond line', "'@team")
    assert (row["layer"], row["rule_layer"]) == ("input", "policy")

    assert pd.read_json(export_labels(bench, tmp_path / "labels.jsonl"), lines=True)["category"][0] == "@team"
    assert pd.read_parquet(export_labels(bench, tmp_path / "labels.parquet"))["category"][0] == "@team"
    for name, message in (("labels.xlsx", r"\.csv"), ("absent/labels.csv", "Cannot write")):
        with pytest.raises(QueryError, match=message):
            export_labels(bench, tmp_path / name)


def test_the_rows_of_a_queue_can_be_saved_as_labels_although_passing_runs_have_no_cause(bench):
    for run in review_queue(bench, "all").itertuples():
        bench.label(run.trace_id, outcome=run.outcome, layer=run.layer, category=run.category)
    assert bench.rows("select count(*), count(layer), count(category) from labels") == [(16, 9, 9)]


def test_a_user_with_no_login_name_can_label(bench, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: {}["uid not found"])
    bench.label("misread", note="seen")
    assert bench.rows("select author from labels") == [("unknown",)]


def stated(bench):
    return bench.rows("select outcome, span_id, layer, category, note from labels")[0]


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ({"note": "second"}, ("failure", "misread.4", "policy", "loop", "second")),
        ({"note": ""}, ("failure", "misread.4", "policy", "loop", None)),
        ({"category": ""}, ("failure", "misread.4", "policy", None, "first")),
        ({"layer": "Policy"}, ("failure", "misread.4", "policy", "loop", "first")),
        ({"layer": "tool"}, ("failure", "misread.4", "tool", None, "first")),
        ({"category": "Rate limit"}, ("failure", "misread.4", "tool", "rate_limit", "first")),
        ({"category": "my own"}, ("failure", "misread.4", "policy", "my own", "first")),
        ({"outcome": "FAILURE"}, ("failure", "misread.4", "policy", "loop", "first")),
        ({"outcome": "success"}, ("success", None, None, None, "first")),
    ],
)
def test_a_later_label_keeps_what_it_does_not_give(bench, later, expected):
    bench.label("misread", span_id="misread.4", category="loop", note="first", sampled=True)
    bench.label("misread", **later)
    assert stated(bench) == expected and bench.labels.sampled.item()
    bench.undo_label()
    assert stated(bench) == ("failure", "misread.4", "policy", "loop", "first")


def test_neither_a_note_nor_grouping_it_changes_an_outcome(bench):
    bench.label("misread", outcome="success")
    for trace_id in ("misread", "clean"):
        bench.label(trace_id, note="the grader is strict")
    categorise(bench, ["misread", "clean"], "strict grader")
    assert bench.where(trace_id=["misread", "clean"]).traces.outcome.tolist() == ["success"] * 2


def test_a_category_is_taken_as_it_is_shown(bench):
    bench.label("clean", category="Loop with no progress")
    assert sorted(bench.where(category="LOOP WITH NO PROGRESS", layer="Policy").traces.trace_id) == ["clean", "stuck"]
    bench.label("clean", category="no_retry")
    bench.label("stuck", category="No retry")
    assert bench.where(category=["No retry"]).failures.category.tolist() == ["no_retry"] * 2
    bench.label("stuck", category="wrong_total")


def test_a_layer_without_a_category_is_not_called_a_lack_of_evidence(bench):
    bench.label("misread", layer="eval")
    only = bench.where(category="Uncategorised")
    assert only.traces.trace_id.tolist() == ["misread"]
    assert "Uncategorised" in str(only.summary()) and "No evidence" not in str(only.summary())


@pytest.mark.parametrize(
    ("field", "typed", "meant"),
    [("outcome", "failed", "failure"), ("layer", "tools", "tool"), ("category", "wrong_arguement", "wrong_argument")],
)
def test_a_near_miss_is_refused_with_the_nearest_word(bench, field, typed, meant):
    for call in (bench.where, lambda **given: bench.label("misread", **given)):
        with pytest.raises(QueryError, match=f"Did you mean '{meant}'"):
            call(**{field: typed})
    assert bench.labels.empty
