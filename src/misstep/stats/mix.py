"""A change in the traffic, told apart from a change in how well that traffic is served."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from misstep.stats.differences import Sides, q_values, signed_root, two_sided
from misstep.stats.proportions import Codes, Floats, Mask, encode, quotient
from misstep.stats.slices import Condition

_CROSSED_CONDITIONS = 3


class Shift(NamedTuple):
    """A level whose share of the traffic moved."""

    condition: int
    level: int
    share_baseline: float
    share_candidate: float
    #: Its failure rate on both sides together.
    rate: float
    #: What its moving would do to the overall rate, had no rate changed.
    effect: float
    q_value: float


class Mix(NamedTuple):
    #: Largest effect first.
    shifts: list[Shift]
    #: Each observation's kind of traffic, crossing the conditions whose shifts matter most.
    stratum: Codes
    #: The change in the overall rate that the new shares of these kinds account for (Kitagawa, 1955).
    effect: float


def decompose(failed: Mask, sides: Sides, conditions: Sequence[Condition], *, false_discovery_rate: float) -> Mix:
    """Shares are taken to have moved only where a test says so, so steady traffic has an effect of exactly 0.

    The test ignores clusters: a burst of one task is a shift in traffic like any other.
    """
    traffic = {place: each.codes for place, each in enumerate(conditions) if not each.is_new.any()}
    n_old, n_new = 1 / np.bincount(sides.side, sides.pull**2)
    usual, shifts, p_values = sides.means(failed)[0], [], []
    for place, codes in traffic.items():
        old, new, rate = (column[1:] for column in _table(failed, sides, codes + 1))
        p_values += list(two_sided(signed_root(np.minimum(old, 1), n_old, np.minimum(new, 1), n_new)))
        levels = zip(old, new, rate, (new - old) * (rate - usual), strict=True)
        shifts += [(place, level, *values) for level, values in enumerate(levels)]
    tested = zip(shifts, q_values(p_values), strict=True)
    moved = [Shift._make((*shift, q_value)) for shift, q_value in tested if q_value <= false_discovery_rate]
    moved.sort(key=lambda shift: -abs(shift.effect))

    stratum = np.zeros(len(failed), np.intp)
    for place in list(dict.fromkeys(shift.condition for shift in moved))[:_CROSSED_CONDITIONS]:
        stratum = encode(stratum * (traffic[place].max() + 2) + traffic[place] + 1)
    old, new, rate = _table(failed, sides, stratum)
    return Mix(moved, stratum, float((new - old) @ rate) if moved else 0.0)


def _table(failed: Mask, sides: Sides, kind: Codes) -> tuple[Floats, Floats, Floats]:
    """For each kind: its share of the baseline, its share of the candidate, and its failure rate in both together."""
    old, new = (np.bincount(kind, np.abs(sides.pull) * (sides.side == side)) for side in (0, 1))
    return old, new, quotient(np.bincount(kind, np.abs(sides.pull) * failed), old + new, 0)
