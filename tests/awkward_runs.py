"""Runs that are hard to draw, as records for `misstep.load`."""

import json

import misstep

START = 1_798_416_000
SPANS = 1000

#: Text that would act, if it were not kept as text, in HTML, Markdown, a terminal or a spreadsheet.
MARKUP = '=1+1 </div><script>window.ran=1</script><img src=x onerror="window.ran=1"> ``` ![a](x) \x1b[2J\u202e'


def span(trace_id, span_id, parent_id, name, start=0, length=1, error=None, **attributes):
    record = {"trace_id": trace_id, "span_id": span_id, "parent_id": parent_id, "name": name}
    record |= {"start": START + start, "status": "error" if error else "ok", "attrs": attributes}
    return record | ({} if length is None else {"end": START + start + length}) | ({"error": error} if error else {})


def call(trace_id, span_id, parent_id, tool, arguments, result, start=0, length=1, error=None):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool,
        "gen_ai.tool.call.arguments": arguments,
        **({} if result is None else {"gen_ai.tool.call.result": result}),
    }
    return span(trace_id, span_id, parent_id, f"execute_tool {tool}", start, length, error, **attributes)


def long_run(spans):
    """Fails at its last call."""
    calls = [
        call("long", f"s{n}", "root", f"read_{n % 7}", {"page": n}, {"text": f"row-{n}."}, n) for n in range(spans - 2)
    ]
    last = call("long", "last", "root", "publish", {}, None, spans - 2, error="503 Service Unavailable")
    return [span("long", "root", None, "crawl", 0, spans, error="gave up"), *calls, last]


def deep_run(depth):
    return [span("deep", f"s{n}", f"s{n - 1}" if n else None, "descend", n, 2 * (depth - n)) for n in range(depth)]


def large_result(characters):
    result = "lorem ipsum " * (characters // 12) + "the needle"
    return [span("large", "root", None, "agent", 0, 2), call("large", "big", "root", "download", {}, result)]


def tangled_run():
    return [
        span("tangled", "root", None, "agent", 0, 10),
        call("tangled", "left", "root", "read_mail", {"box": "in"}, {"unread": 2}, 1, 3),
        call("tangled", "right", "root", "read_calendar", {"day": "Mon"}, {"events": 1}, 1.2, 4),
        call("tangled", "unfinished", "root", "read_news", {}, None, 6, None),
        span("tangled", "http", "right", "GET", 1.3, 3),
        span("tangled", "socket", "http", "connect", 1.3, 0.1),
        span("tangled", "lost", "never-arrived", "summarise", 7, 1),
        span("tangled", "hen", "egg", "hen", 8, 1),
        span("tangled", "egg", "hen", "egg", 8.2, 0.5),
    ]


def markup_run():
    root = span(MARKUP, "root", None, MARKUP, 0, 2, MARKUP, **{"tenant.id": MARKUP, MARKUP: MARKUP})
    return [root, call(MARKUP, MARKUP, "root", MARKUP, {MARKUP: MARKUP}, MARKUP, error=MARKUP)]


def load(folder, *, spans=SPANS, depth=1500, characters=3_000_000):
    """All of these runs, in a store of their own."""
    records = [*long_run(spans), *deep_run(depth), *large_result(characters), *tangled_run(), *markup_run()]
    file = folder / "awkward.jsonl"
    file.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return misstep.load(file, progress=False)
