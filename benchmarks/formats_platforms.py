"""Times a whole load of Langfuse and LangSmith exports against ``json.loads`` into pandas, as whole processes.

    python benchmarks/formats_platforms.py --megabytes 500

Each input is an export from ../shared/traces, repeated under fresh ids and customers. The baseline only parses, to one
row per span; Misstep also redacts, diagnoses and writes its store.
"""

import re

from formats_otel import ROWS_BASELINE, main

TRACES_BASELINE = """
import json, sys, pandas
pandas.DataFrame([row for line in open(sys.argv[1]) for row in json.loads(line)["observations"]])
"""
TREES_BASELINE = """
import json, sys, pandas
def runs(run):
    children = run.pop("child_runs", None) or ()
    return [run, *(below for child in children for below in runs(child))]
pandas.DataFrame([run for line in open(sys.argv[1]) for run in runs(json.loads(line))])
"""
WORKLOADS = {
    "langsmith": ("langsmith/runs_flat_openai.jsonl", ROWS_BASELINE),
    "langsmith-nested": ("langsmith/runs_nested_openai.jsonl", TREES_BASELINE),
    "langfuse-observations": ("langfuse/derived_observations.jsonl", ROWS_BASELINE),
    "langfuse-traces": ("langfuse/public_api_traces.jsonl", TRACES_BASELINE),
}

#: The parts that change in each copy: the start of a hex id or UUID, a call, an order, a ticket, a customer.
VARIES = re.compile(
    r'(?<=")[0-9a-f]{6}(?=[0-9a-f]{10}"|[0-9a-f]{26}")|[0-9a-f]{6}(?=[0-9a-f]{2}-[0-9a-f]{4}-[0-9a-f]{4}-)'
    r"|(?<=call_)\w{6}(?=\w{18})|(?<=chatcmpl-)\w{6}|(?<=A-)(?=100\d)|(?<=ticket-)(?=\d)|(?=@example)"
    r"|(?P<seconds>\b1798\d{6})"
)

if __name__ == "__main__":
    main(WORKLOADS, VARIES, __doc__)
