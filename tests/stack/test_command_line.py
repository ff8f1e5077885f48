"""Output, exit statuses and bad input."""

import json
import os
import pty
import shlex
import shutil
import subprocess

import pytest

from support.tools import CUDACANARY, replace_file
from support.user import alarms


def on_a_terminal(user, *words, **variables):
    main, terminal = pty.openpty()
    variables = user.variables | {"TERM": "xterm-256color", "LANG": "C.UTF-8"} | variables
    output = b""
    with (
        subprocess.Popen([*CUDACANARY, *words], env=variables, stdout=terminal, stderr=terminal),
        open(main, "rb", 0) as pipe,
    ):
        os.close(terminal)
        try:
            while chunk := pipe.read(4096):
                output += chunk
        except OSError:  # how Linux reports the end of a terminal
            pass
    return output.decode()


def test_piped_output_is_plain_and_its_commands_paste(user, ml):
    awkward = user.copy_of(ml.prefix, "it's [bold]a $name")
    user.check(awkward, "--no-probe")
    awkward.install("nvidia-nccl-cu12==2.21.5")
    done = user.run("check", awkward.prefix)
    assert done.returncode == 1
    assert done.stdout.startswith("it's [bold]a $name: broken")
    assert "\x1b" not in done.stdout + done.stderr
    assert "nvidia-nccl-cu12 2.21.5 added" in done.stdout
    assert len(done.stdout.splitlines()) < 20
    commands = [shlex.split(line) for line in done.stdout.splitlines() if " -m pip " in line]
    assert commands == user.check(awkward)["findings"][0]["fix"]["commands"]


def test_a_terminal_gets_colour_and_progress_unless_no_color(user, ml):
    ml.uninstall("nvidia-nccl-cu13")
    output = on_a_terminal(user, "check", ml.prefix)
    assert "\x1b[1;31m" in output
    assert "ml: running PyTorch" in output
    assert "31m" not in on_a_terminal(user, "check", ml.prefix, NO_COLOR="1")


def test_control_characters_and_undecodable_names_stay_text(user, ml):
    odd = user.copy_of(ml.prefix, os.fsdecode(b"a\x1b[2Jb\xff"))
    for words in (["check", "--no-probe"], ["history"]):
        done = user.run(*words, odd.prefix)
        assert done.stdout.startswith(r"a\x1b[2Jb\udcff")
    assert user.check(odd, "--no-probe")["prefix"] == str(odd.prefix)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        pytest.param(["check", "/absent"], "/absent does not exist", id="check an absent path"),
        pytest.param(["check", "/etc"], "/etc is not a Python environment", id="check a plain folder"),
        pytest.param(["check", "/etc/passwd"], "is not a Python environment", id="check a plain file"),
        pytest.param(["check", "nameless"], "no environment is called nameless", id="check an unknown name"),
        pytest.param(["run", "/absent"], "/absent does not exist", id="run on an absent path"),
        pytest.param(["history", "/absent"], "/absent does not exist", id="history of an absent path"),
        pytest.param(["check", "--jsno"], "No such option", id="unknown option"),
        pytest.param(["why", "/usr"], "Missing argument", id="missing argument"),
        pytest.param(["pause", "30"], "give a number and a unit", id="pause without a unit"),
        pytest.param(["pause", "soon"], "give a number and a unit", id="pause without a number"),
        pytest.param(["add", "/etc"], "is not a Python environment", id="add a plain folder"),
        pytest.param(["remove", "nameless"], "no environment is called nameless", id="remove an unknown name"),
        pytest.param(
            ["report", "--output", "/absent/page.html"],
            "cannot write /absent/page.html",
            id="report to an absent folder",
        ),
        pytest.param(["test-alert"], "the alert could not be shown", id="test-alert without a desktop"),
    ],
)
def test_bad_input_gets_one_line(user, words, message):
    done = user.run(*words)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout, message in line) == (2, "", True), line


def test_one_bad_path_does_not_stop_the_others(user, ml):
    done = user.run("check", "/absent", ml.prefix, "--json", "--no-probe")
    assert (done.returncode, done.stderr) == (2, "cudacanary: /absent does not exist\n")
    assert [environment["name"] for environment in json.loads(done.stdout)["environments"]] == ["ml"]


def test_with_no_framework_it_says_where_it_looked(user):
    empty = user.new_venv("empty", "--without-pip")
    done = user.run("check", empty.prefix)
    assert (done.returncode, str(empty.site) in done.stdout) == (0, True)
    user.variables["PATH"] = str(empty.python.parent)
    done = user.run("check")
    assert done.returncode == 0
    assert f"your project folders: {empty.prefix}" in done.stderr
    assert "cudacanary check /path/to/environment" in done.stderr


def as_folder(path):
    path.unlink()
    path.mkdir()


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        pytest.param("METADATA", lambda path: path.unlink(), id="no METADATA"),
        pytest.param("METADATA", lambda path: replace_file(path, bytes(range(256))), id="binary METADATA"),
        pytest.param(
            "METADATA",
            lambda path: replace_file(path, b"Name: x\nRequires-Dist: ???; (\nRequires-Dist: a; b > 'c'\n"),
            id="bad requirements",
        ),
        pytest.param("METADATA", as_folder, id="METADATA is a folder"),
        pytest.param(
            "RECORD", lambda path: replace_file(path, b'lib/a.so,sha256=!,many\n"lib/b.so,\n'), id="bad rows in RECORD"
        ),
        pytest.param("RECORD", lambda path: replace_file(path, bytes(99)), id="zeroed RECORD"),
        pytest.param("RECORD", as_folder, id="RECORD is a folder"),
    ],
)
def test_malformed_metadata_is_a_note(user, ml, file, damage):
    damage(next(ml.site.glob(f"nvidia_nccl*/{file}")))
    report = user.check(ml, "--no-probe")
    assert alarms(report) == []
    (note,) = [finding for finding in report["findings"] if finding["id"] == "metadata-unreadable"]
    assert note["culprits"] == ["nvidia-nccl-cu13 2.30.7"]


def test_metadata_cannot_smuggle_an_option_into_a_fix(user, ml):
    info = next(ml.site.glob("nvidia_nccl*"))
    replace_file(info / "METADATA", b"Name: nvidia-nccl-cu13\nVersion: 2.30.7 --index-url x\n")
    shutil.move(info, ml.site / "nvidia_nccl_cu13.dist-info")
    (ml.site / "nvidia/nccl/lib/libnccl.so.2").unlink()
    (finding,) = alarms(user.check(ml, "--no-probe"))
    assert finding["fix"]["commands"] == []


def test_history_shows_what_changed_and_when_it_broke(user, ml):
    assert "No history yet" in user.run("history").stdout
    for change in (lambda: None, lambda: None, lambda: ml.install("nvidia-nccl-cu12==2.21.5")):
        change()
        user.check(ml, "--no-probe")
    shutil.rmtree(ml.prefix)
    lines = [line.strip() for line in user.run("history", "ml").stdout.splitlines()]
    assert [line.split()[3] for line in lines if line[:1].isdigit()] == ["unverified", "broken"]
    assert lines[-2] == "nvidia-nccl-cu12 2.21.5 added"
    assert lines[-1].startswith("error: nvidia-nccl-cu12 2.21.5 overwrote")


def test_status_and_stop_without_an_agent(user):
    assert user.status()["agent"]["running"] is False
    assert "not running" in user.run("status").stdout
    assert user.run("stop").returncode == 0
