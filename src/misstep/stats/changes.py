"""The places in a sequence at which a rate changed.

The sequence is cut into blocks, and the best step and the best temporary excursion among them are held against those
of shuffled blocks. Shuffling whole blocks keeps sampling weights and the likeness of neighbours, such as repeats of a
task, out of the evidence. Each part is then searched again (binary segmentation).
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from misstep.stats.differences import signed_root
from misstep.stats.proportions import Floats, Mask, Tally, alpha

_SHUFFLES = 999
_MOST_BLOCKS, _FEWEST_BLOCKS, _SMALLEST_BLOCK = 100, 6, 8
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


def _best_cuts(events: Mask, weight: Floats) -> tuple[list[int], float]:
    """One cut for a step or two for an excursion, whichever is less like chance, and that chance."""
    blocks = min(_MOST_BLOCKS, len(events) // _SMALLEST_BLOCK)
    if blocks < _FEWEST_BLOCKS or events.all() or not events.any():
        return [], 1.0
    edges = np.linspace(0, len(events), blocks + 1).astype(int)
    excess = np.add.reduceat(weight * (events - np.average(events, weights=weight)), edges[:-1])
    shuffled = np.random.default_rng(0).permuted(np.tile(excess, (_SHUFFLES, 1)), axis=1)
    sums = np.cumsum(np.vstack([excess, shuffled]), axis=1)[:, :-1].astype(np.float32)

    def tested(totals: Floats, lengths: np.ndarray) -> tuple[int, float, float]:
        scores = np.abs(totals) / np.sqrt(lengths * (blocks - lengths), dtype=np.float32)
        peaks = scores.max(axis=1)
        return int(scores[0].argmax()), float(peaks[0]), float(np.mean(peaks >= peaks[0] * 0.9999))

    step, step_score, step_chance = tested(sums, np.arange(1, blocks))
    first, last = np.triu_indices(blocks - 1, 1)
    stretch, stretch_score, stretch_chance = tested(sums[:, last] - sums[:, first], last - first)
    p_value = min(1.0, 2 * min(step_chance, stretch_chance))
    # An excursion can always imitate a step, so it has to fit clearly better.
    if stretch_chance <= step_chance and stretch_score > 1.25 * step_score:
        return [int(edges[first[stretch] + 1]), int(edges[last[stretch] + 1])], p_value
    return [int(edges[step + 1])], p_value


def _locate(events: Mask, weight: Floats, confidence: float) -> tuple[int, int, int]:
    """The likeliest place for one change, and the range that the likelihood does not rule out (Siegmund, 1988)."""
    sums = np.cumsum(Tally.of(events, np.ones(len(events)), weight), axis=1)
    before, after = Tally(*sums[:, :-1]), Tally(*(sums[:, -1:] - sums[:, :-1]))
    deviance = signed_root(before.rate, before.n_independent, after.rate, after.n_independent) ** 2
    plausible = np.flatnonzero(deviance >= deviance.max() + 2 * np.log(1 - confidence**0.5))
    return int(deviance.argmax()) + 1, int(plausible[0]) + 1, int(plausible[-1]) + 1
