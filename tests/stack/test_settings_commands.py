"""`add` and `remove`, and what the settings do to a check."""

import pytest

from cudacanary.system.settings import load_settings
from support.user import alarms

NOTEPAD = [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]


@pytest.mark.parametrize(("encoding", "newline"), NOTEPAD, ids=[encoding for encoding, _ in NOTEPAD])
def test_add_and_remove_keep_the_users_file_as_it_was(user, ml, encoding, newline):
    text = "# 我的设置\nenvironments = [\n    '/data/first',  # the big one\n]\n\n[environment.ml]  # last\nmute = []\n"
    real = user.home / "dotfiles.toml"
    real.write_text(text, encoding, newline=newline)
    user.state.mkdir()
    (user.state / "config.toml").symlink_to(real)
    before = real.read_bytes()
    for _ in range(2):
        assert user.run("add", ml.prefix).returncode == 0
    assert load_settings(real).environments == ("/data/first", str(ml.prefix))
    user.run("remove", "ml")
    assert load_settings(real).ignore == (str(ml.prefix),)
    assert real.read_bytes()[:30] == before[:30]
    assert set(before.decode(encoding).split(newline)) <= set(real.read_bytes().decode(encoding).split(newline))
    user.run("remove", "first")
    assert load_settings(real).environments == ()


def test_the_first_edit_copies_the_commented_file_and_a_broken_one_is_not_touched(user, ml):
    user.run("add", ml.prefix)
    assert "# Folders to search" in (user.state / "config.toml").read_text()
    user.configure("ignore = [")
    done = user.run("remove", ml.prefix)
    assert (done.returncode, (user.state / "config.toml").read_text()) == (2, "ignore = [")


def test_an_environments_own_variables_and_muted_findings(user, ml, toys):
    user.configure(f"[environment.'{ml.prefix}']\nvariables = {{ LD_LIBRARY_PATH = '{toys}/nvjitlink-13.0:$HOME' }}")
    assert alarms(user.check(ml, "--no-probe"))[0]["id"] == "library-shadowed"
    assert alarms(user.check(user.copy_of(ml.prefix, "other"), "--no-probe")) == []
    ml.install("nvidia-nccl-cu12==2.31.1")
    user.configure("[environment.ml]\nmute = ['library-overwritten']")
    report = user.check(ml, "--no-probe")
    assert (report["status"], report["findings"][0]["id"]) == ("unverified", "library-overwritten")


@pytest.mark.parametrize("name", ['it\'s "both"', "a\\'''b", "全角\u3000空格", "two\nlines", "[1]*$HOME"])
def test_add_takes_any_path(user, ml, name):
    odd = user.copy_of(ml.prefix, name)
    assert user.run("add", odd.prefix, "--import", "torch").returncode == 0
    assert [(entry["id"], entry["source"]) for entry in user.listed().values()] == [(str(odd.prefix), "settings")]
