"""Reads HTML and XML where they stand in a text: the attributes of a tag, and characters written as entities."""

import html
import re
from bisect import bisect_right
from collections.abc import Iterator

from misstep.redaction.syntax import ESCAPE, HEX, QUOTE, SPACE, Source, Value, decode, encode

#: A character in disguise: an entity, or a quote or at sign as a web server's log writes it.
ENTITY = (
    rf"&(?:#0{{0,5}}\d{{2,3}}|#[xX]0{{0,5}}{HEX}{{2}}|quot|apos|commat|period|colon|equals|lt|gt|amp|nbsp);"
    r"|\\+x(?:2[27]|40)"
)
#: The attributes that say what a tag is for, and those that hold what was entered in it.
NAMING, HOLDING = ("name", "id", "key", "type", "autocomplete", "aria-label"), ("value", "content")
#: The tags, and types of input, whose value nobody enters.
BUTTONS = {"button", "submit", "reset", "checkbox", "radio"}

_MOST_ATTRIBUTES = 40
_ENTITY = re.compile(ENTITY.encode())
_STRETCH = re.compile(rf'(?:[^"\\]++|\\*{ESCAPE}|\\++x{HEX}{{2}})++|\\++'.encode())
_ATTRIBUTE = re.compile(rf"{SPACE}([\w:.-]++)(?:(=)(?:(?={QUOTE})|([^\s\"'\\<>]*+)))?".encode())


def attributes(source: Source, at: int, stop: int) -> Iterator[tuple[str, Value]]:
    """The name and value of each attribute from ``at`` to the end of its tag."""
    for _ in range(_MOST_ATTRIBUTES):
        if not (found := _ATTRIBUTE.match(source.text, at, stop)):
            return
        at = found.end()
        if found[2]:
            value = source.value(at, stop, b"") if found[3] is None else Value("string", found.start(3), at, at)
            if value is None:
                return
            yield decode(found[1]).lower(), value
            at = value.after


def stands_before_a_value(text: bytes, at: int) -> bool:
    """Whether there is an entity for a quote or a space at ``at``, rather than for a value's first character."""
    entity = _ENTITY.match(text, at)
    return entity is not None and _character(entity[0]) in b"\"' "


class Stretch:
    """The text around an entity, as far as the quotes of any JSON, with its entities written out.

    Attributes:
        end: Where it ends in the text.
        plain: What a reader of the page would see.
    """

    def __init__(self, text: bytes, start: int, entity: int, stop: int) -> None:
        """It holds the position ``entity``, and lies within ``start:stop``."""
        at, self.end = next(found.span() for found in _STRETCH.finditer(text, start, stop) if found.end() > entity)
        plain, self._in_plain, self._in_text = bytearray(), [0], [at]
        for found in _ENTITY.finditer(text, at, self.end):
            plain += text[at : found.start()] + _character(found[0])
            self._in_plain.append(len(plain))
            self._in_text.append(at := found.end())
        self.plain = bytes(plain) + text[at : self.end]

    def place(self, position: int) -> int:
        """Where a position in `plain` is in the text."""
        after = bisect_right(self._in_plain, position) - 1
        return self._in_text[after] + position - self._in_plain[after]


def _character(entity: bytes) -> bytes:
    """One byte. A backslash would start an escape that is not in the text, so like all beyond ASCII it is a space."""
    character = encode(html.unescape(decode(entity))) if entity.startswith(b"&") else bytes([int(entity[-2:], 16)])
    return character if len(character) == 1 and character != b"\\" else b" "
