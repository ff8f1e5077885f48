from hypothesis import given, settings
from hypothesis import strategies as st

from cudacanary.probes.bisection import smallest_part


@settings(derandomize=True, deadline=None)
@given(
    st.integers(1, 30).flatmap(lambda count: st.tuples(st.just(count), st.sets(st.integers(0, count - 1), min_size=1)))
)
def test_it_finds_exactly_the_culprits(case):
    count, culprits = case
    assert set(smallest_part(range(count), culprits.issubset)) == culprits


def test_one_culprit_among_32_takes_at_most_ten_trials():
    trials = []
    assert smallest_part(range(32), lambda part: trials.append(part) or 31 in part) == [31]
    assert len(trials) <= 10
