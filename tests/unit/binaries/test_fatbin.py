"""Which GPUs can run the code in a fatbin."""

import pytest

from cudacanary.binaries.fatbin import Target


@pytest.mark.parametrize(
    ("target", "runs", "fails"),
    [
        pytest.param(Target(86), (86, 89), (80, 90), id="sm_86"),
        pytest.param(Target(80, ptx=(7, 0)), (80, 86, 120), (75,), id="compute_80"),
        pytest.param(Target(90, "a"), (90,), (100,), id="sm_90a"),
        pytest.param(Target(100, "a", (8, 7)), (100,), (103, 120), id="compute_100a"),
        pytest.param(Target(100, "f"), (100, 103), (110, 120), id="sm_100f"),
        pytest.param(Target(120, "f", (8, 8)), (120, 121), (103, 130), id="compute_120f"),
    ],
)
def test_which_code_runs_where(target, runs, fails):
    assert [gpu for gpu in (*runs, *fails) if target.runs_on(gpu)] == list(runs)
