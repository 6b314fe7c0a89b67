"""Redaction of texts and of raw tables."""

import hashlib
import re
from typing import Self

import pyarrow as pa

from misstep.redaction.key import find_key
from misstep.settings import Settings

PSEUDONYM = re.compile(r"<[a-z_]+:[0-9a-f]{16}>")
_FOUND = re.compile(
    r"(?P<email>\b[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+)|(?P<secret>\bsk-[\w-]{8,})|(?P<phone>(?<=\")1[3-9]\d{9}\b)",
    re.ASCII,
)
_COLUMNS = ("name", "tool", "error_message", "input", "output", "run_user_id")


class Redactor:
    def __init__(self, key: bytes, settings: Settings) -> None:
        self._key = hashlib.sha256(key).digest()
        self.fingerprint = self._digest("fingerprint")

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(find_key(), settings)

    def text(self, text: str) -> str:
        return _FOUND.sub(lambda found: f"<{found.lastgroup}:{self._digest(found[0])}>", text)

    def texts(self, texts: pa.Array) -> pa.Array:
        return pa.array([text and self.text(text) for text in texts.to_pylist()], pa.string())

    def table(self, table: pa.Table) -> pa.Table:
        for index, name in enumerate(table.column_names):
            if name in _COLUMNS:
                table = table.set_column(index, name, self.texts(table[name]))
            elif name == "attributes":
                maps = table[name].combine_chunks()
                maps = pa.MapArray.from_arrays(maps.offsets, maps.keys, self.texts(maps.items))
                table = table.set_column(index, name, maps)
        return table

    def search_terms(self, text: str) -> list[str]:
        return list(dict.fromkeys([text, self.text(text)]))

    def _digest(self, value: str) -> str:
        return hashlib.blake2s(value.encode(), key=self._key, digest_size=8).hexdigest()
