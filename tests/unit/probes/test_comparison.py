"""When one smoke run counts as worse than another."""

import pytest

from cudacanary.model.failure import ImportFailure
from cudacanary.model.smoke import Ending, Harm, Run
from cudacanary.probes.smoke.comparison import harm_between
from cudacanary.probes.smoke.values import differences, is_beyond_chance


def printing(text, ending=Ending.WELL):
    return Run(ending, 1, values={"train.py:3": text} if text else {})


def at(line, ending, seconds=10, error="TypeError: a", **fields):
    failure = None if ending is Ending.CUT_OFF else ImportFailure(error)
    return Run(ending, seconds, failure, (("train.py", line),), **fields)


@pytest.mark.parametrize(
    ("before", "now"),
    [
        ("loss 0.52", "loss 0.71"),
        ("loss 0.52", "loss nan"),
        ("[1, 2, 3]", "[1, 2, 4]"),
        ("[1, 2, 3]", "[1, 2]"),
        ("tensor([0.25], dtype=torch.float32)", "tensor([0.75])"),
        ("label: positive", "label: negative"),
        ("return 21.0", ""),
    ],
)
def test_a_changed_result_is_shown_beside_the_old_one(before, now):
    (found,) = differences(printing(f"start\n{before}\n"), printing(f"start\n{now}\n"))
    assert (found.before, found.now) == (before, now)


@pytest.mark.parametrize(
    ("before", "now"),
    [
        ("loss 0.523411", "loss 0.523498"),
        ("loss 0.05", "loss 0.06"),
        ("1e-09", "3e-09"),
        ("loss nan", "loss nan"),
        ("[0.5]", "[np.float64(0.5)]"),
        ("LayerNorm((8,))", "LayerNorm((8,), eps=1e-05, bias=True)"),
        ("torch 2.5.1", "torch 2.6.0"),
        ("took 1 s", "took 2 s"),
        ("peak 210MB", "peak 340MB"),
        ("<Model at 0x7f00>", "<Model at 0x7f99>"),
        ("Falling back to the old loader", ""),
        ("", "new 1"),
    ],
)
def test_rounding_timings_versions_and_printed_objects_are_no_results(before, now):
    assert not list(differences(printing(before), printing(now)))


def test_runs_that_were_cut_off_are_compared_only_as_far_as_both_got():
    before = printing("step 1 loss 0.9\nstep 2 loss 0.8\nstep 3 lo", Ending.CUT_OFF)
    assert not list(differences(before, printing("step 1 loss 0.9\nstep 2 loss 0.", Ending.CUT_OFF)))
    assert list(differences(before, printing("step 1 loss 0.2\n", Ending.CUT_OFF)))


@pytest.mark.parametrize(
    ("now", "reseeded", "counts"),
    [
        ("0.70", "0.50", True),
        ("0.70", "0.60", False),
        ("90.0", "0.60", True),
        ("nan", "0.60", True),
        ("", "0.60", True),
    ],
)
def test_a_change_that_another_seed_would_also_bring_does_not_count(now, reseeded, counts):
    before = printing("0.50")
    assert is_beyond_chance("train.py:3", before, printing(now), before, printing(reseeded)) is counts


@pytest.mark.parametrize(
    ("before", "harm"),
    [
        pytest.param(Run(Ending.WELL, 1), Harm.FAILS, id="ended"),
        pytest.param(at(9, Ending.CUT_OFF, 12), Harm.FAILS, id="was further down"),
        pytest.param(at(9, Ending.STOPPED), Harm.FAILS, id="met the fence further down"),
        pytest.param(at(5, Ending.CUT_OFF, 60), Harm.FAILS, id="stayed in that call for much longer"),
        pytest.param(at(5, Ending.CUT_OFF, 12), None, id="may not have got that far"),
        pytest.param(at(1, Ending.CUT_OFF, 60, was_importing=True), None, id="was still importing"),
        pytest.param(at(5, Ending.FAILED), None, id="failed alike"),
        pytest.param(at(2, Ending.FAILED), None, id="failed further up"),
    ],
)
def test_a_failure_counts_only_if_the_earlier_run_got_past_it(before, harm):
    assert harm_between(before, at(5, Ending.FAILED)) is harm


def test_a_run_that_was_cut_off_has_lost_the_gpu_only_if_it_had_time_to_reach_it():
    before = at(9, Ending.CUT_OFF, 60, gpu_after=20)
    assert [harm_between(before, at(9, Ending.CUT_OFF, seconds)) for seconds in (30, 60)] == [None, Harm.LOSES_GPU]
