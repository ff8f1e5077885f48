"""The search for the changes that matter."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cudacanary.messages import verbatim
from cudacanary.probes.bisection import Bisection


def search(test, told=None):
    return Bisection(test, verbatim, (told if told is not None else []).append)


@settings(derandomize=True, database=None)
@given(st.sets(st.integers(0, 39), min_size=1, max_size=4))
def test_it_finds_exactly_the_items_that_are_needed_together(culprits):
    assert search(culprits.issubset).smallest_part(range(40)) == sorted(culprits)


@pytest.mark.parametrize("culprit", range(32))
def test_one_culprit_takes_log2_trials_and_one_to_confirm_it(culprit):
    bisection = search(lambda part: culprit in part)
    assert (bisection.smallest_part(range(32)), bisection.trials <= 6) == ([culprit], True)


def test_a_right_guess_takes_one_trial_and_each_is_reported():
    told = []
    assert search(lambda part: 0 in part, told).smallest_part(range(32), [1]) == [0]
    assert list(map(str, told)) == ["trial 1 of about 6: [0]", "that works"]


def test_where_nothing_is_enough_it_says_so():
    assert search(lambda part: False).smallest_part(range(5)) is None
