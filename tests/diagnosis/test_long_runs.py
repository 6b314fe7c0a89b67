"""Long runs and long texts are diagnosed in time that grows with their length, not with its square."""

import time
from contextlib import contextmanager

from tests.diagnosis.scripted import ASK, DONE, FAIL, LEND, LOOK, PASS, call, causes, gate, load, model, run, user

SLOW = call("find_book", LOOK["input"], error="timed out")


@contextmanager
def within(cpu_seconds):
    """Each limit is several times what the work takes, and a fraction of what its square would."""
    start = time.process_time()
    yield
    assert time.process_time() - start < cpu_seconds


def test_thousands_of_retries(tmp_path):
    with within(20):
        bench = load(tmp_path, run("long", ASK, *[SLOW, LOOK] * 10_000, DONE))
    assert bench.rows("select recovered, count(*) from findings where category = 'timeout' group by all") == [
        (True, 10_000)
    ]


def test_the_same_call_makes_up_for_an_error_however_late(tmp_path):
    bench = load(tmp_path, run("patient", ASK, SLOW, *[model()] * 700, LOOK, DONE))
    assert bench.rows("select category, recovered from findings") == [("timeout", True)]


def test_thousands_of_denials(tmp_path):
    obeyed = gate("approval", "denied"), gate("approval", "approved"), call("issue_loan")
    with within(15):
        bench = load(tmp_path, run("long", *obeyed * 20_000, gate("approval", "denied"), call("issue_loan")))
    assert bench.rows("select span_id from findings where category = 'ignored_denial'") == [("s60002",)]


def test_a_choice_made_late_in_a_long_conversation(tmp_path):
    copies = [{"id": "C-7781", "cover": "blue"}, {"id": "C-1000", "cover": "green"}]
    browsing = [
        step
        for page in range(2000)
        for step in (user("More, please"), call("list_copies", {"page": page}, {"page": page, "copies": copies}))
    ]

    def choosing(trace_id, cover, copy, grade):
        return run(trace_id, *browsing, user(f"The {cover} one"), call("issue_loan", {"copy": copy}, {}), DONE, grade)

    with within(12):
        bench = load(tmp_path, choosing("a", "blue", "C-7781", PASS), choosing("b", "green", "C-1000", FAIL))
    assert causes(bench) == {"b": ("s4001", "input", "wrong_request")}


def test_an_answer_that_degenerates_into_one_character(tmp_path):
    answer = model("-" * 60_000)
    with within(10):
        bench = load(tmp_path, run("a", ASK, LOOK, LEND, answer, PASS), run("b", ASK, LOOK, LEND, answer, FAIL))
    assert causes(bench) == {"b": ("s5", "eval", "verdict_contradicted")}


def test_an_answer_with_thousands_of_figures_and_sources(tmp_path):
    reading = [call("read_page", {"page": page}, {"words": 100_000 + page}) for page in range(6000)]

    def answering(trace_id, first, grade):
        said = " ".join(f"{first + page} [kb-{page}]" for page in range(6000))
        return run(trace_id, ASK, *reading, model(said), grade)

    with within(15):
        bench = load(tmp_path, answering("a", 100_000, PASS), answering("b", 200_000, FAIL))
    assert causes(bench)["b"][:2] == ("s6002", "policy")
