"""`explain` at the end of a pipe, and with logs of any length."""

import json
import os
import signal
import subprocess
import sys

import pytest

from support.tools import CUDACANARY

TRACEBACK = (
    'Traceback (most recent call last):\n  File "train.py", line 1, in <module>\nImportError: libcudnn.so.9: no\n'
)
JOB = f"""import sys
for step in range(int(sys.argv[1])):
    sys.stdout.write(f"step {{step}} loss=0.1234 " + "#" * 200 + "\\n")
sys.stdout.flush()
open("model.pt", "w")
print({TRACEBACK!r})
"""


def fed_by(user, job, *words, stderr=subprocess.PIPE, under=()):
    """The job and `explain`, in a process group of their own as under a shell."""
    options = {"env": user.variables, "cwd": user.home, "stdout": subprocess.PIPE}
    feeder = subprocess.Popen([sys.executable, "-c", *job], process_group=0, **options)
    argv = [*under, *CUDACANARY, "explain", *words]
    reader = subprocess.Popen(argv, stdin=feeder.stdout, stderr=stderr, process_group=feeder.pid, **options)
    feeder.stdout.close()
    return feeder, reader


def test_a_long_job_runs_to_its_end_and_its_error_is_explained_in_bounded_memory(user):
    limit = ["prlimit", f"--data={150 << 20}"]  # the job writes 220 MB
    feeder, reader = fed_by(user, [JOB, "1000000"], "--json", stderr=subprocess.DEVNULL, under=limit)
    with reader.stdout:
        answer = json.load(reader.stdout)
    reader.wait()
    assert (feeder.wait(), answer["explanation"]["libraries"]) == (0, ["libcudnn.so.9"])


@pytest.mark.parametrize("words", [[], ["--env", "absent"], ["--no-such-flag", "x"], ["."], ["--help"]])
def test_the_output_is_shown_whole_and_the_job_survives_a_mistake_in_the_command(user, words):
    feeder, reader = fed_by(user, [JOB, "10000"], *words)
    shown = reader.communicate(timeout=120)[1]
    assert (feeder.wait(), shown.count(b" loss=0.1234 "), (user.home / "model.pt").exists()) == (0, 10000, True)


def test_the_output_is_shown_as_it_comes_and_a_job_may_save_its_work_after_ctrl_c(user):
    job = """import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("50%", end="", flush=True)
signal.sigwait([signal.SIGINT])
print("saving" * 100000, flush=True)
open("model.pt", "w")"""
    feeder, reader = fed_by(user, [job])
    assert reader.stderr.read(3) == b"50%"
    os.killpg(feeder.pid, signal.SIGINT)
    reader.communicate(timeout=120)
    assert (feeder.wait(), (user.home / "model.pt").exists()) == (0, True)


@pytest.mark.parametrize(
    "log",
    [
        pytest.param(b"step\n" * 10**6 + TRACEBACK.encode(), id="at the end"),
        pytest.param(TRACEBACK.encode() + b"step\n" * 10**6, id="long before the end"),
        pytest.param(b"step\n" + bytes(100_000) + TRACEBACK.encode(), id="after a crash's NULs"),
        pytest.param(b"step\n" + TRACEBACK.replace("\n", "\r\n").encode("utf-16"), id="appended by PowerShell"),
    ],
)
def test_the_error_is_found_in_a_log_as_it_is_really_written(user, log):
    (user.home / "log").write_bytes(log)
    done = user.run("explain", "log", "--json")
    assert json.loads(done.stdout)["explanation"]["error"] == "ImportError: libcudnn.so.9: no"
    assert ("looks at its last 1 MB" in done.stderr) == (len(log) > 1 << 20)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("gbk", "找不到指定的模块。"),
        ("cp1252", "Le module spécifié est introuvable."),
        ("utf-16", "找不到指定的模块。"),
    ],
)
def test_an_error_in_a_windows_encoding_is_read_whole(user, encoding, words):
    (user.home / "log").write_bytes(
        TRACEBACK.replace("libcudnn.so.9: no", f"DLL load failed: {words}").encode(encoding)
    )
    assert json.loads(user.run("explain", "log", "--json").stdout)["explanation"]["error"].endswith(words)
