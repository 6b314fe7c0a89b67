"""Times ``misstep load`` against its baselines, in one run and as whole processes.

    python benchmarks/load.py                       # each workload, then growth and first answers
    python benchmarks/load.py short --ten-million   # one workload, and the same at ten times the size

Inputs are simulated, except `airline`, which multiplies the public tau-bench runs in ../shared.
"""

import argparse
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from misstep.simulation import write_week

HERE = Path(__file__).parent
AIRLINE = HERE.parents[1] / "shared/runs/tau_airline/runs/gpt-4o-airline.json.gz"
MISSTEP = [sys.executable, "-m", "misstep"]

ANSWERS = """
import sys, time
import misstep.workbench, pandas, scipy.special

def timed(name, action):
    started = time.perf_counter()
    result = action()
    print(f"  {name:<34}{(time.perf_counter() - started) * 1000:7.0f} ms")
    return result

bench = timed("open and a first rate", lambda: (opened := misstep.open(sys.argv[1]), opened.failure_rate())[0])
timed("a rate by version", lambda: bench.failure_rate(by="version"))
timed("a breakdown", lambda: bench.failure_breakdown(by=["layer", "category"]))
timed("a filter and its rate", lambda: bench.where(tenant="acme").failure_rate(by="day"))
((trace_id,),) = bench.rows("select max(trace_id) from failures")
timed("one trace", lambda: bench.sql("from spans where trace_id = ?", [trace_id]))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(command, *, clear=None, repeats=1):
    """The quickest of a few runs of ``command``, with the peak resident memory of all its processes together."""
    costs = []
    for _ in range(repeats):
        if clear:
            shutil.rmtree(clear, ignore_errors=True)
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        with ThreadPoolExecutor(1) as watcher:
            peak = watcher.submit(peak_megabytes, process)
            if process.wait():
                sys.exit(f"Failed: {command}")
            costs.append(Cost(time.perf_counter() - started, peak.result()))
    return min(costs)


def peak_megabytes(process):
    peak = 0
    while process.returncode is None:
        with suppress(psutil.Error):
            parent = psutil.Process(process.pid)
            peak = max(peak, sum(each.memory_info().rss for each in [parent, *parent.children()]))
        time.sleep(0.1)
    return peak / 2**20


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def multiply_airline(folder, copies):
    runs = json.loads(gzip.decompress(AIRLINE.read_bytes()))
    with (folder / "airline.jsonl").open("w") as file:
        for copy in range(copies):
            file.writelines(json.dumps(run | {"trial": run["trial"] + 4 * copy}) + "\n" for run in runs)


def small_files(folder, count):
    write_week(folder, runs=count)
    for day in list(folder.glob("*.jsonl")):
        by_run = {}
        for line in day.read_bytes().splitlines(keepends=True):
            by_run.setdefault(json.loads(line)["trace_id"], []).append(line)
        for trace_id, lines in by_run.items():
            (folder / f"{trace_id}.jsonl").write_bytes(b"".join(lines))
        day.unlink()


WORKLOADS = {
    "short": ("spans", lambda folder, scale: write_week(folder, runs=int(100_000 * scale))),
    "repeated": ("spans", lambda folder, scale: write_week(folder, runs=int(50_000 * scale), repeat_conversation=True)),
    "airline": ("chats", lambda folder, scale: multiply_airline(folder, int(100 * scale))),
    "files": ("spans", lambda folder, scale: small_files(folder, int(20_000 * scale))),
}


def inputs(work, name, scale):
    folder = work / f"{name}-{scale:g}"
    if not folder.exists():
        folder.mkdir(parents=True)
        WORKLOADS[name][1](folder, scale)
    return folder


def compare(work, name, scale, repeats):
    folder, store = inputs(work, name, scale), work / f"{name}.misstep"
    baseline = [WORKLOADS[name][0], folder, work / "baseline.parquet"]
    floor = measure([sys.executable, HERE / "baselines.py", "floor", *baseline], repeats=repeats)
    pandas = measure([sys.executable, HERE / "baselines.py", "pandas", *baseline])
    load = measure([*MISSTEP, "load", folder, "--store", store], clear=store, repeats=repeats)
    count = [*MISSTEP, "sql", "select count(*) from spans", "--store", store, "--format", "csv"]
    spans = int(subprocess.check_output(count).split()[-1])
    print(
        f"| {name} | {spans:,} | {megabytes(folder):,.0f} MB | {floor.seconds:.1f} s | {pandas.seconds:.1f} s "
        f"| {load.seconds:.1f} s | {load.seconds / floor.seconds:.1f}x | {pandas.seconds / load.seconds:.1f}x "
        f"| {load.megabytes:,.0f} MB | {megabytes(store) / megabytes(folder):.1%} |",
        flush=True,
    )
    return load


def growth_and_answers(work, scale):
    *earlier, last = sorted(inputs(work, "short", scale).glob("*.jsonl"))
    store = work / "growing.misstep"
    day = measure([*MISSTEP, "load", last, "--store", store], clear=store)
    measure([*MISSTEP, "load", *earlier, "--store", store], clear=store)
    added = measure([*MISSTEP, "load", last.parent, "--store", store])
    nothing = measure([*MISSTEP, "load", last.parent, "--store", store], repeats=3)
    print(f"\nA day alone {day.seconds:.1f} s; added to six others {added.seconds:.1f} s")
    print(f"Nothing new {nothing.seconds:.2f} s; --help {measure([*MISSTEP, '--help'], repeats=3).seconds:.2f} s")
    print("Beyond imports:", flush=True)
    subprocess.run([sys.executable, "-c", ANSWERS, store], check=True)


def as_one_archive(work, scale, repeats):
    archive, store = work / f"short-{scale:g}.jsonl.gz", work / "archive.misstep"
    if not archive.exists():
        with gzip.open(archive, "wb", compresslevel=1) as file:
            file.writelines(day.read_bytes() for day in sorted(inputs(work, "short", scale).glob("*.jsonl")))
    load = measure([*MISSTEP, "load", archive, "--store", store], clear=store, repeats=repeats)
    print(f"The short spans as one gzip file: {load.seconds:.1f} s, {load.megabytes:,.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--scale", type=float, default=1, help="a factor on every size")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--ten-million", action="store_true")
    parser.add_argument("--keep", type=Path, help="a folder in which inputs are kept for the next run")
    options = parser.parse_args()
    os.environ.setdefault("MISSTEP_KEY", "benchmark")
    with tempfile.TemporaryDirectory() as scratch:
        work = options.keep or Path(scratch)
        print(
            "| Workload | Spans | Input | Floor | pandas | Misstep | Of floor | Faster than pandas | Memory | Store |"
        )
        print("|---" * 10 + "|")
        chosen = [name for name in options.workloads if name != "airline" or AIRLINE.exists()]
        costs = {name: compare(work, name, options.scale, options.repeats) for name in chosen}
        if "short" in costs:
            growth_and_answers(work, options.scale)
            as_one_archive(work, options.scale, options.repeats)
        if "short" in costs and options.ten_million:
            folder, store = inputs(work, "short", 10 * options.scale), work / "large.misstep"
            large = measure([*MISSTEP, "load", folder, "--store", store], clear=store)
            print(
                f"Ten times the spans: {large.seconds:.0f} s ({large.seconds / costs['short'].seconds:.1f}x),"
                f" {large.megabytes:,.0f} MB, store {megabytes(store) / megabytes(folder):.1%} of the input"
            )


if __name__ == "__main__":
    main()
