"""Reads a CSV, tab-separated or Markdown table where it stands in a text, at any depth of JSON."""

import re
import string
from collections.abc import Iterator
from typing import NamedTuple

from misstep.redaction.syntax import LINE_BREAK, Source, Value, decode

SEPARATOR = r"(?:[,;\t|]|\\+t)"

_LONGEST_HEADER = 600
_IN_A_HEADER = (string.ascii_letters + string.digits + "_ .-,;|\t").encode()
_REST_OF_HEADER = re.compile(rf"((?:[\w .,;|\t-]|\\++t)*+){LINE_BREAK}".encode())
_LINE_BREAK = re.compile(LINE_BREAK.encode())
_TAB = re.compile(rb"\\++t|\t")
_QUOTE = re.compile(rb'\\*+"')
_RULING = re.compile(rb":?-+:?")
_LONGEST_LABEL = 80
#: The beginning of a line whose first cell could be a label, as far as a position in that cell.
_BEFORE_IN_A_LABEL = re.compile(
    rf"(?:\A|{LINE_BREAK}|[\"'])(?P<line>(?P<piped> *\| *)?[*`]*(?P<label>\w[\w .-]*)?)\Z".encode()
)
#: The last two cells of a table's row, or all of a row that is a label and one word.
_ROW_ABOVE = re.compile(
    rf"(?:(?:\|(?:[^|\\\n]|\\++[^|\\n])*+){{2}}\| *"
    rf"|(?:\A|{LINE_BREAK}|[\"'])\w[\w .-]*+(?:,|(?:\t|\\++t)++)[^\s,\\]++){LINE_BREAK}\Z".encode()
)
_REST_OF_A_LABEL = re.compile(rb"(?P<label>[\w .-]*+)[*`]*+(?P<mark> *\| *|,|(?:\t|\\++t)++)[*`]*+")
_REST_OF_A_LINE = re.compile(
    rf'(?P<cells>(?:[^\\"\r\n]|\\++[^\\"nr]){{0,{_LONGEST_HEADER}}}+)(?P<ruling>{LINE_BREAK}[ |+:]*--)?'.encode()
)
_WORDS = re.compile(rb"[A-Za-z_ -]*(?:\||\Z)")
#: For each separator, the pattern of a cell without quotes. An apostrophe before punctuation ends a Python string.
_CELLS = {
    mark: re.compile(rb"""(?:[^\\"'\r\n%b]|\\++[^\\"nrt%b]|'(?![,)\]}]))*+""" % (mark, mark))
    for mark in (b",", b";", b"|", b"\t")
}


class Entry(NamedTuple):
    """A row of a table that has its labels down the side: ``| Password | … |``."""

    label: str
    #: Where its value begins.
    start: int
    #: Whether no row is above it, so that it may be a header after all: ``password,address1``.
    could_be_header: bool


def entry(text: bytes, position: int, stop: int) -> Entry | None:
    """The row whose first cell holds ``position``, unless it reads as a header."""
    before = _BEFORE_IN_A_LABEL.search(text, max(position - _LONGEST_LABEL, 0), position)
    after = before and _REST_OF_A_LABEL.match(text, position, min(stop, position + 4 * _LONGEST_LABEL))
    rest = after and _REST_OF_A_LINE.match(text, after.end(), stop)
    if not (before and after and rest) or rest["ruling"]:
        return None
    cells = rest["cells"]
    if not before["piped"] and (_WORDS.match(cells) or after["mark"].strip(b" ") in cells or b" " in cells.strip()):
        return None
    line = before.start("line")
    above = _ROW_ABOVE.search(text, max(line - 4 * _LONGEST_LABEL, 0), line)
    return Entry(decode((before["label"] or b"") + after["label"]).strip(), after.end(), not above)


class Grid:
    """The table whose header holds ``position``. It has no ``headings`` if that line is no header."""

    def __init__(self, source: Source, position: int, stop: int) -> None:
        self._source, self._stop, text = source, stop, source.text
        self.headings: list[str] = []
        rest = _REST_OF_HEADER.match(text, position, min(stop, position + _LONGEST_HEADER))
        if rest is None:
            return
        line = _LINE_BREAK.split(text[max(position - _LONGEST_HEADER, 0) : position])[-1] + rest[1]
        line = _TAB.sub(b"\t", line)
        header = line[len(line.rstrip(_IN_A_HEADER)) :]
        self._mark, self._start = max(_CELLS, key=header.count), rest.end()
        self._separator = _TAB if self._mark == b"\t" else re.compile(re.escape(self._mark))
        self.headings = [heading.strip() for heading in header.decode().split(self._mark.decode())]

    def cells(self) -> Iterator[tuple[int, Value]]:
        """Each cell that holds something, with its column, down to the first line that is not a row."""
        text, at = self._source.text, self._start
        while True:
            row = [self._cell(at)]
            while separator := self._separator.match(text, row[-1].after, self._stop):
                row.append(self._cell(separator.end()))
            if len(row) == 1:
                return
            for column, cell in enumerate(row[: len(self.headings)]):
                if cell.start < cell.end and not _RULING.fullmatch(text, cell.start, cell.end):
                    yield column, cell
            if not (line_break := _LINE_BREAK.match(text, row[-1].after, self._stop)):
                return
            at = line_break.end()

    def _cell(self, at: int) -> Value:
        if _QUOTE.match(self._source.text, at, self._stop) and (quoted := self._source.value(at, self._stop, b"")):
            return quoted
        cell = _CELLS[self._mark].match(self._source.text, at, self._stop)
        padded = cell[0] if cell else b""
        start = at + len(padded) - len(padded.lstrip(b" "))
        return Value("string", start, start + len(padded.strip(b" ")), at + len(padded))
