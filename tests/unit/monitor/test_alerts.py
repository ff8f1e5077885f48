"""When the user is told, and when a scan is due."""

from dataclasses import replace

import pytest

from cudacanary.history.store import History
from cudacanary.model.report import Outcome, Severity, Status, overall_status
from cudacanary.monitor import schedule
from cudacanary.monitor.alerts import Alerter, Verdict
from cudacanary.monitor.schedule import Settling
from cudacanary.system.folders import Folders
from support.reports import error, report


class Listener:
    def __init__(self, folder):
        self.history, self.present, self.heard = History(Folders(folder, folder)), True, []
        self.restart()

    def restart(self):
        self.alerter = Alerter(self.history, self.deliver)

    def deliver(self, notice):
        self.heard += [notice.title] * self.present
        return self.present

    def after(self, *reports, final=True, named=True):
        self.heard = []
        self.alerter.update([Verdict(report, named, final) for report in reports], all_done=final)
        return self.heard


@pytest.fixture
def listener(tmp_path):
    return Listener(tmp_path)


def test_once_for_each_reason_and_once_for_the_recovery_across_restarts(listener):
    story = [(), ("a",), ("a",), ("a", "b"), ("b",), (), (), ("a",)]
    heard = []
    for culprits in story:
        listener.restart()
        heard.append(listener.after(report("ml", *map(error, culprits))))
    broken, repaired = ["ml: PyTorch is broken"], ["ml: PyTorch is repaired"]
    assert heard == [[], broken, [], broken, [], repaired, [], broken]


def test_bad_news_does_not_wait_for_the_probes_but_good_news_does(listener):
    assert listener.after(report("ml", error("a")), final=False) == ["ml: PyTorch is broken"]
    assert listener.after(report("ml"), final=False) == []
    assert listener.after(report("ml", error("a"))) == []


def test_a_machine_wide_cause_is_one_alert(listener):
    driver = error("driver", machine_wide=True)
    assert listener.after(report("a", driver), report("b", driver), report("c")) == ["a and b: PyTorch is broken"]
    assert listener.after(*(report(name, driver) for name in "abc")) == []
    assert listener.after(*map(report, "abc")) == ["a, b and 1 more: PyTorch is repaired"]


def test_an_undelivered_alert_is_retried_unless_it_has_gone_stale(listener):
    listener.present = False
    listener.after(report("a", error("x")), report("b", error("y")))
    listener.present = True
    assert listener.after(report("a", error("x")), report("b")) == ["a: PyTorch is broken"]


def test_removing_the_framework_is_no_repair(listener):
    listener.after(report("ml", error("a")))
    assert listener.after(replace(report("ml"), frameworks=())) == []
    assert listener.after(report("ml", error("a"))) == ["ml: PyTorch is broken"]


@pytest.mark.parametrize(
    ("id", "is_muted", "outcome", "word"),
    [
        ("probe-failed", False, Outcome.SKIPPED, "unverified"),
        ("gpu-test-failed", False, Outcome.SKIPPED, "unverified"),
        ("add-on-failed", False, Outcome.SKIPPED, "unverified"),
        ("library-missing", True, Outcome.SKIPPED, "unverified"),
        ("library-missing", False, Outcome.SKIPPED, "repaired"),
        ("probe-failed", False, Outcome.PASSED, "repaired"),
    ],
)
def test_an_error_that_is_only_out_of_sight_is_no_repair(listener, id, is_muted, outcome, word):
    cause = replace(error("a"), id=id)
    listener.after(report("ml", cause))
    notes = [replace(cause, severity=Severity.NOTE)] * is_muted
    assert listener.after(report("ml", *notes, outcome=outcome)) == [f"ml: PyTorch is {word}"]


def test_a_proven_repair_is_told_apart_from_an_unproven_one(listener):
    cause = replace(error("a"), id="probe-failed")
    listener.after(report("a", cause), report("b", cause))
    heard = listener.after(report("a", outcome=Outcome.SKIPPED), report("b"))
    assert heard == ["b: PyTorch is repaired", "a: PyTorch is unverified"]


def test_only_the_very_first_discovery_sums_up_old_wrecks(listener):
    old = [report("a", error("x")), report("b", error("y")), report("c")]
    listener.alerter.discovered([each.id for each in old])
    assert listener.after(*old, named=False) == ["2 environments were already broken"]
    listener.restart()
    listener.alerter.discovered(["/a", "/b", "/c", "/d"])
    now = [*old[:2], report("c", error("z")), report("d", error("w"))]
    assert listener.after(*now, named=False) == ["c: PyTorch is broken", "d: PyTorch is broken"]
    assert [listener.alerter.is_old_wreck(Verdict(each, False, True)) for each in now] == [True, True, False, False]
    assert not listener.alerter.is_old_wreck(Verdict(now[0], named=True, final=True))


def test_the_worst_status_wins_but_ok_outweighs_unverified():
    assert overall_status([Status.OK, Status.UNVERIFIED]) is Status.OK
    assert overall_status([Status.OK, Status.WARNING]) is Status.WARNING
    assert overall_status([Status.CHECKING, Status.BROKEN]) is Status.BROKEN


def first_due(disturb, step=0.5):
    settling = Settling()
    settling.disturb(0)
    for tick in range(1, 5000):
        disturb(settling, tick * step)
        if settling.take(tick * step):
            return tick * step
    return None


def test_settling_waits_for_quiet_and_for_installers_but_not_for_ever():
    assert first_due(lambda settling, now: now <= 5 and settling.disturb(now)) == 5 + schedule.QUIET_S
    assert first_due(lambda settling, now: now <= 200 and settling.hold_for_installer(now)) == 200 + schedule.QUIET_S
    assert first_due(Settling.disturb) == schedule.NOISE_LIMIT_S
    assert first_due(Settling.hold_for_installer) == schedule.INSTALLER_LIMIT_S + schedule.QUIET_S
