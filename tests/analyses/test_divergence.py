import pytest

from tests.diagnosis.scripted import ASK, CHECK, DONE, FAIL, LEND, LOOK, PASS, call, load, passing, run

SHORT = call("issue_loan", {"copy": "C-7781", "days": 12}, {"ok": True})
BROWSE = call("list_shelves", {}, ["A"])


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return load(
        tmp_path_factory.mktemp("divergence"),
        *passing(),
        run("roundabout", ASK, BROWSE, CHECK, call("find_book", LOOK["input"], error="503"), LOOK, LEND, DONE, PASS),
        *(run(f"short{n}", ASK, BROWSE, LOOK, CHECK, SHORT, DONE, FAIL, **{"tenant.id": "x"}) for n in range(3)),
        run("unchecked", ASK, LOOK, LEND, DONE, FAIL),
        run("only-pass", call("set_oven", {"heat": 200}, {}), PASS, task="bake"),
    )


def test_failed_runs_by_default(bench):
    found = bench.divergences().set_index("trace_id")
    assert list(found.index) == ["short0", "short1", "short2", "unchecked"]
    assert found.loc["short0", ["span_id", "kind", "field", "reference"]].tolist() == [
        "s5",
        "other argument",
        "days",
        "same task",
    ]
    assert found.loc["unchecked", ["span_id", "kind"]].tolist() == ["s3", "missing step"]


def test_passing_runs_do_not_diverge_and_are_not_their_own_reference(bench):
    found = bench.divergences("outcome = 'success'").set_index("trace_id")
    assert found["span_id"].isna().all()
    assert (found["reference_id"] != found.index).all()
    assert found["reference"].isna().tolist() == [name == "only-pass" for name in found.index]


def test_references_come_from_outside_the_selection(bench):
    assert bench.where(tenant="x").divergences()["reference"].tolist() == ["same task"] * 3
    assert bench.where("false").divergences().empty


@pytest.mark.parametrize("reference_id", [None, "pass3"])
def test_alignment_marks_the_first_divergence(bench, reference_id):
    rows = bench.alignment("short0", reference_id)
    assert rows.loc[rows["first"], ["span_id", "field", "value", "reference_value"]].to_numpy().tolist() == [
        ["s5", "days", "12", "21"]
    ]
    assert rows["harmless"].tolist() == [True, True, True, False]


def test_transitions_count_failures_against_traffic(bench):
    moves = bench.transitions()
    assert moves[["last_good", "first_bad", "failures", "traffic"]].to_numpy().tolist() == [
        ["verify_member", "issue_loan", 3, 7],
        ["find_book", "issue_loan", 1, 2],
    ]
    assert bench.where(moves["slice"][1]).rows("select trace_id from traces") == [("unchecked",)]


def test_split_points(bench):
    assert bench.split_points()[["task_id", "runs", "failures", "category", "pattern"]].to_numpy().tolist() == [
        ["t", 9, 4, "wrong_argument", "one defect"]
    ]
    assert bench.where("trace_id in ('short0', 'unchecked')").split_points()["pattern"].tolist() == ["scattered"]
