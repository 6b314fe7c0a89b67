"""Diagnosis across files, loads and joined grades."""

import pandas as pd

import misstep
from misstep.simulation import write_week
from tests.diagnosis.scripted import ASK, CHECK, DONE, LEND, LOOK, PASS, call, causes, load, passing, run, write


def test_loading_day_by_day_equals_loading_at_once(tmp_path):
    files = write_week(tmp_path / "week", runs=500).files
    misstep.load(files[:4], store=tmp_path / "store")
    stepwise, at_once = misstep.load(files, store=tmp_path / "store"), misstep.load(files)
    for table in ("traces", "findings", "failures"):
        assert stepwise.rows(f"from {table} order by all") == at_once.rows(f"from {table} order by all")


def test_a_joined_grade_gets_its_run_diagnosed(tmp_path):
    bench = load(
        tmp_path,
        *passing(),
        run("short", ASK, LOOK, CHECK, call("issue_loan", {"copy": "C-7781", "days": 2}, {}), DONE),
    )
    assert causes(bench) == {}
    bench.join(pd.DataFrame({"trace_id": ["short"], "outcome": ["failure"]}))
    assert causes(bench) == {"short": ("s4", "policy", "wrong_argument")}


def test_suites_follow_the_tools_not_the_files(tmp_path):
    cooking = call("get_recipe", {}, {}), call("set_oven", {}, {})
    for name, steps in (("lender1", (LOOK, LEND)), ("lender2", (LOOK, CHECK, LEND)), ("cook", cooking)):
        write(tmp_path / f"{name}.jsonl", *(run(f"{name}-{task}", *steps, PASS, task=task) for task in "78"))
    groups = misstep.load(tmp_path).rows(
        "select list_sort(list(distinct split_part(trace_id, '-', 1))) from traces group by suite order by 1"
    )
    assert groups == [(["cook"],), (["lender1", "lender2"],)]


def test_real_benchmarks_are_told_apart(shared):
    bench = misstep.load([shared / "runs" / "tau_airline" / "runs", shared / "runs" / "tau_retail" / "runs"])
    assert bench.rows("select count(*) from traces group by suite order by 1") == [(200,), (206,)]
