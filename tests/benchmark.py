"""The figures in docs/figures.md. Run it on an idle machine, from an install with the `test` extra.

    python tests/benchmark.py check ENV MODULE [PEER_COMMAND...]
    python tests/benchmark.py upgrade ENV IMPORT_LINE BREAKING_PIN HARMLESS_PIN
    python tests/benchmark.py undo ENV IMPORT_LINE PIN...
    python tests/benchmark.py trial ENV PIN...
    python tests/benchmark.py status
    python tests/benchmark.py page
    python tests/benchmark.py job
    python tests/benchmark.py scale [COUNT...]
    python tests/benchmark.py cycles [COUNT]

`check` needs a real environment, and MODULE is its framework. `upgrade` makes a project with that line around a copy
of a real environment, and installs each pin from the package index, the breaking one with pip.
`undo` installs the pins in such a copy, and takes them back in each of three ways.
`trial` installs them in the same way, and moves a throwaway copy between the two states.
The others use the tests' toy stack, and gcc.
"""

import contextlib
import functools
import json
import os
import shlex
import statistics
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import psutil
from uv import find_uv_bin

from cudacanary.history.kept.ownership import list_files
from cudacanary.history.kept.saver import StateSaver
from cudacanary.installers.tools import require_pip_or_uv
from cudacanary.inventory.environment.locate import locate
from cudacanary.model.policy import Policy
from cudacanary.repair.trials.trial_copy import Original, trial_copy
from cudacanary.repair.undo.swaps import swaps_between
from cudacanary.system.files.folders import Folders
from cudacanary.system.host import this_host
from support.browser import start_browser
from support.native import standin_driver
from support.tools import must, wait_for
from support.toy_stack import NCCL, build_wheels
from support.user import User

RUNS, PACKAGES, IDLE_S = 5, 500, 20
PROGRAM = Path(sys.executable).with_name("cudacanary")
# A child starts with its parent's peak memory, so the parent has to be small.
STOPWATCH = """import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0) for number in range(3)]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024, os.waitstatus_to_exitcode(status))"""


def side_by_side(commands, user, before_each=lambda: None):
    """Whole processes, in turn, after one round that warms the disk cache. The first is the baseline."""
    results = {name: [] for name in commands}
    for _ in range(RUNS + 1):
        before_each()
        for name, argv in commands.items():
            figures = must([sys.executable, "-I", "-S", "-c", STOPWATCH, *argv], env=user.variables, cwd=user.home)
            results[name].append(tuple(map(float, figures.split())))
    medians = {
        name: [statistics.median(column) for column in zip(*rows[1:], strict=True)] for name, rows in results.items()
    }
    base = next(iter(medians.values()))
    for name, (seconds, megabytes, status) in medians.items():
        label = f"{name}, which exits with {status:g}" if status else name
        print(f"{seconds:6.3f} s ({seconds / base[0]:.2f}) {megabytes:5.0f} MB ({megabytes / base[1]:.2f})  {label}")


def check(user, prefix, module, *peers):
    prefix = Path(prefix).absolute()
    python = prefix / "bin/python"
    commands = {
        f"import {module}": [python, "-B", "-c", f"import {module}"],
        "cudacanary check --no-probe": [PROGRAM, "check", prefix, "--json", "--no-probe"],
        "pip check": [python, "-m", "pip", "check"],
        **{peer: shlex.split(peer) for peer in peers},
    }
    user.variables["LD_LIBRARY_PATH"] = str(standin_driver(user.folder))
    side_by_side(commands, user, lambda: (user.state / "history.sqlite3").unlink(missing_ok=True))


def upgrade(user, prefix, line, breaking, harmless):
    venv = user.copy_of(Path(prefix).absolute(), "home/work/.venv")
    venv.write("train.py", line)
    timings = []
    for _ in range(RUNS):  # the first writes the bytecode, as the user's own runs would have
        start = time.perf_counter()
        must([venv.python, "-c", line], env=user.variables)
        timings.append(time.perf_counter() - start)
    own = statistics.median(timings)
    agent = psutil.Process(user.start_agent(venv.prefix, "--no-tray").pid)
    start, report = time.perf_counter(), user.wait_for_status("ok", "unverified", seconds=900)
    print(f"the first test took {time.perf_counter() - start:.1f} s: {report['environments'][0]['imports']['detail']}")

    # Each interpreter that starts leaves the name of its script here.
    log = user.folder / "interpreters"
    (venv.site / "sitecustomize.py").write_text(f"import sys; print(sys.argv[1:2], file=open({str(log)!r}, 'a'))")
    with user.rescan():
        start = time.perf_counter()
        venv.install(harmless)
    runs = log.read_text().count("try_imports")
    print(f"{harmless}: {runs} runs of the import tests; at rest after {time.perf_counter() - start:.1f} s")

    must([sys.executable, "-m", "pip", "--python", venv.python, "install", breaking], env=user.variables)
    start = time.perf_counter()
    report = user.wait_for_report(lambda report: report["status"] == "broken", 900)
    print(f"{breaking}: broken after {time.perf_counter() - start:.1f} s; the project's imports take {own:.1f} s")
    print(f"  {report['environments'][0]['findings'][0]['title']}")
    user.wait_for_status("broken", seconds=900)
    print(f"idle: {footprint(agent)}")


def undo(user, prefix, line, *pins):
    venv = user.copy_of(Path(prefix).absolute(), "home/work/.venv")
    user.variables["UV_CACHE_DIR"] = os.environ.get("UV_CACHE_DIR") or str(user.folder / "uv")

    def seconds(argv):
        start = time.perf_counter()
        must(argv, env=user.variables)
        return time.perf_counter() - start

    own = statistics.median(seconds([venv.python, "-c", line]) for _ in range(3))
    print(f"{own:6.1f} s  the project's imports")
    print(f"{seconds([PROGRAM, 'save', venv.prefix, '--no-probe']):6.1f} s  save --no-probe")
    good = venv.versions()
    venv.install(*pins)
    old = [f"{name}=={version}" for name, version in good.items() if venv.versions().get(name) != version]
    print(f"{len(old)} packages moved, and the kept files hold {user.status()['kept_bytes'] >> 20} MB")
    wheels = user.folder / "wheels"
    must([sys.executable, "-m", "pip", "download", "--no-deps", "-d", wheels, *old])
    ways = {
        "undo --no-probe": [PROGRAM, "undo", venv.prefix, "--yes", "--no-probe", "--to", "1"],
        "uv pip install": [find_uv_bin(), "pip", "install", "--python", venv.python, "--no-deps", *old],
        "pip install": [
            sys.executable,
            "-m",
            "pip",
            "--python",
            venv.python,
            "install",
            "--no-deps",
            "--no-index",
            "-f",
            wheels,
            *old,
        ],
    }
    for name, argv in ways.items():
        timings = []
        for _ in range(3):  # the first warms the cache
            timings.append((seconds(argv), seconds([venv.python, "-c", line])))
            venv.install(*pins)
        took, imported = map(statistics.mean, zip(*timings[1:], strict=True))
        print(f"{took:6.1f} s  {name}; the next imports take {imported:.1f} s")


def trial(user, prefix, *pins):
    venv = user.copy_of(Path(prefix).absolute(), "home/work/.venv")
    user.run("save", venv.prefix, "--no-probe")
    venv.install(*pins)
    environment, folders = locate(venv.prefix), Folders(user.state, user.state)
    store = StateSaver(environment, folders, this_host(), 1).store()
    kept = store.manifest(store.index.states[0])
    variables = user.variables | {"PATH": f"{os.path.dirname(find_uv_bin())}:{user.variables['PATH']}"}
    original, present = (
        Original(environment, variables, this_host(), Policy(True, None)),
        list_files(environment, this_host()),
    )
    print(f"{len(present.files)} files, of which {len(swaps_between(present, kept))} differ in the kept state")
    for _ in range(4):  # the first warms the cache
        times = [time.perf_counter()]
        with trial_copy(original, folders, require_pip_or_uv, files=present) as copy:
            for state in (None, kept, present):
                state and copy.move_to(state, store.pool)
                times.append(time.perf_counter())
        print(
            "{:.1f} s for the copy, {:.1f} s to the kept state, {:.1f} s back".format(
                *(b - a for a, b in pairwise(times))
            )
        )


def status(user):
    user.start_agent(toy(user).prefix, "--no-tray")
    user.wait_for_status("ok")
    commands = {"python -c pass": [sys.executable, "-c", "pass"], "status": [PROGRAM, "status"]}
    side_by_side(commands | {"status --json": [PROGRAM, "status", "--json"]}, user)


def page(user):
    user.start_agent(toy(user).prefix, "--no-tray")
    user.wait_for_status("ok")
    opened, timings = user.stand_in_for("browser"), []
    with start_browser() as browser:
        for _ in range(RUNS):
            browser.get("about:blank")
            start = time.perf_counter()
            must([PROGRAM, "open"], env=user.variables | {"BROWSER": "browser"})
            browser.get(opened()[-1])
            wait_for(lambda: "works on the GPU" in browser.page_source)
            timings.append(time.perf_counter() - start)
        browser.get("about:blank")
    print(f"from the command to the verdict on screen, in a running browser: {statistics.median(timings):.2f} s")


def toy(user):
    build_wheels(user.folder)
    user.use_only(user.folder / "wheels")
    user.export(LD_LIBRARY_PATH=standin_driver(user.folder))
    venv = user.new_venv("ml", "--without-pip")
    venv.install("torch==2.14.1")
    return venv


def published(user):
    """Read directly, because starting `status` would disturb the figures."""
    with contextlib.suppress(OSError):
        return {entry["name"]: entry for entry in json.loads((user.state / "status.json").read_text())["environments"]}
    return {}


def footprint(process):
    return (
        f"{process.memory_info().rss / 2**20:.1f} MB, {process.num_threads()} threads, {process.num_fds()} descriptors"
    )


def seconds_to_alert(user, change):
    (flag := user.state / "news/unread").unlink(missing_ok=True)
    change()
    start = time.perf_counter()
    wait_for(flag.exists, 90)
    return time.perf_counter() - start


def job(user):
    venv, work = toy(user), user.home / "work"
    work.mkdir()
    with open(user.home / ".bashrc", "a") as profile:
        profile.write(f"export PYTHONPATH={work}\n")
    user.run("add", venv.prefix)
    agent = psutil.Process(user.start_agent("--no-tray").pid)
    user.wait_for_status("ok")
    time.sleep(3)
    before, seconds = sum(agent.cpu_times()[:4]), 120
    for step in range(seconds // 2):
        (work / f"step-{step}.log").write_text("loss")
        time.sleep(2)
    share = (sum(agent.cpu_times()[:4]) - before) / seconds
    print(f"a job writes a file on PYTHONPATH every 2 s: {share:.2%} of a core")


def scale(user, *counts):
    model = toy(user)
    for number in range(PACKAGES):
        name = f"package{number}"
        for folder in (name, f"{name}-1.0.dist-info"):
            (model.site / folder).mkdir()
        (model.site / f"{name}-1.0.dist-info/METADATA").write_text(f"Name: {name}\nRequires-Dist: numpy>=1.20\n")
        (model.site / f"{name}-1.0.dist-info/RECORD").write_text("".join(f"{name}/{n}.py,,1\n" for n in range(100)))
    for count in map(int, counts or (20, 200)):
        venvs = [user.copy_of(model.prefix, f"home/.virtualenvs/env{number}") for number in range(count)]
        user.run("shell-hook", "bash")
        start, agent = time.perf_counter(), psutil.Process(user.start_agent("--no-tray").pid)
        wait_for(lambda count=count: [e["status"] for e in published(user).values()] == ["ok"] * count, 900)
        took, cpu = time.perf_counter() - start, sum(agent.cpu_times()[:4])
        print(f"{count} environments: all tested in {took:.0f} s, {cpu:.0f} s of CPU")
        user.wait_for_status("ok", seconds=900)
        print(f"  files kept after {time.perf_counter() - start:.0f} s")
        ticks = []
        for _ in range(3):  # one of these holds the minute's timer
            before = sum(agent.cpu_times()[:4])
            time.sleep(IDLE_S)
            ticks.append(round(1000 * (sum(agent.cpu_times()[:4]) - before)))
        print(f"  idle: {footprint(agent)}; ms of CPU in each {IDLE_S} s: {ticks}")
        before = published(user)
        took = seconds_to_alert(user, (venvs[-1].site / NCCL).unlink)
        time.sleep(5)
        rescanned = sum(entry["checked_at"] != before[name]["checked_at"] for name, entry in published(user).items())
        print(f"  a library deleted: alert after {took:.1f} s, {rescanned} rescanned")
        with open(user.home / ".bashrc", "a") as profile:
            profile.write(f"export UNRELATED={count}\n")
        user.wait_for_report(lambda report: not report["agent"]["idle"])
        time.sleep(3)
        took = seconds_to_alert(user, functools.partial(venvs[-2].uninstall, "nvidia-nccl-cu13"))
        print(f"  an uninstall, while a new variable has all tested again: alert after {took:.1f} s")
        user.run("stop")
        must(["rm", "-r", user.home / ".virtualenvs", user.state])


def cycles(user, count="200"):
    venv = toy(user)
    agent = psutil.Process(user.start_agent(venv.prefix, "--no-tray", constants={"quiet_s": 0.05}).pid)
    library, aside = venv.site / NCCL, user.folder / "aside"
    user.wait_for_status("ok")
    for cycle in range(1, int(count) + 1):
        for source, target, expected in ((library, aside, "broken"), (aside, library, "ok")):
            source.rename(target)
            wait_for(lambda expected=expected: published(user)["ml"]["status"] == expected)
        if cycle in (1, 10) or cycle % 50 == 0:
            print(f"after {cycle}: {footprint(agent)}", flush=True)


if __name__ == "__main__":
    benchmarks = {
        function.__name__: function for function in (check, upgrade, undo, trial, status, page, job, scale, cycles)
    }
    if not sys.argv[1:] or sys.argv[1] not in benchmarks:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(User(Path(scratch), quiet=True)) as someone:
        benchmarks[sys.argv[1]](someone, *sys.argv[2:])
