"""Giving, changing, taking back and exporting people's verdicts."""

import getpass
import logging
import os
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from misstep.analyses.review.categories import category_named, layer_of
from misstep.errors import QueryError
from misstep.printing import spreadsheet_cell
from misstep.sqltext import sql_file
from misstep.store import OpenStore, Selection, labels
from misstep.store.selection import is_missing
from misstep.store.vocabulary import word_of

_CAUSE = ("span_id", "layer", "category")
_STATED = ("outcome", *_CAUSE, "note")
_NOT_KEPT = (
    "This store is temporary, so its labels end with this Python process."
    ' To keep them, go on with bench = bench.export("kept.misstep"), or give load() a store.'
)

log = logging.getLogger("misstep")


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
    """Save a person's verdict on a run. It overrides the rules everywhere.

    What is not given stays as the run's label has it, where it still fits, and ``""`` clears a field.

    Args:
        trace_id: The run.
        outcome: ``success``, ``failure`` or ``unknown``. Naming a span, layer or category implies ``failure``,
            and another outcome drops the earlier ones.
        span_id: The root cause.
        layer: One of the five layers. It drops an earlier category of another layer.
        category: One of Misstep's categories, by name or title, which implies its layer; or your own.
        note: Free text. It is redacted like a trace.
        author: By default, the login name.
        sampled: The run was drawn at random, so its label may be used to correct the rules' shares. A run that
            was once drawn stays drawn.
    """
    store, redacted = bench.store, bench.store.redactor.text
    # The rows of a DataFrame, such as `review_queue`, hold NaN for what they lack.
    values = zip(_STATED, (outcome, span_id, layer, category, note), strict=True)
    given = {name: str(value) for name, value in values if not is_missing(value)}
    given |= {name: word_of(name, given[name]) for name in ("outcome", "layer") if given.get(name)}
    if "category" in given:
        given["category"] = category_named(store, given["category"])
    given |= {name: redacted(given[name]) for name in ("category", "note") if given.get(name)}
    # Under the lock, so that a deletion either finds this label or has already taken the run away.
    with labels.editing(store) as history:
        trace_id = store.resolve(trace_id)
        earlier: dict[str, Any] = next((row for row in reversed(history) if row["trace_id"] == trace_id), {})
        stated = _amended(store, earlier, given)
        fixes = bench.rows("select fix from stored.failures where category = ? limit 1", [stated["category"]])
        history.append(
            stated
            | {
                "trace_id": trace_id,
                "author": redacted(_login_name() if is_missing(author) or not author else str(author)),
                "labelled_at": datetime.now(UTC),
                "sampled": bool(sampled or earlier.get("sampled")),
                "step": stated["span_id"] and _step(bench, trace_id, stated["span_id"]),
                "fix": fixes[0][0] if fixes else None,
            }
        )
    if (warning := loss_warning(bench)) and not store.warned_of_loss:
        store.warned_of_loss = True
        log.warning(warning)


def loss_warning(bench: Selection) -> str:
    """What a person must know before labelling here; empty if their labels last."""
    return _NOT_KEPT if bench.store.is_temporary else ""


def _amended(store: OpenStore, earlier: dict[str, Any], given: dict[str, str]) -> dict[str, Any]:
    """The earlier label, overlaid with what ``given`` implies and then with what it says."""
    implied: dict[str, str | None] = {}
    if any(given.get(name) for name in _CAUSE):
        implied["outcome"] = "failure"
    if given.get("outcome") in ("success", "unknown") and given["outcome"] != earlier.get("outcome"):
        implied |= dict.fromkeys(_CAUSE)
    if given.get("category") and (layer := layer_of(store, given["category"])):
        implied["layer"] = layer
    if given.get("layer") and given["layer"] != earlier.get("layer"):
        home = layer_of(store, earlier.get("category")) or earlier.get("layer")
        if home not in (None, "unknown", given["layer"]):
            implied["category"] = None
    merged = earlier | implied | given
    return {name: merged.get(name) or None for name in _STATED}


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
    category, layer = category_named(bench.store, category), layer and word_of("layer", layer)
    changed = []
    for trace_id in wanted:
        before = current[trace_id]
        if (category, layer or before["layer"]) != (before["category"], before["layer"]):
            # Notes on runs that passed are grouped too, and that does not fail them.
            outcome = before["outcome"] or (None if layer else "")
            label(bench, trace_id, outcome=outcome, layer=layer, category=category, author=before["author"])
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
