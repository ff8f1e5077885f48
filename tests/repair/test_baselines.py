"""One report compares with one state, and what the second release stored opens whole."""

import contextlib
import json
import os
import sqlite3
from pathlib import Path

import pytest

from cudacanary.history import store
from cudacanary.history.store import History
from cudacanary.model.finding import Kind
from cudacanary.system.files.folders import Folders
from support.reports import error
from support.upgrade import save, states, undo
from support.user import alarms

pytestmark = pytest.mark.full

RELEASED = Path(__file__).parents[1] / "formats/kept-files-1"


def test_the_changes_the_fix_and_the_undo_hint_all_go_to_the_tested_state(user, ml, toys):
    user.run("save", ml.prefix)
    ml.install("--no-deps", "nvidia-nvjitlink==13.1.0", "six")
    save(user, ml)
    ml.install("torch==2.13.0+cpu")
    report = user.check(ml, "--no-probe")
    assert (report["compared_with"], report["kept"]["undo_to"]) == (1, 1)
    assert {change["what"] for change in report["changes"]} >= {"torch", "six"}


def test_an_untested_state_with_an_add_on_that_the_tested_one_lacks_is_the_baseline(user, ml):
    user.check(ml)
    ml.install("torchvision")
    user.check(ml, "--no-probe")
    ml.install("--no-deps", "torchvision==0.27.0")
    report = user.check(ml, "--no-probe")
    assert (report["compared_with"], [change["what"] for change in report["changes"]]) == (2, ["torchvision"])


def test_after_the_loss_of_the_history_kept_files_are_listed_and_never_recommended(user, ml):
    ml.install("nvidia-nccl-cu12==2.21.5")
    user.run("save", ml.prefix, "--no-probe")
    user.apply(alarms(user.check(ml, "--no-probe"))[0])
    (user.state / "history.sqlite3").write_text("not a database " * 99)
    for _ in range(2):
        user.run("check", ml.prefix, "--no-probe")
    ml.install("nvidia-cudnn-cu13==9.13.0.1")
    kept = user.check(ml, "--no-probe")["kept"]
    assert (len(kept["states"]), kept["undo_to"]) == (1, None)
    assert "kept before this history begins" in user.run("history", ml.prefix).stdout
    undo(user, ml, "--to", kept["states"][0])
    assert "nvidia_nccl_cu12" in ml.versions()


def test_a_state_whose_files_are_kept_is_never_pruned(user, bare, monkeypatch):
    monkeypatch.setattr(store, "STATES_KEPT", 1)
    for name in ("six", "hub==1.0", "numpy"):
        bare.install(name)
        user.call("save", bare.prefix, "--no-probe")
    assert [state["kept"] for state in states(user, bare)] == [True] * 3


@pytest.fixture
def released(user, bare):
    """The state folder and the environment as the second release left them. Their files must never be edited.

    State 1 is a save. In state 2, which the user has been told of, hub 2.0 no longer imports.
    """

    def text_of(file):
        return file.read_text().replace("/home/user", str(user.folder)).replace(f"{user.folder}/ml", str(bare.prefix))

    (pool := user.state / ".kept/store/files").mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(user.state / "history.sqlite3")) as database:
        database.executescript(text_of(RELEASED / "history.sql"))
    for file in RELEASED.glob("[!p]*.json"):
        (pool.parent / file.name).write_text(text_of(file).replace("python3.11", bare.site.parent.name))
    for name, content in json.loads((RELEASED / "pool.json").read_text()).items():
        (pool / name).write_text(content)
        os.utime(pool / name, ns=(int(name.split("-")[1]),) * 2)
    index = json.loads((pool.parent / "index.json").read_text())
    for path, (_, name, *_) in json.loads((pool.parent / f"{index['states'][1]['digest']}.json").read_text())[
        "files"
    ].items():
        (bare.prefix / path).parent.mkdir(parents=True, exist_ok=True)
        os.link(pool / name, bare.prefix / path)
    os.utime(bare.prefix / "pyvenv.cfg", ns=(int(index["birth"][0].split()[1]),) * 2)
    return bare


def test_the_second_releases_save_baseline_and_alert_are_all_there(user, released):
    (told,) = History(Folders(user.state, user.state)).alert_states().values()
    assert (told.has_announced(error("hub 2.0", Kind.IMPORT_FAILED).cause), told.broken) == (True, ("hub",))
    report = user.check(released)
    assert (alarms(report)[0]["culprits"], report["kept"]["states"], report["kept"]["undo_to"]) == (
        ["hub 2.0"],
        [1, 2],
        1,
    )
    assert undo(user, released, "--to", "1").returncode == 0
    assert released.runs("from hub import cached_download")


def test_the_migration_links_no_files_to_a_row_that_has_other_packages(user, released):
    with contextlib.closing(sqlite3.connect(user.state / "history.sqlite3")) as database, database:
        database.execute("""UPDATE states SET snapshot = replace(snapshot, '"hub": "1.0"', '"hub": "0.9"')""")
    assert [state["kept"] for state in states(user, released)] == [False, True]
    assert user.check(released)["kept"]["undo_to"] is None
