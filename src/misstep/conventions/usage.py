"""Tokens and cost, with the cache inside the input count and reasoning inside the output count."""

import numpy as np
import pyarrow as pa

from misstep.arrays import first_known
from misstep.conventions import names
from misstep.conventions.lookup import ABSENT, Attributes


def settle_usage(columns: dict[str, pa.Array], attributes: Attributes) -> None:
    found = {column: attributes.find(aliases) for column, aliases in names.USAGE.items()}
    amounts = {column: attributes.number(entries) for column, entries in found.items()}
    amounts["input_tokens"] += _beside(found["input_tokens"], names.BESIDE_INPUT, attributes)
    amounts["output_tokens"] += _beside(found["output_tokens"], names.BESIDE_OUTPUT, attributes)
    for name in names.CACHE_WRITES_APART:
        part, written = attributes.number(attributes.find((name,))), amounts["cache_write_tokens"]
        amounts["cache_write_tokens"] = np.where(np.isnan(part), written, np.nan_to_num(written) + part)

    # Older instrumentors pass on Anthropic's count under the standard name. A part cannot exceed its whole.
    cached = np.nan_to_num(amounts["cache_read_tokens"]) + np.nan_to_num(amounts["cache_write_tokens"])
    amounts["input_tokens"] += np.where(cached > amounts["input_tokens"], cached, 0)

    for column, values in amounts.items():
        recorded = pa.array(values, from_pandas=True).cast(columns[column].type, safe=False)
        columns[column] = first_known(columns[column], recorded)


def _beside(found: np.ndarray, parts: dict[str, names.Names], attributes: Attributes) -> np.ndarray:
    """The tokens that each row's count leaves out."""
    missing = np.zeros(len(found))
    for count, others in parts.items():
        applies = (found != ABSENT) & (found == attributes.find((count,)))
        for other in others if applies.any() else ():
            missing += np.nan_to_num(attributes.number(attributes.find((other,), applies)))
    return missing
