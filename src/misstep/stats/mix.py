"""A change in the traffic, told apart from a change in how well that traffic is served."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from misstep.stats.differences import Sides, q_values, signed_root, two_sided
from misstep.stats.proportions import Codes, Floats, Mask, encode, quotient
from misstep.stats.slices import Condition

_LEVELS_A_CONDITION, _CROSSED_CONDITIONS = 5, 3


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
    """Shares are taken to have moved only where a test says so, so steady traffic has an effect of exactly 0."""
    traffic = {place: each.codes for place, each in enumerate(conditions) if not each.is_new.any()}
    shifts = [shift for place, codes in traffic.items() for shift in _shifts(failed, sides, place, codes)]
    if shifts:
        # Levels that `_shifts` passed over count as tests that found nothing.
        untested = sum(len(conditions[place].is_new) for place in traffic) - len(shifts)
        adjusted = q_values([shift.q_value for shift in shifts] + [1] * untested)
        shifts = [shift._replace(q_value=float(q)) for shift, q in zip(shifts, adjusted, strict=False)]
        shifts = [shift for shift in shifts if shift.q_value <= false_discovery_rate]
        shifts.sort(key=lambda shift: (-round(abs(shift.effect), 4), shift.share_baseline - shift.share_candidate))

    stratum = np.zeros(len(failed), np.intp)
    for place in list(dict.fromkeys(shift.condition for shift in shifts))[:_CROSSED_CONDITIONS]:
        stratum = encode(stratum * (traffic[place].max() + 2) + traffic[place] + 1)
    old, new, rate = _table(failed, sides, stratum)
    return Mix(shifts, stratum, float((new - old) @ rate) if shifts else 0.0)


def _table(failed: Mask, sides: Sides, kind: Codes) -> tuple[Floats, Floats, Floats]:
    """For each kind: its share of the baseline, its share of the candidate, and its failure rate in both together."""
    old, new = (np.bincount(kind, np.abs(sides.pull) * (sides.side == side)) for side in (0, 1))
    return old, new, quotient(np.bincount(kind, np.abs(sides.pull) * failed), old + new, 0)


def _shifts(failed: Mask, sides: Sides, place: int, codes: Codes) -> Iterator[Shift]:
    """The levels that seem to have moved most, each with its p-value still in ``q_value``."""
    old, new, rate = (column[1:] for column in _table(failed, sides, codes + 1))
    n_old, n_new = np.bincount(sides.side)
    rough = two_sided(signed_root(np.minimum(old, 1), n_old, np.minimum(new, 1), n_new))
    effect = (new - old) * (rate - sides.means(failed)[0])
    moved = np.flatnonzero(rough < 0.01)
    for level in moved[np.argsort(-np.abs(effect[moved]), kind="stable")[:_LEVELS_A_CONDITION]]:
        p_value = max(rough[level], sides.difference(codes == level).p_value)
        yield Shift(place, int(level), old[level], new[level], rate[level], effect[level], p_value)
