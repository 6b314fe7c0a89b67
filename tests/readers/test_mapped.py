import tomllib

import pytest

import misstep
from misstep.errors import LoadError, SettingsError
from misstep.readers.suggestion import suggest

STEPS = [
    {
        "ctx": {"job": "j1", "org": "acme"},
        "n": 1,
        "what": "job",
        "t0": 1800000000,
        "secs": 3,
        "state": "fine",
        "grade": False,
    },
    {"ctx": {"job": "j1"}, "n": 2, "up": 1, "what": "think", "t0": 1800000001, "tok.in": "12", "colour": "red"},
    {
        "ctx": {"job": "j1"},
        "n": 3,
        "up": 1,
        "what": "act",
        "t0": 1800000002,
        "fn": "pay",
        "args": {"sum": 5},
        "state": "boom",
    },
]
MAPPING = """
trace_id = "ctx.job"
span_id = "n"
parent_id = "up"
kind = "what"
started_at = "t0"
duration_s = "secs"
status = "state"
tool = ["function", "fn"]
input = "args"
input_tokens = "tok.in"
tenant = "ctx.org"
score = "grade"
kinds = { job = "agent", think = "model", act = "tool" }
statuses = { fine = "ok", boom = "error" }
"""


@pytest.fixture
def load(write_jsonl, tmp_path):
    def load(records, mapping):
        (settings := tmp_path / "settings.toml").write_text(f"[mapping]\n{mapping}")
        return misstep.load(write_jsonl(records), settings=settings)

    return load


def test_a_step_on_each_line(load):
    bench = load([*STEPS, {"n": 4}], MAPPING)
    assert bench.rows(
        "select span_id, parent_id, kind, status, tool, input, input_tokens, duration_ms from spans order by position"
    ) == [
        ("1", None, "agent", "ok", None, None, None, 3000),
        ("2", "1", "model", "ok", None, None, 12, None),
        ("3", "1", "tool", "error", "pay", '{"sum":5}', None, None),
    ]
    assert bench.rows("select tenant, year(started_at), outcome, outcome_source from traces") == [
        ("acme", 2027, "failure", "evaluation")
    ]
    assert bench.rows("select attributes ->> 'colour' from spans where span_id = '2'") == [("red",)]
    assert bench.rows("select line from rejects") == [(4,)]


def test_a_run_on_each_line(load):
    record = {"job": "j1", "log": {"steps": [{"what": "llm"}, {"what": "tool", "fn": "pay"}]}}
    bench = load([record], 'trace_id = "job"\nspans = "log.steps"\nkind = "what"\ntool = "fn"')
    assert bench.rows("select span_id, parent_id, kind from spans order by position") == [
        ("root", None, "agent"),
        ("1", "root", "model"),
        ("2", "root", "tool"),
    ]


def test_identical_steps_without_ids_are_all_kept(load):
    bench = load([{"job": "j1", "fn": "search"}] * 3, 'trace_id = "job"\ntool = "fn"')
    assert bench.rows("select tool_calls from traces") == [(3,)]


def test_a_conversation_under_another_name(load):
    record = {
        "case": 7,
        "result": {"won": False},
        "talk": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Bye"}],
    }
    bench = load([record], 'messages = "talk"\ntask_id = "case"\nscore = "result.won"')
    assert bench.rows("select task_id, model_calls, outcome from traces") == [("7", 1, "failure")]


@pytest.mark.parametrize(
    ("mapping", "cause"),
    [
        ('span_id = "n"', "which field is the trace_id"),
        ('trace_id = ""', "must be the name of a field"),
        ('trace_id = "a"\nspanid = "n"', "no column 'spanid'"),
        ('trace_id = "a"\nkinds = { act = "deed" }', "one of: agent"),
    ],
)
def test_a_faulty_mapping_names_its_fault(load, mapping, cause):
    with pytest.raises(SettingsError, match=cause):
        load(STEPS, mapping)


def test_the_error_for_an_unknown_shape_offers_a_mapping_that_loads(write_jsonl, load):
    with pytest.raises(LoadError) as caught:
        misstep.load(write_jsonl(STEPS))
    message = str(caught.value)
    assert "ctx.job" in message
    assert not any(value in message for value in ("acme", "boom", "1800000000"))
    bench = load(STEPS, suggest(STEPS).partition("[mapping]")[2])
    assert bench.rows("select trace_id, span_count, tool_calls, input_tokens from traces") == [("j1", 3, 1, 12)]


@pytest.mark.parametrize(
    ("record", "wanted"),
    [
        (
            {"id": 1, "steps": [{"type": "a", "tool": "b"}]},
            {"trace_id": "id", "spans": "steps", "kind": "type", "tool": "tool"},
        ),
        ({"talk": [{"role": "user", "content": "Hi"}]}, {"messages": "talk"}),
        ({'odd "key"\n': 1}, {"trace_id": ""}),
    ],
)
def test_a_suggestion_is_toml(record, wanted):
    text = suggest([record])
    assert tomllib.loads(text[text.index("[mapping]") :]) == {"mapping": wanted}
