"""A candidate against a baseline. A cluster that has observations on both sides pairs them."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from misstep.stats.proportions import (
    Codes,
    Floats,
    Mask,
    Sample,
    Tally,
    critical_value,
    degrees_of_freedom,
    encode,
    quotient,
    small_sample_factor,
    wilson,
)

#: Pairs that agree perfectly still leave doubt: as much as if so many had disagreed (Bonett and Price, 2012).
_DISCORDANT_PAIRS = 2


class Difference(NamedTuple):
    """The candidate's rate minus the baseline's."""

    estimate: float
    low: float
    high: float
    p_value: float
    paired: bool


class Ratio(NamedTuple):
    """The candidate's value over the baseline's."""

    estimate: float
    low: float
    high: float

    @classmethod
    def of(cls, baseline: Floats, candidate: Floats) -> Self:
        """From two positive values, each followed by its interval, joined on the logarithm as Newcombe joins them."""
        estimate, down, up = _joined(*np.log([baseline, candidate]))
        return cls(*(math.exp(estimate + reach) for reach in (0, -down, up)))


def _joined(baseline: Floats, candidate: Floats) -> tuple[float, float, float]:
    """The difference of two values, each followed by its interval, and how far its own reaches down and up."""
    (old, old_low, old_high), (new, new_low, new_high) = baseline, candidate
    return float(new - old), math.hypot(new - new_low, old_high - old), math.hypot(new_high - new, old - old_low)


class Sides:
    """Observations on two sides, neither of them empty.

    Args:
        is_candidate: The side of each observation.
        weight: How many each stands for.
        cluster: Observations with the same value may depend on each other.
    """

    def __init__(self, is_candidate: Mask, *, weight: ArrayLike = 1.0, cluster: ArrayLike | None = None) -> None:
        self.is_candidate = is_candidate
        self.side = is_candidate.astype(np.intp)
        self.weight = np.broadcast_to(np.asarray(weight, float), self.side.shape)
        self.cluster = np.arange(len(self.side)) if cluster is None else encode(cluster)
        self._totals = self._tally(slice(None))
        #: Each observation's part of its side, negative in the baseline.
        self.pull = self.weight / (self._totals.weight * [-1, 1])[self.side]

        self._cluster_pulls = np.array([np.bincount(self.cluster, self.pull * (self.side == side)) for side in (0, 1)])
        parts = np.abs(self._cluster_pulls)
        self.clusters = parts.shape[1]
        self.shared_clusters = int(np.all(parts > 0, axis=0).sum())
        self._unhide = quotient(1, 1 - parts.max(axis=0) - 1e-12, 0)
        # The side with fewer clusters limits what is known about the spread between them.
        self._fewest_clusters = int((parts > 0).sum(axis=1).min())
        sizes = parts.sum(axis=0)
        self._degrees_of_freedom = degrees_of_freedom(self.clusters, np.sum(sizes**2), np.sum(sizes**3))
        self._largest_effect = float(np.sum(parts**2) / np.sum(self.pull**2))

    def means(self, values: ArrayLike) -> Floats:
        """The baseline's weighted mean, then the candidate's."""
        return np.bincount(self.side, self.weight * values) / self._totals.weight

    def difference(self, events: Mask, *, confidence: float = 0.95) -> Difference:
        """Newcombe's interval, which joins two Wilson intervals, at the effective n of the difference."""
        places = np.flatnonzero(events)
        of_events = self._tally(places)
        tally = self._totals._replace(
            events=of_events.n, event_weight=of_events.weight, squared_event_weight=of_events.squared_weight
        )
        rate, n = tally.rate, tally.n_independent
        if self._fewest_clusters > 1 and self.clusters < len(self.side):
            # An observation's influence is pull * (event - rate). Multiplied out, only the events need a visit.
            of_clusters = (
                np.bincount(self.cluster[places], self.pull[places], self.clusters) - rate @ self._cluster_pulls
            )
            squares = tally.squared_event_weight * (1 - 2 * rate) + tally.squared_weight * rate**2
            between = self._variance(of_clusters)
            between *= float(small_sample_factor(self._degrees_of_freedom, len(self.side), confidence))
            doubt = _DISCORDANT_PAIRS / n.prod()
            effect = (between + doubt * self._largest_effect**0.5) / (np.sum(squares / tally.weight**2) + doubt)
            n = n / np.clip(effect, 0 if self.shared_clusters else 1, self._largest_effect)
        estimate, down, up = _joined(*np.transpose([rate, *wilson(rate * n, n, confidence=confidence)]))
        p_value = two_sided(signed_root(rate[0], n[0], rate[1], n[1]))
        return Difference(estimate, estimate - down, estimate + up, float(p_value), paired=self.shared_clusters > 1)

    def ratio_of_means(self, values: Floats, *, confidence: float = 0.95) -> Ratio:
        """For values whose means are positive, by the delta method on the logarithm."""
        means = self.means(values)
        influence = self.pull * (values / means[self.side] - 1)
        reach = critical_value(confidence, np.bincount(self.side).min() - 1) * np.sum(influence**2) ** 0.5
        if self._fewest_clusters > 1:
            spread = self._variance(np.bincount(self.cluster, influence)) ** 0.5
            between = critical_value(confidence, self._degrees_of_freedom) * spread
            reach = between if self.shared_clusters > 1 else max(reach, between)
        ratio = float(means[1] / means[0])
        return Ratio(ratio, ratio * math.exp(-reach), ratio * math.exp(reach))

    def quantiles(self, values: Floats, q: float, *, confidence: float = 0.95) -> Floats:
        """For each side a row: the quantile, and its interval from that of the share of values below (Woodruff)."""
        rows = []
        for side in (~self.is_candidate, self.is_candidate):
            own, weight = values[side], self.weight[side]
            middle = np.quantile(own, q, weights=weight, method="inverted_cdf")
            sample = Sample(np.ones(len(own)), weight=weight, cluster=self.cluster[side])
            below = sample.proportion(own < middle, confidence=confidence)
            levels = np.clip(q + np.concatenate([below.low, below.high]) - below.rate, 0, 1)
            rows.append([middle, *np.quantile(own, levels, weights=weight, method="inverted_cdf")])
        return np.array(rows)

    def _tally(self, places: Codes | slice) -> Tally:
        """For each side, of some observations that are all taken as events."""
        side, weight = self.side[places], self.weight[places]
        n, total, squares = (np.bincount(side, values, 2) for values in (None, weight, weight**2))
        return Tally(n, n, total, total, squares, squares)

    def _variance(self, influence_of_clusters: Floats) -> float:
        return float(influence_of_clusters**2 @ self._unhide)


def signed_root(rate_a: ArrayLike, n_a: ArrayLike, rate_b: ArrayLike, n_b: ArrayLike) -> Floats:
    """The likelihood-ratio test of two rates as a z-score, positive if b's is higher.

    It keeps its level far into the tail, where the usual z-test of a few failures does not.
    """
    from scipy.special import rel_entr

    pooled = quotient(np.multiply(rate_a, n_a) + np.multiply(rate_b, n_b), np.add(n_a, n_b))
    pooled = np.clip(pooled, 1e-12, 1 - 1e-12)
    deviance = sum(
        2 * np.multiply(n, rel_entr(rate, pooled) + rel_entr(np.subtract(1, rate), 1 - pooled))
        for rate, n in ((rate_a, n_a), (rate_b, n_b))
    )
    return np.nan_to_num(np.sign(np.subtract(rate_b, rate_a)) * np.sqrt(np.maximum(deviance, 0)))


def two_sided(z: ArrayLike) -> Floats:
    from scipy.special import ndtr

    return 2 * ndtr(-np.abs(z))


def q_values(p_values: ArrayLike) -> Floats:
    """Benjamini and Hochberg's adjustment: the least false-discovery rate at which each test is a discovery."""
    # Written out, since importing scipy.stats would add half a second to a first answer. The tests hold it to theirs.
    p = np.minimum(p_values, 1.0)
    falling, q = np.argsort(p)[::-1], np.empty(len(p))
    q[falling] = np.minimum.accumulate(p[falling] * len(p) / np.arange(len(p), 0, -1))
    return q


def observations_needed(rate: float, change: float, *, power: float, confidence: float) -> float:
    """Independent observations on each side that tell ``rate`` from ``rate + change`` in a two-sided test."""
    from statsmodels.stats.proportion import samplesize_proportions_2indep_onetail

    return float(samplesize_proportions_2indep_onetail(change, rate, power, alpha=1 - confidence))
