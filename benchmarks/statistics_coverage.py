"""How often 95% intervals hold the truth, and how wide they are, on seeded simulated data.

    python benchmarks/statistics_coverage.py

Width is the mean width over that of an oracle, 2 x 1.96 true standard deviations of the estimate. "Plain" is the
coverage of an interval that takes the stored runs as independent and unweighted.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from statsmodels.stats.proportion import confint_proportions_2indep

from misstep.stats import wilson
from misstep.stats.differences import Sides
from misstep.stats.proportions import Sample
from misstep.stats.repeats import reliability


class Result(NamedTuple):
    coverage: float
    width: float
    plain: float = np.nan


def judge(truth, estimate, low, high, plain=None) -> Result:
    def covers(low, high):
        return float(np.mean((low <= truth) & (truth <= high)))

    width = float(np.mean(high - low) / (3.92 * np.std(estimate)))
    return Result(covers(low, high), width, covers(*plain) if plain else np.nan)


def difficulties(rng, rate, correlation, shape):
    """Chances of failing with this mean, under which two trials of a task have this correlation."""
    if not correlation:
        return np.full(shape, rate)
    spread = 1 / correlation - 1
    return rng.beta(rate * spread, (1 - rate) * spread, shape)


def rates(rng, repeats, *, rate, tasks, trials=1, correlation=0.0, unequal=False, keep=1.0, kept_failures=1.0):
    """A share ``kept_failures`` of the failures is always kept, and ``keep`` of all other runs."""
    sizes = np.full(repeats * tasks, trials)
    if unequal:
        sizes = np.ceil(rng.lognormal(0, 1, len(sizes)) * trials / np.exp(0.5)).astype(int)
    task = np.repeat(np.arange(len(sizes)), sizes)
    failed = rng.random(len(task)) < difficulties(rng, rate, correlation, len(sizes))[task]
    # Where only errors are always kept, some runs that recovered from one are kept too.
    certain = rng.random(len(task)) < np.where(failed, kept_failures, 0.03 * (kept_failures < 1))
    kept = certain | (rng.random(len(task)) < keep)
    task, failed, weight = task[kept], failed[kept], np.where(certain, 1, 1 / keep)[kept]
    found = Sample(np.ones(len(task)), weight=weight, cluster=task, group=task // tasks).proportion(failed)
    return judge(rate, *found[:3], wilson(np.bincount(task // tasks, failed), np.bincount(task // tasks)))


def pass_k(rng, repeats, *, rate, tasks, trials, correlation, k):
    fails = rng.binomial(trials, difficulties(rng, rate, correlation, repeats * tasks))
    group = np.arange(len(fails)) // tasks
    found = reliability(trials - fails, fails, odds=np.ones(len(fails)), group=group, max_k=k)
    spread = 1 / correlation - 1  # the k-th moment of a beta distribution
    truth = np.prod([((1 - rate) * spread + step) / (spread + step) for step in range(k)])
    return judge(truth, *(field[found.k == k] for field in found.all_pass[:3]))


def differences(rng, repeats, *, rate, tasks, trials, correlation, shared=True, broken=0.0, keep=1.0):
    """The candidate makes a share ``broken`` of the tasks always fail."""
    found, plain = [], []
    side = np.repeat([False, True], tasks * trials)
    task = np.tile(np.repeat(np.arange(tasks), trials), 2) + side * tasks * (not shared)
    for _ in range(repeats):
        chance = difficulties(rng, rate, correlation, 2 * tasks)[task]
        failed = (rng.random(len(task)) < chance) | (side & (rng.random(2 * tasks) < broken)[task])
        kept = failed | (rng.random(len(task)) < keep)
        sides = Sides(side[kept], weight=np.where(failed, 1, 1 / keep)[kept], cluster=task[kept])
        found.append(sides.difference(failed[kept])[:3])
        (old, new), (n_old, n_new) = np.bincount(side[kept], failed[kept]), np.bincount(side[kept])
        plain.append(confint_proportions_2indep(new, n_new, old, n_old, method="newcomb"))
    return judge(broken * (1 - rate), *np.transpose(found), tuple(np.transpose(plain)))


CASES = {
    "10 runs, 30% fail": partial(rates, rate=0.3, tasks=10),
    "20 runs, 10% fail": partial(rates, rate=0.1, tasks=20),
    "40 runs, 15% fail": partial(rates, rate=0.15, tasks=40),
    "300 runs, 1% fail": partial(rates, rate=0.01, tasks=300),
    "1,000 runs, 0.3% fail": partial(rates, rate=0.003, tasks=1000),
    "50 tasks x 4, 50% fail, correlation 0.4": partial(rates, rate=0.5, tasks=50, trials=4, correlation=0.4),
    "50 tasks x 4, 2% fail, correlation 0.4": partial(rates, rate=0.02, tasks=50, trials=4, correlation=0.4),
    "50 tasks x 4, 20% fail, uncorrelated": partial(rates, rate=0.2, tasks=50, trials=4),
    "30 tasks x 20, 10% fail, correlation 0.3": partial(rates, rate=0.1, tasks=30, trials=20, correlation=0.3),
    "10 tasks x 10, 30% fail, correlation 0.3": partial(rates, rate=0.3, tasks=10, trials=10, correlation=0.3),
    "60 tasks of unequal size, 10% fail, correlation 0.3": partial(
        rates, rate=0.1, tasks=60, trials=10, correlation=0.3, unequal=True
    ),
    "2,000 runs, 5% fail; all failures and a tenth of the rest kept": partial(rates, rate=0.05, tasks=2000, keep=0.1),
    "300 runs, 5% fail; the same": partial(rates, rate=0.05, tasks=300, keep=0.1),
    "2,000 runs, 5% fail; 60% of failures and a tenth of the rest": partial(
        rates, rate=0.05, tasks=2000, keep=0.1, kept_failures=0.6
    ),
    "200 tasks x 10, 10% fail, correlation 0.3; a tenth of successes kept": partial(
        rates, rate=0.1, tasks=200, trials=10, correlation=0.3, keep=0.1
    ),
    "pass^2, 50 tasks x 4": partial(pass_k, rate=0.5, tasks=50, trials=4, correlation=0.4, k=2),
    "pass^4, 20 tasks x 8": partial(pass_k, rate=0.2, tasks=20, trials=8, correlation=0.3, k=4),
    "Difference, 50 shared tasks x 4": partial(differences, rate=0.4, tasks=50, trials=4, correlation=0.5),
    "Difference, 100 shared tasks x 1": partial(
        differences, rate=0.3, tasks=100, trials=1, correlation=0.6, broken=0.05
    ),
    "Difference, 50 shared tasks x 8, a tenth broken": partial(
        differences, rate=0.2, tasks=50, trials=8, correlation=0.4, broken=0.1
    ),
    "Difference, 30 other tasks x 8": partial(differences, rate=0.2, tasks=30, trials=8, correlation=0.4, shared=False),
    "Difference, 2,000 runs a side, a tenth of successes kept": partial(
        differences, rate=0.08, tasks=2000, trials=1, correlation=0, shared=False, broken=0.03, keep=0.1
    ),
}


def measure(repeats: int) -> Iterator[tuple[str, Result]]:
    for seed, (name, case) in enumerate(CASES.items()):
        yield name, case(np.random.default_rng(seed), repeats)


if __name__ == "__main__":
    print("| Case | Coverage | Width | Plain |\n|---|---|---|---|")
    for name, (coverage, width, plain) in measure(4000):
        print(f"| {name} | {coverage:.1%} | {width:.2f} | {'' if np.isnan(plain) else f'{plain:.1%}'} |")
