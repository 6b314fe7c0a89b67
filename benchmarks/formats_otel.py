"""Times a whole load of OTLP and Phoenix exports against ``json.loads`` into pandas, as whole processes.

    python benchmarks/formats_otel.py --megabytes 500

Each input is an export from ../shared/traces (a real SDK, a scripted model), repeated under fresh ids and at later
times. The baseline only parses; Misstep also redacts, diagnoses and writes its store.
"""

import argparse
import os
import re
import resource
import sys
import tempfile
from pathlib import Path

from load import MISSTEP, measure

TRACES = Path(__file__).parents[2] / "shared" / "traces"

OTLP_BASELINE = """
import json, sys, pandas
rows = []
for line in open(sys.argv[1]):
    for resource in json.loads(line)["resourceSpans"]:
        for scope in resource["scopeSpans"]:
            for span in scope["spans"]:
                attributes = resource["resource"]["attributes"] + span.pop("attributes", [])
                rows.append(span | {pair["key"]: next(iter(pair["value"].values()), None) for pair in attributes})
pandas.DataFrame(rows)
"""
ROWS_BASELINE = """
import json, sys, pandas
pandas.DataFrame([json.loads(line) for line in open(sys.argv[1])])
"""
WORKLOADS = {
    "otlp-no-content": ("otlp_json/genai_google_adk.jsonl", OTLP_BASELINE),
    "otlp-genai": ("otlp_json/genai_pydantic_ai_openai.jsonl", OTLP_BASELINE),
    "otlp-openinference": ("otlp_json/openinference_langgraph_openai.jsonl", OTLP_BASELINE),
    "phoenix": ("phoenix/openinference_langgraph_openai.jsonl", ROWS_BASELINE),
}

#: The parts that change in each copy: the start of an id, an order's number, a customer, the seconds of a time.
_VARIES = re.compile(
    r'(?<=")[0-9a-f]{6}(?=[0-9a-f]{10}"|[0-9a-f]{26}")|(?<=call_)\w{6}(?=\w{18})|(?<=chatcmpl-)\w{6}'
    r"|(?<=A-)(?=100\d)|(?<=jo)(?=@)|(?P<seconds>\b1798\d{6})"
)


def multiply(sample, target, megabytes, varies=_VARIES):
    text = sample.read_text()
    matches = list(varies.finditer(text))
    fixed = varies.split(text)[::2]
    with target.open("w") as file:
        for copy in range(round(megabytes * 1e6 / len(text))):
            varied = (str(int(match[0]) + 20 * copy) if match["seconds"] else f"{copy:06x}" for match in matches)
            file.write("".join(before + new for before, new in zip(fixed, varied, strict=False)) + fixed[-1])


def timed(command, repeats, clear=None):
    """The quickest run, and the mean CPU seconds of all."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    cost = measure(command, clear=clear, repeats=repeats)
    return cost, (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) / repeats


def main(workloads=WORKLOADS, varies=_VARIES, description=__doc__):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(workloads), help=", ".join(workloads))
    parser.add_argument("--megabytes", type=float, default=500)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    os.environ.setdefault("MISSTEP_KEY", "benchmark")
    print(
        "| Workload | pandas (CPU) | Misstep (CPU) | Faster by | pandas memory | Misstep memory |\n" + "|---" * 6 + "|"
    )
    for name in options.workloads:
        sample, baseline = workloads[name]
        with tempfile.TemporaryDirectory() as scratch:
            file, store = Path(scratch, "export.jsonl"), Path(scratch, "store")
            multiply(TRACES / sample, file, options.megabytes, varies)
            pandas, pandas_cpu = timed([sys.executable, "-c", baseline, file], options.repeats)
            ours, our_cpu = timed([*MISSTEP, "load", file, "--store", store], options.repeats, clear=store)
        print(
            f"| {name} | {pandas.seconds:.1f} s ({pandas_cpu:.1f}) | {ours.seconds:.1f} s ({our_cpu:.1f}) "
            f"| {pandas.seconds / ours.seconds:.1f}x | {pandas.megabytes:,.0f} MB | {ours.megabytes:,.0f} MB |",
            flush=True,
        )


if __name__ == "__main__":
    main()
