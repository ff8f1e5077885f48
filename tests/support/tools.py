"""Running programs, and what to do when one is not installed."""

import json
import os
import shutil
import stat
import subprocess
import sys
import time
import zlib
from pathlib import Path

import filelock
import jsonschema
import pytest

import cudacanary

IN_CI = os.environ.get("CI", "").lower() in ("1", "true")
CUDACANARY = [sys.executable, "-m", "cudacanary"]
SCRIPTS = Path(cudacanary.__file__).parent / "probes/scripts"
_SCHEMA = json.loads(Path(cudacanary.__file__).with_name("report.schema.json").read_text())
_VALIDATOR = jsonschema.validators.validator_for(_SCHEMA)(_SCHEMA)
_VALIDATOR.check_schema(_SCHEMA)
CACHE = Path(os.environ.get("CUDACANARY_TEST_CACHE") or Path.home() / ".cache/cudacanary-tests")


def unavailable(reason):
    (pytest.fail if IN_CI else pytest.skip)(reason)


def require(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        unavailable(f"needs {', '.join(missing)}; .ci/run lists the Debian packages")


def require_downloads(size):
    if not (IN_CI or os.environ.get("CUDACANARY_TEST_DOWNLOADS")):
        pytest.skip(f"downloads about {size}; set CUDACANARY_TEST_DOWNLOADS=1 to run it")


def run(argv, **options):
    options = {"timeout": 300, "stdin": subprocess.DEVNULL, **options}
    return subprocess.run([str(word) for word in argv], capture_output=True, text=True, errors="replace", **options)


def must(argv, **options):
    done = run(argv, **options)
    assert done.returncode == 0, f"{argv} failed:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"
    return done.stdout


def valid_report(text):
    report = json.loads(text)
    _VALIDATOR.validate(report)
    return report


def wait_for(condition, seconds=30):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.1)
    return value


def replace_file(path, content):
    """Environments are hard-linked copies, so a file is never written in place."""
    path.unlink(missing_ok=True)
    path.write_bytes(content)


def fingerprint(folder):
    """Every name, link, mode, time and byte under a folder."""
    described = {}
    for path in folder.rglob("*"):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and zlib.crc32(path.read_bytes())
        described[path] = status.st_mode, status.st_mtime_ns, content
    return described


def contents(folder):
    """As a fingerprint, but without bytecode and the times of folders and links, which nothing restores."""
    return {
        path: (mode, stat.S_ISREG(mode) and time, content)
        for path, (mode, time, content) in fingerprint(folder).items()
        if "__pycache__" not in path.parts and path.name != ".lock"
    }


def cached(name, build, within=CACHE):
    """A folder that `build` fills once, and that other workers and later runs reuse."""
    folder, ready = within / name, within / f"{name}.ready"
    within.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(within / f"{name}.lock"):
        if not ready.exists():
            shutil.rmtree(folder, ignore_errors=True)
            build(folder)
            ready.touch()
    return folder


def write_bytecode(prefix, modules):
    """Only of what the import reads, which takes a fraction of compiling it all."""
    must([prefix / "bin/python", "-E", "-c", f"import {modules}"])


def conda_create(prefix, *words, **options):
    require("micromamba")
    channel = ["--override-channels", "-c", "conda-forge"]
    must(
        [shutil.which("micromamba"), "create", "-qy", "-r", CACHE / "mamba", *channel, "-p", prefix, *words], **options
    )


def conda_program(package, name):
    require_downloads("300 MB")
    return cached(package, lambda prefix: conda_create(prefix, package)) / "bin" / name
