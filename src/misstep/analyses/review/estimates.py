"""How well the rules agree with the labels, and the shares that the labels imply."""

from typing import TYPE_CHECKING

from misstep.errors import QueryError
from misstep.sqltext import sql_file
from misstep.stats import correction, wilson
from misstep.store import Selection

if TYPE_CHECKING:
    import pandas as pd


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
