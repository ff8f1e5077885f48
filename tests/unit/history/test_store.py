import contextlib
import json
import sqlite3
from pathlib import Path

import pytest
from msgspec.structs import replace

from cudacanary.codec import from_json
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.history import store
from cudacanary.history.store import History
from cudacanary.model.alerts import AlertState
from cudacanary.model.baselines import Proof
from cudacanary.model.changes import Change, ChangeKind, changes_between
from cudacanary.model.finding import Kind, Step
from cudacanary.model.report_json import environment_from_json, environment_to_json
from cudacanary.model.snapshot import LibrarySnapshot, Snapshot, Toolchain
from cudacanary.system.files.folders import Folders
from support.reports import CHECK_FAILED, error, report

PACKAGE, LIBRARY = ChangeKind.PACKAGE, ChangeKind.LIBRARY


@pytest.fixture
def folders(tmp_path):
    return Folders(tmp_path, tmp_path)


def seen(history, *findings, probed=False, library=None, **wheels):
    snapshot = Snapshot(wheels=wheels, libraries={"liba.so": library} if library else {})
    proof = Proof(snapshot.digest) if probed else None
    good = history.baselines("/ml").for_errors(snapshot, report("ml", *findings).errors)
    history.record(Diagnosis(report("ml", *findings), snapshot=snapshot, proof=proof), "check")
    return replace(report("ml", *findings), changes=changes_between(good.snapshot, snapshot, findings) if good else ())


def test_changes_are_since_the_last_good_state_with_the_culprit_first(folders):
    history = History(folders)
    seen(history, nccl="1", a="1")
    seen(history, error("nccl 2"), nccl="2", a="1")
    assert seen(history, error("nccl 2"), nccl="2").changes == (
        Change("nccl", "1", "2", PACKAGE),
        Change("a", "1", None, PACKAGE),
    )


def test_a_library_that_changed_without_its_package(folders):
    history = History(folders)
    seen(history, library=LibrarySnapshot("/a", 1, 1, "a", "9.24.0"))
    broken = seen(history, error("a"), library=LibrarySnapshot("/a", 2, 2, "a", "9.13.0"))
    assert broken.changes == (Change("liba.so", "9.24.0", "9.13.0", LIBRARY),)


def test_a_rollback_is_offered_where_a_package_changed_whatever_its_name(folders):
    history = History(folders)
    seen(history, library=LibrarySnapshot("/a", 1, 1), _openmp_mutex="1")
    assert not seen(history, error("a"), library=LibrarySnapshot("/a", 2, 2), _openmp_mutex="1").may_roll_back
    assert seen(history, error("a"), library=LibrarySnapshot("/a", 1, 1), _openmp_mutex="2").may_roll_back


def test_a_state_that_fails_its_probe_was_never_good(folders):
    history = History(folders)
    seen(history, probed=True, a="1")
    seen(history, a="2")
    assert seen(history, error("torch"), probed=True, a="2").changes == (Change("a", "1", "2", PACKAGE),)
    seen(history, a="2")
    assert history.baselines("/ml").for_environment().wheels == {"a": "1"}
    assert len(history.timeline("/ml")) == 2


def test_a_state_whose_checks_did_not_all_run_is_not_good(folders):
    history = History(folders)
    seen(history, a="1")
    seen(history, CHECK_FAILED, probed=True, a="2")
    assert history.baselines("/ml").for_framework("torch").wheels == {"a": "1"}


def test_a_framework_keeps_its_own_baseline_while_another_stays_broken(folders):
    history, other = History(folders), error("numpy", framework="tensorflow")
    seen(history, torch="1")
    seen(history, other, torch="2")
    seen(history, other, error("driver"), torch="3")
    seen(history, other, error("nccl", framework="torch"), torch="4")
    baselines = history.baselines("/ml")
    assert baselines.for_framework("torch").wheels == {"torch": "2"}
    assert baselines.for_framework("tensorflow").wheels == baselines.for_environment().wheels == {"torch": "1"}


def test_pruning_keeps_the_last_good_state(folders, monkeypatch):
    monkeypatch.setattr(store, "STATES_KEPT", 3)
    history = History(folders)
    seen(history, a="good")
    for version in range(9):
        seen(history, error("a"), a=str(version))
    assert len(history.timeline("/ml")) == 4
    assert history.baselines("/ml").for_environment().wheels == {"a": "good"}


def test_a_corrupt_database_is_set_aside(user, ml):
    user.state.mkdir()
    (user.state / "history.sqlite3").write_text("not a database " * 99)
    done = user.run("check", ml.prefix, "--no-probe")
    assert (done.returncode, "set aside" in done.stderr) == (0, True)
    assert next(user.state.glob("history.sqlite3.corrupt-*")).read_text().startswith("not a database")
    assert user.run("check", ml.prefix, "--no-probe").stderr == ""


@pytest.mark.parametrize("column", ["report", "snapshot", "proof"])
@pytest.mark.parametrize("text", ["{", "[]", '{"status": "later", "wheels": 1, "digest": 1}'])
def test_an_unreadable_row_is_passed_over_and_the_rest_stands(folders, column, text):
    history = History(folders)
    seen(history, probed=True, a="1")
    seen(history, error("a"), probed=True, a="2")
    history.save_alert_states({"/ml": AlertState((error("a").cause,)), "/other": AlertState()})
    with contextlib.closing(sqlite3.connect(folders.history)) as database, database:
        database.execute(f"UPDATE states SET {column} = ? WHERE number = 2", [text])
        database.execute("""UPDATE told SET state = '[' WHERE environment = '"/other"'""")
    assert history.baselines("/ml").for_environment().wheels == {"a": "1"}
    assert len(history.timeline("/ml")) == (2 if column == "proof" else 1)
    assert history.alert_states() == {"/ml": AlertState((error("a").cause,))}
    assert seen(history, error("a"), a="3").changes == (Change("a", "1", "3", PACKAGE),)
    assert not list(folders.history.parent.glob("*.corrupt-*"))


def test_a_database_from_a_later_release_is_left_alone(folders):
    with contextlib.closing(sqlite3.connect(folders.history)) as database:
        database.execute("PRAGMA user_version = 99")
    before = folders.history.read_bytes()
    with pytest.raises(CanaryError, match="later cudacanary"):
        History(folders).baselines("/ml")
    assert folders.history.read_bytes() == before


def load_format_1(folders):
    """The dump is as format 1 wrote it. It must never be edited or written again."""
    with contextlib.closing(sqlite3.connect(folders.history)) as database:
        database.executescript((Path(__file__).parents[2] / "formats/history-1.sql").read_text())


def test_format_1_opens_whole(folders):
    load_format_1(folders)
    history = History(folders)
    (id,) = history.environments()
    good, broken = history.timeline(id)
    baselines = history.baselines(id)
    assert (good.report.status, broken.report.status) == ("ok", "broken")
    assert broken.changes == (Change("nvidia-nccl-cu12", None, "2.21.5", PACKAGE),)
    assert broken.report.findings[0].fix.commands[0].argv[-1] == "nvidia-nccl-cu12"
    assert baselines.for_environment().libraries["libcudnn_graph.so.9"].version == "9.24.0"
    assert (baselines.for_environment().driver, baselines.for_environment().frameworks) == (
        "580.95.05",
        {"torch": "13.0"},
    )
    assert baselines.proof.passed == {"torch": ()}
    assert broken.report.findings[0].step is Step.IMPORT
    assert not history.is_first("discovery")


def test_format_1_repeats_no_alert(folders):
    load_format_1(folders)
    (state,) = History(folders).alert_states().values()
    assert state.has_announced(error("nvidia-nccl-cu12 2.21.5", Kind.LIBRARY_OVERWRITTEN).cause)
    assert not state.has_announced(error("nvidia-nccl-cu12 2.22.3", Kind.LIBRARY_OVERWRITTEN).cause)


def test_format_1s_states_keep_their_digests_and_their_json(folders):
    load_format_1(folders)
    with contextlib.closing(sqlite3.connect(folders.history)) as database:
        rows = database.execute("SELECT snapshot, report FROM states").fetchall()
    # What the first release computes. The dump's own digests are from before its paths were made neutral.
    released = ["68f1c318993f43f2c0457f6c550c984c", "60fed250a99b2f959eb638974cb884f0"]
    assert [from_json(Snapshot, snapshot).digest for snapshot, _ in rows] == released
    for _, stored in rows:
        findings = json.loads(environment_to_json(environment_from_json(stored)))["findings"]
        assert findings == [
            {"library": None, "victims": []} | finding | {"fix": finding["fix"] | {"variables": []}}
            for finding in json.loads(stored)["findings"]
        ]


def test_finding_the_compilers_does_not_make_a_state_that_failed_its_probe_good(folders):
    history = History(folders)
    seen(history, probed=True, a="1")
    seen(history, error("torch"), probed=True, a="2")
    snapshot = Snapshot(wheels={"a": "2"}, toolchain=Toolchain("/cuda/bin/nvcc", "13.0"))
    history.record(Diagnosis(report("ml"), snapshot=snapshot), "check")
    assert history.baselines("/ml").for_environment().wheels == {"a": "1"}
