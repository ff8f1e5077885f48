"""Smoke runs catch what only a run shows, and blame an upgrade only with proof."""

import contextlib
import json
import os
import sqlite3

import pytest

from support.user import alarms

FAILS = "assert lib.ANSWER == 1, 'another answer'\n"
BROKE = "lib 2.0 broke train.py: AssertionError: another answer"
USES_GPU = """import ctypes
def start():
    cuda, device, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_void_p()
    cuda.cuInit(0), cuda.cuDeviceGet(ctypes.byref(device), 0)
    if WANTS_GPU:
        assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0
"""


def note_in(report):
    (note,) = (each for each in report["findings"] if each["id"] == "run-failed" and each["severity"] == "note")
    assert not alarms(report)
    return f"{note['title']} {note['detail']}"


def test_a_failure_is_proven_named_and_fixed(smoke, user):
    smoke.upgrade_under(FAILS)
    (finding,) = alarms(smoke.check())
    assert (finding["id"], finding["title"], finding["victims"]) == ("run-failed", BROKE, ["train.py"])
    assert "train.py, line 2" in finding["detail"]
    assert "With today's project files and the earlier packages" in finding["detail"]
    assert smoke.titles("--no-probe") == [BROKE]
    done = user.run("fix", smoke.venv.prefix, "--yes")
    assert (done.returncode, smoke.venv.versions()["lib"]) == (0, "1.0")
    assert "Smoke runs: train.py ends well." in " ".join(done.stdout.split())


@pytest.mark.parametrize(("script", "culprits"), [("c.ANSWER == 1", ["c 2.0"]), ("1 in (b.ANSWER, d.ANSWER)", None)])
def test_the_culprit_is_found_among_many_changes_with_no_hint_in_the_error(smoke, script, culprits):
    for name in "abcde":
        smoke.install("1.0", "ANSWER = 1", name)
    smoke.upgrade_under(f"import a, b, c, d\nassert {script}")
    for name in "abcde":
        smoke.install("2.0", "ANSWER = 2", name)
    (finding,) = alarms(smoke.check())
    assert finding["culprits"] in ([culprits] if culprits else [["b 2.0"], ["d 2.0"]])


def test_the_users_own_mistake_is_no_alarm_and_hides_nothing_for_good(smoke):
    smoke.upgrade_under(FAILS)
    smoke.venv.write("train.py", f"import lib\nTure\n{FAILS}")
    assert "It fails on the earlier packages too" in note_in(smoke.check())
    smoke.venv.write("train.py", f"import lib\nTrue\n{FAILS}")
    assert smoke.titles() == [BROKE]


def test_a_mistake_in_code_that_needs_the_new_release_is_no_alarm(smoke):
    smoke.upgrade_under("print(1)", after="ANSWER = 2")
    smoke.venv.write("train.py", "import lib\nassert lib.ANSWER == 2\nTure")
    assert "NameError" in note_in(smoke.check())


@pytest.mark.parametrize(
    "code",
    [
        "import socket; socket.socket().bind(('127.0.0.1', 7860))",
        "open(__file__ + '.cache', 'w')",
        "try:\n        open(__file__ + '.cache', 'w')\n    except OSError:\n        raise ValueError('no cache')",
    ],
    ids=["a port", "a write", "behind another error"],
)
def test_what_only_the_fence_stops_is_no_alarm(smoke, code):
    smoke.upgrade_under("lib.work()", "def work(): pass", f"def work():\n    {code}")
    assert "The run of train.py was stopped" in note_in(smoke.check())


def test_a_program_that_the_fence_stops_is_still_judged_up_to_there(smoke):
    smoke.upgrade_under(f"{FAILS}open({str(smoke.folder / 'out')!r}, 'w')")
    assert smoke.titles() == [BROKE]


def test_a_long_program_is_cut_off_and_still_judged(smoke):
    smoke.allow(seconds=3)
    smoke.upgrade_under(f"{FAILS}import signal\nsignal.pause()")
    assert smoke.titles() == [BROKE]


def test_without_kept_files_the_recorded_run_serves_while_the_project_is_unchanged(smoke):
    smoke.venv.write("train.py", f"import lib\n{FAILS}")
    smoke.install("1.0", "ANSWER = 1")
    smoke.check()
    smoke.install("2.0", "ANSWER = 2")
    assert smoke.titles() == [BROKE]
    smoke.venv.write("train.py", f"import lib\n\n{FAILS}")
    assert "the cause is not known" in note_in(smoke.check())


def test_later_changes_are_not_blamed_and_accept_ends_it(smoke, user):
    smoke.install("1.0", name="other")
    smoke.upgrade_under(f"import other\n{FAILS}")
    assert smoke.titles() == [BROKE]
    smoke.install("2.0", name="other")
    assert smoke.titles() == [BROKE]
    user.call("accept", smoke.venv.prefix)
    assert smoke.titles() == []


def test_other_results_are_shown_side_by_side(smoke):
    script = "import os, random\nrandom.seed(7)\nprint('loss', lib.ANSWER * random.random())\nprint(os.getpid())\n"
    smoke.upgrade_under(script + "open('scores.csv', 'w').write('a,%d' % lib.ANSWER)")
    (finding,) = alarms(smoke.check())
    assert (finding["severity"], finding["title"]) == (
        "warning",
        "train.py gives other results after the change to lib 2.0",
    )
    assert finding["detail"].splitlines()[:6] == [
        "train.py, line 4 prints:",
        "before: loss 0.32383276483316237",
        "now: loss 0.6476655296663247",
        "It writes in scores.csv:",
        "before: a,1",
        "now: a,2",
    ]


def test_another_order_of_random_numbers_and_a_librarys_own_output_are_no_alarm(smoke):
    before, after = "def work(): print(1)", "import random\ndef work(): print(2); random.random()"
    smoke.upgrade_under("import random\nlib.work()\nprint(random.random())", before, after)
    assert smoke.titles() == []


def test_a_program_that_now_hangs_is_a_warning(smoke):
    smoke.allow(seconds=9)
    smoke.upgrade_under("lib.work()", "def work(): pass", "from signal import pause as work")
    assert smoke.titles() == ["train.py is much slower, or hangs, after the change to lib 2.0"]


def test_a_run_that_no_longer_uses_the_gpu_is_an_error(smoke, gpu):
    smoke.upgrade_under("lib.start()", f"{USES_GPU}WANTS_GPU = True", f"{USES_GPU}WANTS_GPU = False")
    (finding,) = alarms(smoke.check())
    assert (finding["severity"], finding["title"]) == (
        "error",
        "train.py no longer uses the GPU after the change to lib 2.0",
    )
    smoke.install("1.0", f"{USES_GPU}WANTS_GPU = True")
    assert smoke.check()["smoke"] == {"outcome": "passed", "detail": "train.py ends well on the GPU"}


def test_a_busy_gpu_is_left_alone(smoke, gpu, user):
    smoke.venv.write("train.py", "import torch\nprint(1)")
    user.variables["STANDIN"] = "busy"
    assert "train.py did not run, because" in user.call("check", smoke.venv.prefix)[1]


def test_try_gives_the_same_verdict(smoke, user):
    smoke.upgrade_under(FAILS)
    smoke.install("1.0", "ANSWER = 1")
    done = user.run("try", smoke.venv.prefix, "--json", "--", user.folder / "releases/lib-2.0-py3-none-any.whl")
    (report,) = json.loads(done.stdout)["environments"]
    assert ([each["title"] for each in alarms(report)], report["constraints"]) == ([BROKE], ["lib==1.0"])


def test_notebooks_modules_and_other_commands_run_in_the_mirror(smoke, user):
    cells = [
        {"cell_type": "code", "source": text}
        for text in ("!pip install x\nimport lib", "%time x = open('a').read()", FAILS)
    ]
    smoke.venv.write("notes/eval.ipynb", json.dumps({"cells": cells}))
    smoke.venv.write("notes/a", "")
    smoke.venv.write("src/kit/__init__.py", "")
    smoke.venv.write("src/kit/cli.py", f"import lib, sys\nassert sys.argv[1:] == ['a b']\n{FAILS}")
    smoke.allow(
        "[['notes/eval.ipynb'], ['python', '-m', 'kit.cli', 'a b'], ['sh', '-c', 'touch new; python train.py']]"
    )
    smoke.upgrade_under(FAILS)
    (finding,) = alarms(smoke.check())
    assert (finding["victims"], "eval.ipynb, cell 3" in finding["detail"]) == (["eval.ipynb", "kit.cli", "sh"], True)
    assert not (smoke.folder / "new").exists()


def test_a_program_reads_the_users_files_and_leaves_no_trace(smoke, user):
    large = "w" * (2 << 20)
    files = {"best.pt": large, "log.txt": "old", "../data/rows.csv": "rows", "../.cache/hub/models/gpt": "weights"}
    for name, text in files.items():
        smoke.venv.write(name, text)
    script = """import os, pathlib, torch
assert open('../data/rows.csv').read() == 'rows' and len(open('best.pt').read()) > 1 << 20
assert (pathlib.Path.home() / '.cache/hub/models/gpt').read_text() == 'weights'
(pathlib.Path.home() / '.cache/hub/models/gpt').resolve().with_suffix('.lock').touch()
assert os.system('echo new > best.pt') == 0
open(pathlib.Path(__file__).with_name('log.txt'), 'a').write('new')
os.remove('../data/rows.csv')"""
    smoke.venv.write("train.py", script)
    assert smoke.check()["tested"] == ["imports", "train.py"]
    assert {name: (smoke.folder / name).read_text() for name in files} == files
    assert os.listdir(user.home / ".cache/hub/models") == ["gpt"]


def test_secrets_in_arguments_and_output_are_neither_stored_nor_shown(smoke, user):
    smoke.allow("[['python', 'train.py', '--token', 'hunter2hunter2']]")
    smoke.upgrade_under("import sys\nprint(sys.argv)\nassert lib.ANSWER == 1, sys.argv")
    assert "hunter2" not in json.dumps(smoke.check())
    assert not [path for path in user.state.glob("history*") if b"hunter2" in path.read_bytes()]


def test_the_offer_names_the_programs_and_nothing_runs_before_it_is_accepted(smoke, user):
    user.configure("")
    files = ["kit/run.py", "my eval.py", "train.py", "test_all.py", "setup.py", "helper.py"]
    for age, name in enumerate(files):
        file = smoke.venv.write(name, "import torch, helper\nprint(1)")
        os.utime(file, (0, 1e9 - age))
    smoke.venv.write("kit/__init__.py", "")
    smoke.venv.write("models.py", "import torch\ndef make(): print(1)")
    report = smoke.check()
    assert report["smoke_offer"] == ["python -m kit.run", "python 'my eval.py'", "python train.py"]
    assert (report["smoke"]["outcome"], report["tested"]) == ("skipped", ["imports"])
    user.call("add", smoke.venv.prefix, *(word for each in report["smoke_offer"] for word in ("--smoke", each)))
    smoke.venv.write("later.py", "import torch\nprint(1)")
    assert smoke.check()["tested"] == ["imports", "kit.run", "my eval.py", "train.py"]
    user.call("add", smoke.venv.prefix, "--smoke", "never")
    assert [smoke.check()[key] for key in ("smoke", "smoke_offer")] == [None, []]


def test_a_missing_program_is_said_to_be_missing(smoke):
    smoke.allow("[['python', 'gone.py']]")
    assert smoke.check()["smoke"]["detail"] == "gone.py did not run, because there is no program gone.py"


@pytest.mark.parametrize("error", ["Extra inputs are not permitted", "cannot import name is_offline_mode"])
def test_an_error_that_only_sounds_like_the_fence_is_an_alarm(smoke, error):
    smoke.upgrade_under(f"assert lib.ANSWER == 1, {error!r}")
    assert smoke.titles() == [f"lib 2.0 broke train.py: AssertionError: {error}"]


@pytest.mark.parametrize("command", ["['sh', 'run.sh']", "['python', 'spawn.py']"])
def test_a_package_that_only_another_process_imports_leads_to_a_new_run(smoke, command):
    smoke.venv.write("run.sh", "python train.py")
    smoke.venv.write(
        "spawn.py",
        """import multiprocessing, runpy
if __name__ == '__main__':
    with multiprocessing.get_context('spawn').Pool(1) as pool:
        pool.apply(exec, ['import train', {}])""",
    )
    smoke.allow(f"[{command}]")
    smoke.upgrade_under(FAILS)
    with contextlib.closing(sqlite3.connect(next(smoke.user.state.glob("history*")))) as history:
        assert '"sought":null' in "".join(history.iterdump()).replace(" ", "")


def test_a_large_database_can_be_read_and_stays_as_it_is(smoke):
    with contextlib.closing(sqlite3.connect(database := smoke.folder / "big.db")) as connection:
        connection.executescript("create table t as select zeroblob(70000000) as a")
    before = database.stat().st_mtime_ns
    script = """import sqlite3, torch
for name in ('file:big.db?mode=ro', 'big.db'):
    assert sqlite3.connect(name, uri=True).execute('select count(*) from t').fetchone() == (1,)
try:
    sqlite3.connect('big.db').executescript('drop table t')
except sqlite3.OperationalError:
    print('refused')"""
    smoke.venv.write("train.py", script)
    assert (smoke.check()["smoke"]["detail"], database.stat().st_mtime_ns) == ("train.py ends well", before)
