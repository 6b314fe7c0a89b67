from itertools import combinations
from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from misstep.stats.repeats import reliability


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4), st.sampled_from([1.0, 10.0])), min_size=1, max_size=5))
def test_the_estimators_equal_a_count_over_every_set_of_trials(tasks):
    passes, fails, odds = map(np.array, zip(*tasks, strict=True))
    found = reliability(passes, fails, odds=odds, group=np.zeros(len(tasks), int), max_k=6)

    def share(test, task, k):
        sets = list(combinations([True] * task[0] + [False] * task[1], k))
        return np.average([test(one) for one in sets], weights=[prod(task[2] ** won for won in one) for one in sets])

    assert list(found.k) == list(range(1, min((passes + fails).max(), 6) + 1))
    for row, k in enumerate(found.k):
        enough = [task for task in tasks if task[0] + task[1] >= k]
        assert found.tasks[row] == len(enough)
        assert found.all_pass.rate[row] == pytest.approx(np.mean([share(all, task, k) for task in enough]))
        assert found.any_pass.rate[row] == pytest.approx(np.mean([share(any, task, k) for task in enough]))
