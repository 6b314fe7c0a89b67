"""Which runs are repeats of one task, where nobody recorded it."""

import hashlib
import re

import pyarrow as pa
import pyarrow.compute as pc

from misstep.messages import parse_messages
from misstep.tables import TEXT

#: A whole message that asks for nothing. The syntax is common to Python and DuckDB.
GREETING = (
    r"(?i)(?:hi|hello|hey|hiya|there|greetings|good (?:morning|afternoon|evening|day)|how are you|today"
    r"|hola|bonjour|hallo|你好|您好|在吗|こんにちは|[\s!,.?~！，。？👋])*"
)
_PARTICULARS = r"<[a-z_]+:[0-9a-f]{16}>|[^\s\p{Han}]*\d[^\s\p{Han}]*"


def latest_request(text: str | None) -> str | None:
    """The user's last words in a prompt: the request that the run set out to serve."""
    said = (message.text for message in reversed(parse_messages(text, "user")) if message.role == "user")
    return next((text for text in said if len(text) >= 60 or not re.fullmatch(GREETING, text)), None)


def opening_requests(openings: pa.Table, inputs: pa.ChunkedArray, wanted: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each run's request: its user's first turn, else the root's input, else that of its first model call.

    Prompts are parsed only for the runs that are ``wanted``, and each distinct one once.
    """
    root = openings["root_input"]
    # A structured root input tends to hold ids of the run as well, so the prompt is the better witness.
    plain_root = pc.if_else(pc.starts_with(root, "{"), None, root)
    recorded = pc.coalesce(plain_root, inputs.take(openings["first_model"]), root)
    unread = (
        pc.if_else(pc.and_(wanted, pc.is_null(openings["said"])), recorded, None).combine_chunks().dictionary_encode()
    )
    parsed = pa.array(map(latest_request, unread.dictionary.to_pylist()), TEXT)
    return pc.coalesce(openings["said"], parsed.take(unread.indices))


def task_ids(requests: pa.ChunkedArray) -> pa.Array:
    """One id for requests that differ only in case and spacing."""
    return _digests(requests, "request-")


def families(requests: pa.ChunkedArray) -> pa.Array:
    """One id for requests that differ only in their ids, numbers and personal details."""
    distinct = requests.combine_chunks().dictionary_encode()
    masked = pc.replace_substring_regex(pc.utf8_slice_codeunits(distinct.dictionary, 0, 400), _PARTICULARS, "#")
    return _digests(pa.chunked_array([masked]), "").take(distinct.indices)


def _digests(texts: pa.ChunkedArray, prefix: str) -> pa.Array:
    distinct = texts.combine_chunks().dictionary_encode()
    plain = (" ".join(text.lower().split()).encode() for text in distinct.dictionary.to_pylist())
    return pa.array((prefix + hashlib.sha256(text).hexdigest()[:12] for text in plain), TEXT).take(distinct.indices)
