"""People's verdicts. They exist nowhere else, so each change is on the disk before it returns.

The file keeps every verdict in order, with ``superseded`` set on all but the latest for a run; that is what lets
one be undone.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import filelock
import pyarrow as pa

from misstep.store.folder import Store, read_parquet, replace_file
from misstep.tables import FLAG, LABELS, TEXT

#: ``step`` and ``fix`` are noted with the label, so that ``failures`` can show them without reading any span.
SCHEMA = pa.unify_schemas([LABELS.schema, pa.schema({"step": TEXT, "fix": TEXT, "superseded": FLAG})])


def history(store: Store) -> pa.Table:
    """Every verdict that has not been undone, oldest first."""
    return read_parquet(store.labels_file) if store.labels_file.exists() else SCHEMA.empty_table()


@contextmanager
def editing(store: Store) -> Iterator[list[dict[str, Any]]]:
    """The history as a list to change in place, with other labellers kept out meanwhile."""
    store.labels_file.parent.mkdir(mode=0o700, exist_ok=True)
    with filelock.FileLock(store.labels_file.with_name(".lock"), mode=0o600):
        rows = history(store).to_pylist()
        before = list(rows)
        yield rows
        if rows != before:
            latest = {row["trace_id"]: number for number, row in enumerate(rows)}
            rows = [row | {"superseded": latest[row["trace_id"]] != number} for number, row in enumerate(rows)]
            replace_file(store.labels_file, pa.Table.from_pylist(rows, SCHEMA))
