"""Which bytes of which files a load has to read."""

import glob
import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from misstep.errors import LoadError
from misstep.readers.containers import unpacked_size
from misstep.store import Store
from misstep.tables import COUNT, TEXT

_SAMPLE_BYTES = 32 << 10


class Mark(NamedTuple):
    """How far a file has been read. ``file`` is a hash, since a path can hold a person's name."""

    file: str
    size: int
    modified_ns: int
    whole_bytes: int = 0  # where reading resumes if the file grows; 0 to read it all again
    whole_lines: int = 0
    digest: str = ""  # of what lies before that point


MARKS = pa.schema(
    {
        "file": TEXT,
        "size": COUNT,
        "modified_ns": COUNT,
        "whole_bytes": COUNT,
        "whole_lines": COUNT,
        "digest": TEXT,
    }
)


class Source(NamedTuple):
    """A file that has something new, and where that starts."""

    path: Path
    mark: Mark
    unpacked_bytes: int  # roughly, of what is new
    in_one_piece: bool = False


def find_files(patterns: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """The files that these files, folders and globs name, each once. Hidden files and stores are passed over."""
    files: dict[Path, None] = {}
    for pattern in patterns:
        path = Path(pattern).expanduser()
        matches = [path] if path.exists() else sorted(map(Path, glob.glob(os.fspath(path), recursive=True)))  # noqa: PTH207
        if Store(path).exists:
            raise LoadError(f"{pattern} is a store, not trace files. Open it, or copy it with export().")
        if not matches:
            raise LoadError(f"Nothing is found at {pattern} (looked from {Path.cwd()}).")
        for match in map(Path.resolve, matches):
            if matches != [path] and _in_store(match):
                continue
            files.update(dict.fromkeys(_walk(match) if match.is_dir() else [match]))
    return list(files)


def shown(file: Path) -> str:
    """A path as text, whatever bytes it holds."""
    return os.fsencode(file).decode(errors="replace")


def _in_store(path: Path) -> bool:
    return any(Store(folder).claimed for folder in path.parents[:2])


def _walk(top: Path) -> Iterator[Path]:
    seen = set()
    for name, folders, files in os.walk(top, followlinks=True):
        folder = Path(name)
        if (real := folder.resolve()) in seen or Store(folder).claimed:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(child for child in folders if not child.startswith("."))
        yield from (real / file for file in sorted(files) if not file.startswith("."))


def with_news(path: Path, marks: dict[str, Mark]) -> Source | None:
    """What is left to read of ``path``: nothing, what was appended, or, if it was rewritten, all of it."""
    status = path.stat()
    now = Mark(hashlib.sha256(os.fsencode(path)).hexdigest()[:32], status.st_size, status.st_mtime_ns)
    then = marks.get(now.file)
    if then and (then.size, then.modified_ns) == (now.size, now.modified_ns):
        return None
    if then and then.whole_bytes and now.size > then.size:
        with path.open("rb") as file:
            if digest(file, then.whole_bytes) == then.digest:
                now = then._replace(size=now.size, modified_ns=now.modified_ns)
    return Source(path, now, unpacked_size(path, now.size - now.whole_bytes))


def digest(file: BinaryIO, end: int) -> str:
    """Identifies the first ``end`` bytes by both their ends, so that growth is told from rotation at no cost."""
    sample = file.read(min(end, _SAMPLE_BYTES))
    if end > _SAMPLE_BYTES:
        file.seek(end - _SAMPLE_BYTES)
        sample += file.read(_SAMPLE_BYTES)
    return hashlib.sha256(sample).hexdigest()[:32]
