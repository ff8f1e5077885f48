"""After any sequence of installs, edits, saves, undos, kills and full disks, the user's work still exists.

Each edit, added file and build holds a mark of its own. Only the user's own installer and editor may end a mark.
`CUDACANARY_TEST_SEEDS=100` plays more sequences.
"""

import os
import random
import re

import pytest

from support.fate import fated
from support.tools import replace_file
from support.toy_stack import wheel

STEPS = 24
_MARK = re.compile(rb"MARK_(?:edit|file|build)_\d+")


def marks_in(*folders):
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {mark.decode() for file in files for mark in _MARK.findall(file.read_bytes())}


class Player:
    def __init__(self, user, venv, seed):
        self.user, self.venv, self.chance, self.log = user, venv, random.Random(seed), []
        self.owed = set()
        """The marks that were in the environment at a save or an undo that ran to its end."""
        self.kept_contents = set()
        for name in ("one", "two"):
            for version in "123":
                files = {
                    f"{name}/{module}.py": f"V = {version}\n".encode() for module in ("__init__", f"only{version}")
                }
                wheel(user.folder, name, version, files | {f"{name}/data": version.encode() * 5000})

    def play(self):
        moves = [self.install, self.edit] * 3 + [self.save, self.undo] * 2 + [self.build, self.add, self.set_cap]
        for move in [self.install, self.save, *self.chance.choices(moves, k=STEPS)]:
            self.log.append(move.__name__)
            move()
        self.user.configure("keep_gb = 0")
        self.command("service", "uninstall", fate="none")

    def mark(self, kind):
        return f"MARK_{kind}_{len(self.log)} = 1\n".encode()

    def install(self):
        self.venv.install(
            "--find-links", self.user.folder, f"{self.chance.choice(['one', 'two'])}=={self.chance.choice('123')}"
        )

    def build(self):
        wheel(self.user.home, "kernels", "1.0", {"kernels/__init__.py": self.mark("build")})
        self.venv.install("--no-cache", "--reinstall", file := self.user.home / "kernels-1.0-py3-none-any.whl")
        file.unlink()

    def edit(self):
        if files := sorted(self.venv.site.glob("[otk]*/*.py")):
            file = self.chance.choice(files)
            save = self.chance.choice([replace_file, type(file).write_bytes])
            is_kept = file.read_bytes() in self.kept_contents
            save(file, file.read_bytes() + self.mark("edit"))
            if is_kept:  # an edit in place goes through the link
                self.owed |= {mark for mark in marks_in(self.user.state / ".kept") if f"edit_{len(self.log)}" in mark}

    def add(self):
        (folder := self.venv.site / self.chance.choice(["one", "two"])).mkdir(exist_ok=True)
        if not (file := folder / self.chance.choice(["weights.pth", "only1.py", "only2.py"])).exists():
            file.write_bytes(self.mark("file"))

    def set_cap(self):
        self.user.configure(f"keep_gb = {self.chance.choice([20, 1e-6])}")

    def save(self):
        self.command("save", self.venv.prefix, "--no-probe")

    def undo(self):
        to = self.chance.choice([[], [], ["--to", self.chance.randint(1, 4)]])
        self.command("undo", self.venv.prefix, "--yes", "--no-probe", *to)

    def command(self, *words, fate=None):
        prefix, state = self.venv.prefix, self.user.state
        fate = fate or self.chance.choice(["none", "none", "none", "kill", "fail", "full", "tight", "no links"])
        moment = self.chance.randint(1, 70)
        self.log.append((fate, moment, *words[2:]))
        in_use = marks_in(prefix)
        must_last = in_use | marks_in(state / "rescued") | (self.owed & marks_in(state))
        done = fated(self.user, moment, fate, *words)
        assert "Traceback" not in done.stderr, (self.log, done.stderr)
        assert must_last - marks_in(prefix, state) == set(), (self.log, done.stdout, done.stderr)
        if done.returncode == 0 and words[0] != "service":
            self.kept_contents |= {file.read_bytes() for file in prefix.glob("lib/*/*/[otk]*/*.py")}
            # A build is owed once it is saved or taken out. An undo that leaves it in place makes no promise for it.
            stays = marks_in(prefix) if words[0] == "undo" else set()
            self.owed |= {mark for mark in in_use if not ("build" in mark and mark in stays) and "file" not in mark}
        if not state.joinpath(".kept").exists() or not list(state.glob(".kept/*/journal.json")):
            return
        self.command("history", fate="none")  # it finishes the undo that was cut off


@pytest.mark.parametrize("seed", range(int(os.environ.get("CUDACANARY_TEST_SEEDS", "4"))))
def test_all_that_the_user_wrote_still_exists(user, bare, seed):
    Player(user, bare, seed).play()
