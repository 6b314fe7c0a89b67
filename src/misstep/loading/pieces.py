"""Before stage 1: sources are cut into pieces, and pieces gathered into units of work of about equal size."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import duckdb
import pyarrow as pa

from misstep import engine, readers
from misstep.loading import reading
from misstep.loading.sources import Source, shown
from misstep.readers.containers import Container, Unreadable
from misstep.readers.framing import BLOCK_BYTES
from misstep.readers.raw import Reader
from misstep.redaction import Redactor
from misstep.settings import Settings
from misstep.tables import TEXT

_FILES_PER_UNIT = 2000


class Piece(NamedTuple):
    """The lines of a file that start in ``start:end``, all of any other file, or a table in memory."""

    name: str  # as shown in source_file
    content: Path | pa.Table
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start


def cut(sources: Sequence[Source], settings: Settings, redactor: Redactor) -> list[Piece]:
    """What is unread in ``sources``, under their redacted names."""
    names = redactor.texts(pa.array([shown(source.path) for source in sources], TEXT)).to_pylist() if sources else []
    return [piece for source, name in zip(sources, names, strict=True) for piece in _pieces(source, name, settings)]


def _pieces(source: Source, name: str, settings: Settings) -> list[Piece]:
    """A large file of lines is cut at line breaks, so that several workers can read it."""
    start, size = source.mark.whole_bytes, source.mark.size
    cuts, count = [start], round(source.unread_bytes / BLOCK_BYTES)
    if count > 1 and _can_cut(source.path, settings):
        with source.path.open("rb") as file:
            for number in range(1, count):
                if (aim := start + source.unread_bytes * number // count) > cuts[-1]:
                    file.seek(aim)
                    while (rest := file.readline(1 << 20)) and not rest.endswith(b"\n"):
                        pass
                    cuts.append(file.tell())
    ranges = itertools.pairwise([*(at for at in cuts if at < size or at == start), size])
    return [Piece(name, source.path, begin, end) for begin, end in ranges]


def _can_cut(path: Path, settings: Settings) -> bool:
    try:
        container = Container.of(path)
    except (Unreadable, OSError):
        return False
    reader = first_reader(container, readers.available(settings), engine.scratch()) if container.divisible else None
    return reader is not None and reader.starts_anywhere


def first_reader(container: Container, available: list[Reader], con: duckdb.DuckDBPyConnection) -> Reader | None:
    """The reader of the file's beginning, which is also that of its later pieces."""
    texts = (reading.usable(block).texts for block in container.blocks(con, end=1 << 20))
    return next(filter(None, (reading.reader_for(some, available) for some in texts)), None)


def units(all_pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    """Pieces gathered into units of work, so that many small files cost little more than one large one."""
    unit: list[Piece] = []
    size = 0
    for piece in all_pieces:
        if unit and (size + piece.size > BLOCK_BYTES or len(unit) == _FILES_PER_UNIT):
            yield unit
            unit, size = [], 0
        unit.append(piece)
        size += piece.size
    if unit:
        yield unit
