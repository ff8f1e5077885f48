"""`fix` with kept files and no index, and trials on one copy."""

import contextlib
import os
from unittest import mock

import pytest

from cudacanary.history.kept.saver import StateSaver
from cudacanary.installers.tools import require_pip_or_uv
from cudacanary.inventory.environment.locate import locate
from cudacanary.model.policy import Policy
from cudacanary.repair.trials.trial_copy import Original, trial_copy
from cudacanary.system.files.folders import Folders
from cudacanary.system.host import this_host
from cudacanary.workflows.context import Context
from cudacanary.workflows.fix import FixWorkflow
from support.tools import fingerprint, run
from support.toy_stack import wheel
from support.upgrade import WORKS, install_kernels, offline, save, upgrade


def fix_offline(user, venv):
    done = user.run("fix", venv.prefix, "--yes", env=offline(user))
    assert (done.returncode, "These come from kept files" in done.stdout, "$ " in done.stdout) == (0, True, False), (
        done.stdout
    )
    return done.stdout


@pytest.mark.parametrize("pin", ["nvidia-nccl-cu12==2.21.5", "hub==2.0", "torch==2.13.0+cpu"])
def test_a_plain_fix_needs_no_index_and_leaves_the_rest(user, project, pin):
    project.install("hub==1.0", "diffuse==1.0")
    user.run("save", project.prefix)
    project.install(pin, "six")
    fix_offline(user, project)
    assert (project.works(), project.runs("import diffuse, six")) == (True, True)


def test_it_brings_back_a_local_build_and_the_requirement_that_went_with_it(user, project):
    for version, source, requires in (("1.0", b"import six", ["six"]), ("2.0", b"raise ImportError('too new')", [])):
        wheel(user.folder, "ops", version, {"ops/__init__.py": source}, ["torch", *requires])
    project.install(user.folder / "ops-1.0-py3-none-any.whl")
    user.run("save", project.prefix)
    project.install(user.folder / "ops-2.0-py3-none-any.whl")
    project.uninstall("six")
    assert "six 1.17.0 comes back" in fix_offline(user, project)
    assert project.runs("import ops")


def test_the_trials_that_find_the_culprit_need_no_index_either(user, project):
    project.install("hub==1.0", "six==1.16.0", "opencv==1.0", "numpy<2")
    project.write("check.py", "import hub; assert hub.cached_download() is None")
    user.run("add", project.prefix, "--test", "sh -c 'python check.py 2> /dev/null'")
    user.run("save", project.prefix)
    project.install("hub==5.0", "six==1.17.0", "opencv==2.0")
    fix_offline(user, project)
    assert [project.versions()[name] for name in ("hub", "six", "opencv")] == ["1.0", "1.17.0", "2.0"]


def test_a_copy_moves_to_any_kept_state_and_back_and_the_original_is_untouched(user, project):
    install_kernels(project, "1.0", "this GPU")
    save(user, project)
    upgrade(project)
    environment, folders, before = locate(project.prefix), Folders(user.state, user.state), fingerprint(project.prefix)
    store = StateSaver(environment, folders, this_host(), 1).store()
    original = Original(environment, user.variables, this_host(), Policy(True, None))
    with trial_copy(original, folders, require_pip_or_uv) as copy:
        for _ in range(2):
            copy.move_to(store.manifest(store.index.states[0]), store.pool)
            assert [run([copy.python, "-c", code]).returncode for code in (WORKS, "import hub")] == [0, 1]
            assert str(copy.clone.target) in (copy.clone.target / "bin/k1").read_text()
            copy.move_to(copy.original_files)
            assert [run([copy.python, "-c", code]).returncode for code in (WORKS, "import hub")] == [1, 0]
            copy.install(
                lambda: run(require_pip_or_uv(copy.setting.inventory()).install_argv("hub==1.0"), env=copy.variables)
            )
    assert fingerprint(project.prefix) == before


def test_the_workflow_talks_only_through_its_dialog(user, project, capsys):
    user.check(project)
    project.install("nvidia-nccl-cu12==2.21.5")
    dialog = mock.Mock(progress=lambda _: contextlib.nullcontext(lambda _: None), ask=lambda _: False)
    with mock.patch.dict(os.environ, user.variables, clear=True):
        assert FixWorkflow(Context(dialog), str(project.prefix), yes=False, probe=False).run(rollback=False)
    assert (dialog.show_finding.call_args.args[0].kind, capsys.readouterr().out) == ("library-overwritten", "")
