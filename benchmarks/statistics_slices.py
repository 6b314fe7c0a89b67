"""The power and the false alarms of the slice search and the change-point search, on seeded simulated weeks.

    python benchmarks/statistics_slices.py            # on arrays
    python benchmarks/statistics_slices.py --traces   # on the demo's agent, from trace files to explain()

A week has 20,000 runs of 1,000 tasks that differ in difficulty, and six conditions with 27 values. Some values
fail more than others all week. The second half of the week is the candidate.
"""

import sys
import tempfile
from typing import NamedTuple

import numpy as np

import misstep
from misstep import simulation
from misstep.stats import mix
from misstep.stats.changes import find_changes
from misstep.stats.differences import Sides
from misstep.stats.slice_scores import Observations
from misstep.stats.slices import Condition, search

TENANT, TASK_TYPE, MODEL = 0, 1, 2
SHARES = (
    [0.3, 0.2, 0.15, 0.1, 0.1, 0.05, 0.05, 0.05],
    [0.25, 0.25, 0.2, 0.1, 0.1, 0.1],
    [0.5, 0.3, 0.2],
    [0.6, 0.3, 0.1],
    [0.4, 0.3, 0.15, 0.1, 0.05],
    [0.5, 0.5],
)
#: 4% of the runs.
PLANTED = ((TENANT, 1), (TASK_TYPE, 2))


class Week(NamedTuple):
    data: Observations
    conditions: list[Condition]


def week(seed, *, runs=20_000, tasks=1000, harm=0.0, everywhere=0.0, shift=False, flat=False, fresh=False, keep=1.0):
    """
    Args:
        harm: Added to the failure rate of the planted slice in the candidate.
        everywhere: Added to that of the whole candidate.
        shift: The hardest type of task becomes three times as common.
        flat: No value fails more than another; only tasks differ.
        fresh: The repeats of a task come one after another, so the sides share none.
        keep: The share of successes that is kept.
    """
    rng = np.random.default_rng(seed)
    is_candidate = np.arange(runs) >= runs // 2
    type_of_task = rng.choice(6, tasks, p=SHARES[TASK_TYPE])
    task = np.arange(runs) * tasks // runs if fresh else rng.integers(tasks, size=runs)
    if shift:
        moved = is_candidate & (rng.random(runs) < 0.22)
        task[moved] = rng.choice(np.flatnonzero(type_of_task == 5), moved.sum())
    codes = [rng.choice(len(shares), runs, p=shares) for shares in SHARES]
    codes[TASK_TYPE] = type_of_task[task]

    chance = rng.beta(0.8, 9.2, tasks)[task]
    if not flat:
        chance = chance * np.array([0.7, 0.8, 1, 1, 1.2, 3])[codes[TASK_TYPE]] * np.array([0.9, 1, 1.3])[codes[MODEL]]
    planted = np.all([codes[place] == level for place, level in PLANTED], axis=0)
    failed = rng.random(runs) < chance + is_candidate * (everywhere + harm * planted)
    kept = failed | (rng.random(runs) < keep)
    data = Observations(failed[kept], np.where(failed, 1, 1 / keep)[kept], task[kept], is_candidate[kept])
    return Week(data, [Condition(each[kept], np.zeros(each.max() + 1, bool)) for each in codes])


def benchmark(seed, *, tasks=200, trials=4):
    """Two equal agents on the same tasks. Most tasks always pass or always fail, but those of one type are flaky."""
    rng = np.random.default_rng(seed)
    kinds = [rng.integers(levels, size=tasks) for levels in (6, 4)]
    chance = np.where(kinds[0] == 0, 0.4, rng.beta(0.1, 0.2, tasks))
    task = np.tile(np.repeat(np.arange(tasks), trials), 2)
    is_candidate = np.arange(len(task)) >= tasks * trials
    data = Observations(rng.random(len(task)) < chance[task], np.ones(len(task)), task, is_candidate)
    return Week(data, [Condition(kind[task], np.zeros(kind.max() + 1, bool)) for kind in kinds])


def compared(simulated):
    """The terms of the slices that survive, the one that explains most first."""
    data, conditions = simulated
    sides = Sides(data.is_candidate, weight=data.weight, cluster=data.cluster)
    traffic = mix.decompose(data.failed, sides, conditions, false_discovery_rate=0.05)
    return _ranked(search(data._replace(stratum=traffic.stratum), conditions))


def alone(simulated):
    return _ranked(search(simulated.data._replace(is_candidate=None), simulated.conditions))


def changes(simulated):
    return find_changes(simulated.data.failed, simulated.data.weight)


def _ranked(slices):
    return [found.terms for found in sorted(slices, key=lambda found: -found.effect)]


def ranks_first(found):
    return found[:1] == [PLANTED]


def finds_the_release(found):
    return len(found) == 1 and found[0].earliest <= 10_000 <= found[0].latest


CASES = (
    ("Planted pair, +30 points: ranks first", compared, ranks_first, {"harm": 0.3}),
    ("Planted pair, +30 points: is the only slice", compared, lambda found: found == [PLANTED], {"harm": 0.3}),
    ("Planted pair, +20 points: ranks first", compared, ranks_first, {"harm": 0.2}),
    ("Planted pair, +15 points: ranks first", compared, ranks_first, {"harm": 0.15}),
    ("Planted pair, +10 points: ranks first", compared, ranks_first, {"harm": 0.1}),
    ("Planted pair, +20 points, traffic shifts too", compared, ranks_first, {"harm": 0.2, "shift": True}),
    ("Planted pair, +30 points, a tenth of successes kept", compared, ranks_first, {"harm": 0.3, "keep": 0.1}),
    ("Planted pair, +30 points, no baseline", alone, ranks_first, {"harm": 0.3, "flat": True}),
    ("No change: any slice", compared, bool, {}),
    ("No change, 100 tasks: any slice", compared, bool, {"tasks": 100}),
    ("No change, no task on both sides: any slice", compared, bool, {"fresh": True}),
    ("No change, a tenth of successes kept: any slice", compared, bool, {"keep": 0.1}),
    ("No change, a benchmark of 200 tasks x 4 trials: any slice", compared, bool, {"simulate": benchmark}),
    ("Only the traffic shifts: any slice", compared, bool, {"shift": True}),
    ("+3 points everywhere: any slice", compared, bool, {"everywhere": 0.03}),
    ("Only tasks differ, no baseline: any slice", alone, bool, {"flat": True}),
    ("Only tasks differ, 100 tasks, no baseline: any slice", alone, bool, {"flat": True, "tasks": 100}),
    ("+3 points everywhere: one change point, around the release", changes, finds_the_release, {"everywhere": 0.03}),
    ("No change: any change point", changes, bool, {}),
    ("No change, repeats of a task in a row: any change point", changes, bool, {"fresh": True}),
)  # fmt: skip


def count(method, test, seeds, *, simulate=week, **options):
    return sum(test(method(simulate(seed, **options))) for seed in range(seeds))


def from_traces(seed, *, regression):
    """The labels of the slices that explain() reports, and that of the planted one."""
    with tempfile.TemporaryDirectory() as folder:
        truth = simulation.write_week(folder, runs=20_000, seed=seed, regression=regression)
        found = misstep.load(folder, progress=False).explain("version = 'v7'", "version = 'v8'")
    return found.slices.label.tolist(), " and ".join(f"{name} = {value}" for name, value in truth.slice.items())


if __name__ == "__main__" and "--traces" in sys.argv:
    weeks = [from_traces(seed, regression=True) for seed in range(20)]
    print(f"The planted slice ranks first in {sum(found[:1] == [planted] for found, planted in weeks)} of 20 weeks.")
    alarms = sum(bool(from_traces(seed, regression=False)[0]) for seed in range(10))
    print(f"With no change, a slice is reported in {alarms} of 10 weeks.")
elif __name__ == "__main__":
    print("| Case | Weeks of 100 |\n|---|---|")
    for name, method, test, options in CASES:
        print(f"| {name} | {count(method, test, 100, **options)} |")
