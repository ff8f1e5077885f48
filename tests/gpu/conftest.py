"""This machine's own GPU and environments. The tests change neither, and use no network."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import filelock
import pytest

from cudacanary.probes.gpus import asking_driver
from support.tools import CUDACANARY, must, wait_for


def ask_driver(variables):
    with asking_driver(variables) as answer:
        return answer()


@pytest.fixture(autouse=True)
def idle_gpu(tmp_path_factory, worker_id):
    """One GPU that nobody uses, as CUDA_VISIBLE_DEVICES names it. The workers take turns with it."""
    if not (driver := ask_driver(os.environ)).usable:
        reason = driver.failure or driver.not_asked or next(iter(driver.answer), "the driver lists none")
        pytest.skip(f"no NVIDIA GPU can be used here: {reason}")
    shared = tmp_path_factory.getbasetemp() / ("" if worker_id == "master" else "..")
    with filelock.FileLock(shared / "gpu.lock"):
        devices = ask_driver(os.environ).usable
        if not (idle := [device for device in devices if not device.busy]):
            pytest.skip(f"every GPU is in use: {devices[0].busy}")
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        yield visible.split(",")[idle[0].ordinal] if visible else str(idle[0].ordinal)


@pytest.fixture
def user(user, idle_gpu):
    """A user with a home and a history of their own, this terminal's search paths, and that one GPU."""
    user.variables |= {name: value for name, value in os.environ.items() if name.startswith(("LD_", "CUDA_", "PATH"))}
    user.variables["CUDA_VISIBLE_DEVICES"] = idle_gpu
    user.configure("read_login_shell = false\nsearch_home = false\nkeep_gb = 0\n")
    return user


@pytest.fixture
def environments():
    """Those in CUDACANARY_TEST_ENVS, or else for each GPU framework or library the first that allows tests."""
    if named := os.environ.get("CUDACANARY_TEST_ENVS"):
        return named.split(os.pathsep)
    listed = json.loads(must([*CUDACANARY, "list", "--json"]))["environments"]
    allowed = [each for each in listed if not each["needs_adding"]]
    first = {build["name"]: each["id"] for each in reversed(allowed) for build in each["frameworks"] if build["cuda"]}
    if not first:
        pytest.skip("found no environment with a CUDA build that allows tests; name one in CUDACANARY_TEST_ENVS")
    return list(dict.fromkeys(first.values()))[:4]


@pytest.fixture
def running_job(user):
    """A context in which somebody's job keeps the GPU busy."""

    def is_busy():
        return bool(ask_driver(user.variables).usable[0].busy)

    @contextlib.contextmanager
    def running():
        job = subprocess.Popen([sys.executable, Path(__file__).parents[1] / "support/gpu_job.py"], env=user.variables)
        try:
            wait_for(is_busy)
            yield job
        finally:
            job.kill()
            job.wait()
            wait_for(lambda: not is_busy())

    return running
