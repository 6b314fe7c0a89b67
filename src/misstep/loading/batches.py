"""What stage 1 hands to stage 2: spans and events in Arrow files, with a list of the runs in them."""

import os
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from misstep.store.folder import read_parquet
from misstep.tables import COUNT, TEXT

#: The runs in a batch or a segment, with roughly how many bytes each takes.
RUN_SIZES = pa.schema({"trace_id": TEXT, "size": COUNT})


class Batch(NamedTuple):
    spans: Path
    events: Path
    runs: pa.Table  # RUN_SIZES
    has_lone_model_call: bool
    place: tuple[int, int]  # sorts batches as their records stand in the sources


def write_batch(prefix: Path, spans: pa.Table, events: pa.Table, place: tuple[int, int] = (0, 0)) -> Batch:
    """The names of its files start with ``prefix``."""
    files = Path(f"{prefix}.spans.arrow"), Path(f"{prefix}.events.arrow")
    for file, rows in zip(files, (spans, events), strict=True):
        with pa.ipc.new_file(os.fspath(file), rows.schema) as writer:
            writer.write_table(rows)
    lone = pc.any(pc.and_(pc.equal(spans["kind"], "model"), spans["parent_id"].is_null())).as_py()
    return Batch(*files, run_sizes(spans, events), bool(lone), place)


def read_rows(path: Path) -> pa.Table:
    """A stored or a staged file. A staged one is mapped, so that columns which are not used cost nothing."""
    return read_parquet(path) if path.suffix == ".parquet" else pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def run_sizes(*tables: pa.Table, total: int | None = None) -> pa.Table:
    """Each run in ``tables``, with its share of their bytes, or of ``total``, by its number of rows."""
    ids = pa.chunked_array([chunk for table in tables for chunk in table["trace_id"].chunks], TEXT)
    counts = pc.value_counts(ids)
    per_row = (total or sum(table.nbytes for table in tables)) // max(len(ids), 1)
    return pa.table([counts.field("values"), pc.multiply(counts.field("counts"), per_row)], schema=RUN_SIZES)
