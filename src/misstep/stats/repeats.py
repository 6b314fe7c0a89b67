"""pass^k and pass@k: the chance that all, or any, of k trials of a task pass."""

from typing import NamedTuple

import numpy as np

from misstep.stats.proportions import Codes, Estimate, Floats, Sample


class Reliability(NamedTuple):
    """One value in each field for each group and k."""

    group: Codes
    k: Codes
    tasks: Codes
    all_pass: Estimate
    any_pass: Estimate


def reliability(
    passes: Codes, fails: Codes, *, odds: Floats, group: Codes, max_k: int, confidence: float = 0.95
) -> Reliability:
    """The means, over the tasks of each group that have at least k trials, of the unbiased estimators.

    Args:
        passes: For each task, its trials that passed.
        fails: Those that failed.
        odds: The sampling weight of one of its passes, relative to one of its fails.
        group: Numbers from 0.
        max_k: The largest k.
        confidence: Of the intervals, which are about other tasks like these.
    """
    reach = np.minimum(passes + fails, max_k)
    task = np.repeat(np.arange(len(reach)), reach)
    k = np.arange(len(task)) - np.repeat(np.cumsum(reach) - reach, reach) + 1
    all_pass, none_pass = _extremes(passes[task], fails[task], odds[task], k)

    keys, row, tasks = np.unique(group[task] * max_k + k - 1, return_inverse=True, return_counts=True)
    # Each task has one vote, and knows as much as the separate sets of k that its trials make.
    sets = (passes + fails)[task] / k
    sample = Sample(sets, weight=1 / sets, group=row)
    estimates = (sample.proportion(value * sets, confidence=confidence) for value in (all_pass, 1 - none_pass))
    all_estimate, any_estimate = (Estimate(*(field[: len(keys)] for field in each)) for each in estimates)
    return Reliability(keys // max_k, keys % max_k + 1, tasks, all_estimate, any_estimate)


def _extremes(passes: Codes, fails: Codes, odds: Floats, k: Codes) -> tuple[Floats, Floats]:
    """Among all sets of k trials, the share with only passes and the share with only fails.

    A set counts as the product of its trials' weights. With equal weights these are C(passes, k) / C(n, k) and
    C(fails, k) / C(n, k).
    """
    from scipy.special import binom

    sets = binom(passes + fails, k)
    weighted = np.flatnonzero(~np.isclose(odds, 1))
    sets[weighted] = 0
    for passing in range(k[weighted].max(initial=0) + 1):
        rows = weighted[k[weighted] >= passing]
        sets[rows] += binom(passes[rows], passing) * odds[rows] ** passing * binom(fails[rows], k[rows] - passing)
    return binom(passes, k) * odds**k / sets, binom(fails, k) / sets
