"""Hand-checkable runs, written step by step. Span ids are s1, s2, ... in the order given."""

import json

import misstep


def user(text):
    return {"kind": "user", "name": "user", "input": text}


def model(text=None, **more):
    return {"kind": "model", "name": "chat", "output": text, **more}


def call(tool, arguments=None, result=None, *, error=None, **attributes):
    span = {"kind": "tool", "name": tool, "input": arguments, "output": result}
    return (
        span
        | {"attrs": {"gen_ai.tool.name": tool, **attributes}}
        | ({"status": "error", "error": error} if error else {})
    )


def gate(kind, decision, **asked):
    return {"kind": kind, "name": kind, "input": asked or None, "output": {"decision": decision}}


def verdict(passed, **expected):
    return {"kind": "eval", "name": "grade", "input": expected or None, "output": {"passed": passed}}


def run(trace_id, *steps, task="t", root=None, **attributes):
    top = {"trace_id": trace_id, "span_id": "root", "kind": "agent", "name": "agent", **(root or {})}
    top["attrs"] = {**({"task.id": task} if task else {}), **attributes}
    return [top] + [
        {"trace_id": trace_id, "span_id": f"s{number}", "parent_id": "root", **step}
        for number, step in enumerate(steps, 1)
    ]


def write(path, *runs):
    path.write_text("".join(json.dumps(span) + "\n" for spans in runs for span in spans), encoding="utf-8")
    return path


def load(folder, *runs, **options):
    return misstep.load(write(folder / "runs.jsonl", *runs), **options)


def causes(bench):
    return {row[0]: row[1:] for row in bench.rows("select trace_id, span_id, layer, category from failures")}


#: A library's agent, which lends a book.
ASK = user("Lend book B-204 to me, please")
LOOK = call("find_book", {"book": "B-204"}, {"book": "B-204", "copy": "C-7781", "days": 21})
CHECK = call("verify_member", {}, {"good_standing": True})
LEND = call("issue_loan", {"copy": "C-7781", "days": 21}, {"ok": True})
DONE = model("Enjoy it. It is due in 21 days.")
PASS, FAIL = verdict(True), verdict(False)


def passing(count=4):
    return [run(f"pass{number}", ASK, LOOK, CHECK, LEND, DONE, PASS) for number in range(count)]
