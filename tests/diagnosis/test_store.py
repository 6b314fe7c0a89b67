"""Diagnosis across files, loads and joined grades."""

import pandas as pd
import pytest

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


@pytest.mark.parametrize("files", ["abc", "cba"])
def test_a_suite_is_named_after_what_only_its_tools_are_about(tmp_path, files):
    agents = {
        "cook": ["get_user", "update_user", "getRecipeById", "list_recipe_details", "set_oven"],
        "lender": ["get_user", "find_book", "renew_book", "issue_loan", "close_loan", "get_loan"],
        "coder": ["bash"],
    }
    for file, (name, tools) in zip(files, agents.items(), strict=True):
        steps = [call(tool) for tool in tools]
        write(tmp_path / f"{file}.jsonl", *(run(name + task, *steps, task=task) for task in "78"))
    assert misstep.load(tmp_path).rows("select trace_id, suite from traces where task_id = '7' order by 1") == [
        ("coder7", "bash tasks"),
        ("cook7", "recipe tasks"),
        ("lender7", "loan tasks"),
    ]


def test_suites_about_one_thing_keep_distinct_names(tmp_path):
    for tool in ("find_book", "renew_book"):
        write(tmp_path / f"{tool}.jsonl", *(run(tool + task, call(tool), task=task) for task in "78"))
    assert misstep.load(tmp_path).rows("select distinct suite from traces order by 1") == [
        ("book tasks",),
        ("book tasks 2",),
    ]


def test_real_benchmarks_are_told_apart(shared):
    bench = misstep.load([shared / "runs" / "tau_airline" / "runs", shared / "runs" / "tau_retail" / "runs"])
    assert bench.rows("select count(*), suite from traces group by suite order by 1") == [
        (200, "reservation tasks"),
        (206, "order tasks"),
    ]
