"""Redaction of whole Arrow columns, with Python only looking at the distinct sites in them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from misstep.redaction.scanner import Scanner
from misstep.redaction.syntax import NeedsContext

#: No UTF-8 text holds these bytes.
_CUT, _AGAIN = b"\xff", b"\xfe"
_BYTES = pa.large_binary()


def redact_columns(columns: Sequence[pa.Array | pa.ChunkedArray], scanner: Scanner) -> list[pa.Array]:
    """What ``scanner.text`` gives for each text in ``columns``."""
    arrays = [column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column for column in columns]
    encoded = [array.dictionary_encode() for array in arrays]
    redacted = _redact(pa.concat_arrays([column.dictionary.cast(_BYTES) for column in encoded]), scanner)
    results, start = [], 0
    for array, column in zip(arrays, encoded, strict=True):
        # A view, because the texts are known to be UTF-8 and a cast would check.
        distinct = redacted.slice(start, len(column.dictionary)).view(pa.large_string()).cast(array.type)
        results.append(array if distinct.equals(column.dictionary) else distinct.take(column.indices))
        start += len(distinct)
    return results


def _redact(texts: pa.Array, scanner: Scanner) -> pa.Array:
    everything = pc.binary_join(pa.LargeListArray.from_arrays([0, len(texts)], texts), pa.scalar(b"\0", texts.type))
    pattern = scanner.sites.excerpts(memoryview(everything[0].as_buffer()))
    if pattern is None:
        return texts
    marked = pc.replace_substring_regex(texts, pattern, _CUT + rb"\0" + _CUT)
    has_sites = pc.not_equal(pc.binary_length(marked), pc.binary_length(texts))
    if not has_sites.true_count:
        return texts
    pieces = pc.split_pattern(marked.filter(has_sites), _CUT)
    flat = pieces.flatten()
    # Each text has an odd number of pieces, and every second one is a site.
    rows = pc.list_parent_indices(pieces).to_numpy()
    is_site = pa.array((np.arange(len(flat)) - rows) % 2 == 1)
    sites = flat.filter(is_site).dictionary_encode()
    replacements = _excerpts(sites.dictionary, scanner)
    flat = pc.replace_with_mask(flat, is_site, replacements.take(sites.indices))
    redacted = pc.binary_join(type(pieces).from_arrays(pieces.offsets, flat), pa.scalar(b"", texts.type))

    undecided = pc.equal(replacements, pa.scalar(_AGAIN, texts.type))
    if undecided.true_count:
        again = np.zeros(len(redacted), bool)
        again[rows[np.asarray(is_site)][np.asarray(undecided.take(sites.indices))]] = True
        wholes = texts.filter(has_sites).filter(again).to_pylist()
        redacted = pc.replace_with_mask(redacted, pa.array(again), pa.array(map(scanner.text, wholes), texts.type))
    return pc.replace_with_mask(texts, has_sites, redacted)


def _excerpts(excerpts: pa.Array, scanner: Scanner) -> pa.Array:
    def one(excerpt: bytes) -> bytes:
        try:
            return scanner.text(excerpt, whole=False)
        except NeedsContext:
            return _AGAIN

    return pa.array(map(one, excerpts.to_pylist()), excerpts.type)
