"""Working on some rows of a column. A mask is a NumPy array of booleans, one for each row."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from misstep.tables import TEXT


def mask(flags: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Arrow booleans as a NumPy mask, null being false."""
    return pc.fill_null(flags, False).to_numpy(zero_copy_only=False)


def known(values: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return mask(values.is_valid())


def spread(values: pa.Array, where: np.ndarray) -> pa.Array:
    """``values`` in the rows of the mask, and null elsewhere."""
    return values if where.all() else values.take(pa.array(np.cumsum(where) - 1, mask=~where))


def replace(column: pa.Array, where: np.ndarray, values: pa.Array) -> pa.Array:
    """``column`` with ``values`` in the rows of the mask."""
    if not where.any():
        return column
    return values if where.all() else pc.replace_with_mask(column, pa.array(where), values)


def first_known(*columns: pa.Array) -> pa.Array:
    """``coalesce``, without copying where only one column has anything to say."""
    useful = [column for column in columns if column.null_count < len(column)] or columns[:1]
    return useful[0] if len(useful) == 1 or not useful[0].null_count else pc.coalesce(*useful)


def translate(words: pa.Array, meaning: Callable[[str], object], type_: pa.DataType = TEXT) -> pa.Array:
    """``meaning`` of each word, asked once for each distinct one."""
    if words.null_count == len(words):
        return pa.nulls(len(words), type_)
    encoded = words.dictionary_encode()
    return pa.array(map(meaning, encoded.dictionary.to_pylist()), type_).take(encoded.indices)


def among(words: pa.Array | pa.ChunkedArray, choices: Iterable[str]) -> np.ndarray:
    return mask(pc.is_in(words, pa.array(choices, TEXT)))


def span_keys(rows: pa.Table | dict[str, pa.Array]) -> pa.Array:
    """One text for each (``trace_id``, ``span_id``)."""
    keys = pc.binary_join_element_wise(rows["trace_id"], rows["span_id"], "\0")
    return keys.combine_chunks() if isinstance(keys, pa.ChunkedArray) else keys
