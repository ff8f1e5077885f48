import contextlib
import sqlite3
from pathlib import Path

import pytest

from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.history import store
from cudacanary.history.store import AlertState, History, Standing
from cudacanary.model.past import Proof
from cudacanary.model.report import Change, Step
from cudacanary.model.snapshot import LibrarySnapshot, Snapshot
from cudacanary.system.folders import Folders
from support.reports import error, report


@pytest.fixture
def folders(tmp_path):
    return Folders(tmp_path, tmp_path)


def seen(history, *findings, probed=False, library=None, **wheels):
    snapshot = Snapshot(wheels=wheels, libraries={"liba.so": library} if library else {})
    proof = Proof(snapshot.digest) if probed else None
    return history.record(Diagnosis(report("ml", *findings), snapshot=snapshot, proof=proof), "check")


def test_changes_are_since_the_last_good_state_with_the_culprit_first(folders):
    history = History(folders)
    seen(history, nccl="1", a="1")
    seen(history, error("nccl 2"), nccl="2", a="1")
    assert seen(history, error("nccl 2"), nccl="2").changes == (Change("nccl", "1", "2"), Change("a", "1", None))


def test_a_library_that_changed_without_its_package(folders):
    history = History(folders)
    seen(history, library=LibrarySnapshot("/a", 1, 1, "a", "9.24.0"))
    changes = seen(history, error("a"), library=LibrarySnapshot("/a", 2, 2, "a", "9.13.0")).changes
    assert changes == (Change("liba.so", "9.24.0", "9.13.0"),)


def test_a_state_that_fails_its_probe_was_never_good(folders):
    history = History(folders)
    seen(history, probed=True, a="1")
    seen(history, a="2")
    assert seen(history, error("torch"), probed=True, a="2").changes == (Change("a", "1", "2"),)
    seen(history, a="2")
    assert history.past("/ml").last_good.wheels == {"a": "1"}
    assert len(history.timeline("/ml")) == 2


def test_a_framework_keeps_its_own_baseline_while_another_stays_broken(folders):
    history, other = History(folders), error("numpy", framework="tensorflow")
    seen(history, torch="1")
    seen(history, other, torch="2")
    seen(history, other, error("driver"), torch="3")
    seen(history, other, error("nccl", framework="torch"), torch="4")
    past = history.past("/ml")
    assert past.when_working("torch").wheels == {"torch": "2"}
    assert past.when_working("tensorflow").wheels == past.last_good.wheels == {"torch": "1"}


def test_pruning_keeps_the_last_good_state(folders, monkeypatch):
    monkeypatch.setattr(store, "STATES_KEPT", 3)
    history = History(folders)
    seen(history, a="good")
    for version in range(9):
        seen(history, error("a"), a=str(version))
    assert len(history.timeline("/ml")) == 4
    assert history.past("/ml").last_good.wheels == {"a": "good"}


def test_a_corrupt_database_is_set_aside(user, ml):
    user.state.mkdir()
    (user.state / "history.sqlite3").write_text("not a database " * 99)
    done = user.run("check", ml.prefix, "--no-probe")
    assert (done.returncode, "set aside" in done.stderr) == (0, True)
    assert next(user.state.glob("history.sqlite3.corrupt-*")).read_text().startswith("not a database")
    assert user.run("check", ml.prefix, "--no-probe").stderr == ""


def test_a_database_from_a_later_release_is_left_alone(folders):
    with contextlib.closing(sqlite3.connect(folders.history)) as database:
        database.execute("PRAGMA user_version = 99")
    before = folders.history.read_bytes()
    with pytest.raises(CanaryError, match="later cudacanary"):
        History(folders).past("/ml")
    assert folders.history.read_bytes() == before


def test_format_1_opens_whole(folders):
    """The dump is as format 1 wrote it. It must never be edited or written again."""
    with contextlib.closing(sqlite3.connect(folders.history)) as database:
        database.executescript((Path(__file__).parents[2] / "formats/history-1.sql").read_text())
    history = History(folders)
    (id,) = history.environments()
    good, broken = history.timeline(id)
    past = history.past(id)
    assert (good.report.status, broken.report.status) == ("ok", "broken")
    assert broken.changes == (Change("nvidia-nccl-cu12", None, "2.21.5"),)
    assert broken.report.findings[0].fix.commands[0][-1] == "nvidia-nccl-cu12"
    assert past.last_good.libraries["libcudnn_graph.so.9"].version == "9.24.0"
    assert (past.last_good.driver, past.last_good.frameworks) == ("580.95.05", {"torch": "13.0"})
    assert past.proof.passed == {"torch": ()}
    assert broken.report.findings[0].step is Step.IMPORT
    assert history.told() == {id: AlertState(("library-overwritten nvidia-nccl-cu12 2.21.5",), Standing.CURRENT)}
    assert not history.is_first("discovery")
