"""A user with a home folder, variables and environments, who runs cudacanary's commands."""

import contextlib
import io
import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from uv import find_uv_bin

from cudacanary.cli.group import dispatch
from cudacanary.inventory.environment.locate import locate
from cudacanary.inventory.environment.syspath import search_path
from cudacanary.system.files.disk import Disk
from cudacanary.system.host import this_host
from support.constants import cudacanary_with
from support.tools import CUDACANARY, must, run, valid_report, wait_for

_NOT_INHERITED = (
    "LD_",
    "PYTHON",
    "CUDA",
    "CONDA",
    "MAMBA",
    "VIRTUAL_ENV",
    "XDG_",
    "DBUS_",
    "DISPLAY",
    "WAYLAND",
    "PYENV",
    "BROWSER",
    "EDITOR",
    "VISUAL",
    "WORKON_HOME",
    "PIPX_",
    "POETRY_",
    "HATCH_",
    "PIXI_",
    "JUPYTER_",
)


@dataclass(frozen=True)
class Venv:
    prefix: Path
    variables: dict

    @property
    def python(self):
        return self.prefix / "bin/python"

    @property
    def site(self):
        return next(self.prefix.glob("lib/python3*/site-packages"))

    def pip(self, *words):
        must([self.python, "-m", "pip", "-q", *words], env=self.variables)

    def install(self, *words):
        """Through uv, which is quick."""
        must([find_uv_bin(), "pip", "install", "-q", "--python", self.python, *words], env=self.variables)

    def uninstall(self, *names):
        must([find_uv_bin(), "pip", "uninstall", "-q", "--python", self.python, *names], env=self.variables)

    def without_pip(self):
        """Leaves the environment to uv."""
        self.uninstall("pip")
        self.variables["PATH"] += f":{os.path.dirname(find_uv_bin())}"

    def write(self, name, text):
        """Writes a file in the folder that holds it."""
        (file := self.prefix.parent / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def runs(self, code):
        return run([self.python, "-B", "-c", code], env=self.variables, cwd="/").returncode == 0

    def versions(self):
        return dict(path.name.removesuffix(".dist-info").split("-") for path in self.site.glob("*.dist-info"))

    def works(self):
        return self.runs("import torch; assert torch.version.cuda; torch.backends.cudnn.version()")


class User:
    def __init__(self, folder, *, quiet=False):
        self._quiet = quiet
        self.folder, self.home = folder, folder / "home"
        self.home.mkdir()
        (self.home / ".bashrc").write_text("")
        (self.home / ".bash_profile").write_text("")
        self.state = folder / "state"
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        self.variables |= {
            "HOME": str(self.home),
            "SHELL": "/bin/bash",
            "PATH": "/usr/bin:/bin",
            "CUDACANARY_HOME": str(self.state),
        }
        self._agents = []

    def use_only(self, wheels):
        self.variables |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels), "PIP_CONFIG_FILE": os.devnull}
        config = self.folder / "uv.toml"
        config.write_text(f"no-index = true\nfind-links = ['{wheels}']\nlink-mode = 'copy'\n")
        self.variables["UV_CONFIG_FILE"] = str(config)

    def new_venv(self, name, *options):
        must([sys.executable, "-m", "venv", *options, self.folder / name])
        return Venv(self.folder / name, self.variables)

    def copy_of(self, prefix, name):
        target = self.folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        must(["cp", "-al", prefix, target])
        return Venv(target, self.variables)

    def export(self, **variables):
        """Rewrites .bashrc, which is where the agent gets its variables."""
        lines = (f"export {name}={shlex.quote(str(value))}\n" for name, value in variables.items())
        (self.home / ".bashrc").write_text("".join(lines))

    def configure(self, text):
        self.state.mkdir(exist_ok=True)
        (self.state / "config.toml").write_text(text)

    def stand_in_for(self, program, status=0):
        """Puts a program of that name on PATH. Returns a function that gives the lines of its arguments so far."""
        script, log = self.folder / "bin" / program, self.folder / f"{program}.log"
        script.parent.mkdir(exist_ok=True)
        script.write_text(f'#!/bin/sh\necho "$*" >> {shlex.quote(str(log))}\nexit {status}\n')
        script.chmod(0o755)
        self.variables["PATH"] = f"{script.parent}:{self.variables['PATH']}"
        return lambda: log.read_text().splitlines() if log.exists() else []

    def listed(self):
        return {entry["name"]: entry for entry in valid_report(self.run("list", "--json").stdout)["environments"]}

    def run(self, *words, **options):
        done = run([*CUDACANARY, *words], **{"env": self.variables, "cwd": self.home, **options})
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def call(self, *words):
        """A command's exit status and output. It runs in this process, since a new one costs more than most checks."""
        with (
            mock.patch.dict(os.environ, self.variables, clear=True),
            mock.patch.object(sys, "argv", ["cudacanary", *map(str, words)]),
            contextlib.chdir(self.home),
            contextlib.redirect_stdout(io.StringIO()) as output,
        ):
            return dispatch(), output.getvalue()

    def check(self, environment, *flags):
        """The environment's part of the report, once the exit status is seen to agree with it."""
        status, output = self.call("check", getattr(environment, "prefix", environment), "--json", *flags)
        (report,) = valid_report(output)["environments"]
        assert status == (report["status"] == "broken")
        assert not [finding for finding in report["findings"] if finding["id"] == "check-failed"]
        return report

    def apply(self, finding):
        assert finding["fix"]["commands"], finding["fix"]["summary"]
        for command in finding["fix"]["commands"]:
            must(command, env=self.variables)

    def status(self):
        return valid_report(self.run("status", "--json").stdout)

    def published(self):
        """The running agent's latest report, or None. It reads the file, which costs no process."""
        try:
            report = json.loads((self.state / "status.json").read_text())
        except FileNotFoundError:
            return None
        return report if report["agent"]["running"] else None

    def wait_for_report(self, condition, seconds=60):
        """Returns the first one that meets the condition."""
        found = wait_for(lambda: (report := self.published()) and condition(report) and report, seconds)
        return valid_report(json.dumps(found))

    def wait_until_idle(self):
        return self.wait_for_report(lambda report: report["agent"]["idle"])

    def wait_for_status(self, *statuses, seconds=60):
        """Until the agent is idle too, so that every alert that the status calls for has been tried."""
        return self.wait_for_report(lambda report: report["agent"]["idle"] and report["status"] in statuses, seconds)

    def wait_for_problems(self):
        return self.wait_for_report(lambda report: report["agent"]["problems"])["agent"]["problems"]

    @contextlib.contextmanager
    def rescan(self):
        """Around a change. Afterwards the agent has scanned again, and has said all that it is going to say."""
        before = self.wait_until_idle()["agent"]["scans"]
        yield
        self.wait_for_report(lambda report: report["agent"]["scans"] > before and report["agent"]["idle"])

    def start_agent(self, *words, under=(), constants=None):
        """`under` is a command that starts it. constants.py lists the `constants` that can be changed."""
        (self.state / "status.json").unlink(missing_ok=True)
        program = cudacanary_with(constants)
        with open(self.folder / "agent.out", "a") as log:
            argv = [*under, *program, "run", *map(str, words)]
            self._agents.append(subprocess.Popen(argv, env=self.variables, stdout=log, stderr=log, cwd=self.home))
        return self._agents[-1]

    def close(self):
        for agent in self._agents:
            agent.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                agent.wait(10)
            agent.kill()
            agent.wait()
        if self._agents and not self._quiet:
            output = (self.folder / "agent.out").read_text()
            print(output)
            assert "Traceback" not in output


def alarms(report):
    return [finding for finding in report["findings"] if finding["severity"] != "note"]


def only_alarm(user, ml, severity="error"):
    (finding,) = alarms(user.check(ml, "--no-probe"))
    assert finding["severity"] == severity
    assert finding["fix"]["summary"]
    return finding


def assert_fix_works(user, ml, finding):
    user.apply(finding)
    assert ml.works()
    assert alarms(user.check(ml, "--no-probe")) == []


REAL_PATH = """import json, os, sys
library = os.path.dirname(os.__file__)
print(json.dumps([p for p in sys.path[1:] if os.path.isdir(p) and p != library and "lib-dynload" not in p]))"""


def assert_same_sys_path(python, variables):
    real = json.loads(must([python, "-c", REAL_PATH], env=variables))
    ours = search_path(locate(Path(python)), variables, this_host(), Disk())
    assert [str(site.path) for site in ours] == list(dict.fromkeys(map(os.path.realpath, real)))
