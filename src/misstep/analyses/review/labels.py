"""Which runs to label, how well the rules agree with the labels, and the shares that the labels imply."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from misstep.errors import QueryError
from misstep.printing import spreadsheet_cell
from misstep.sqltext import sql_file
from misstep.stats import correction, wilson
from misstep.store import Selection

if TYPE_CHECKING:
    import pandas as pd

#: The named queues, as conditions on what the rules said, so that labelling a run never changes a queue.
QUEUES = {
    "sample": "rule.outcome = 'failure'",
    "all": "true",
    "unknown": "rule.outcome = 'unknown' or cause.layer = 'unknown'",
}


def is_random(bench: Selection, queue: str) -> bool:
    """Whether labels from this queue may correct the shares.

    A draw from a filtered selection may not: a label does not record what it was drawn from, so it would later
    be taken to speak for the whole store.
    """
    return queue in ("sample", "all") and bench.filter is None


def review_queue(bench: Selection, queue: str = "sample", *, size: int = 50, seed: int = 0) -> "pd.DataFrame":
    """Runs to review, in a random order that is the same every time, so that a review can be taken up again.

    Args:
        queue: ``"sample"`` for runs that the rules call failed, ``"all"`` for runs of any outcome, ``"unknown"``
            for those whose outcome or cause the rules could not tell, or a SQL filter on ``traces``.
        size: At most this many. A larger size extends the same queue.
        seed: Another seed gives another draw.

    Returns:
        A row a run: ``trace_id``; the rules' ``outcome``, ``layer``, ``category`` and ``confidence``;
        ``sampled``, to pass to `label`; and ``done``.
    """
    if size < 1:
        raise QueryError(f"A queue holds at least one run, not {size}.")
    source = bench if queue in QUEUES else bench.where(queue)
    query = sql_file(__package__, "queue.sql").format(condition=QUEUES.get(queue, "true"))
    return source.sql(query, {"sampled": is_random(bench, queue), "seed": str(seed), "size": size})


def agreement(bench: Selection) -> "pd.DataFrame":
    """How often the rules said what the labels say, on outcome, layer, category and step.

    Returns:
        ``labels`` (``sampled`` or ``all``), ``aspect``, ``n``, ``agreed``, ``rate`` with its Wilson interval
        ``low`` and ``high``, and Cohen's ``kappa``. Only the sampled rows speak for the runs that nobody read.
        An aspect counts where the label states it; layer, category and step, where the rules also saw a failure.
    """
    table = bench.sql(sql_file(__package__, "agreement.sql"))
    low, high = wilson(table["agreed"], table["n"])
    table.insert(5, "low", low)
    table.insert(6, "high", high)
    return table


def corrected_shares(bench: Selection, by: str = "category") -> "pd.DataFrame":
    """Each cause's share of the failures, corrected for the rules' mistakes by the randomly sampled labels.

    Args:
        by: ``"category"`` or ``"layer"``.

    Returns:
        ``layer`` (and ``category``); ``rule_share``, as the rules have it; ``labelled``, the sampled labels with
        that cause; ``share`` with its 95% interval ``low`` and ``high``, null until there is a sampled label;
        and ``n``, all the sampled labels.
    """
    import pandas as pd

    if by not in ("category", "layer"):
        raise QueryError(f"Shares are corrected by 'category' or by 'layer', not by {by!r}.")
    keys = ["layer", "category"] if by == "category" else ["layer"]

    def cause(names: list[str] | None) -> tuple[str, ...] | None:
        return tuple(names[: len(keys)]) if names else None

    predicted: dict[tuple[str, ...] | None, float] = {}
    sample = []
    for said, weight, checked in bench.rows(sql_file(__package__, "shares.sql")):
        predicted[cause(said)] = predicted.get(cause(said), 0) + weight
        sample += [correction.Checked(cause(said), cause(row["cause"]), row["weight"]) for row in checked or ()]

    failures = sum(weight for name, weight in predicted.items() if name)
    rows = [
        (
            *name,
            predicted.get(name, 0) / failures if failures else None,
            sum(item.actual == name for item in sample),
            *(share if sample else [None] * 3),
            len(sample),
        )
        for name, share in correction.corrected_shares(predicted, sample).items()
    ]
    table = pd.DataFrame(rows, columns=[*keys, "rule_share", "labelled", "share", "low", "high", "n"])
    table = table.astype(dict.fromkeys(["rule_share", "share", "low", "high"], float))
    order = ["share", "rule_share", *keys]
    return table.sort_values(order, ascending=[name in keys for name in order], ignore_index=True)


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
