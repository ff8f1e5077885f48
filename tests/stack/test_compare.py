"""`compare`, and what reports carry for it."""

import json
import sqlite3
import sys
from pathlib import Path

import pytest

PYTHON = f"3.{sys.version_info.minor}"


def differences(user, *words):
    answer = json.loads(user.call("compare", *words, "--json")[1])
    return [tuple(each.values()) for each in answer["differences"]]


@pytest.fixture
def colleague(user, ml, gpu):
    """The report of a machine with another driver, GPU, Python and system."""
    report = json.loads(user.call("check", ml.prefix, "--json", "--no-probe")[1])
    report["machine"] |= {
        "driver": "570.86",
        "gpus": [{"name": "T4", "compute_capability": "7.5"}],
        "system": "Windows",
    }
    report["environments"][0]["python"] = "3.9"
    (file := user.folder / "colleague.json").write_text(json.dumps(report))
    return file


def test_what_matters_comes_first(user, ml, colleague):
    ml.install("--no-deps", "nvidia-cudnn-cu13==9.13.0.1", "torchvision==0.29.1", "six")
    found = differences(user, ml.prefix, colleague)
    assert [(layer, what) for layer, what, _, _ in found] == [
        ("driver", "NVIDIA"),
        ("gpu", "GPU"),
        ("cuda", "cuDNN"),
        ("python", "Python"),
        ("system", "OS"),
        ("add-on", "torchvision"),
        ("package", "six"),
    ]
    assert (found[0][2:], found[3][2:], found[5][2:]) == (("580.95.05", "570.86"), (PYTHON, "3.9"), ("0.29.1", None))
    done = user.run("compare", ml.prefix, colleague)
    assert done.returncode == 1
    assert done.stdout.index("error: ") < done.stdout.index("580.95.05") < done.stdout.index("six")


def test_two_environments(user, ml):
    other = user.copy_of(ml.prefix, "other")
    done = user.run("compare", ml.prefix, other.prefix)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Nothing that was compared differs.")
    other.install("torch==2.13.0+cpu")
    assert ("framework", "PyTorch", "2.14.1 (CUDA 13.0)", "2.13.0+cpu (CPU)") in differences(
        user, ml.prefix, other.python
    )


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_a_report_as_powershell_and_notepad_save_it(user, ml, colleague, encoding):
    expected = differences(user, ml.prefix, colleague)
    colleague.write_text(json.dumps(json.loads(colleague.read_text()), indent=2), encoding, newline="\r\n")
    assert differences(user, ml.prefix, colleague) == expected


def test_a_report_of_the_first_release_is_compared_as_far_as_it_goes(user, ml, colleague):
    database = sqlite3.connect(":memory:")
    database.executescript((Path(__file__).parents[1] / "formats/history-1.sql").read_text())
    environment = json.loads(database.execute("SELECT report FROM states").fetchone()[0])
    colleague.write_text(json.dumps({"schema": 1, "status": "ok", "machine": {}, "environments": [environment]}))
    assert {layer for layer, *_ in differences(user, ml.prefix, colleague)} <= {"driver", "gpu", "cuda", "framework"}
    assert "lists neither its Python nor its packages" in user.run("compare", ml.prefix, colleague).stdout


def test_a_later_releases_finding_and_a_library_from_elsewhere(user, ml, colleague):
    report = json.loads(colleague.read_text())
    environment = report["environments"][0]
    fix = {"summary": "", "commands": []}
    finding = {
        "id": "new-kind",
        "severity": "error",
        "title": "Something new",
        "detail": "",
        "culprits": [],
        "fix": fix,
    }
    environment["findings"] = [finding]
    cudnn = next(library for library in environment["frameworks"][0]["libraries"] if library["label"] == "cuDNN")
    cudnn |= {"package": None, "path": "/usr/lib/libcudnn.so.9"}
    colleague.write_text(json.dumps(report))
    status, output = user.call("compare", ml.prefix, colleague)
    assert (status, "error: Something new" in output, "(/usr/lib/libcudnn.so.9)" in output) == (1, True, True)


def test_of_several_environments_the_one_with_the_same_name(user, ml, colleague):
    report = json.loads(colleague.read_text())
    report["environments"].insert(0, report["environments"][0] | {"name": "old", "python": "3.6"})
    colleague.write_text(json.dumps(report))
    assert ("python", "Python", PYTHON, "3.9") in differences(user, ml.prefix, colleague)
    assert "holds old and ml" in user.run("compare", user.copy_of(ml.prefix, "new").prefix, colleague).stderr


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"ml: broken", "is not what `cudacanary check --json` prints"),
        (b"[1]", "is not what"),
        (b"\xff\x00", "is not what"),
        (b'{"status": "ok"}', "holds no environment"),
        (b" " * (17 << 20), "is over 16 MB"),
    ],
    ids=["text", "other JSON", "binary", "empty", "huge"],
)
def test_a_file_that_is_no_report(user, ml, content, complaint):
    (file := user.folder / "other.json").write_bytes(content)
    done = user.run("compare", ml.prefix, file)
    assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr


def test_a_bug_report_has_the_python_the_system_and_the_packages(user, ml):
    text = user.call("report", ml.prefix, "--markdown", "--no-probe")[1]
    assert all(words in text for words in (f"- Python {PYTHON}\n", "- Linux x86_64, glibc 2.", "\ntorch==2.14.1\n"))
