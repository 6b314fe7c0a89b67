"""Reads a CSV, tab-separated or Markdown table where it stands in a text, at any depth of JSON."""

import re
import string
from collections.abc import Iterator

from misstep.redaction.syntax import Source, Value

SEPARATOR = r"(?:[,;\t|]|\\+t)"
LINE_BREAK = r"(?:\r?\n|(?:\\+r)?\\+n)"

_LONGEST_HEADER = 600
_IN_A_HEADER = (string.ascii_letters + string.digits + "_ .-,;|\t").encode()
_REST_OF_HEADER = re.compile(rf"((?:[\w .,;|\t-]|\\++t)*+){LINE_BREAK}".encode())
_LINE_BREAK = re.compile(LINE_BREAK.encode())
_TAB = re.compile(rb"\\++t|\t")
_QUOTE = re.compile(rb'\\*+"')
_RULING = re.compile(rb":?-+:?")
#: For each separator, the pattern of a cell without quotes. An apostrophe before punctuation ends a Python string.
_CELLS = {
    mark: re.compile(rb"""(?:[^\\"'\r\n%b]|\\++[^\\"nrt%b]|'(?![,)\]}]))*+""" % (mark, mark))
    for mark in (b",", b";", b"|", b"\t")
}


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
