"""Typed, keyed pseudonyms."""

import hashlib
import re
from binascii import hexlify

PSEUDONYM = re.compile(r"<[a-z_]+:[0-9a-f]{16}>")


class Pseudonyms:
    """Makes ``<label:digest>``. The digest is a keyed BLAKE2s of the value alone, whatever its label."""

    def __init__(self, key: bytes) -> None:
        self._keyed = hashlib.blake2s(key=hashlib.sha256(key).digest(), digest_size=8)
        self._keyed.update(b"misstep:")  # so that the block with the key is compressed once, not for every value

    def digest(self, value: bytes) -> bytes:
        state = self._keyed.copy()
        state.update(value)
        return hexlify(state.digest())

    def make(self, label: str, value: bytes) -> bytes:
        return b"<%b:%b>" % (label.encode(), self.digest(value))
