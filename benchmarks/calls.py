"""Times every public call and command, on a copy of each store that is named.

    python benchmarks/load.py --keep work && python benchmarks/calls.py work/{short,files,airline}.misstep

A call that only reads is timed after one that pays for imports, and the quicker of two counts. Commands are whole
processes.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import misstep

READING = """
    failure_rate() failure_rate(by='hour') failure_breakdown(by=['layer','category']) runs_needed() summary() pass_k()
    tasks() tool_health() operations(by='day') latency(by='day') step_latency() cost(by='day') releases()
    latest_change() change_points() transitions() split_points() alignment(RUN) pack(RUN)
    review_queue() find('1234') explain(*SIDES) explain() check() divergences()
    waterfall(RUN) compare(RUN) review() dashboard() report(FOLDER/'report.html')"""
WRITING = """
    label(RUN,layer='tool',note='slow') agreement() corrected_shares() group_notes() undo_label() join(GRADES)
    where(SIDES[1]).export(FOLDER/'part') diagnose() where(trace_id=RUN).delete()"""
COMMANDS = ("sql", "show", "summary", "check", "explain", "report")


def seconds(action, *arguments, **options):
    started = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - started


def timings(original, folder):
    store = shutil.copytree(original, folder / "store")
    bench = misstep.open(store)
    ((run,),) = bench.rows("select max(trace_id) from failures")
    latest = bench.latest_change()
    names = {
        "bench": bench,
        "RUN": run,
        "FOLDER": folder,
        "SIDES": latest if latest[0] else ("hash(trace_id) % 2 = 0", "hash(trace_id) % 2 = 1"),
        "GRADES": bench.sql("select trace_id, 'success' as outcome from traces limit 100"),
    }
    operands = {"sql": ["select count(*) from spans"], "show": [run], "report": [folder / "report.html"]}
    for command in COMMANDS:
        words = [sys.executable, "-m", "misstep", command, "--store", store, *operands.get(command, ())]
        yield f"misstep {command}", seconds(subprocess.run, words, stdout=subprocess.DEVNULL)
    for call in READING.split():
        yield call, min([seconds(eval, f"bench.{call}", names) for _ in range(3)][1:])
    for call in WRITING.split():
        yield call, seconds(eval, f"bench.{call}", names)


if __name__ == "__main__":
    os.environ.setdefault("MISSTEP_KEY", "benchmark")
    stores, columns = list(map(Path, sys.argv[1:])) or sys.exit(__doc__), []
    for each in stores:
        with tempfile.TemporaryDirectory() as scratch:
            columns.append(dict(timings(each, Path(scratch))))
    print(f"| Seconds | {' | '.join(store.stem for store in stores)} |\n|---|{'--:|' * len(stores)}")
    for name in columns[0]:
        print(f"| `{name}` | {' | '.join(f'{column[name]:.2f}' for column in columns)} |")
