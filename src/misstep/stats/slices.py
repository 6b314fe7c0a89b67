"""The search for slices: one condition or two, under which failures rose or gather.

Every slice is tested, and false discoveries are controlled over all of them. A real effect also shows in each slice
that overlaps it, so the survivors are folded: take the one that fits best, remove its observations, and test the
others again on what is left.
"""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from misstep.stats.differences import q_values, two_sided
from misstep.stats.proportions import Codes, Floats, Mask
from misstep.stats.slice_scores import Observations, Scorer

if TYPE_CHECKING:
    from scipy.sparse import csc_array, sparray

#: Pairs are formed among so many conditions, those that show most by themselves.
_PAIRED_CONDITIONS = 10
#: How much better, in deviance, a pair must fit than a single condition to be preferred.
_SECOND_CONDITION_COST = 4
_MOST_SURVIVORS, _MOST_SLICES = 1000, 10


class Condition(NamedTuple):
    """Something that each observation was given."""

    #: Its level for each observation, from 0; -1 where it has none.
    codes: Codes
    #: For each level, whether it came with the candidate, as a new version does. Its baseline is then every level.
    is_new: Mask

    def members(self, level: int, is_candidate: Mask | None) -> Mask:
        if self.is_new[level] and is_candidate is not None:
            return np.where(is_candidate, self.codes == level, self.codes >= 0)
        return self.codes == level


class Slice(NamedTuple):
    #: One or two of (the place of a condition, its level).
    terms: tuple[tuple[int, int], ...]
    members: Mask
    #: How much of the overall rate is owed to it, beyond the slices that fit better.
    effect: float
    p_value: float
    q_value: float


class _Tests(NamedTuple):
    """Slices as two columns of the matrix of levels. For a single condition both are the same."""

    first: Codes
    second: Codes
    z: Floats
    p_value: Floats


def search(data: Observations, conditions: Sequence[Condition], *, false_discovery_rate: float = 0.05) -> list[Slice]:
    """The slices that survive, best fit first.

    With two sides, a slice must have changed, and by more than the rest. With one, it must fail more than the rest.
    """
    if not conditions:
        return []
    # Allowing for a new level would explain away the very change that it made.
    scorer = Scorer(data, [each.codes for each in conditions if not each.is_new.any()])
    levels = _Levels(conditions, data.is_candidate)
    tests = _Tests(*map(np.concatenate, zip(*_all_tests(scorer, levels), strict=True)))
    if not len(tests.z):
        return []
    multiplicity = levels.multiplicity(tests)
    q_value = q_values(tests.p_value * multiplicity / len(multiplicity))
    survivors = np.flatnonzero(q_value <= false_discovery_rate)
    survivors = survivors[np.argsort(-np.abs(tests.z[survivors]), kind="stable")[:_MOST_SURVIVORS]]
    return [
        Slice(levels.terms(tests, test), members, effect, float(tests.p_value[test]), float(q_value[test]))
        for test, members, effect in _fold(scorer, levels, tests, survivors, false_discovery_rate / multiplicity)
    ]


class _Levels:
    """Every level of every condition as a column of one sparse matrix, with a row for each observation."""

    def __init__(self, conditions: Sequence[Condition], is_candidate: Mask | None) -> None:
        from scipy.sparse import csc_array

        self.conditions = conditions
        self.sizes = np.array([len(each.is_new) for each in conditions])
        self.condition = np.repeat(np.arange(len(conditions)), self.sizes)
        self.level = np.concatenate([np.arange(size) for size in self.sizes])
        self.is_new = np.concatenate([each.is_new for each in conditions])
        rows = [
            np.flatnonzero(conditions[condition].members(level, is_candidate))
            for condition, level in zip(self.condition.tolist(), self.level.tolist(), strict=True)
        ]
        starts = np.cumsum([0, *map(len, rows)])
        shape = len(conditions[0].codes), len(rows)
        self.matrix = csc_array((np.ones(starts[-1]), np.concatenate(rows), starts), shape=shape)

    def terms(self, tests: _Tests, test: int) -> tuple[tuple[int, int], ...]:
        columns = sorted({tests.first[test], tests.second[test]})
        return tuple((int(self.condition[column]), int(self.level[column])) for column in columns)

    def multiplicity(self, tests: _Tests) -> Floats:
        """The inverse of each test's part of the error rate.

        Single conditions get half and pairs half, split evenly over conditions and then over their levels, so that
        an attribute with hundreds of values does not blunt the search among the others.
        """
        count = len(self.conditions)
        table = self.condition[tests.first] * count + self.condition[tests.second]
        tables = np.where(tests.first == tests.second, count, math.comb(count, 2))
        return np.bincount(table)[table] * tables * (2.0 if count > 1 else 1.0)


def _all_tests(scorer: Scorer, levels: _Levels) -> Iterator[_Tests]:
    def tested(first: Codes, second: Codes, members: "sparray", rows: Codes | None = None) -> _Tests:
        scores = scorer.score(members, rows=rows)
        p_value = two_sided(scores.z_required) if scorer.has_sides else two_sided(scores.z_required) / 2
        tests = _Tests(first, second, scores.z, np.where(scores.z_required == 0, 1, p_value))
        return _Tests._make(field[scores.testable] for field in tests)

    columns = np.arange(levels.matrix.shape[1])
    yield (singles := tested(columns, columns, levels.matrix))

    strength = np.zeros(len(levels.conditions))
    np.maximum.at(strength, levels.condition[singles.first], np.abs(singles.z))
    paired = np.argsort(-strength, kind="stable")[:_PAIRED_CONDITIONS]
    # Each level of a condition is crossed with all later conditions at once, so those with few levels go first.
    paired = paired[np.argsort(levels.sizes[paired], kind="stable")]
    for place, condition in enumerate(paired[:-1]):
        partners = singles.first[np.isin(levels.condition[singles.first], paired[place + 1 :])]
        others = levels.matrix[:, partners].tocsr()
        for column in singles.first[levels.condition[singles.first] == condition]:
            rows = levels.matrix.indices[levels.matrix.indptr[column] : levels.matrix.indptr[column + 1]]
            yield tested(np.full(len(partners), column), partners, others[rows], rows)


def _fold(
    scorer: Scorer, levels: _Levels, tests: _Tests, survivors: Codes, bar: Floats
) -> Iterator[tuple[int, Mask, float]]:
    """Each survivor that says something of its own, with its members and its effect. ``bar`` is the p to beat."""
    matrix = levels.matrix[:, tests.first[survivors]].multiply(levels.matrix[:, tests.second[survivors]]).tocsc()
    left, found = np.ones(matrix.shape[0], bool), 0
    while len(survivors) and found < _MOST_SLICES:
        scores = scorer.score(_within(matrix, left), among=left)
        standing = scores.testable & (scores.z * tests.z[survivors] > 0)
        if found:
            standing &= two_sided(scores.z_required) <= bar[survivors]
        if not standing.any():
            return
        is_pair = tests.first[survivors] != tests.second[survivors]
        best = int(np.argmax(np.where(standing, scores.z**2 - _SECOND_CONDITION_COST * is_pair, -np.inf)))
        test, column = survivors[best], matrix[:, [best]]
        standing[best] = False
        survivors, matrix = survivors[standing], matrix[:, standing]

        # A condition may be missing because of how a run went, so the rest must not differ only in lacking it.
        known = np.all([levels.conditions[place].codes >= 0 for place, _ in levels.terms(tests, test)], axis=0)
        if not scorer.has_sides and not known[left].all():
            peers = left & known
            if two_sided(scorer.score(_within(column, peers), among=peers).z_required[0]) > 0.01:
                continue
        members = column.toarray()[:, 0] > 0
        # A new level only borrows its baseline, which the other slices still need.
        borrows = bool(levels.is_new[[tests.first[test], tests.second[test]]].any())
        # The slice counts at its size on the side that has the extra failures, so that swapping sides flips the sign.
        change = float(scores.change[best])
        yield test, members, change * scorer.share(members & left, of_candidate=borrows or change > 0)
        found += 1
        left &= ~(members & scorer.is_candidate) if borrows else ~members


def _within(matrix: "csc_array", rows: Mask) -> "csc_array":
    """``matrix`` with its other rows emptied."""
    emptied = matrix.copy()
    emptied.data *= rows[matrix.indices]
    emptied.eliminate_zeros()
    return emptied
