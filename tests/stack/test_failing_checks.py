"""A part of the diagnosis that raises must cost only its own result."""

import pytest

from cudacanary.checks import library_files, runner
from cudacanary.diagnosis import examination, findings
from cudacanary.diagnosis.pipeline import diagnose
from cudacanary.inventory.environment.locate import locate
from cudacanary.model.baselines import Baselines
from cudacanary.model.finding import Kind
from cudacanary.model.policy import Policy
from cudacanary.model.report import Status
from cudacanary.system.host import this_host


def report_of(ml):
    policy = Policy(may_run_code=False, no_probe_because=None).without_probes()
    return diagnose(locate(ml.prefix), ml.variables, this_host(), Baselines(), policy).report


def fail(*_):
    raise RuntimeError("a bug")


def test_a_check_that_raises_after_explaining_a_fault_leaves_it_to_the_others(ml, monkeypatch):
    def explain_and_fail(facts, remaining):
        yield from library_files.overwritten_library(facts, remaining)
        fail()

    ml.install("nvidia-nccl-cu12==2.21.5")
    assert [error.kind for error in report_of(ml).errors] == [Kind.LIBRARY_OVERWRITTEN]
    checks = tuple(explain_and_fail if check is library_files.overwritten_library else check for check in runner.CAUSES)
    monkeypatch.setattr(runner, "CAUSES", checks)
    report = report_of(ml)
    assert (report.status, report.is_complete) == (Status.BROKEN, False)
    assert [error.kind for error in report.errors] == [Kind.LIBRARY_INCOMPATIBLE]


def test_a_planner_that_raises_leaves_the_error_without_its_fix(ml, monkeypatch):
    ml.install("nvidia-nccl-cu12==2.21.5")
    monkeypatch.setattr(findings, "fix_for", fail)
    report = report_of(ml)
    assert [(error.kind, error.fix) for error in report.errors] == [(Kind.LIBRARY_OVERWRITTEN, None)]
    assert not report.is_complete


@pytest.mark.parametrize(
    ("module", "name", "replacement"),
    [
        pytest.param(runner, "ADVISORIES", (fail,), id="a check"),
        pytest.param(runner, "MACHINE", (fail,), id="a check of the machine"),
        pytest.param(examination, "summarise", fail, id="the summary"),
        pytest.param(examination.Replayer, "run", fail, id="the replay"),
    ],
)
def test_a_healthy_environment_is_not_good_while_a_part_raises(ml, monkeypatch, module, name, replacement):
    assert report_of(ml).is_good
    monkeypatch.setattr(module, name, replacement)
    report = report_of(ml)
    assert (report.status, report.is_good) == (Status.UNVERIFIED, False)
