"""The Windows installer is built only from the releases in its locks, and those must suit pyproject.toml."""

import json
import os
import re
import shutil
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.installer import CHECKOUT
from support.tools import must, require, require_downloads, run

LOCKS = CHECKOUT / "service/installer/locks"
_WANTED = """import json, sys; from service.installer.tools import wanted_wheels
print(json.dumps(wanted_wheels(json.load(sys.stdin))))"""


def test_the_locks_meet_the_projects_requirements():
    project = json.dumps(tomllib.loads((CHECKOUT / "pyproject.toml").read_text()))
    wanted = json.loads(must([sys.executable, "-c", _WANTED], cwd=CHECKOUT, input=project, stdin=None))
    for lock, requirements in wanted.items():
        pins = dict(re.findall(r"(?m)^([\w.-]+)==(\S+).*\n +--hash=sha256:", (LOCKS / lock).read_text()))
        for need in map(Requirement, requirements):
            if not need.marker or need.marker.evaluate({"sys_platform": "win32"}):
                assert need.specifier.contains(pins[canonicalize_name(need.name)]), "run it with --update-locks"


@pytest.mark.full
@pytest.mark.parametrize("lock", ["build.txt", "runtime.txt", "python-win-64.txt"])
def test_a_download_with_another_hash_stops_the_build(tmp_path, lock):
    require("makensis", "micromamba")
    require_downloads("60 MB")
    for name in ("agent", "icons", "config", "service", "pyproject.toml", "README.md", "LICENSE"):
        (shutil.copytree if (CHECKOUT / name).is_dir() else shutil.copy)(CHECKOUT / name, tmp_path / name)
    file = tmp_path / LOCKS.relative_to(CHECKOUT) / lock
    file.write_text(re.sub(r"[0-9a-f]{4}(?=[0-9a-f]{60}\b)", "0000", file.read_text()))
    variables = os.environ | {"MAMBA_ROOT_PREFIX": str(tmp_path / "mamba")}
    done = run([sys.executable, "-m", "service.installer", "--quick"], cwd=tmp_path, env=variables)
    assert (done.returncode, bool(re.search("(?i)hash|sha256|incorrect downloads", done.stderr))) == (1, True), (
        done.stderr
    )
    assert not (tmp_path / "dist/cudacanary-setup.exe").exists()
