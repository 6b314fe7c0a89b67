"""How well corrected shares and their intervals recover known shares: ``python benchmarks/corrected_shares.py``.

Simulated: 2,000 failures in five categories, and rules whose mistakes lean towards the next category.
"""

from collections import Counter

import numpy as np

from misstep.stats import wilson
from misstep.stats.correction import Checked, Share, corrected_shares

TRUTH = np.array([0.45, 0.25, 0.15, 0.10, 0.05])
FAILURES, ROUNDS = 2000, 500


def simulate(labels, error, random):
    """Coverage over all categories; then, for the largest, the errors and the widths of the intervals."""
    rounds = []
    for _ in range(ROUNDS):
        actual = random.choice(len(TRUTH), FAILURES, p=TRUTH)
        predicted = np.where(random.random(FAILURES) < error, (actual + 1) % len(TRUTH), actual)
        found = corrected_shares(Counter(predicted), list(map(Checked, predicted[:labels], actual[:labels])))
        share, low, high = np.array([found.get(name, Share(0, 0, 0)) for name in range(len(TRUTH))]).T
        alone_low, alone_high = wilson(int(np.sum(actual[:labels] == 0)), labels)
        covered = np.mean((low <= TRUTH) & (high >= TRUTH))
        rounds.append([covered, np.mean(predicted == 0), share[0], high[0] - low[0], alone_high - alone_low])
    return np.mean(rounds, axis=0)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    print("labels | rules wrong | coverage | rules' share | corrected | width | width from the labels alone")
    for labels, error in [(20, 0.1), (50, 0.1), (50, 0.3), (200, 0.1), (200, 0.3)]:
        print(labels, f"{error:.0%}", *(f"{value:.1%}" for value in simulate(labels, error, random)), sep=" | ")
