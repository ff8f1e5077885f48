"""The hook in real interactive shells."""

import contextlib
import os
import pty
import select
import subprocess

import pytest

from cudacanary.messages import verbatim
from cudacanary.model.report import Status
from cudacanary.monitor.delivery import news
from cudacanary.presentation.notices import Notice
from support.tools import CUDACANARY, require, wait_for

PROGRAM = " ".join(map(str, CUDACANARY))
SHELLS = {
    "bash": (["bash", "--norc", "-i"], f'eval "$({PROGRAM} shell-hook bash)"', "$?"),
    "zsh": (["zsh", "-f", "-i"], f'eval "$({PROGRAM} shell-hook zsh)"', "$?"),
    "fish": (["fish", "--no-config", "-i"], f"{PROGRAM} shell-hook fish | source", "$status"),
}
HOSTILE = "$(touch ran) `touch ran` \x1b[2J"


class Terminal:
    def __init__(self, argv, user):
        self._ours, theirs = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        variables = user.variables | {"TERM": "dumb"}
        self._shell = subprocess.Popen(["setsid", "--ctty", *argv], env=variables, cwd=user.home, **streams)
        os.close(theirs)
        self.shown, self._lines = "", 0

    def type(self, line):
        """Returns once the prompt after it has been shown."""
        self._lines += 1
        os.write(self._ours, f"{line}\nprintf 'done-%s\\n' {self._lines}\n".encode())
        wait_for(lambda: f"done-{self._lines}" in self._read())

    def _read(self):
        while select.select([self._ours], [], [], 0)[0]:
            self.shown += os.read(self._ours, 4096).decode(errors="replace")
        return self.shown

    def children_have_run_for(self):
        """A count of page faults, which any child that has ended adds to."""
        with open(f"/proc/{self._shell.pid}/stat") as file:
            return int(file.read().rpartition(")")[2].split()[8])

    def close(self):
        self._shell.kill()
        self._shell.wait()
        os.close(self._ours)


@pytest.mark.parametrize("shell", SHELLS)
def test_news_is_shown_once_and_a_prompt_without_any_starts_no_process(user, shell):
    require(shell, "setsid")
    argv, load, status = SHELLS[shell]
    user.state = user.folder / 'it\'s "odd" $here \\ 环境'
    user.variables["CUDACANARY_HOME"] = str(user.state)
    with contextlib.closing(Terminal(argv, user)) as terminal:
        if shell == "fish":
            terminal.type("function fish_prompt; end")  # its own prompt runs programs
        terminal.type(f"{load}; {load}")
        before = terminal.children_have_run_for()
        terminal.type("true")
        assert terminal.children_have_run_for() == before

        assert news.leave(Notice(verbatim("ml is broken"), (verbatim(HOSTILE),), Status.BROKEN), user.state / "news")
        terminal.type(f"false\necho status-{status}")
        terminal.type("true")
        assert (terminal.shown.count("ml is broken"), "status-1" in terminal.shown) == (1, True)
        assert terminal.children_have_run_for() > before
    assert ("$(touch ran)" in terminal.shown, "\x1b[2J" in terminal.shown) == (True, False)
    assert not (user.home / "ran").exists()


def test_only_the_latest_notices_wait_and_none_without_a_hook(tmp_path):
    def leave(number):
        return news.leave(Notice(verbatim(f"number {number}"), (), Status.OK), tmp_path / "news")

    assert not leave(0)
    (tmp_path / "news").mkdir()
    assert all(map(leave, range(30)))
    assert [int(text.split()[-1]) for text in news.take(tmp_path / "news")] == list(range(10, 30))
