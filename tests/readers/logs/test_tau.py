import csv
import json

import pytest

import misstep


def test_airline_has_its_published_numbers(airline):
    totals = "select count(*), countif(outcome = 'failure'), sum(tool_calls), sum(tool_errors) from traces"
    assert airline.rows(totals) == [(200, 116, 1164, 73)]
    assert airline.rows("select count(*) from traces where stop_reason = 'max_steps'") == [(5,)]
    assert airline.rows("select count(*) from spans where kind = 'tool' and output is null") == [(0,)]


def test_the_grader_states_what_it_expected(airline):
    [(expected,)] = airline.rows(
        "select any_value(input) from spans join traces using (trace_id) where kind = 'eval' and task_id = '0'"
    )
    [action] = json.loads(expected)["expected_actions"]
    assert (action["name"], action["arguments"]["origin"]) == ("book_reservation", "JFK")


def test_tau2_keeps_its_ids_and_counts_only_the_agents_tokens(shared):
    folder = shared / "runs" / "tau2_airline"
    bench = misstep.load(folder / "runs")
    with (folder / "outcomes.csv").open() as file:
        wanted = {row["run_id"]: (row["task_id"], row["reward"] == "1.0") for row in csv.DictReader(file)}
    found = bench.rows("select trace_id, task_id, outcome = 'success' from traces where suite = 'airline'")
    assert {trace_id: (task, passed) for trace_id, task, passed in found} == wanted
    # The file's own agent_cost for this run, which leaves out the simulated user's.
    assert bench.rows("select cost_usd from traces where trace_id like 'b762699f%'") == [(pytest.approx(0.02746),)]


def test_a_crashed_trial_is_a_failure_with_its_error(write_jsonl):
    crashed = {"task_id": 3, "trial": 0, "reward": 0.0, "info": {"error": "read timed out"}, "traj": []}
    bench = misstep.load(write_jsonl([crashed, crashed | {"trial": 1}]))
    assert bench.rows("select outcome, stop_reason from traces") == [("failure", "error")] * 2
    assert bench.rows("select distinct error_message from spans where parent_id is null") == [("read timed out",)]


def test_partial_reward_is_a_failure(write_jsonl):
    traj = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    bench = misstep.load(write_jsonl([{"task_id": 1, "reward": 0.75, "traj": traj}]))
    assert bench.rows("select outcome from traces") == [("failure",)]
