"""Repairs that outlast the next sync or upgrade, with the real managers."""

import shutil

import pytest

from support.managed import COMMANDS, TORCH
from support.toy_stack import wheel
from support.user import alarms


def under(*kinds):
    """Only .ci/full runs the other managers, which are slow or need a download."""
    params = [kind if kind in ("uv", "uv-pip") else pytest.param(kind, marks=pytest.mark.full) for kind in kinds]
    return pytest.mark.parametrize("managed", params, indirect=True)


LOCKED = ("uv", "poetry", "pdm", "pixi", "pixi-pypi")
PLAIN = ("pip", "uv-pip", "micromamba")
HELD = "hub 1.9 broke trainer 1.0: ImportError: cannot import name 'fetch' from 'hub'"


@under(*LOCKED)
def test_an_undo_survives_a_sync_and_keeps_the_users_other_edits(managed):
    first = managed.lock.read_text()
    managed.upgrade_everything()
    managed.manifest.write_text(edited := managed.manifest.read_text() + "\n[tool.ruff]\nline-length = 99  # mine\n")
    said = managed.canary("undo", "--yes")
    assert f"It changes {managed.lock}: extra 1.0, hub 1.0 and no helper" in said
    assert "leaves it as it is." in said
    assert (managed.manifest.read_text(), managed.lock.read_text()) == (edited, first)
    managed.survives_a_sync()
    managed.canary("undo", "--yes", status=1)
    managed.sync()
    managed.has(hub="1.9", extra="2.0")


@under(*LOCKED)
def test_a_fix_holds_the_culprit_and_survives_a_sync_and_an_upgrade(managed, user):
    before = managed.manifest.read_text()
    managed.upgrade_everything()
    refused = managed.canary("fix", status=2)
    assert (f"held by cudacanary: {HELD}" in refused, managed.manifest.read_text()) == (True, before)
    assert "leaves it as it is." in managed.canary("fix", "--yes")
    managed.has(hub="1.0", extra="2.0", helper=None)
    managed.survives_a_sync()
    managed.upgrade_everything()
    managed.has(hub="1.0")
    assert set(before.splitlines()) <= set(managed.manifest.read_text().splitlines())
    assert [(hold["name"], hold["version"], hold["reason"]) for hold in user.check(managed.venv)["holds"]] == [
        ("hub", "1.0", HELD)
    ]


@under(*PLAIN)
def test_without_a_lock_file_a_fix_holds_only_when_asked(managed, user):
    managed.upgrade_everything()
    managed.canary("fix", "--yes")
    assert user.check(managed.venv)["holds"] == []
    managed.upgrade_everything()
    managed.canary("fix", "--yes", "--hold")
    managed.upgrade_everything()
    managed.has(hub="1.0", extra="2.0")
    managed.canary("upgrade", "--yes")
    managed.upgrade_everything()
    managed.has(hub="1.5")


@under(*LOCKED, *PLAIN)
def test_upgrade_finds_the_newest_that_work_and_later_lifts_the_hold(managed, user):
    def files():
        return [path.read_text() for path in (managed.manifest, managed.lock) if path.exists()]

    before = files()
    said = managed.canary("upgrade", status=2)
    assert "hub is held at 1.5, since 1.6 fails: hub 1.6 broke trainer 1.0: ImportError" in said
    assert "Tested: imports, but no program has run." in said
    assert (files(), managed.venv.versions()["extra"]) == (before, "1.0")

    managed.canary("upgrade", "--yes", "--hold")
    managed.has(hub="1.5", extra="2.0", helper=None)
    if before:
        managed.survives_a_sync()
    managed.publish("trainer", "2.0", {"trainer.py": "import torch, hub"}, ["torch", "hub"])
    managed.canary("upgrade", "--yes")
    managed.has(hub="1.9", trainer="2.0", helper="1.0")
    assert (files()[:1], user.check(managed.venv)["holds"]) == (before[:1], [])
    managed.canary("undo", "--yes")
    managed.has(hub="1.5", trainer="1.0", helper=None)
    if before:
        managed.survives_a_sync()


@under(*LOCKED, "micromamba")
def test_try_rehearses_the_managers_own_upgrade(managed):
    before = managed.venv.versions(), managed.lock.exists() and managed.lock.read_text()
    words = COMMANDS[managed.kind][1].replace("sync", "lock").replace("./env", str(managed.venv.prefix)).split()
    assert HELD in managed.canary("try", "--", *words, status=1)
    assert (managed.venv.versions(), managed.lock.exists() and managed.lock.read_text()) == before
    assert managed.trains()


@under(*LOCKED, "micromamba")
def test_fix_finds_what_broke_a_command(managed):
    (managed.folder / "train.py").write_text("assert __import__('extra').__doc__ is None")
    managed.publish("extra", "3.0", {"extra.py": "'new'"})
    managed.upgrade_everything()
    managed.canary("fix", "--yes", "--", "python", "train.py", status=1)  # the new hub has broken trainer too
    managed.has(extra="1.0", hub="1.9")
    if managed.lock.exists():
        managed.survives_a_sync()


def test_an_environment_that_has_left_a_good_lock_is_told_to_sync(managed, user):
    before = managed.manifest.read_text(), managed.lock.read_text()
    managed.do("uv pip install -U hub")
    (finding,) = alarms(user.check(managed.venv))
    assert finding["fix"]["summary"].endswith(
        "The environment has left uv.lock, which is right, so `uv sync` does that."
    )
    user.apply(finding)
    assert managed.trains()
    for command in ("fix", "undo"):
        managed.do("uv pip install -U hub")
        managed.canary(command, "--yes")
        assert (managed.manifest.read_text(), managed.lock.read_text(), managed.trains()) == (*before, True)


def test_a_bound_that_uv_add_wrote_gives_way_to_the_fix_and_to_an_undo(managed):
    before = managed.manifest.read_text()
    managed.do("uv add --upgrade hub")
    managed.canary("undo", "--yes")
    assert managed.manifest.read_text() == before
    managed.do("uv add --upgrade hub")
    assert '- "hub>=1.9", + "hub>=1.0",' in managed.canary("fix", "--yes")
    managed.survives_a_sync()


def test_a_package_that_a_sync_removed_and_the_project_needs_is_declared(managed):
    managed.do("uv pip install helper")
    (managed.folder / "train.py").write_text("import trainer, helper")
    managed.canary("save")
    managed.sync()
    assert '+ "helper",' in managed.canary("fix", "--yes")
    managed.survives_a_sync()


def test_where_the_manager_cannot_lock_fix_says_so_and_undo_restores_both(managed, user):
    managed.upgrade_everything()
    user.variables |= {"UV_OFFLINE": "1", "UV_NO_CACHE": "1"}
    said = managed.canary("fix", "--yes")
    assert (managed.trains(), "uv.lock is still wrong" in said) == (True, True)
    managed.canary("undo", "--yes", "--to", said.partition("To restore both:")[2].split()[4])
    managed.survives_a_sync()


def test_a_pulled_lock_file_is_never_taken_for_the_states_and_never_lost(managed, user):
    first = managed.lock.read_text()
    managed.do("uv lock --upgrade-package extra")
    managed.canary("save")
    managed.sync()
    managed.canary("save")
    managed.do("uv lock --upgrade")
    pulled = managed.lock.read_text()
    managed.canary("undo", "--yes")
    assert (managed.lock.read_text(), (user.state / "rescued/speech/uv.lock").read_text()) == (first, pulled)


def test_an_undo_of_a_state_without_kept_project_files_locks_its_versions(managed, user):
    for file in user.state.glob("kept/*/*.project.json"):
        file.unlink()
    managed.upgrade_everything()
    managed.canary("undo", "--yes")
    managed.has(hub="1.0", extra="1.0")
    managed.survives_a_sync()


def test_an_undo_leaves_the_projects_new_version(managed):
    managed.upgrade_everything()
    managed.do("uv version 2")
    managed.canary("undo", "--yes")
    assert managed.do("uv version --short") == "2\n"
    managed.survives_a_sync()


def test_a_lock_file_that_failed_before_is_a_warning_and_an_unknown_one_can_be_rehearsed(managed, user):
    managed.upgrade_everything()
    bad = managed.lock.read_text()
    user.check(managed.venv)
    managed.canary("undo", "--yes")
    good = managed.lock.read_text()
    managed.lock.write_text(bad)
    (warning,) = alarms(user.check(managed.venv, "--no-probe"))
    assert (warning["title"], warning["detail"]) == (
        "uv.lock now has extra 2.0 and hub 1.9, which failed here before",
        f"The error was: {HELD}",
    )
    managed.lock.write_text(good)
    managed.do("uv lock --upgrade-package hub==1.7")
    assert f"To rehearse it on a copy: cudacanary try {managed.venv.prefix}" in managed.canary("check", "--no-probe")
    assert "hub 1.7 broke trainer" in managed.canary("try", status=1)


def test_an_upgrade_that_is_cut_off_after_it_wrote_the_lock_file_can_be_undone(managed, user):
    before, uv = (managed.manifest.read_text(), managed.lock.read_text()), user.folder / "tools/uv"
    real = uv.readlink()
    uv.unlink()
    sync = f'"{managed.venv.prefix} sync"*'
    killer = f'case "$UV_PROJECT_ENVIRONMENT $*" in *dry-run*) ;; {sync}) kill -9 $PPID; exit; esac'
    killer += f'\nexec {real} "$@"'
    uv.write_text(f"#!/bin/sh\n{killer}\n")
    uv.chmod(0o755)
    managed.canary("upgrade", "--yes", status=-9)
    uv.unlink()
    shutil.copy(real, uv)
    assert managed.lock.read_text() != before[1]
    managed.canary("undo", "--yes")
    assert (managed.manifest.read_text(), managed.lock.read_text()) == before


@under("uv", "pip")
def test_upgrade_of_one_package_leaves_the_others_and_the_users_bounds_hold(managed):
    managed.canary("upgrade", "extra", "--yes")
    managed.has(extra="2.0", hub="1.0")
    if managed.lock.exists():
        managed.do("uv add 'hub<1.4'")
    else:
        (managed.folder / "requirements.txt").write_text("hub<1.4  # ours\n")
    assert "All is as new as your bounds allow." in managed.canary("upgrade", "--yes")
    managed.has(hub="1.3")


def test_upgrade_names_the_line_that_holds_a_package_back(managed):
    (managed.folder / "train.py").write_text("import extra\nextra.tune(old_name=1)\n")
    managed.publish("extra", "2.1", {"extra.py": "def tune(old_name): pass"})
    managed.do("uv sync --upgrade-package extra")
    managed.publish("extra", "3.0", {"extra.py": "def tune(old_names=1): pass"})
    said = managed.canary("upgrade", "--yes")
    assert (
        "extra is held at 2.1, since 3.0 fails: extra 3.0 no longer takes `old_name` (train.py, line 2). Change" in said
    )
    managed.has(extra="2.1", hub="1.5")


def test_upgrade_changes_nothing_in_a_broken_environment_or_without_a_network(managed, user):
    managed.close()
    user.variables["UV_HTTP_RETRIES"] = "0"
    assert "the download failed" in managed.canary("upgrade", "--yes", status=2)
    (managed.venv.site / "hub.py").unlink()
    assert "speech is broken already" in managed.canary("upgrade", "--yes", status=1)
    managed.has(extra="1.0")


def test_upgrade_never_takes_a_cpu_build_for_a_cuda_one(user, project, gpu, toys):
    user.configure("mute = ['gpu-build-replaced', 'no-cuda-build']")
    (index := user.folder / "index").mkdir()
    for file in (toys / "wheels").glob("*.whl"):
        if file.name.startswith(("torch-2.14.1-", "nvidia_")):
            shutil.copy(file, index)
    wheel(index, "torch", "2.99.0", {path: text.encode() for path, text in TORCH.items()})
    user.use_only(index)
    done = user.run("upgrade", project.prefix, "--yes")
    assert (done.returncode, project.versions()["torch"], project.works()) == (0, "2.14.1", True), done.stderr
    assert "torch is held at 2.14.1, since 2.99.0 fails" in " ".join(done.stdout.split())


@under("uv", "poetry", "pdm")
def test_upgrade_removes_what_is_no_longer_needed_but_never_what_the_user_added(managed):
    managed.publish("trainer", "2.0", {"trainer.py": "import torch"}, ["torch"])
    managed.canary("upgrade", "--yes")
    managed.has(trainer="2.0", hub=None)
    managed.manifest.write_text(
        managed.manifest.read_text() + '[project.optional-dependencies]\nmore = ["helper", "hub"]\n'
    )
    managed.do(f"{managed.tool} lock {'-G more' * (managed.tool == 'pdm')}")
    managed.venv.install(managed.index / "helper/helper-1.0-py3-none-any.whl")
    managed.publish("extra", "3.0", {"extra.py": ""})
    managed.canary("upgrade", "--yes")
    managed.has(extra="3.0", helper="1.0")


@under(*LOCKED, "pip")
def test_upgrade_never_takes_a_package_back_to_make_room_for_another(managed):
    managed.publish("trainer", "1.1", {"trainer.py": "import torch, hub"}, ["torch", "hub<1.3"])
    managed.canary("upgrade", "trainer", "--yes")
    managed.publish("extra", "3.0", {"extra.py": ""}, ["hub>=1.4"])
    managed.canary("upgrade", "--yes")
    managed.has(trainer="1.1", extra="2.0", hub="1.2")


@pytest.mark.full
def test_upgrade_holds_a_release_that_changes_the_results_and_shows_both_values(managed):
    (managed.folder / "train.py").write_text("import extra, trainer\nprint('loss', 2 if extra.__doc__ else 1)\n")
    managed.canary("add", "--smoke", "python train.py")
    managed.publish("extra", "3.0", {"extra.py": "'new'"})
    said = managed.canary("upgrade", "--yes")
    assert "extra is held at 2.0, since 3.0 fails: train.py " in said
    assert "train.py, line 2 prints: before: loss 1 now: loss 2" in said
