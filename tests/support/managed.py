"""A project under one of the real managers, with an index and a conda channel of toy packages on loopback.

train.py imports trainer, which needs `fetch` from hub. hub 1.6 drops that name, and no metadata says so.
"""

import functools
import hashlib
import http.server
import io
import json
import os
import shlex
import shutil
import sys
import tarfile
import threading
import zipfile

from uv import find_uv_bin

from support.tools import cached, conda_program, must, require, require_downloads, run
from support.toy_stack import wheel
from support.user import Venv

TORCH = {
    "torch/__init__.py": "from . import version",
    "torch/version.py": "__version__ = '2.5.1'\ncuda = None",
    "torch/_C/__init__.py": "",
}
PYPROJECT = """# Speech
[project]
name = "speech"
version = "1"
requires-python = ">=3.11"
dependencies = [
    "trainer",  # ours
    "extra",
]
"""
PIXI = """[workspace]
channels = ["{url}channel", "conda-forge"]
platforms = ["linux-64"]
conda-pypi-map = {{ conda-forge = "map.json", "{url}channel" = "map.json" }}

[dependencies]
python = "3.11.*"
"""
MANIFESTS = {
    "uv": PYPROJECT,
    "poetry": PYPROJECT
    + '\n[tool.poetry]\npackage-mode = false\n\n[[tool.poetry.source]]\nname = "own"\nurl = "{url}"\n',
    "pdm": PYPROJECT + '\n[tool.pdm]\ndistribution = false\n\n[[tool.pdm.source]]\nname = "pypi"\nurl = "{url}"\n',
    "pixi": PIXI + 'trainer = "*"  # ours\nextra = "*"\n',
    "pixi-pypi": PIXI
    + '\n[pypi-dependencies]\ntrainer = "*"  # ours\nextra = "*"\n\n[pypi-options]\nindex-url = "{url}"\n',
}
# For each installer, the commands that install the project and that upgrade all of it.
COMMANDS = {
    "uv": ("uv sync", "uv sync --upgrade"),
    "poetry": ("poetry sync", "poetry update"),
    "pdm": ("pdm install", "pdm update --update-all"),
    "pixi": ("pixi install", "pixi update"),
    "pixi-pypi": ("pixi install", "pixi update"),
    "pip": (".venv/bin/python -m pip install trainer extra", ".venv/bin/python -m pip install -U extra hub"),
    "uv-pip": ("uv pip install trainer extra", "uv pip install -U extra hub"),
    "micromamba": ("micromamba create -y -p ./env python=3.11 trainer extra", "micromamba update -y -p ./env --all"),
}


class _Index(http.server.SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Cache-Control", "no-store")
        super().end_headers()

    def send_head(self):
        del self.headers["If-Modified-Since"]  # its clock has whole seconds
        return super().send_head()

    def log_message(self, *_):
        pass


def _folder_of(tool):
    if tool in ("poetry", "pdm"):
        require_downloads("50 MB")

        def install(folder):
            must([sys.executable, "-m", "venv", folder])
            must([folder / "bin/pip", "install", {"poetry": "poetry==2.5.4", "pdm": "pdm==2.29.4"}[tool], "hishel<2"])

        return cached(f"{tool}-python{sys.version_info.minor}", install) / "bin"
    if tool == "micromamba":
        require("micromamba"), require_downloads("200 MB")
        return os.path.dirname(shutil.which(tool))
    return conda_program("pixi", "pixi").parent if tool == "pixi" else os.path.dirname(find_uv_bin())


class Managed:
    def __init__(self, user, kind):
        self.user, self.kind, self.tool = user, kind, kind.partition("-")[0]
        self.folder, self.index = user.home / "speech", user.folder / "index"
        self.folder.mkdir()
        (self.index / "channel/noarch").mkdir(parents=True)
        self._server = http.server.ThreadingHTTPServer(
            ("127.0.0.1", 0), functools.partial(_Index, directory=self.index)
        )
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        self.url, self._conda = f"http://127.0.0.1:{self._server.server_port}/", {}
        (tools := user.folder / "tools").mkdir()
        if self.tool != "pip":
            (tools / self.tool).symlink_to(f"{_folder_of(self.tool)}/{self.tool}")
        (user.home / ".condarc").write_text(f"channels: ['{self.url}channel', conda-forge]\nlocal_repodata_ttl: 0\n")
        user.variables.pop("PIP_FIND_LINKS", None)
        user.variables |= {
            "PATH": f"{tools}:{user.variables['PATH']}",
            "UV_DEFAULT_INDEX": self.url,
            "PIP_INDEX_URL": self.url,
            "PDM_CHECK_UPDATE": "false",
            "POETRY_KEYRING_ENABLED": "false",
            "CONDA_PKGS_DIRS": str(user.folder / "pkgs"),
            "MAMBA_ROOT_PREFIX": str(user.folder / "mamba"),
        }
        place = {"pixi": ".pixi/envs/default", "micromamba": "env"}.get(self.tool, ".venv")
        self.venv = Venv(self.folder / place, user.variables)
        self.manifest = self.folder / ("pixi.toml" if self.tool == "pixi" else "pyproject.toml")
        self.lock = self.folder / f"{self.tool}.lock"
        self.publish("torch", "2.5.1", TORCH)
        self.publish("hub", "1.0", {"hub.py": "def fetch(): pass"})
        self.publish("extra", "1.0", {"extra.py": ""})
        self.publish("trainer", "1.0", {"trainer.py": "import torch\nfrom hub import fetch"}, ["torch", "hub"])
        (self.folder / "train.py").write_text("import extra\nimport trainer\nprint(1)\n")

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def start(self):
        """Installs the project and saves it. Then later releases appear."""
        if self.kind in MANIFESTS:
            self.manifest.write_text(MANIFESTS[self.kind].format(url=self.url))
            (self.folder / "map.json").write_text("{}")
        if self.tool == "uv":
            self.do(f"uv venv --python {sys.executable}")
        elif self.venv.prefix.name == ".venv":
            must([sys.executable, "-m", "venv", *["--without-pip"] * (self.tool != "pip"), self.venv.prefix])
        self.sync()
        self.canary("save")
        self.publish("extra", "2.0", {"extra.py": ""})
        for minor in range(1, 10):
            fetch = {"hub.py": "def fetch(): pass" if minor < 6 else ""}
            self.publish("hub", f"1.{minor}", fetch, ["helper"] if minor == 9 else [])
        self.publish("helper", "1.0", {"helper.py": ""})

    def publish(self, name, version, files, requires=()):
        (self.index / name).mkdir(exist_ok=True)
        wheel(self.index / name, name, version, {path: text.encode() for path, text in files.items()}, requires)
        if self.kind in ("pixi", "micromamba"):
            self._publish_for_conda(name, version, requires)
        for platform, packages in (("noarch", self._conda), ("linux-64", {})):
            (self.index / "channel" / platform).mkdir(exist_ok=True)
            repodata = {"info": {"subdir": platform}, "packages": packages, "packages.conda": {}}
            (self.index / "channel" / platform / "repodata.json").write_text(json.dumps(repodata))

    def _publish_for_conda(self, name, version, requires):
        with zipfile.ZipFile(self.index / name / f"{name}-{version}-py3-none-any.whl") as source:
            files = {f"site-packages/{path}": source.read(path) for path in source.namelist()}
        paths = [
            {
                "_path": path,
                "path_type": "hardlink",
                "sha256": hashlib.sha256(data).hexdigest(),
                "size_in_bytes": len(data),
            }
            for path, data in files.items()
        ]
        record = {"name": name, "version": version, "build": "py_0", "build_number": 0, "noarch": "python"}
        record |= {"subdir": "noarch", "depends": ["python", *requires]}
        info = {"index": record, "paths": {"paths": paths, "paths_version": 1}}
        info["link"] = {"noarch": {"type": "python"}, "package_metadata_version": 1}
        files |= {f"info/{key}.json": json.dumps(value).encode() for key, value in info.items()}
        with tarfile.open(archive := self.index / f"channel/noarch/{name}-{version}-py_0.tar.bz2", "w:bz2") as tar:
            for path, data in files.items():
                member = tarfile.TarInfo(path)
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
        data = archive.read_bytes()
        self._conda[archive.name] = record | {"sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}

    def do(self, line):
        return must(shlex.split(line), env=self.user.variables, cwd=self.folder)

    def sync(self):
        self.do(COMMANDS[self.kind][0])

    def upgrade_everything(self):
        self.do(COMMANDS[self.kind][1])
        if self.tool == "pixi":
            self.sync()

    def canary(self, command, *words, status=0):
        """Runs a command on the environment, and returns its output in one line."""
        done = self.user.run(command, self.venv.prefix, *words, cwd=self.folder)
        assert done.returncode == status, done.stdout + done.stderr
        return " ".join((done.stdout + done.stderr).split())

    def has(self, **wanted):
        versions = self.venv.versions()
        assert {name: versions.get(name) for name in wanted} == wanted

    def trains(self):
        return run([self.venv.python, "-B", "train.py"], env=self.user.variables, cwd=self.folder).returncode == 0

    def survives_a_sync(self):
        before = self.lock.read_text(), self.venv.versions()
        self.sync()
        assert (self.lock.read_text(), self.venv.versions(), self.trains()) == (*before, True)
