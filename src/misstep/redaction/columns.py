"""Redaction of whole Arrow columns: one scan over their distinct texts, and Python only at the sites."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from misstep.arrays import whole
from misstep.redaction.scanner import Scanner
from misstep.redaction.sites import BETWEEN_TEXTS

#: Stands for a site whose text has to be scanned as a whole. No UTF-8 text holds this byte.
_UNDECIDED = b"\xfe"
_BYTES = pa.large_binary()
_MESSAGE = b'{"role"'
_LONG = 200


def redact_column(texts: pa.Array | pa.ChunkedArray, scanner: Scanner) -> pa.Array:
    """What ``scanner.text`` gives for each of ``texts``."""
    texts = whole(texts)
    if texts.null_count == len(texts):
        return texts
    encoded = texts.dictionary_encode()
    distinct = encoded.dictionary
    redacted = redact_distinct(distinct, scanner)
    return texts if redacted is distinct else redacted.take(encoded.indices)


def redact_distinct(texts: pa.Array, scanner: Scanner) -> pa.Array:
    """``texts``, none of them null, redacted. If nothing in them is sensitive, this is the same object."""
    raw = texts.cast(_BYTES)
    result, is_decided = (_by_message if raw.nbytes > _LONG * len(raw) else _scan)(raw, scanner)
    if result is raw:
        return texts
    if not is_decided:
        again = pc.match_substring(result, _UNDECIDED)
        wholes = pa.array(map(scanner.text, raw.filter(again).to_pylist()), _BYTES)
        result = pc.replace_with_mask(result, again, wholes)
    # A view, because the texts are known to be UTF-8 and a cast would check.
    return result.view(pa.large_string()).cast(texts.type)


def _scan(texts: pa.Array, scanner: Scanner) -> tuple[pa.Array, bool]:
    """``texts`` with each site redacted or marked as undecided, and whether none is marked."""
    listed = pa.LargeListArray.from_arrays([0, len(texts)], texts)
    joined = pc.binary_join(listed, pa.scalar(BETWEEN_TEXTS, _BYTES))[0].as_py()
    pieces: list[bytes] = []
    at, is_decided = 0, True
    known: dict[bytes, tuple[bytes | None, int]] = {}
    sites = scanner.sites.excerpts.finditer(joined)
    while site := next(sites, None):
        start, end = site.span()
        excerpt = joined[start:end]
        redacted, rest = known.get(excerpt) or known.setdefault(excerpt, scanner.excerpt(excerpt))
        if redacted != excerpt:
            if redacted is None:
                redacted, is_decided = _UNDECIDED, False
            pieces += joined[at:start], redacted[: len(redacted) - rest]
            at = end - rest
        if rest:
            sites = scanner.sites.excerpts.finditer(joined, end - rest)
    if not pieces:
        return texts, True
    pieces.append(joined[at:])
    return pc.split_pattern(pa.array([b"".join(pieces)], _BYTES), BETWEEN_TEXTS).flatten(), is_decided


def _by_message(texts: pa.Array, scanner: Scanner) -> tuple[pa.Array, bool]:
    """`_scan`, looking at each message once, though every model call repeats the conversation so far."""
    split = pc.split_pattern(texts, _MESSAGE)
    if len(split.values) < 2 * len(texts):
        return _scan(texts, scanner)
    # The same cuts again, but with each message keeping its beginning.
    lengths = pc.binary_length(split.values).to_numpy() + len(_MESSAGE)
    lengths[split.offsets.to_numpy()[:-1]] -= len(_MESSAGE)
    _, offsets, data = texts.buffers()
    cuts = np.cumsum(np.concatenate([np.frombuffer(offsets, np.int64, 1, 8 * texts.offset), lengths]))
    messages = pa.Array.from_buffers(_BYTES, len(lengths), [None, pa.py_buffer(cuts), data]).dictionary_encode()

    distinct = messages.dictionary
    redacted, is_decided = _scan(distinct, scanner)
    if redacted is distinct:
        return texts, True
    regrouped = type(split).from_arrays(split.offsets, redacted.take(messages.indices))
    return pc.binary_join(regrouped, pa.scalar(b"", _BYTES)), is_decided
