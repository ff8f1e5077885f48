"""Reading and editing the settings, and what each one does."""

import re
from pathlib import Path

import pytest

from cudacanary.errors import CanaryError
from cudacanary.system.resources import data_file
from cudacanary.system.settings import OwnSettings, Settings, load_settings
from support.user import alarms

FORMAT_1 = (Path(__file__).parent / "formats/settings-1.toml").read_text()
NOTEPAD = [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]


def test_the_commented_file_holds_the_defaults_and_its_examples_are_valid(tmp_path):
    text = data_file("config", "default.toml").read_text()
    assert load_settings(data_file("config", "default.toml")) == Settings()
    assert set(re.findall(r"(?m)^(?:# \[)?(\w+)(?: =|\.)", text)) == {"version", *vars(Settings())}
    (tmp_path / "c.toml").write_text(re.sub(r"(?m)^# (\[|\w+ = )", r"\1", text))
    assert list(load_settings(tmp_path / "c.toml").environment) == ["ml", r"C:\envs\tf"]


@pytest.mark.parametrize(("encoding", "newline"), NOTEPAD)
def test_format_1_opens_whole_however_notepad_saved_it(tmp_path, encoding, newline):
    """The file is as format 1 has it. It must never be edited."""
    (tmp_path / "c.toml").write_text(FORMAT_1, encoding, newline=newline)
    own = OwnSettings({"LD_LIBRARY_PATH": "/opt/cudnn/lib:$LD_LIBRARY_PATH"}, ("no-cuda-build",))
    assert load_settings(tmp_path / "c.toml") == Settings(
        ("~/ml", r"D:\ComfyUI\python_embeded"),
        ("old-*",),
        ("/data",),
        False,
        "named",
        ("library-shared",),
        False,
        ("ntfy://my-topic",),
        "/var/lib/metrics/cudacanary.prom",
        {"ml": own},
    )


@pytest.mark.parametrize(
    ("text", "line", "mend"),
    [
        (r'environments = ["C:\Users\me"]', 1, r"single quotes: 'C:\Users\me'"),
        ('ignore = [\n  "ok",\n' + r'  "C:\new\torch",' + "\n]", 3, r"single quotes: 'C:\new\torch'"),
        (r'ignore = ["D:\"]', 1, r"single quotes: 'D:\'"),
        ("# enviroments = []\nenviroments = []", 2, "Did you mean `environments`?"),
        ("environment = ['a']", 1, "the list is called `environments`"),
        ("environments = '~/ml'", 1, "must be a list"),
        ("ignore = ['']", 1, "must be a list of quoted text"),
        ("environments = [~/ml]", 1, "single quotes"),
        ("\nenvironments = ['a'", 2, "a list as ['one', 'two']"),
        ("ignore = [“a”]", 1, "plain quotes"),
        ("search_home = False", 1, "lower case"),
        ("search_home = 'no'", 1, "true or false"),
        ("mute = []\nmute = []", 2, "keep only one"),
        ("probe = 'nevr'", 1, "Did you mean `never`?"),
        ("probe = false", 1, "The choices are trusted, named, never"),
        ("mute = []\n[environment.ml]\nmute = ['library_shared']", 3, "Did you mean `library-shared`?"),
        ("[environment.ml]\nignore = []", 2, "move `ignore` above"),
        ("[environment.ml.variables]\nCUDA_VISIBLE_DEVICES = 0", 2, "NAME = '0'"),
        ("version = 2", 1, "Upgrade it"),
    ],
)
def test_a_mistake_gets_its_line_and_its_mend(tmp_path, text, line, mend):
    (tmp_path / "c.toml").write_text(text + "\n")
    with pytest.raises(CanaryError) as raised:
        load_settings(tmp_path / "c.toml")
    assert f"c.toml, line {line}: " in str(raised.value)
    assert mend in str(raised.value)


def test_doubled_backslashes_and_those_in_comments_are_no_mistake(tmp_path):
    (tmp_path / "c.toml").write_text(r"""ignore = ["C:\\new", 'a"\b"'] # not "C:\new" """)
    assert load_settings(tmp_path / "c.toml").ignore == (r"C:\new", r'a"\b"')


@pytest.mark.parametrize(("encoding", "newline"), NOTEPAD)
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
