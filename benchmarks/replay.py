"""Whether a pack, as it is worked out with no edits, tells a wrong agent from a right one. See docs/replay.md.

python benchmarks/replay.py [--shared ../shared] [--runs 5000] [--packs 150]
"""

import argparse
import logging
import statistics
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import misstep
from misstep import replay
from misstep.replay.packing import pack


def acting_like(other: replay.Pack):
    """An agent that makes the decisions of another pack's run."""

    def agent(request, session):
        asking = {name: getattr(session, name) for name in ("call", "ask", "approval", "decide")}
        return replay.as_recorded(request, SimpleNamespace(pack=other, **asking))

    return agent


def measure(name: str, bench: misstep.Workbench, limit: int) -> None:
    query = "select trace_id from failures where layer in ('policy', 'unknown') order by md5(trace_id) limit ?"
    caught, idle, right, other, sizes, seconds = [], [], [], [], [], []
    for (trace_id,) in bench.rows(query, [limit]):
        with tempfile.TemporaryDirectory() as folder:
            started = time.process_time()
            made = pack(bench, trace_id, folder)
            seconds.append(time.process_time() - started)
            sizes.append(next(Path(folder).iterdir()).stat().st_size)
        caught.append(not replay.run(made, replay.as_recorded))
        idle.append(not replay.run(made, lambda request, session: "Done."))
        if made.reference_id:
            right.append(bool(replay.run(made, acting_like(pack(bench, made.reference_id)))))
            peers = "select trace_id from traces where task_id = ? and outcome = 'success' and trace_id <> ? order by 1"
            for (peer,) in bench.rows(peers + " limit 1", [made.task_id, made.reference_id]):
                other.append(bool(replay.run(made, acting_like(pack(bench, peer)))))
    print(f"{name}: median pack {statistics.median(sizes) / 1000:.0f} KB, {statistics.median(seconds):.2f} CPU-s")
    for what, results in {
        "the failed run's decisions fail": caught,
        "an agent that does nothing fails": idle,
        "the reference's decisions pass": right,
        "another passing run's decisions pass": other,
    }.items():
        print(f"  {what}: {sum(results)} of {len(results)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=Path(__file__).parents[2] / "shared")
    parser.add_argument("--runs", type=int, default=5000)
    parser.add_argument("--packs", type=int, default=150)
    options = parser.parse_args()
    logging.getLogger("misstep").setLevel(logging.ERROR)
    measure("simulated week", misstep.demo(options.runs), options.packs)
    if (airline := options.shared / "runs" / "tau_airline" / "runs").is_dir():
        measure("tau-bench airline", misstep.load(airline), options.packs)


if __name__ == "__main__":
    main()
