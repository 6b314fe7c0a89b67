"""Times each analysis on a simulated week of 100,000 runs, about a million spans.

    python benchmarks/statistics_speed.py [STORE]    # a store to reuse, or to keep the week in

Each figure is the least of three calls, after one that pays for imports.
"""

import sys
import time
from pathlib import Path

import misstep

OLD, NEW = "version = 'v7'", "version = 'v8'"
CALLS = (
    "failure_rate()",
    "failure_rate(by='hour')",
    "failure_breakdown(by=['layer', 'category'])",
    "pass_k()",
    "tasks()",
    "summary()",
    "tool_health()",
    "tool_health(by=['tool', 'day'])",
    "operations(by='day')",
    "latency(by='day')",
    "step_latency()",
    "cost(by='day')",
    "change_points()",
    "explain(OLD, NEW)",
    "explain()",
    "check()",
)


def timed(call, bench):
    wall, cpu = time.perf_counter(), time.process_time()
    eval(f"bench.{call}", globals(), {"bench": bench})
    return time.perf_counter() - wall, time.process_time() - cpu


if __name__ == "__main__":
    store = sys.argv[1] if len(sys.argv) > 1 else None
    bench = misstep.open(store) if store and Path(store).exists() else misstep.demo(100_000, store=store)
    print("| Call | Wall, ms | CPU, ms |\n|---|---|---|")
    for call in CALLS:
        wall, cpu = map(min, zip(*[timed(call, bench) for _ in range(4)][1:], strict=True))
        print(f"| `{call}` | {wall * 1000:.0f} | {cpu * 1000:.0f} |")
