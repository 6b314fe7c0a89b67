"""The places in a sequence at which a rate changed.

The sequence is cut into blocks, and the best step and the best temporary excursion among them are held against those
of shuffled blocks. Shuffling whole blocks keeps sampling weights and the likeness of neighbours, such as repeats of a
task, out of the evidence. Each part is then searched again (binary segmentation).
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from misstep.stats.differences import signed_root
from misstep.stats.proportions import Floats, Mask, Tally, alpha

_SHUFFLES = 999
_BLOCKS, _FEWEST_BLOCKS, _SMALLEST_BLOCK = 100, 6, 8
_FINE_BLOCKS, _SMALLEST_FINE_BLOCK = 800, 25
_MOST_CHANGES = 8


class Change(NamedTuple):
    """Places are those of the first observation after the change."""

    place: int
    earliest: int
    latest: int
    p_value: float


def find_changes(events: Mask, weight: Floats, *, confidence: float = 0.95) -> list[Change]:
    """In order. A steady sequence has none, except with a chance of ``1 - confidence``."""
    found: dict[int, float] = {}
    parts = [(0, len(events))]
    while parts and len(found) < _MOST_CHANGES:
        start, end = parts.pop(0)
        # Each further look gets a smaller part of the error rate.
        level = alpha(confidence) / (1 + 2 * len(found))
        cuts, p_value = _best_cuts(events[start:end], weight[start:end])
        if p_value <= level:
            rough = dict.fromkeys(cuts, p_value)
            places = [start + each.place for each in _settled(rough, events[start:end], weight[start:end], confidence)]
            found |= dict.fromkeys(places, p_value)
            parts += itertools.pairwise([start, *places, end])
    return list(_settled(found, events, weight, confidence))


def _settled(found: dict[int, float], events: Mask, weight: Floats, confidence: float) -> Iterator[Change]:
    """Each change placed exactly, between its neighbours."""
    start, places = 0, sorted(found)
    for place, end in zip(places, [*places[1:], len(events)], strict=False):
        best, earliest, latest = (start + at for at in _locate(events[start:end], weight[start:end], confidence))
        yield Change(best, earliest, latest, found[place])
        start = best


class _Finding(NamedTuple):
    #: How often shuffled blocks fit as well.
    chance: float
    fit: float
    cuts: list[int]


def _best_cuts(events: Mask, weight: Floats) -> tuple[list[int], float]:
    """One cut for a step or two for an excursion, whichever is less like chance, and that chance."""
    blocks = min(_BLOCKS, len(events) // _SMALLEST_BLOCK)
    if blocks < _FEWEST_BLOCKS or events.all() or not events.any():
        return [], 1.0
    excess = weight * (events - np.average(events, weights=weight))
    coarse = _Blocks(excess, blocks)
    step = coarse.step()
    excursions = [coarse.excursion(2, blocks - 2)]
    # Shuffling cannot break up what lies within one block, so short incidents need smaller ones.
    if (fine := min(_FINE_BLOCKS, len(events) // _SMALLEST_FINE_BLOCK)) >= 2 * blocks:
        excursions.append(_Blocks(excess, fine).excursion(4, 3 * fine // blocks))
    excursion = min(excursions, key=lambda found: (found.chance, -found.fit))
    # An excursion can imitate a step, so where both are likely it has to fit clearly better.
    is_excursion = excursion.chance <= step.chance and excursion.fit > 1.25 * step.fit
    p_value = min(step.chance, excursion.chance) * (1 + len(excursions))
    return (excursion if is_excursion else step).cuts, min(p_value, 1.0)


class _Blocks:
    """Running sums of ``excess`` at the inner edges of equal blocks: in their own order, then in shuffled ones."""

    def __init__(self, excess: Floats, count: int) -> None:
        edges = np.linspace(0, len(excess), count + 1).astype(int)
        totals = np.add.reduceat(excess, edges[:-1]).astype(np.float32)
        shuffled = np.random.default_rng(0).permuted(np.tile(totals, (_SHUFFLES, 1)), axis=1)
        self.count, self.edges = count, edges[1:-1].tolist()
        self.sums = np.cumsum(np.vstack([totals, shuffled]), axis=1)[:, :-1]

    def step(self) -> _Finding:
        fits = np.abs(self.sums) / self._spread(np.arange(1, self.count))
        return self._finding(fits.max(axis=1), [fits[0].argmax()])

    def excursion(self, shortest: int, longest: int) -> _Finding:
        """The best stretch of so many blocks, trying lengths that grow by about a half."""
        lengths = np.unique(np.geomspace(shortest, longest, int(np.log(longest / shortest) / 0.4) + 2).round())
        peaks, stretches = [], []
        for length in lengths.astype(int):
            totals = np.abs(self.sums[:, length:] - self.sums[:, :-length])
            peaks.append(totals.max(axis=1) / self._spread(length))
            stretches.append([totals[0].argmax(), totals[0].argmax() + length])
        return self._finding(np.max(peaks, axis=0), stretches[np.argmax(peaks, axis=0)[0]])

    def _spread(self, length: ArrayLike) -> Floats:
        share = np.divide(length, self.count)
        return np.sqrt(share * (1 - share))

    def _finding(self, peaks: Floats, edges: list[Any]) -> _Finding:
        chance = float(np.mean(peaks >= peaks[0] * 0.9999))
        return _Finding(chance, float(peaks[0]), [self.edges[edge] for edge in edges])


def _locate(events: Mask, weight: Floats, confidence: float) -> tuple[int, int, int]:
    """The likeliest place for one change, and the range that the likelihood does not rule out (Siegmund, 1988)."""
    sums = np.cumsum(Tally.of(events, np.ones(len(events)), weight), axis=1)
    before, after = Tally(*sums[:, :-1]), Tally(*(sums[:, -1:] - sums[:, :-1]))
    deviance = signed_root(before.rate, before.n_independent, after.rate, after.n_independent) ** 2
    plausible = np.flatnonzero(deviance >= deviance.max() + 2 * np.log(1 - confidence**0.5))
    return int(deviance.argmax()) + 1, int(plausible[0]) + 1, int(plausible[-1]) + 1
