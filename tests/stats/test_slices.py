import numpy as np
import pytest

from benchmarks.statistics_slices import PLANTED, TASK_TYPE, Week, alone, benchmark, compared, count, ranks_first, week
from misstep.stats import mix
from misstep.stats.differences import Sides
from misstep.stats.slices import Condition


def harmed(simulated, *harms):
    """The week with further failures in the candidate: each harm is a mask and a chance."""
    data, rng = simulated.data, np.random.default_rng(1)
    broken = np.any([mask & (rng.random(len(mask)) < chance) for mask, chance in harms], axis=0)
    return simulated._replace(data=data._replace(failed=data.failed | (broken & data.is_candidate)))


def test_a_planted_pair_ranks_first():
    assert count(compared, ranks_first, 20, harm=0.3) >= 19


def test_weeks_with_no_change_rarely_report_a_slice():
    assert count(compared, bool, 20) <= 2


@pytest.mark.parametrize("options", [{"shift": True}, {"everywhere": 0.04}, {"fresh": True}, {"keep": 0.1}])
def test_what_is_not_concentrated_is_no_slice(options):
    assert count(compared, bool, 4, **options) <= 1


def test_flaky_tasks_among_steady_ones_are_no_slice():
    assert count(compared, bool, 60, simulate=benchmark) <= 5


def test_hard_tasks_do_not_make_their_type_a_slice_but_a_real_one_is_found():
    assert count(alone, bool, 6, flat=True, tasks=100) <= 1
    assert alone(week(0, flat=True, harm=0.4)) == [PLANTED]


def test_separate_regressions_are_each_reported_once_and_as_simply_as_they_are():
    simulated = week(0, harm=0.4)
    assert compared(harmed(simulated, (simulated.conditions[4].codes == 1, 0.15))) == [((4, 1),), PLANTED]


def test_a_version_that_only_part_of_the_candidate_has_is_held_against_the_old_one():
    data, conditions = week(0)
    canary = data.is_candidate & (np.arange(len(data.failed)) % 5 == 0)
    simulated = Week(data, [*conditions, Condition(canary.astype(int), np.array([False, True]))])
    assert compared(simulated) == []
    assert compared(harmed(simulated, (canary, 0.1))) == [((6, 1),)]


def test_a_harmless_version_on_hard_traffic_is_not_blamed():
    data, conditions = week(0)
    canary = data.is_candidate & (conditions[TASK_TYPE].codes == 5) & (np.arange(len(data.failed)) % 2 == 0)
    assert compared(Week(data, [*conditions, Condition(canary.astype(int), np.array([False, True]))])) == []


def test_a_shift_in_traffic_is_told_from_a_shift_in_rate():
    # Hard requests fail 50% and easy ones 10% on both sides, and go from 20% to 60% of the traffic: +16 points.
    side, hard = np.arange(2000) >= 1000, np.r_[np.arange(1000) < 200, np.arange(1000) < 600]
    failed = np.arange(2000) % 10 < np.where(hard, 5, 1)
    found = mix.decompose(failed, Sides(side), [Condition(hard * 1, np.zeros(2, bool))], false_discovery_rate=0.05)
    assert found.effect == pytest.approx(0.16)
    assert found.shifts[0][:5] == pytest.approx((0, 1, 0.2, 0.6, 0.5))
