"""Whole outputs, so that a change of wording or layout shows as a diff. `CUDACANARY_WRITE_DOCS=1` rewrites them."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from support.tools import run

FOLDER = Path(__file__).parents[1] / "outputs"
_VARYING = {
    r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d\+00:00)?": "TIME",
    r"Linux \S+, glibc [\d.]+": "Linux",
    r"(?<=[Pp]ython)( ?){}\.{}(\.\d+)?".format(*sys.version_info): r"\g<1>3.X",
}


@pytest.fixture
def transcript(user, request):
    """Runs commands. At the end, all that they have printed must be what the test's file holds."""
    lines = []

    def type_in(command):
        done = user.run(*shlex.split(command))
        lines.append(f"$ cudacanary {command}\n{done.stdout}[exit {done.returncode}]\n")

    yield type_in
    text = "\n".join(lines).replace(str(user.home), "~").replace(str(user.folder), "").replace(find_uv_bin(), "uv")
    for pattern, constant in _VARYING.items():
        text = re.sub(pattern, constant, text)
    file = FOLDER / f"{request.node.name.removeprefix('test_').replace('[', '-').rstrip(']')}.txt"
    if os.environ.get("CUDACANARY_WRITE_DOCS"):
        file.write_text(text, encoding="utf-8")
    assert text == file.read_text(encoding="utf-8")


@pytest.mark.parametrize("language", ["en", "zh_CN"])
def test_a_broken_library(user, project, gpu, transcript, language):
    user.configure(f"language = '{language}'")
    transcript("check work")
    project.install("nvidia-nccl-cu12==2.21.5")
    error = run([project.python, "-B", "-c", "import torch"], env=user.variables).stderr
    (user.home / "error.txt").write_text(error)
    for command in ("check work", "why work nccl", "explain error.txt", "fix work --yes", "history work"):
        transcript(command)


def test_a_broken_import(user, project, gpu, transcript):
    project.install("hub==1.0", "diffuse==1.0")
    project.write("train.py", "import diffuse")
    transcript("save work")
    transcript("try work -- hub==2.0")
    project.install("hub==2.0", "six==1.17.0")
    for command in (
        "report work --markdown",
        "fix work --yes",
        "undo work --yes",
        "fix work --rollback --yes",
        "status",
    ):
        transcript(command)


def test_help(transcript):
    for command in ("--help", "check --help", "fix --help", "try --help", "service --help"):
        transcript(command)
    transcript("advise torch --gpu 'GTX 1080' --driver 580.95 --python 3.12")
