"""Giving, changing, taking back and exporting people's verdicts."""

import getpass
import os
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from misstep.analyses.run.content import category_named
from misstep.errors import QueryError
from misstep.printing import spreadsheet_cell
from misstep.sqltext import sql_file
from misstep.store import Selection, labels
from misstep.store.selection import is_missing
from misstep.tables import LAYERS, OUTCOMES


def label(
    bench: Selection,
    trace_id: str,
    *,
    outcome: str | None = None,
    span_id: str | None = None,
    layer: str | None = None,
    category: str | None = None,
    note: str | None = None,
    author: str | None = None,
    sampled: bool = False,
) -> None:
    """Save a person's verdict on a run. It replaces any earlier one, and overrides the rules everywhere.

    Args:
        trace_id: The run.
        outcome: ``success``, ``failure`` or ``unknown``. Naming a layer implies ``failure``.
        span_id: The root cause.
        layer: One of the five layers.
        category: One of Misstep's categories, or your own.
        note: Free text. It is redacted like a trace.
        author: By default, the login name.
        sampled: The run was drawn at random, so its label may be used to correct the rules' shares.
    """
    # The rows of a DataFrame, such as `review_queue`, hold NaN for what they lack.
    outcome, span_id, layer, category, note, author = (
        None if is_missing(value) else str(value) for value in (outcome, span_id, layer, category, note, author)
    )
    for what, value, allowed in (("outcome", outcome, OUTCOMES), ("layer", layer, (*LAYERS, "unknown"))):
        if value is not None and value not in allowed:
            raise QueryError(f"{value!r} is no {what}. Choose from: {', '.join(allowed)}.")
    # Under the lock, so that a deletion either finds this label or has already taken the run away.
    with labels.editing(bench.store) as history:
        trace_id = bench.store.resolve(trace_id)
        same_category = bench.rows("select fix from stored.failures where category = ? limit 1", [category])
        history.append(
            {
                "trace_id": trace_id,
                "span_id": span_id,
                "outcome": outcome or ("failure" if layer else None),
                "layer": layer,
                "category": bench.store.redactor.text(category) if category else None,
                "note": bench.store.redactor.text(note) if note else None,
                "author": bench.store.redactor.text(author or _login_name()),
                "labelled_at": datetime.now(UTC),
                "sampled": sampled,
                "step": None if span_id is None else _step(bench, trace_id, span_id),
                "fix": same_category[0][0] if same_category else None,
            }
        )


def undo_label(bench: Selection, trace_id: str | None = None) -> str | None:
    """Take back the latest label, or the latest on one run. Returns that run's id, or None if there was none."""
    wanted = None if trace_id is None else bench.store.resolve(trace_id)
    with labels.editing(bench.store) as history:
        numbers = [number for number, row in enumerate(history) if wanted in (None, row["trace_id"])]
        return history.pop(numbers[-1])["trace_id"] if numbers else None


def categorise(bench: Selection, trace_ids: Iterable[str], category: str, *, layer: str | None = None) -> list[str]:
    """Put labelled runs in a category, keeping the rest of each label. Returns the runs that changed.

    Args:
        trace_ids: Runs that have a label, such as one group from `group_notes`.
        category: Its name, new or not.
        layer: Also move them to this layer.
    """
    if not category.strip():
        raise QueryError("A category needs a name.")
    wanted = [trace_ids] if isinstance(trace_ids, str) else list(dict.fromkeys(trace_ids))
    current = {row["trace_id"]: row for row in Selection(bench.store).arrow("select * from labels").to_pylist()}
    if unlabelled := [trace_id for trace_id in wanted if trace_id not in current]:
        raise QueryError(f"Run {unlabelled[0]!r} has no label to change. Give it one with label().")
    changed = []
    for trace_id in wanted:
        before: dict[str, Any] = {name: value for name, value in current[trace_id].items() if name != "labelled_at"}
        after: dict[str, Any] = before | {"category": category_named(category), "layer": layer or before["layer"]}
        if after != before:
            label(bench, **after)
            changed.append(trace_id)
    return changed


def export_labels(bench: Selection, path: str | os.PathLike[str]) -> Path:
    """Write the labels, each beside what the rules said, to a ``.csv``, ``.jsonl`` or ``.parquet`` file.

    In CSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    file = Path(path).expanduser()
    table = bench.sql(sql_file(__package__, "export.sql"))
    try:
        match file.suffix.lower():
            case ".csv":
                # The byte-order mark is what makes Excel read the file as UTF-8.
                table.map(spreadsheet_cell).to_csv(file, index=False, encoding="utf-8-sig", lineterminator="\r\n")
            case ".jsonl":
                table.to_json(file, orient="records", lines=True, date_format="iso", force_ascii=False)
            case ".parquet":
                table.to_parquet(file, index=False)
            case _:
                raise QueryError(f"Cannot tell what to write to {file}. End its name in .csv, .jsonl or .parquet.")
    except OSError as error:
        raise QueryError(f"Cannot write {file}: {error}") from None
    return file


def _step(bench: Selection, trace_id: str, span_id: str) -> str:
    query = "select coalesce(tool, kind) from stored.spans where trace_id = ? and span_id = ?"
    if found := bench.rows(query, [trace_id, span_id]):
        return found[0][0]
    raise QueryError(f"Run {trace_id!r} has no span {span_id!r}.")


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # containers often run under a number that has no name
        return "unknown"
