"""Tests of many slices at once, each a column of a sparse matrix of observations.

A slice is compared with itself in the baseline or, with no baseline, with everything outside it. Few slices hold
enough clusters to measure their own dependence, so the correlation within a cluster is measured once, on all
observations, and each slice's variance follows from how its observations fall into clusters.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from misstep.stats.differences import signed_root
from misstep.stats.proportions import Codes, Floats, Mask, Tally, quotient

if TYPE_CHECKING:
    from scipy.sparse import sparray

#: A slice is tested only if it has so many observations on each side, and so many of each outcome in all.
_FEWEST = 5
#: No z-score below this is a finding, whatever is found beside it.
_HOPE = 1.64
_SWEEPS = 3


class Observations(NamedTuple):
    failed: Mask
    weight: Floats
    #: Numbers from 0.
    cluster: Codes
    #: None if there is no baseline.
    is_candidate: Mask | None = None
    #: Kinds of traffic, numbered from 0, whose shares may differ between the sides. Their rates are allowed for.
    stratum: Codes | None = None


class Scores(NamedTuple):
    """One value a slice in each field."""

    testable: Mask
    #: Of the slice against its comparison; positive if it fails more.
    z: Floats
    #: The weakest of the z-scores that a finding needs, or 0 if it is far from enough.
    z_required: Floats
    #: The slice's rate less that of its comparison.
    change: Floats


class _Arms:
    """Two sets of observations for each slice, from their sums: those of a `Tally`, then the expected events."""

    def __init__(self, old_sums: Floats, new_sums: Floats) -> None:
        self.old, self.new = old, new = Tally(*old_sums[:-1]), Tally(*new_sums[:-1])
        mix = quotient(new_sums[-1], new.weight) - quotient(old_sums[-1], old.weight)
        #: What ``old`` would show with the traffic of ``new``.
        self.old_rate = np.clip(old.rate + mix, 0, 1)
        self.change = new.rate - self.old_rate

        # The smaller arm sets the noise, so its weights count most. An arm with no events says nothing of theirs.
        says = np.array([[arm.events > 0, arm.events < arm.n] * quotient(1, arm.weight, 0) for arm in (old, new)])
        said = np.nan_to_num([old.dispersions, new.dispersions])
        self._of_events, self._of_others = quotient((says * said).sum(axis=0), says.sum(axis=0), 1)
        pooled = quotient(old.event_weight + new.event_weight, old.weight + new.weight)
        dispersion = (1 - pooled) * self._of_events + pooled * self._of_others
        #: If observations are independent, the variance of ``change`` is that of one of them times the ``spread``.
        self.spread = dispersion * (quotient(1, old.weight) + quotient(1, new.weight))
        self.one_variance = pooled * (1 - pooled)
        self.variance = self.one_variance * self.spread

    def z(self, design_effect: Floats | float) -> Floats:
        """On the counts that were kept. Sampling by outcome multiplies the odds in both arms alike."""

        def as_kept(rate: Floats, weight: Floats) -> tuple[Floats, Floats]:
            events, others = rate / self._of_events, (1 - rate) / self._of_others
            return events / (events + others), (events + others) * weight / design_effect

        return signed_root(*as_kept(self.old_rate, self.old.weight), *as_kept(self.new.rate, self.new.weight))


class Scorer:
    """Scores slices of ``data``. With two sides, changes are net of what shifts in ``conditions`` would bring."""

    def __init__(self, data: Observations, conditions: Sequence[Codes]) -> None:
        from scipy.sparse import csr_array

        self.has_sides = data.is_candidate is not None
        self.is_candidate = np.ones(len(data.failed), bool) if data.is_candidate is None else data.is_candidate
        sides = [~self.is_candidate, self.is_candidate] if self.has_sides else [self.is_candidate]
        strata = [] if data.stratum is None else [data.stratum]
        expected = _additive_fit(data, [*conditions, *strata] if self.has_sides else [])

        fields = np.column_stack([*Tally.of(data.failed, 1, data.weight), data.weight * expected])
        self._fields = np.hstack([fields * side[:, None] for side in sides])
        self._totals = self._fields.sum(axis=0)
        self._weight = data.weight

        self._within, self._across = _correlations(data, data.failed - expected, sides)
        shape = len(data.failed), data.cluster.max() + 1
        self._clusters = [
            csr_array((data.weight[side], (np.flatnonzero(side), data.cluster[side])), shape=shape) for side in sides
        ]
        self._flakiness = data.weight * _flakiness(data)
        self._cluster_totals = self._clusters[-1].sum(axis=0)

    def score(self, members: "sparray", *, rows: Codes | None = None, among: Mask | None = None) -> Scores:
        """``members`` has a column a slice, and a row for each observation or each of ``rows``.

        A slice lies ``among`` some observations, by default all, and the rest of those are what it is held against.
        """
        inside = (members.T @ _rows_of(self._fields, rows)).T
        totals = (self._totals if among is None else among @ self._fields)[:, None]
        scores = self._scores(inside, totals, 1 - self._across)
        # That is the least that a design effect can be. The real one is dear, and matters only where there is hope.
        hopeful = scores.testable & (scores.z_required > _HOPE)
        scores.z_required[~hopeful] = 0
        if self._within and hopeful.any():
            inside = inside[:, hopeful]
            effect = self._design_effect(rows, members[:, hopeful], self._arms(inside, totals), among)
            _, scores.z[hopeful], scores.z_required[hopeful], _ = self._scores(inside, totals, effect)
        return scores

    def share(self, members: Mask, *, of_candidate: bool) -> float:
        side = self.is_candidate == of_candidate
        return float(self._weight[members & side].sum() / self._weight[side].sum())

    def _arms(self, inside: Floats, totals: Floats) -> _Arms:
        return _Arms(*np.split(inside, 2)) if self.has_sides else _Arms(np.maximum(totals - inside, 0), inside)

    def _scores(self, inside: Floats, totals: Floats, design_effect: Floats | float) -> Scores:
        arms = self._arms(inside, totals)
        old, new, z = arms.old, arms.new, arms.z(design_effect)
        if not self.has_sides:
            return Scores(np.min([old.n, new.events], axis=0) >= _FEWEST, z, np.maximum(z, 0), arms.change)
        failures = old.events + new.events
        testable = np.min([old.n, new.n, failures, old.n + new.n - failures], axis=0) >= _FEWEST
        # A new level has taken the whole baseline, so the rest of the candidate is held against that too.
        (old_rest, new_rest), old_totals = np.split(np.maximum(totals - inside, 0), 2), np.split(totals, 2)[0]
        rest = _Arms(np.where(old_rest[0] >= _FEWEST, old_rest, old_totals), new_rest)
        apart = quotient(arms.change - rest.change, np.sqrt((arms.variance + rest.variance) * design_effect), 0)
        return Scores(testable, z, np.clip(np.nan_to_num(apart) * np.sign(z), 0, np.abs(z)), arms.change)

    def _design_effect(self, rows: Codes | None, members: "sparray", arms: _Arms, among: Mask | None) -> Floats:
        """Pairs of observations from one cluster add variance within an arm, and take it away across the two."""

        def squares(sums: Any) -> Floats:
            return type(sums)((sums.data**2, sums.indices, sums.indptr), sums.shape).sum(axis=1)

        slices = members.T.tocsr()
        *others, new = (slices @ _rows_of(clusters, rows) for clusters in self._clusters)
        new_new = squares(new)
        if self.has_sides:
            old_old, old_new = squares(others[0]), others[0].multiply(new).sum(axis=1)
        else:
            everything = self._cluster_totals if among is None else among @ self._clusters[0]
            old_new = new @ everything - new_new
            old_old = everything @ everything - 2 * old_new - new_new
        within = sum(
            quotient(pairs - arm.squared_weight, arm.weight**2, 0)
            for pairs, arm in ((old_old, arms.old), (new_new, arms.new))
        )
        across = 2 * quotient(old_new, arms.old.weight * arms.new.weight, 0)
        # Pairing cannot remove the variance within clusters, and one slice may have far more of it than most.
        flaky = quotient(
            slices @ _rows_of(self._flakiness, rows), (arms.old.weight + arms.new.weight) * arms.one_variance, 1
        )
        least = np.clip(flaky, 1 - self._across, 1)
        return np.fmax(1 + (self._within * within - self._across * across) / arms.spread, least)


def _rows_of(matrix: Any, rows: Codes | None) -> Any:
    return matrix if rows is None else matrix[rows]


def _additive_fit(data: Observations, factors: Sequence[Codes]) -> Floats:
    """Each observation's chance of failing as a sum of one term a factor, whichever side it is on."""
    residual = data.failed - np.average(data.failed, weights=data.weight)
    levels = [codes + 1 for codes in factors]
    for _ in range(_SWEEPS):
        for level in levels:
            residual -= quotient(np.bincount(level, data.weight * residual), np.bincount(level, data.weight), 0)[level]
    return data.failed - residual


def _flakiness(data: Observations) -> Floats:
    """Each observation's unbiased part of the variance within its cluster."""
    n = np.bincount(data.cluster)
    rate = quotient(np.bincount(data.cluster, data.failed), n)
    return (data.failed - rate[data.cluster]) ** 2 * quotient(n, n - 1, 0)[data.cluster]


def _correlations(data: Observations, residual: Floats, sides: Sequence[Mask]) -> tuple[float, float]:
    """Between two observations of one cluster: on the same side, and on different sides."""
    residual = residual - sum(side * np.average(residual[side], weights=data.weight[side]) for side in sides)
    variance = np.average(residual**2, weights=data.weight)

    def pair_sums(values: Floats) -> Floats:
        sums = [np.bincount(data.cluster, values * side) for side in sides]
        return np.array([np.sum(np.square(sums)) - values @ values, sums[0] @ sums[-1]])

    pairs = pair_sums(data.weight)
    pairs[pairs < 1e-9 * (data.weight @ data.weight)] = 0  # rounding, where no cluster has two observations
    within, across = np.clip(quotient(pair_sums(data.weight * residual), variance * pairs), 0, 0.9)
    within = float(np.nan_to_num(within, nan=np.nan_to_num(across)))
    return within, float(np.fmin(across, within)) if len(sides) > 1 else within
