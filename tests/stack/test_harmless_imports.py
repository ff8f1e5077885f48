"""The import tests leave no trace, run none of the user's code, and call no working project broken."""

import json
import os
import sys
import time

import psutil
import pytest

from support.constants import cudacanary_with
from support.tools import fingerprint, must, replace_file, run
from support.toy_stack import wheel
from support.user import alarms

KERAS = """import json, os
file = os.path.expanduser("~/.keras/keras.json")
__import__(os.environ.get("KERAS_BACKEND") or (json.load(open(file)) if os.path.exists(file) else "tensorflow"))
"""


@pytest.fixture
def install(user, project):
    """Installs a package that builds on PyTorch, and consists of this code."""

    def install(name, source, version="1.0", into=project):
        wheel(user.folder, name, version, {f"{name}/__init__.py": source.encode()}, ["torch"])
        into.install("--find-links", user.folder, f"{name}=={version}")

    return install


def note(report, id):
    (found,) = (each for each in report["findings"] if each["id"] == id)
    assert found["severity"] == "note"
    return f"{found['title']}\n{found['detail']}"


def assert_runs_and_is_not_red(user, project):
    must([project.python, "-B", "train.py"], env=user.variables, cwd=project.prefix.parent)
    report = user.check(project)
    assert alarms(report) == []
    return report


@pytest.mark.parametrize(
    "code",
    [
        "(home / '.config/new').mkdir(parents=True); (home / '.config/new/settings').write_text('x')",
        "file = home / '.config/tool/settings'; assert file.read_text() == 'mine'; file.write_text('x')",
        "(home / '.config/tool/settings').rename(home / '.config/tool/old'); (home / 'notes').unlink()",
        "import shutil; shutil.rmtree(home / '.config/tool')",
        "import os; assert os.system('mkdir -p ~/.cache/tool && touch ~/.cache/tool/x ~/.toolrc') == 0",
        "import sqlite3; sqlite3.connect(home / '.config/tool/db').execute('create table t (x)')",
        "import sqlite3; sqlite3.connect(f'file:{home}/.config/tool/db?', uri=True).execute('create table t (x)')",
        "import os; assert open('../notes').read() == 'mine'; os.system('echo x > config.yaml')",
        "import os; os.makedirs(os.environ['HF_HOME'] + '/modules')",
        "assert open('config.yaml').read() == 'mine'; open('config.yaml', 'w'); open('log', 'w')",
    ],
)
def test_an_import_reads_the_users_files_and_its_writes_go_elsewhere(user, project, install, code):
    for file in (user.home / ".config/tool/settings", user.home / "notes", project.prefix.parent / "config.yaml"):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    user.variables["HF_HOME"] = str(user.home / "models")
    install("tool", f"import pathlib; home = pathlib.Path.home(); {code}")
    project.write("train.py", "import tool")
    before = fingerprint(user.home)
    assert user.check(project)["imports"] == {"outcome": "passed", "detail": "2 tested, all work"}
    assert fingerprint(user.home) == before


def test_an_import_that_insists_on_writing_into_the_environment_is_a_note(user, project, install):
    install("tool", "open(__path__[0] + '/first-run', 'w')")
    install("modest", "try: open(__path__[0] + '/first-run', 'w')\nexcept OSError: pass")
    install(
        "forgetful",
        "import os\ntry: os.mkdir(__path__[0] + '/data')\nexcept OSError: pass\nos.listdir(__path__[0] + '/data')",
    )
    project.write("train.py", "import tool, modest, forgetful")
    before = fingerprint(project.prefix)
    report = user.check(project)
    assert (alarms(report), report["imports"]["detail"], fingerprint(project.prefix)) == (
        [],
        "2 tested, all work",
        before,
    )
    assert f"tool: it must write {project.site}/tool/first-run" in note(report, "import-skipped")


def test_a_server_that_an_import_detaches_is_ended(user, project, install):
    pids = user.folder / "pids"
    start = f"subprocess.run('setsid env -i sleep 99 > /dev/null 2>&1 & echo $! >> {pids}', shell=True)"
    install("served", f"import subprocess; {start}")
    user.run("check", project.prefix)
    assert [psutil.pid_exists(int(pid)) for pid in pids.read_text().split()] == [False]


def as_by_develop(venv, folder):
    (folder / "mine.egg-info").mkdir()
    (folder / "mine.egg-info/PKG-INFO").write_text("Name: mine\nVersion: 0.1\nRequires-Dist: torch\n")
    (folder / "mine.egg-info/top_level.txt").write_text("prepare\n")
    (venv.site / "easy-install.pth").write_text(f"{folder}\n")


def as_by_pip_install_dot(venv, folder):
    wheel(folder, "mine", "0.1", {"prepare.py": folder / "prepare.py"}, ["torch"])
    venv.install(folder / "mine-0.1-py3-none-any.whl")
    source = {"url": folder.as_uri(), "dir_info": {}}
    (venv.site / "mine-0.1.dist-info/direct_url.json").write_text(json.dumps(source))


def through_pythonpath(venv, folder):
    venv.variables["PYTHONPATH"] = str(folder)
    (folder / "sitecustomize.py").write_text("import prepare")


@pytest.mark.parametrize("is_known", [True, False], ids=["its project is known", "it lies apart"])
@pytest.mark.parametrize("put_on_path", [as_by_develop, as_by_pip_install_dot, through_pythonpath])
def test_the_projects_own_code_never_runs_even_if_a_package_imports_it(user, project, install, put_on_path, is_known):
    venv = project if is_known else user.copy_of(project.prefix, "envs/ml")
    project.write("prepare.py", f"open('{user.folder}/ran', 'w')")
    install("plugins", "import prepare", into=venv)
    put_on_path(venv, project.prefix.parent)
    (user.folder / "ran").unlink(missing_ok=True)
    report = user.check(venv)
    assert (alarms(report), (user.folder / "ran").exists()) == ([], False)
    assert "prepare.py, and the tests run none of your own code" in note(report, "import-skipped")


def test_a_script_in_a_package_from_a_file_is_not_run_and_a_vendored_package_is_tested(user, project):
    wheel(user.folder, "mine", "0.1", {"prepare.py": f"open('{user.folder}/ran', 'w')".encode()}, ["torch"])
    wheel(user.folder, "fork", "0.1", {"fork/__init__.py": b"from hub import cached_download"})
    project.install(*user.folder.glob("*.whl"), "hub==2.0")
    source = {"url": (project.prefix.parent / "third_party/fork").as_uri(), "dir_info": {}}
    replace_file(project.site / "fork-0.1.dist-info/direct_url.json", json.dumps(source).encode())
    project.write("train.py", "import fork")
    assert (alarms(user.check(project))[0]["victims"], (user.folder / "ran").exists()) == (["train.py", "fork"], False)


def test_a_later_plot_does_not_make_a_broken_main_script_old(user, project):
    os.utime(project.write("train.py", "from torch import gone"), (0, 86400))
    project.write("plot.py", "import torch")
    assert len(alarms(user.check(project))) == 1


@pytest.mark.parametrize("where", ["settings", "script", "module"])
def test_keras_on_pytorch_works_however_its_backend_is_chosen_and_is_watched(user, project, install, where):
    install("keras", KERAS)
    choice = "import os; os.environ['KERAS_BACKEND'] = 'torch'\n"
    (user.home / ".keras").mkdir()
    (user.home / ".keras/keras.json").write_text('"torch"' if where == "settings" else '"tensorflow"')
    project.write("config.py", choice if where == "module" else "")
    project.write("train.py", f"{choice if where == 'script' else ''}import config\nimport keras")
    assert assert_runs_and_is_not_red(user, project)["imports"] == {"outcome": "passed", "detail": "2 tested, all work"}
    install("keras", "raise ImportError('too new')", "2.0")
    assert alarms(user.check(project))[0]["culprits"] == ["keras 2.0"]


def test_a_variable_that_is_set_too_late_does_not_count(user, project, install):
    install("keras", KERAS)
    project.write("train.py", "import os, keras\nos.environ['KERAS_BACKEND'] = 'torch'")
    assert "No module named 'tensorflow'" in alarms(user.check(project))[0]["title"]


def test_each_of_many_programs_gets_what_it_prepares(user, project, install):
    for number in range(7):
        install(f"lib{number}", f"import os; assert os.environ['MODE'] == '{number}'")
        project.write(f"run{number}.py", f"import os; os.environ['MODE'] = '{number}'\nimport lib{number}")
    assert user.check(project)["imports"] == {"outcome": "passed", "detail": "8 tested, all work"}


def test_a_fork_that_a_script_puts_first_is_the_one_that_counts(user, project, install):
    install("diffusers", "")
    (user.home / "fork").mkdir()
    (user.home / "fork/diffusers.py").write_text("Mine = 1")
    project.write("train.py", "import sys; sys.path.insert(0, '../fork')\nfrom diffusers import Mine")
    assert_runs_and_is_not_red(user, project)


def test_a_shim_for_a_name_that_an_upgrade_removed_ends_the_alarm(user, project):
    project.install("hub==1.0", "diffuse==1.0")
    project.write("train.py", "import diffuse")
    user.check(project)
    project.install("hub==2.0")
    assert alarms(user.check(project))
    project.write("train.py", "import hub\nhub.cached_download = print\nimport diffuse")
    assert "lacks cached_download" in note(assert_runs_and_is_not_red(user, project), "import-skipped")


def test_an_import_that_asks_a_question_is_a_note(user, project, install):
    install("licensed", "input('Do you agree?')")
    project.write("train.py", "import licensed")
    assert "keyboard" in note(user.check(project), "import-skipped")


@pytest.mark.parametrize("name", ["first_try.py", "old/first_try.py"])
def test_an_old_script_that_never_worked_is_a_note_until_it_is_taken_up_again(user, project, name):
    project.install("hub==2.0")
    script = project.write(name, "from hub import cached_download")
    if "old" not in name:
        os.utime(script, (0, time.time() - 86400))
    project.write("train.py", "import hub")
    assert "first_try.py has an import that fails" in note(assert_runs_and_is_not_red(user, project), "import-failed")
    project.write("train.py", f"import hub, {name.removesuffix('.py').replace('/', '.')}")
    assert len(alarms(user.check(project))) == 1


def test_an_import_that_has_begun_to_hang_is_an_error_and_one_that_always_did_is_named(user, project, install):
    def check():
        argv = [*cudacanary_with({"import_limit_s": 2}), "check", project.prefix, "--json"]
        return json.loads(run(argv, env=user.variables).stdout)["environments"][0]

    hangs = "import threading; threading.Event().wait()"
    install("lib", "")
    project.write("train.py", "import lib")
    user.check(project)
    install("lib", hangs, "2.0")
    install("stuck", hangs)
    report = check()
    assert [each["title"] for each in alarms(report)] == ["lib 2.0 broke train.py: the import hangs"]
    assert "stuck: The import hung." in note(report, "import-skipped")


def test_a_check_during_which_an_unrelated_file_moved_leaves_a_baseline(user, project, install):
    (folder := user.folder / "lib").mkdir()
    user.variables["LD_LIBRARY_PATH"] = user.variables["PYTHONPATH"] = str(folder)
    install("lib", f"import os; os.system('touch {folder}/libother$$.so')")
    assert not [each for each in user.check(project)["findings"] if each["id"] == "install-in-progress"]
    install("lib", "raise ImportError('too new')", "2.0")
    assert alarms(user.check(project))[0]["culprits"] == ["lib 2.0"]


def test_a_new_error_comes_before_an_old_one_and_the_projects_before_a_bystanders(user, project, install):
    def culprits():
        return [each["culprits"][0] for each in alarms(user.check(project))]

    for name in ("ancient", "bystander", "used"):
        install(name, "raise ImportError('always')" if name == "ancient" else "")
    project.write("train.py", "import ancient, used")
    assert culprits() == ["ancient 1.0"]
    for name in ("bystander", "used"):
        install(name, f"raise ImportError('{name} is too new')", "2.0")
    assert culprits() == culprits() == ["used 2.0", "bystander 2.0", "ancient 1.0"]


@pytest.mark.parametrize("builder", [None, "uv", "pip"])
def test_a_plain_linux_tag_takes_the_command_away_only_where_an_installer_has_built_the_wheel(user, ml, builder):
    tag = f"cp3{sys.version_info.minor}-none-linux_{os.uname().machine}"
    for version, source in (("1.0", b""), ("2.0", b"raise ImportError('too new')")):
        wheel(user.folder, "ops", version, {"ops/__init__.py": source, "ops/_C.so": b""}, ["torch"], tag=tag)
    ml.pip("install", "--find-links", user.folder, "ops==1.0")
    user.variables["PIP_CACHE_DIR"] = str(user.folder / "cache")
    trace = ml.site / "ops-1.0.dist-info/uv_build.json"
    trace = {"uv": trace, "pip": user.folder / f"cache/wheels/a/b/c/d/ops-1.0-{tag}.whl"}.get(
        builder, user.folder / "x"
    )
    trace.parent.mkdir(parents=True, exist_ok=True)
    trace.write_text("{}")
    user.check(ml)
    ml.install("--find-links", user.folder, "ops==2.0")
    assert bool(alarms(user.check(ml))[0]["fix"]["commands"]) == (builder is None)
