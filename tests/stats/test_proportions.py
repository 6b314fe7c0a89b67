import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from statsmodels.stats.proportion import proportion_confint

import misstep
from benchmarks import statistics_coverage
from misstep.stats.proportions import Sample, encode

quick = settings(max_examples=60, derandomize=True, deadline=None)
rows = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 5), st.sampled_from([1, 2.5, 10])), min_size=1, max_size=40)


def test_wilson_gives_the_textbook_intervals():
    assert misstep.wilson(6, 40) == pytest.approx((0.0706, 0.2907), abs=5e-5)
    assert misstep.wilson(0, 40) == (0, pytest.approx(0.0876, abs=5e-5))
    assert misstep.wilson(0, 0) == (0, 1)


@pytest.mark.parametrize("confidence", [0.5, 0.95, 0.999])
def test_wilson_agrees_with_statsmodels(confidence):
    random = np.random.default_rng(0)
    n = 10 ** random.uniform(-1, 9, 2000)  # an effective n need not be whole
    count = n * random.choice([0, 1e-6, 0.03, 0.5, 0.97, 1], len(n))
    expected = proportion_confint(count, n, 1 - confidence, "wilson")
    assert np.allclose(misstep.wilson(count, n, confidence=confidence), expected, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize(("count", "n", "confidence"), [(7, 6, 0.95), (-1, 6, 0.95), (1, 6, 95)])
def test_wilson_refuses_what_cannot_be(count, n, confidence):
    with pytest.raises(misstep.MisstepError):
        misstep.wilson(count, n, confidence=confidence)


@quick
@given(st.lists(st.booleans(), min_size=1, max_size=60), st.sampled_from([1, 7.5]))
def test_independent_runs_of_equal_weight_get_the_plain_interval(failed, weight):
    found = Sample(np.ones(len(failed)), weight=weight).proportion(failed, confidence=0.9)
    expected = binomtest(sum(failed), len(failed)).proportion_ci(0.9, method="wilson")
    assert (found.low[0], found.high[0], found.n_effective[0]) == pytest.approx((*expected, len(failed)))


def test_copies_of_a_run_tell_nothing_more():
    failed = np.repeat(np.arange(40) < 6, 25)
    found = Sample(np.ones(1000), cluster=np.arange(1000) // 25).proportion(failed)
    assert (found.low[0], found.high[0]) == pytest.approx((0.0706, 0.2907), abs=5e-5)


@quick
@given(rows)
def test_shares_are_the_proportions_of_each_category(rows):
    category, cluster, weight = map(np.array, zip(*rows, strict=True))
    category, sample = encode(category), Sample(np.ones(len(rows)), weight=weight, cluster=cluster)
    one_by_one = np.hstack([sample.proportion(category == each) for each in range(category.max() + 1)])
    assert np.array(sample.shares(category)) == pytest.approx(one_by_one)


@quick
@given(rows)
def test_groups_are_estimated_as_if_each_were_alone(rows):
    group, cluster, weight = map(np.array, zip(*rows, strict=True))
    failed = np.arange(len(rows)) % 3 == 0
    together = np.array(Sample(np.ones(len(rows)), weight=weight, cluster=cluster, group=group).proportion(failed))
    for each in set(group):
        own = group == each
        alone = Sample(np.ones(own.sum()), weight=weight[own], cluster=cluster[own]).proportion(failed[own])
        assert together[:, each] == pytest.approx(np.ravel(alone))
        assert 0 <= alone.low <= alone.rate + 1e-12 <= alone.high + 2e-12


def test_identical_clusters_can_be_given_once():
    n, events, copies = np.array([1, 3, 3]), np.array([0, 3, 1]), np.array([50, 4, 9])
    spelled_out = Sample(n.repeat(copies)).proportion(events.repeat(copies))
    assert np.ravel(Sample(n, copies=copies).proportion(events)) == pytest.approx(np.ravel(spelled_out))


@pytest.mark.parametrize("name", [name for name in statistics_coverage.CASES if "Difference" not in name])
def test_intervals_cover_without_being_wide(name):
    coverage, width, _ = statistics_coverage.CASES[name](np.random.default_rng(0), 600)
    assert coverage >= 0.915  # 93%, less the noise of 600 repeats
    assert width <= 1.35
