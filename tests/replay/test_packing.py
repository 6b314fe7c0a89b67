import json
import subprocess
import sys
from contextlib import suppress

import pytest

import misstep
from misstep import replay, simulation
from misstep.replay.packing import pack


def refunding(scale=1, attempts=1):
    def agent(request, session):
        for _ in range(attempts):
            with suppress(TimeoutError):
                order = session.call("get_order", {"order_id": "A123"})
                with suppress(ValueError):
                    session.call("refund", {"order_id": "A123", "amount": round(order["amount"] * scale, 2)})
                break

    return agent


def test_a_pack_is_readable_redacted_and_whole(labelled, tmp_path):
    made = pack(labelled, "misread", tmp_path)
    text = (tmp_path / "misread.json").read_text(encoding="utf-8")
    written = json.loads(text)
    assert "帮我把订单 A123 退款" in text
    assert "li.na@example.com" not in text and "13800138000" not in text
    assert [step.get("name", step["kind"]) for step in written["steps"]] == [
        "model",
        "get_order",
        "model",
        "refund",
        "model",
    ]
    assert [step["side_effect"] for step in written["steps"] if step["kind"] == "tool"] == [False, True]
    assert written["steps"][1]["digest"].startswith("sha256:")
    assert (written["cause"]["step"], written["reference_id"]) == (4, "clean")
    assert written["expect"]["side_effects"] == [{"name": "refund", "arguments": {"order_id": "A123", "amount": 129.9}}]
    assert replay.Pack.read(tmp_path / "misread.json") == made


@pytest.mark.parametrize(
    ("trace_id", "broken", "fixed"),
    [
        ("misread", refunding(scale=10), refunding()),
        ("gave-up", refunding(), refunding(attempts=2)),
        ("stuck", replay.as_recorded, refunding()),
        ("clean", refunding(scale=10), refunding()),
    ],
)
def test_the_broken_agent_fails_and_the_fixed_one_passes(labelled, trace_id, broken, fixed):
    made = pack(labelled, trace_id)
    assert not replay.run(made, broken).passed
    assert not replay.run(made, lambda request, session: "All done!").passed
    replay.run(made, fixed).check()


@pytest.mark.parametrize("trace_id", ["decided-twice", "retried-new-key"])
def test_a_double_send_passes_once_it_is_sent_under_one_key(labelled, trace_id):
    def sending(*keys):
        def agent(request, session):
            for key in keys:
                with suppress(replay.ToolError):
                    email = {"to": "team@example.com", "subject": "Weekly report"}
                    session.call("send_email", email, idempotency_key=key)

        return replay.run(pack(labelled, trace_id), agent)

    assert not sending("a", "b").passed
    assert sending("a").passed
    assert sending("a", "a").passed is (trace_id == "retried-new-key")


def test_with_no_reference_the_right_call_has_to_be_stated(samples, write_jsonl):
    lines = (samples / "recorder.jsonl").read_text(encoding="utf-8").splitlines()
    bench = misstep.load(write_jsonl([row for row in map(json.loads, lines) if row["trace_id"] == "misread"]))
    bench.label("misread", span_id="misread.4", layer="policy", category="wrong_argument")
    made = pack(bench, "misread")
    assert any("No passing run" in note for note in made.notes)
    assert replay.run(made, refunding(scale=10)).reproduced
    assert "add it to expect.calls" in str(replay.run(made, refunding()))
    stated = pack(bench, "misread", expect={"calls": [{"name": "refund", "arguments": {"amount": 129.9}}]})
    assert replay.run(stated, refunding()).passed
    assert not replay.run(stated, refunding(scale=2)).passed


def test_a_run_about_another_order_is_no_reference(samples, write_jsonl):
    lines = (samples / "recorder.jsonl").read_text(encoding="utf-8").splitlines()
    rows = [
        json.loads(line if '"misread"' in line else line.replace("A123", "B777").replace("refund-B777", "refund-A123"))
        for line in lines
    ]
    assert pack(misstep.load(write_jsonl(rows)), "misread").reference_id is None


def test_what_happens_inside_a_tool_is_frozen_with_it(write_jsonl):
    spans = [
        ("root", None, "agent", "help", {"input": "Look it up"}),
        ("a", "root", "model", "chat", {"attrs": {"llm.invocation_parameters": '{"temperature": 0, "maxTokens": 9}'}}),
        ("b", "root", "tool", "get_page", {"input": {"n": 1}, "output": "text", "attrs": {"tool.side_effect": True}}),
        ("c", "b", "tool", "http_get", {"input": {"n": 2}, "output": "html"}),
    ]
    rows = [
        {"trace_id": "t", "span_id": span, "parent_id": parent, "kind": kind, "name": name, **more}
        for span, parent, kind, name, more in spans
    ]
    bench = misstep.load(write_jsonl(rows))
    bench.label("t", span_id="c", layer="tool")
    made = pack(bench, "t")
    assert (made.request, made.sampling) == ("Look it up", {"temperature": 0, "max_tokens": 9})
    assert (len(made.steps), made.failing_step.name, made.failing_step.side_effect) == (2, "get_page", True)
    assert not pack(bench, "t", side_effects={"get_page": False}).failing_step.side_effect


def test_ids_that_the_agent_makes_up_may_vary_but_not_those_that_it_was_told(write_jsonl):
    def approve(span_id, key):
        arguments = {"request_id": "R-77", "idempotency_key": key}
        return {"span_id": span_id, "parent_id": "root", "kind": "tool", "name": "approve", "input": arguments}

    spans = [{"span_id": "root", "kind": "agent", "input": "Approve R-77"}, approve("a", "k1"), approve("b", "k2")]
    bench = misstep.load(write_jsonl([{"trace_id": "t", **span} for span in spans]))
    bench.label("t", span_id="b", layer="policy", category="repeated_action")
    made = pack(bench, "t")

    def approving(request_id):
        return lambda _, session: session.call("approve", {"request_id": request_id, "idempotency_key": "new"})

    assert replay.run(made, replay.as_recorded).reproduced
    assert replay.run(made, approving("R-77")).passed
    assert not replay.run(made, approving("R-78")).passed


def test_with_no_hints_passing_runs_show_which_tools_are_optional_and_how_sources_are_cited(write_jsonl):
    def run(trace_id, tools, source):
        steps = [{"kind": "tool", "name": tool, "input": {"n": 1}, "output": "ok"} for tool in tools]
        steps.append({"kind": "retrieval", "name": "manuals", "input": "why", "output": [{"id": "RB-12"}]})
        steps.append({"kind": "model", "name": "chat", "output": f"Fixed (see {source})."})
        root = {"trace_id": trace_id, "span_id": "root", "kind": "agent", "input": "Fix it", "task_id": "fix"}
        return [
            root,
            *({"trace_id": trace_id, "span_id": f"s{n}", "parent_id": "root", **step} for n, step in enumerate(steps)),
        ]

    both = ["zorb", "frob"]
    bench = misstep.load(write_jsonl(run("a", both, "RB-12") + run("b", ["frob"], "RB-12") + run("c", both, "RB-99")))
    bench.label("c", span_id="s3", layer="policy")
    result = replay.run(pack(bench, "c"), replay.as_recorded)
    assert [call.name for call in result.side_effects] == ["frob"]
    assert [one.detail for one in result.differences] == ["cites RB-99, which is in nothing that it was shown"]


def test_a_run_with_no_content_is_refused(write_jsonl):
    bench = misstep.load(write_jsonl([{"trace_id": "t", "span_id": "s", "kind": "tool", "name": "refund"}]))
    with pytest.raises(replay.PackError, match="content switched on"):
        pack(bench, "t")


def test_stated_expectations_are_checked_and_redacted(labelled):
    with pytest.raises(replay.PackError, match=r"side_effect`.*side_effects"):
        pack(labelled, "misread", expect={"side_effect": 1})
    assert "li.na@" not in str(pack(labelled, "misread", expect={"says": ["li.na@example.com"]}))


def test_an_edited_pack_is_not_overwritten(labelled, tmp_path):
    path = tmp_path / "mine.json"
    path.write_text("edited")
    with pytest.raises(replay.PackError, match="overwrite=True"):
        pack(labelled, "misread", path)
    assert path.read_text() == "edited"
    pack(labelled, "misread", path, overwrite=True)
    assert replay.Pack.read(path).trace_id == "misread"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"refunded": 129.9', '"refunded": 1', "digest"),
        ('"failing_step"', '"failing_stpe"', "unknown field `failing_stpe`"),
        ('"misstep_pack": 1', '"misstep_pack": 2', "Upgrade"),
        ('"misstep_pack": 1,', "", "not a pack"),
        ('"step": 4', '"step": 40', "5 steps"),
        ('"expect": {', '"expect": {"citations": "(",', "regular expression"),
        ('"expect": {', '"expect": {,', "malformed"),
    ],
)
def test_a_bad_edit_is_named(labelled, tmp_path, old, new, message):
    path = tmp_path / "pack.json"
    pack(labelled, "misread", path)
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    with pytest.raises(replay.PackError, match=f"pack.json.*{message}"):
        replay.Pack.read(path)


def test_a_pack_survives_an_editor_and_holds_a_long_result_once(make_pack, tmp_path):
    from misstep.replay.pack import digest

    page = "long " * 100
    made, path = make_pack([{"name": "read", "result": page, "digest": digest(page)}] * 3), tmp_path / "pack.json"
    made.write(path)
    assert path.read_text().count(page) == 1
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert replay.Pack.read(path) == made


def test_a_folder_of_packs_runs_under_pytest_without_the_analysis_stack(labelled, tmp_path):
    for trace_id in ("misread", "clean"):
        pack(labelled, trace_id, tmp_path / "packs")
    (tmp_path / "test_agent.py").write_text(
        "import sys\nfrom misstep import replay\ntest_packs = replay.suite('packs', replay.as_recorded)\n"
        "def test_light():\n    assert not {'pandas', 'altair'} & set(sys.modules)\n"
    )
    source = str(next(iter(misstep.__path__)) + "/..")
    command = [sys.executable, "-m", "pytest", "-q", "-o", f"pythonpath={source}", "--disable-plugin-autoload"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "FAILED test_agent.py::test_packs[misread]" in output
    assert "1 failed, 2 passed" in output


def test_an_empty_folder_does_not_pass_silently(tmp_path):
    with pytest.raises(replay.PackError, match="no packs"):
        replay.suite(tmp_path, replay.as_recorded)


def test_each_kind_of_policy_failure_in_the_demo_is_caught_by_its_pack(tmp_path):
    truth = simulation.write_week(tmp_path, runs=2000)
    bench = misstep.load(tmp_path)
    examples = {run["category"]: run for run in truth.runs.to_pylist() if run["layer"] == "policy"}
    assert len(examples) >= 8
    for category, run in examples.items():
        bench.label(run["trace_id"], span_id=run["span_id"], layer="policy", category=category)
        made = pack(bench, run["trace_id"])
        assert not replay.run(made, replay.as_recorded).passed, category


def test_a_chat_log_makes_a_pack(airline):
    [(trace_id,)] = airline.rows("select min(trace_id) from traces where task_id = '0' and outcome = 'failure'")
    made = pack(airline, trace_id)
    assert made.request.startswith("Hi! I'm looking to book a flight")
    assert made.context[0]["content"].startswith("# Airline Agent Policy")
    assert [change.name for change in made.expect.side_effects] == ["book_reservation"]
    result = replay.run(made, replay.as_recorded)
    assert not result.passed and result.error is None


def test_otlp_makes_a_pack(shared):
    bench = misstep.load(next((shared / "traces" / "otlp_json").glob("genai_pydantic_ai_anthropic*")))
    [(trace_id,)] = bench.rows("select trace_id from spans where tool = 'refund' and input like '%4999%'")
    made = pack(bench, trace_id)
    assert "A-1004" in made.request
    assert [step.name for step in replay.run(made, replay.as_recorded).side_effects] == ["refund"]
