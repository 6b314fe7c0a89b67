"""Free notes, gathered into groups that may become the team's own categories."""

import math
import re
from collections import Counter
from typing import TYPE_CHECKING

from misstep.redaction import PSEUDONYM
from misstep.store import Selection

if TYPE_CHECKING:
    import pandas as pd

_CHINESE = "\u3400-\u9fff"
_TOKEN = re.compile(rf"[{_CHINESE}]+|[^\W\d_{_CHINESE}]{{2,}}")
_FILLER = frozenset(
    "about after again agent an and any are as at be been before but by did didn do does for from had has have"  # noqa: SIM905
    " he her his if in into is it its of on or run she should so than that the their then they this to too was"
    " were when which with".split()
)


def group_notes(bench: Selection, *, similarity: float = 0.2) -> "pd.DataFrame":
    """Gather the labels' notes that use the same words, as a start for categories of your own.

    Args:
        similarity: From 0 to 1, how alike two groups must be on average to merge (cosine of TF-IDF vectors).

    Returns:
        A row a note, largest group first: ``group`` (a number from 1), ``name`` (its commonest words),
        ``trace_id``, ``note``, and the label's ``layer`` and ``category``.
    """
    table = bench.sql("select trace_id, note, layer, category from labels where note <> '' order by trace_id")
    terms = [_terms(note) for note in table["note"]]
    members: dict[int, list[int]] = {}
    for row, cluster in enumerate(_clusters(terms, similarity)):
        members.setdefault(cluster, []).append(row)

    numbers, names = [0] * len(table), [""] * len(table)
    for number, rows in enumerate(sorted(members.values(), key=len, reverse=True), start=1):
        name = _name([terms[row] for row in rows])
        for row in rows:
            numbers[row], names[row] = number, name
    table.insert(0, "group", numbers)
    table.insert(1, "name", names)
    return table.sort_values("group", kind="stable", ignore_index=True)


def _terms(note: str) -> dict[str, str]:
    """A note's terms, each with its spelling there: the stems of words, and pairs of Chinese characters."""
    terms: dict[str, str] = {}
    for token in _TOKEN.findall(PSEUDONYM.sub(" ", note.casefold())):
        if re.match(f"[{_CHINESE}]", token):
            terms |= {token[at : at + 2]: token[at : at + 2] for at in range(max(len(token) - 1, 1))}
        elif token not in _FILLER:
            terms.setdefault(re.sub(r"(?<=...)(ing|ed|es|e|s)$", "", token)[:7], token)
    return terms


def _clusters(notes: list[dict[str, str]], similarity: float) -> list[int]:
    import numpy as np
    from scipy import sparse
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    frequency = Counter(term for note in notes for term in note)
    if len(notes) < 2 or not frequency:
        return list(range(len(notes)))
    columns = {term: column for column, term in enumerate(frequency)}
    vectors = sparse.dok_array((len(notes), len(columns)))
    for row, note in enumerate(notes):
        weights = {term: 1 + math.log((1 + len(notes)) / (1 + frequency[term])) for term in note}
        length = math.hypot(*weights.values())
        for term, weight in weights.items():
            vectors[row, columns[term]] = weight / length
    distances = np.clip(1 - (vectors.tocsr() @ vectors.T).toarray(), 0, 1)
    tree = hierarchy.linkage(squareform(distances, checks=False), method="average")
    return hierarchy.fcluster(tree, 1 - similarity, criterion="distance").tolist()


def _name(notes: list[dict[str, str]]) -> str:
    """The group's three commonest terms, in the order of the note that has most of them."""
    common = {term for term, _ in Counter(term for note in notes for term in note).most_common(3)}
    typical = max(notes, key=lambda note: len(common & note.keys()))
    name = ""
    for spelling in (spelling for term, spelling in typical.items() if term in common):
        overlaps = re.match(f"[{_CHINESE}]", spelling) and name.endswith(spelling[0])
        name += spelling[1:] if overlaps else f" {spelling}"
    return name.strip()
