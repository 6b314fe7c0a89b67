"""CPU time of redaction alone, on three kinds of simulated traffic: python benchmarks/redaction.py [RUNS]"""

import itertools
import re
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa

from misstep import conventions, engine
from misstep.readers import native
from misstep.redaction import Redactor
from misstep.settings import Settings
from misstep.simulation import write_week

BATCH_BYTES = 16 << 20


def simulated_lines(runs: int, *, repeat_conversation: bool = False) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        write_week(folder, runs=runs, repeat_conversation=repeat_conversation)
        return [line for file in sorted(Path(folder).glob("*.jsonl")) for line in file.read_text().splitlines()]


def with_contacts(lines: list[str]) -> list[str]:
    """Every fifth span gets an e-mail address and a phone number that no other span has."""
    return [
        re.sub(r'("attr\w+": ?\{)', rf'\1"found":{{"email":"user{n}@example.com","phone":"138{n:08}"}},', line, count=1)
        if n % 5 == 0
        else line
        for n, line in enumerate(lines)
    ]


def measure(title: str, lines: list[str]) -> None:
    settings, seconds, size = Settings(), 0.0, sum(map(len, lines))
    redactor, remaining = Redactor(b"benchmark", settings), iter(lines)
    with engine.connect() as con:
        while batch := list(itertools.islice(remaining, BATCH_BYTES * len(lines) // size)):
            raw = native.read(pa.table({"record": range(len(batch)), "text": batch}), con)
            tables = conventions.normalise(raw, con, settings)
            started = time.process_time()
            for table in tables:
                redactor.table(table)
            seconds += time.process_time() - started
    print(
        f"{title:24} {len(lines):9,} spans {size / 1e6:5.0f} MB {seconds:5.2f} s"
        f" {seconds / len(lines) * 1e6:5.1f} s per million spans {size / 1e6 / seconds:5.0f} MB/s"
    )


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 20_000
    week = simulated_lines(runs)
    measure("simulated week", week)
    measure("with distinct contacts", with_contacts(week))
    measure("repeated conversation", simulated_lines(runs // 2, repeat_conversation=True))
