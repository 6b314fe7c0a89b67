import numpy as np
import pytest

from misstep.stats.changes import find_changes


def changes(rates, lengths, seed=0):
    chance = np.repeat(rates, lengths)
    return find_changes(np.random.default_rng(seed).random(len(chance)) < chance, np.ones(len(chance)))


@pytest.mark.parametrize(
    ("rates", "lengths"),
    [
        ([0.05, 0.2], [3000, 1000]),
        ([0.1, 0.7, 0.1], [4000, 300, 3700]),
        ([0.1, 0.7, 0.1], [9000, 120, 11000]),
        ([0.05, 0.2, 0.5], [2000] * 3),
        ([0, 1], [50, 50]),
    ],
    ids=["step", "outage", "short outage", "two steps", "certain"],
)
def test_each_change_is_found_within_its_range(rates, lengths):
    found = changes(rates, lengths)
    assert len(found) == len(rates) - 1
    for change, place in zip(found, np.cumsum(lengths), strict=False):
        assert place - 150 < change.earliest <= place <= change.latest < place + 150


def test_a_steady_rate_rarely_changes():
    assert sum(bool(changes([0.1], [400], seed)) for seed in range(40)) <= 4


@pytest.mark.parametrize(("rate", "length"), [(0.5, 0), (0.5, 5), (0, 500), (1, 500)])
def test_there_may_be_nothing_to_search(rate, length):
    assert changes([rate], [length]) == []
