import numpy as np
import pytest
from scipy.stats import chi2_contingency, false_discovery_control
from statsmodels.stats.proportion import confint_proportions_2indep

from benchmarks import statistics_coverage
from misstep.stats.differences import Ratio, Sides, observations_needed, q_values, signed_root


def test_independent_sides_get_newcombes_interval():
    # Example (a) of Newcombe (1998), 56/70 against 48/80, by his method 10.
    failed = np.r_[np.arange(80) < 48, np.arange(70) < 56]
    found = Sides(np.arange(150) >= 80).difference(failed)
    assert found[:3] == pytest.approx((0.2, 0.0524, 0.3339), abs=5e-5)
    assert not found.paired


def test_the_signed_root_is_that_of_the_g_test():
    statistic = chi2_contingency([[3, 97], [9, 41]], correction=False, lambda_="log-likelihood").statistic
    assert signed_root(0.18, 50, 0.03, 100) == pytest.approx(-(statistic**0.5))


def test_pairing_shows_a_change_that_the_spread_between_tasks_would_hide():
    side, task = np.arange(200) >= 100, np.arange(200) % 100
    failed = task < np.where(side, 60, 50)  # ten tasks broke and none mended: McNemar's exact p is 0.002
    assert Sides(side).difference(failed).low < 0 < Sides(side, cluster=task).difference(failed).low


def test_sides_that_agree_on_every_task_still_leave_doubt():
    task = np.arange(40) % 20
    found = Sides(np.arange(40) >= 20, cluster=task).difference(task < 8)
    assert found.estimate == 0
    assert 0.1 < found.high < 0.3  # no discordant pair in 20 bounds their share by 0.16


@pytest.mark.parametrize("name", [name for name in statistics_coverage.CASES if "Difference" in name])
def test_differences_cover_without_being_wide(name):
    coverage, width, _ = statistics_coverage.CASES[name](np.random.default_rng(0), 150)
    assert coverage >= 0.9  # 93%, less the noise of 150 repeats
    assert width <= 1.25


def test_ratios_of_means_and_of_percentiles_cover():
    rng, side = np.random.default_rng(0), np.arange(800) >= 400
    sides, covered = Sides(side), []
    for _ in range(120):
        values = rng.lognormal(0, 0.8, 800) * np.where(side, 1.5, 1)
        ratios = sides.ratio_of_means(values), Ratio.of(*sides.quantiles(values, 0.95))
        covered.append([ratio.low < 1.5 < ratio.high and ratio.high / ratio.low < 2.5 for ratio in ratios])
    assert np.mean(covered, axis=0).min() >= 0.9


def test_the_sample_size_is_the_usual_one():
    # R's documentation of power.prop.test: p1 = .50, p2 = .75, power = .90 gives n = 76.7.
    assert observations_needed(0.5, 0.25, power=0.9, confidence=0.95) == pytest.approx(76.7, abs=0.05)


@pytest.mark.parametrize("seed", range(20))
def test_newcombes_interval_agrees_with_statsmodels(seed):
    rng = np.random.default_rng(seed)
    n_old, n_new = rng.integers(1, 60, 2)
    side = np.arange(n_old + n_new) >= n_old
    failed = rng.random(len(side)) < rng.choice([0, 0.1, 0.5, 1], 2)[side * 1]
    theirs = confint_proportions_2indep(
        failed[side].sum(), n_new, failed[~side].sum(), n_old, method="newcomb", alpha=0.1
    )
    assert Sides(side).difference(failed, confidence=0.9)[1:3] == pytest.approx(theirs, abs=1e-9)


@pytest.mark.parametrize("size", [0, 1, 2, 50])
def test_q_values_agree_with_scipy(size):
    p_values = np.random.default_rng(size).random(size).round(1) ** 3  # with ties
    assert q_values(p_values) == pytest.approx(false_discovery_control(p_values))
