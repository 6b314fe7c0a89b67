"""Inspect's ``.eval`` archive, as one small JSON log per sample."""

import copy
import json
import re
import zipfile
from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa

_ZSTANDARD = 93
_FIRST_NAME = 30  # where a zip file names its first member
_HEADERS = ("header.json", "_journal/start.json")  # an evaluation that was killed has only the second


def sniff(head: bytes) -> bool:
    names = (b"_journal/", b"header.json", b"samples/", b"summaries.json")
    return head.startswith(b"PK\x03\x04") and head.startswith(names, _FIRST_NAME)


def records(stream: BinaryIO) -> Iterator[bytes]:
    with zipfile.ZipFile(stream) as archive:
        # A sample that was run again is written again, and the later copy counts.
        members = {member.filename: member for member in archive.infolist()}
        header = json.loads(_content(archive, members.get(_HEADERS[0]) or members[_HEADERS[1]]))
        spec, plan = (json.dumps(header.get(key)).encode() for key in ("eval", "plan"))
        samples = [member for name, member in members.items() if re.fullmatch(r"samples/.*\.json", name)]
        # An archive with no samples still gives a log, so that the reader can say what it lacks.
        for sample in (_content(archive, member) for member in samples) if samples else [b""]:
            yield b'{"eval":%s,"plan":%s,"samples":[%s]}' % (spec, plan, sample)


def _content(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if member.compress_type != _ZSTANDARD:
        return archive.read(member)
    # zipfile learns Zstandard in Python 3.14. Until then it hands over the bytes as stored, and Arrow unpacks them.
    stored = copy.copy(member)
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, member.compress_size
    del stored.CRC  # which is that of the unpacked bytes
    return pa.input_stream(pa.py_buffer(archive.read(stored)), "zstd").read()
