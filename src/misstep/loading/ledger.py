"""The store's record of its sources: how far each file was read, and what in it was rejected."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import pyarrow as pa

from misstep.loading.pieces import Piece
from misstep.loading.sources import MARKS, Mark, Source, shown, with_news
from misstep.loading.staging import PieceReport
from misstep.loading.summary import LoadSummary
from misstep.redaction import Redactor
from misstep.store import Commit
from misstep.tables import REJECTS


class Ledger:
    """Decides what a load reads, and afterwards writes down what it did read."""

    def __init__(self, commit: Commit, summary: LoadSummary) -> None:
        self._commit, self._summary = commit, summary
        self._marks = {row["file"]: Mark(**row) for row in commit.read("sources", MARKS).to_pylist()}
        self._before: dict[Path, Mark] = {}
        #: How to read the first file whose format was unknown.
        self.advice = ""

    def unread(self, files: Sequence[Path], redactor: Redactor) -> list[Source]:
        """Those of ``files`` that hold something which the store has not seen."""
        sources = []
        for file in files:
            try:
                if not file.is_file():
                    self._summary.skipped[redactor.text(shown(file))] = "it is not a regular file"
                elif source := with_news(file, self._marks):
                    sources.append(source)
                    self._before[file] = source.mark
                else:
                    self._summary.unchanged += 1
            except OSError as error:
                self._summary.skipped[redactor.text(shown(file))] = f"it cannot be read ({error.strerror})"
        return sources

    def in_one_piece(self, source: Source) -> Source:
        """``source`` from its first line, for one worker."""
        mark = self._before[source.path] = Mark(source.mark.file, source.mark.size, source.mark.modified_ns)
        return source._replace(mark=mark, in_one_piece=True)

    def record(self, results: Iterable[tuple[Piece, PieceReport]]) -> None:
        """Note what became of each piece. The pieces of a file come in order."""
        by_source: dict[object, list[tuple[Piece, PieceReport]]] = defaultdict(list)
        for piece, report in results:
            by_source[piece.content if isinstance(piece.content, Path) else piece.name].append((piece, report))
        rejects, read_after = [], {}
        for source, parts in by_source.items():
            name, first, last = parts[0][0].name, parts[0][1], parts[-1][1]
            if first.format is None:
                # Not marked as read, since a mapping or a later version may know its format.
                self._summary.skipped[name] = first.skipped or "it holds no records"
                self.advice = self.advice or first.advice
                continue
            self._summary.formats[first.format] += 1
            mark = self._before.get(source) if isinstance(source, Path) else None
            lines = read_after[name] = mark.whole_lines if mark else 0
            reasons: dict[int, str] = {}
            for _, report in parts:
                reasons |= {lines + line: reason for line, reason in report.rejects}
                lines += report.whole_lines
            rejects += [(name, *reject) for reject in sorted(reasons.items())]  # the lines of takers interleave
            if mark and all(report.format for _, report in parts):
                resume = (last.whole_bytes, lines, last.digest) if last.whole_bytes else (0, 0, "")
                self._marks[mark.file] = Mark(mark.file, mark.size, mark.modified_ns, *resume)
        if read_after:
            self._save(rejects, read_after)

    def _save(self, rejects: list[tuple[str, int, str]], read_after: dict[str, int]) -> None:
        self._summary.rejected = len(rejects)
        self._summary.first_reject = "{}, line {}: {}".format(*rejects[0]) if rejects else ""
        # An earlier reject is dropped if its line was read again, as a half-written one is.
        earlier = self._commit.read("rejects", REJECTS.schema).to_pylist()
        rows = [row for row in earlier if row["line"] <= read_after.get(row["source_file"], row["line"])]
        rows += [dict(zip(REJECTS.names, reject, strict=True)) for reject in rejects]
        self._commit.replace("rejects", pa.Table.from_pylist(rows, REJECTS.schema))
        self._commit.replace("sources", pa.Table.from_pylist([m._asdict() for m in self._marks.values()], MARKS))
