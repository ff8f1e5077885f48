"""`explain`, on the real tracebacks of the toy stack."""

import os
import pty
import re
import subprocess

import pytest

from support.pasting import explain, explained, mangled, traceback_of
from support.tools import CUDACANARY, replace_file, run
from support.toy_stack import NCCL
from support.user import alarms

CUSPARSE = "nvidia/cusparse/lib/libcusparse.so.12"


def overwrite_nccl(ml):
    ml.install("nvidia-nccl-cu12==2.21.5")


BREAKAGES = {
    "library-overwritten": (overwrite_nccl, "import torch"),
    "library-deleted": (lambda ml: (ml.site / CUSPARSE).unlink(), "import torch"),
    "library-damaged": (lambda ml: replace_file(ml.site / NCCL, b"\x7fELF"), "import torch"),
    "requirement-missing": (lambda ml: ml.uninstall("typing-extensions"), "import torch"),
    "requirement-version": (
        lambda ml: ml.install("nvidia-cudnn-cu13==9.13.0.1"),
        "import torch\ntorch.backends.cudnn.version()",
    ),
    "add-on-mismatch": (
        lambda ml: ml.install("--no-deps", "torchvision==0.27.0"),
        "try:\n    import torchvision\nexcept OSError as error:\n    raise RuntimeError('no model') from error",
    ),
}


@pytest.fixture
def error(ml):
    overwrite_nccl(ml)
    return traceback_of(ml, "import torch")


@pytest.mark.parametrize("kind", BREAKAGES)
def test_the_cause_is_named_however_the_traceback_was_pasted(user, ml, kind):
    damage, code = BREAKAGES[kind]
    damage(ml)
    for form, pasted in mangled(traceback_of(ml, code)).items():
        explanation, environments = explained(user, pasted)
        assert (explanation["place"], explanation["finding"]) == ("here", kind), form
        assert [(each["id"], each["findings"][0]["id"]) for each in environments] == [(str(ml.prefix), kind)], form


def test_of_several_faults_the_one_behind_this_error_comes_first_and_its_fix_works(user, ml):
    ml.install("diffuse==1.0", "hub==1.0")
    ml.write("train.py", "import diffuse")
    user.run("add", ml.prefix, "--project", ml.prefix.parent)
    user.check(ml)
    ml.install("hub==2.0")
    ml.install("--no-deps", "torchvision==0.27.0")
    errors = {
        "add-on-mismatch": traceback_of(ml, "import torchvision"),
        "import-failed": traceback_of(ml, "import diffuse"),
    }
    for kind, error in errors.items():
        explanation, (report,) = explained(user, error)
        assert explanation["finding"] == report["findings"][0]["id"] == kind
        assert {alarm["id"] for alarm in alarms(report)} == errors.keys()

    status, text = explain(user, errors["import-failed"], "--no-probe")
    cause, others = text.split("The cause:")[1].split("Other errors")
    assert (status, "hub==1.0" in cause, "torchvision" in cause, "torchvision" in others) == (1, True, False, True)
    user.apply(report["findings"][0])
    assert ml.runs("import diffuse")


def test_once_it_is_mended_or_broken_otherwise_only_guesses_are_left(user, ml, error):
    user.apply(explained(user, error)[1][0]["findings"][0])
    status, text = explain(user, error, "--env", ml.prefix)
    assert (status, "Nothing is broken in ml now" in text, "Guesses from the text" in text) == (0, True, True)

    (ml.site / CUSPARSE).unlink()
    status, text = explain(user, error)
    assert (status, "none of them explains this one" in text, "The cause" in text) == (1, True, False)
    assert "libcusparse.so.12" in text.split("Other errors")[1]


def test_a_path_in_the_text_runs_nothing_and_makes_nothing_known(user, ml, error):
    ran = user.folder / "ran"
    (ml.site / "spy.pth").write_text(f"import os; open({str(ran)!r}, 'w').close()")
    assert explained(user, error)[0]["finding"] == "library-overwritten"
    assert (ran.exists(), user.listed()) == (False, {})
    assert "ml" not in user.run("history").stdout
    explained(user, error, "--env", ml.prefix, "--no-probe")
    explained(user, error)  # a history is not the user's word either
    assert not ran.exists()
    explained(user, error, "--env", ml.prefix)
    assert ran.exists()


def test_a_project_that_was_only_found_is_not_run_and_a_notebook_may_abbreviate_its_path(user, project):
    overwrite_nccl(project)
    error = traceback_of(project, "import torch").replace(str(user.home), "~")
    (project.site / "spy.pth").write_text(f"import os; open({str(user.folder / 'ran')!r}, 'w').close()")
    status, text = explain(user, mangled(error)["in a notebook"])
    assert (status, "overwrote libnccl.so.2" in text, "Other machines have this path too" in text) == (1, True, True)
    assert not (user.folder / "ran").exists()


def test_an_error_from_another_machine_blames_nothing_here(user, ml, error):
    user.configure(f"environments = ['{ml.prefix}']")
    foreign = [
        ("elsewhere", error.replace(str(user.folder), "/home/colleague")),
        ("elsewhere", error.replace(str(user.folder), "C:").replace("/", "\\")),
        ("elsewhere", error.replace(ml.site.parent.name, "python3.6")),
        ("network", error.replace(str(user.folder), f"/{user.folder}")),
        ("look-alike", error.replace("from torch import _C", "from torch._C import *")),
        ("look-alike", error.replace("torch/__init__.py", "torch/_ops.py")),
        ("look-alike", error.replace(f"{user.folder}/train.py", "/home/colleague/train.py")),
        ("unknown", "ImportError: libtorch.so: undefined symbol: ncclCommResume"),
    ]
    for place, pasted in foreign:
        explanation, environments = explained(user, pasted)
        assert (explanation["place"], explanation["finding"], environments) == (place, None, []), pasted
        assert explanation["likely_causes"][0]["id"] == "library-overwritten"
        status, text = explain(user, pasted)
        assert (status, "Guesses from the text" in text, "nvidia-nccl-cu12" in text) == (1, True, False)
    assert "not this environment's" in explain(user, foreign[0][1], "--env", "ml", "--no-probe")[1]


def test_an_error_that_is_not_about_the_stack_is_said_to_be_so(user, ml):
    def inside_torch(error):
        return f"import os, torch\nos.environ['TOY_ON_COMPUTE'] = {f'raise {error}'!r}\ntorch.tensor([])"

    scripts = {
        "does not know this error": "import torch\n{}['batch']",
        "memory ran out": inside_torch("RuntimeError('CUDA out of memory. Tried to allocate 2.00 GiB')"),
        "do not fit": inside_torch("RuntimeError('mat1 and mat2 shapes cannot be multiplied (1x2 and 3x4)')"),
        "cannot tell whether": "import torch\ntorch.tensor([[1.0]]) @ torch.tensor([[1.0], [1.0, 2.0]])",
    }
    errors = {reason: traceback_of(ml, code) for reason, code in scripts.items()}
    for reason, error in errors.items():
        status, text = explain(user, error)
        assert (status, reason in text, "Guesses" in text) == (0, True, False), text
    overwrite_nccl(ml)
    for error in errors.values():
        explanation, (report,) = explained(user, error, "--env", ml.prefix, "--no-probe")
        assert (explanation["about_the_stack"], explanation["finding"], report["status"]) == (False, None, "broken")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b" \n", "is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0", "is not text"),
        (b"Epoch 1: done\n", "found no error"),
        (None, "cannot read"),
    ],
    ids=["empty", "binary", "no error", "absent"],
)
def test_bad_input_gets_one_line(user, content, complaint):
    if content:
        (user.home / "error.txt").write_bytes(content)
    done = user.run("explain", "error.txt")
    assert (done.returncode, done.stdout, done.stderr.count("\n"), complaint in done.stderr) == (2, "", 1, True)


def test_endless_input_is_refused(user):
    with open("/dev/zero") as endless:
        assert "is not text" in run([*CUDACANARY, "explain"], env=user.variables, stdin=endless).stderr


def test_at_a_terminal_it_says_how_to_end_the_input(user):
    keyboard, terminal = pty.openpty()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*CUDACANARY, "explain"], env=user.variables, stdin=terminal, **pipes) as process:
        prompt = process.stderr.readline()
        os.write(keyboard, b"RuntimeError: Found no NVIDIA driver on your system\n\x04")
        output = process.communicate(timeout=60)[0]
    os.close(keyboard)
    os.close(terminal)
    assert "Ctrl+D" in prompt
    assert "1. The NVIDIA driver is not installed" in output


def test_pasted_text_cannot_act_on_the_terminal(user):
    text = explain(user, 'File "/x\x1bc/site-packages/a.py", line 1, in f\nImportError: \x1bP\x07\x9b2J {a} [red]')[1]
    assert text.replace("\n", "").isprintable()
    assert "{a} [red]" in text


def test_an_error_that_no_check_explains_is_tied_to_the_change_and_its_command_mends_it(user, project):
    project.install("hub==1.0")
    user.run("save", project.prefix)
    project.install("hub==2.0")
    user.run("save", project.prefix)
    project.install("six")
    script = project.write("train.py", "hub = __import__('h' + 'ub')\nhub.cached_download")
    error = run([project.python, script]).stderr
    text = explain(user, error, "--env", project.prefix)[1]
    assert re.search("This error involves what changed on .*: hub from 1.0 to 2.0.\n", text)
    command = text.partition("run where it failed: cudacanary ")[2].split()
    assert command == ["fix", str(project.prefix), "--", "python", "train.py"]
    assert user.run("fix", "--yes", *command[1:], cwd=script.parent).returncode == 0
    assert (run([project.python, script]).returncode, "six" in project.versions()) == (0, True)
