"""Run a command that is killed, or whose disk fails it, at a chosen moment."""

import sys

from support.tools import run

_FATED = """import os, shutil, sys
moment, fate, calls = int(sys.argv.pop(1)), sys.argv.pop(1), 0
if fate in ("tight", "full"):
    usage = shutil.disk_usage("/")._replace(free=1000)
    shutil.disk_usage = lambda path: usage
def count(event, arguments):
    global calls
    if event in ("os.link", "os.remove", "os.rename", "os.rmdir", "os.mkdir", "os.symlink"):
        calls += 1
        if not moment:
            print(calls, arguments[0] if event != "os.link" else arguments[1], file=sys.stderr)
        if calls == moment and fate == "kill":
            os.kill(os.getpid(), 9)
        if calls == moment and fate == "fail":
            raise OSError(28, "No space left on device", str(arguments[0]))
    if event == "os.link" and fate == "no links":
        raise OSError(22, "The cloud operation cannot be performed on a file with incompatible hardlinks")
    takes_room = event in ("os.link", "os.symlink", "shutil.copyfile") or event == "open" and arguments[1] == "w"
    if fate == "full" and calls >= moment and (takes_room or event == "os.mkdir" and not os.path.isdir(arguments[0])):
        raise OSError(28, "No space left on device", str(arguments[0]))
sys.addaudithook(count)
import cudacanary.__main__"""


def fated(user, moment, fate, *words):
    """`moment` counts the calls that change a file. With 0, each is listed on stderr.

    With "kill" it dies there, and with "fail" that one call fails. From there on, "full" fails all that takes room.
    A "tight" disk only says that it is nearly full, and with "no links" every hard link fails.
    """
    return run([sys.executable, "-B", "-c", _FATED, moment, fate, *words], env=user.variables, cwd=user.home)
