"""`save` and `undo`, with real installers."""

import shutil
import sys

import pytest

from support.tools import (
    CACHE,
    conda_create,
    contents,
    fingerprint,
    must,
    replace_file,
    require_downloads,
    valid_report,
)
from support.upgrade import WORKS, add, install_kernels, save, states, undo, upgrade


def test_undo_takes_an_upgrade_back_byte_for_byte_offline_and_can_be_undone(user, either):
    add(either, "six==1.16.0")
    install_kernels(either, "1.0", "this GPU")
    good, untouched = contents(either.prefix), fingerprint(either.prefix)
    save(user, either)
    assert fingerprint(either.prefix) == untouched
    bytecode = {path for path in untouched if path.suffix == ".pyc"}
    upgrade(either)
    must([either.python, "-E", "-c", "import hub, kernels.ops.new"])  # leaves bytecode that no record lists
    broken = contents(either.prefix)

    refused = user.run("undo", either.prefix)
    assert (refused.returncode, "--yes" in refused.stderr, contents(either.prefix)) == (2, True, broken)
    assert "kernels from 2.0 to 1.0" in refused.stdout
    assert "hub 2.0 is removed" in refused.stdout
    done = undo(user, either)
    assert done.returncode == 0, done.stderr
    assert "ml is back to how it was on 20" in done.stdout
    assert contents(either.prefix) == good
    assert set(either.prefix.rglob("*.pyc")) == bytecode
    assert either.runs(WORKS)
    assert not either.runs("import hub")
    assert must([either.prefix / "bin/k1"]) == "this GPU\n"

    assert undo(user, either).returncode == 1
    assert contents(either.prefix) == broken


def test_history_numbers_the_states_and_undo_goes_to_any_that_is_kept(user, ml):
    first, good = save(user, ml), contents(ml.prefix)
    ml.install("six")
    user.check(ml, "--no-probe")
    ml.install("hub==1.0")
    third = save(user, ml)
    assert [(state["number"], state["kept"]) for state in states(user, ml)] == [(1, True), (2, False), (3, True)]
    assert states(user, ml)[2]["changes"] == [{"what": "hub", "before": None, "after": "1.0"}]
    assert [line.split()[0] for line in user.run("history", "ml").stdout.splitlines() if " kept" in line] == ["1", "3"]
    assert "state 2 of ml is not kept. The kept ones are 1 and 3" in undo(user, ml, "--to", "2").stderr
    assert "already has those files" in undo(user, ml, "--to", third).stdout
    (report,) = valid_report(undo(user, ml, "--to", first, "--json").stdout)["environments"]
    assert (report["status"], contents(ml.prefix)) == ("unverified", good)


def test_an_extension_that_was_compiled_again_is_a_state_of_its_own(user, ml):
    install_kernels(ml, "1.0", "this GPU")
    first = save(user, ml)
    install_kernels(ml, "1.0", "another")
    assert save(user, ml) != first
    assert "kernels 1.0 gets its earlier files back" in undo(user, ml).stdout
    assert ml.runs(WORKS)


def test_check_keeps_nothing_and_undo_then_points_to_the_index(user, ml):
    user.check(ml, "--no-probe")
    ml.install("six")
    done = undo(user, ml)
    assert (done.returncode, "no earlier state of ml is kept" in done.stderr, "--rollback" in done.stderr) == (
        2,
        True,
        True,
    )
    assert not (user.state / ".kept").exists()


def test_an_environment_without_a_framework_can_be_saved_and_undone(user, bare):
    empty = contents(bare.prefix)
    save(user, bare)
    bare.install("six")
    assert (undo(user, bare).returncode, contents(bare.prefix)) == (0, empty)


def test_no_file_is_deleted_that_no_package_owns(user, ml):
    ml.install("six==1.16.0")
    save(user, ml)
    ml.uninstall("six")
    ml.install("hub==2.0")
    (ml.site / "hub/notes.txt").write_text("mine")
    (ml.site / "six.py").write_text("mine too")
    assert f"is now {ml.site}/six.py.cudacanary-saved" in undo(user, ml).stdout
    assert [path.name for path in (ml.site / "hub").iterdir()] == ["notes.txt"]
    assert ((ml.site / "six.py").read_text(), (ml.site / "six.py.cudacanary-saved").read_text()) == ("", "mine too")


def test_what_setup_py_installed_comes_back_too(user, ml):
    (ml.site / "apex-0.1-py3.11.egg").mkdir()
    (ml.site / "apex-0.1-py3.11.egg/apex.py").write_text("")
    (ml.site / "easy-install.pth").write_text("./apex-0.1-py3.11.egg\n")
    good = contents(ml.prefix)
    save(user, ml)
    shutil.rmtree(ml.site / "apex-0.1-py3.11.egg")
    (ml.site / "easy-install.pth").write_text("")  # in place, as setuptools does
    assert (undo(user, ml).returncode, contents(ml.prefix)) == (0, good)


def test_undo_says_what_it_cannot_reach(user, project, gpu):
    save(user, project)
    project.install("--no-deps", "nvidia-cudnn-cu13==9.13.0.1", "six")
    user.variables["STANDIN"] = "old"
    assert (
        "It cannot undo:\n    NVIDIA driver from 580.95.05 to 535.183.01\n" in user.run("undo", project.prefix).stdout
    )


def test_a_renamed_project_keeps_its_history_and_its_kept_files(user, project):
    user.check(project)
    number = save(user, project)
    project.prefix.parent.rename(user.home / "renamed")
    newcomer = user.new_venv("home/work/.venv", "--without-pip")
    assert "No history" in user.run("history", newcomer.prefix).stdout
    assert "no earlier state" in undo(user, newcomer).stderr

    renamed = type(project)(user.home / "renamed/.venv", user.variables)
    renamed.install("nvidia-nccl-cu12==2.21.5")
    report = user.check(renamed, "--no-probe")
    assert (report["changes"], report["kept"]["undo_to"]) == (
        [{"what": "nvidia-nccl-cu12", "before": None, "after": "2.21.5"}],
        number,
    )
    assert undo(user, renamed).returncode == 0
    assert renamed.works()


def test_a_copy_takes_nothing_from_its_original_and_running_venv_again_loses_nothing(user, ml):
    save(user, ml)
    assert "No history" in user.run("history", user.copy_of(ml.prefix, "copy").prefix).stdout
    replace_file(ml.prefix / "pyvenv.cfg", (ml.prefix / "pyvenv.cfg").read_bytes())
    assert [state["kept"] for state in states(user, ml)] == [True]


def test_files_for_another_python_are_not_put_back(user, bare):
    bare.install("six")
    save(user, bare)
    tag = "{}.{}".format(*sys.version_info)
    shutil.rmtree(bare.prefix / f"lib/python{tag}")
    (bare.prefix / "lib/python3.99/site-packages").mkdir(parents=True)
    assert f"files are for Python {tag}, and the environment now has Python 3.99" in undo(user, bare).stderr


@pytest.mark.parametrize("mishap", ["micromamba", "pip over conda"])
@pytest.mark.full
def test_undo_with_real_micromamba(user, toys, mishap):
    require_downloads("200 MB")
    prefix = user.folder / "real"
    conda_create(prefix, "python=3.11", "pip", "six=1.16")
    user.variables["MAMBA_ROOT_PREFIX"] = str(CACHE / "mamba")
    user.use_only(toys / "wheels")
    conda, good = type("Conda", (), {"prefix": prefix}), contents(prefix)
    save(user, conda)
    if mishap == "micromamba":  # another Python moves every package, and links among the folders
        words = ["install", "-qy", "--override-channels", "-c", "conda-forge", "-p", prefix, "python=3.12", "six>=1.17"]
        must([shutil.which("micromamba"), *words], env=user.variables)
    else:
        must([prefix / "bin/python", "-m", "pip", "install", "-q", "six==1.17.0", "hub==1.0"], env=user.variables)
    changed = contents(prefix)
    assert changed != good
    for expected in (good, changed, good):
        done = undo(user, conda)
        assert done.returncode == 0, done.stderr
        assert contents(prefix) == expected
        must([prefix / "bin/python", "-B", "-c", "import six"])


def test_an_undo_after_a_later_change_does_not_bring_back_the_upgrade_that_was_undone(user, bare):
    bare.install("six==1.16.0")
    save(user, bare)
    for pin in ("six==1.17.0", "hub==1.0"):
        bare.install(pin)
        undo(user, bare)
        assert bare.versions() == {"six": "1.16.0"}


def test_an_upgrade_that_was_cut_off_is_undone_without_litter(user, bare):
    bare.install("hub==1.0")
    save(user, bare)
    for name in ("hub", "hub-1.0.dist-info"):  # as pip leaves it
        (bare.site / name).rename(bare.site / f"~{name[1:]}")
    (bare.site / "hub").mkdir()
    (bare.site / "hub/__init__.py").write_text("half of the new")
    assert "hub 1.0 comes back" in undo(user, bare).stdout
    assert [path.name for path in (bare.site / "hub").iterdir()] == ["__init__.py"]
    assert bare.runs("from hub import cached_download")


def test_a_package_that_lists_no_files_is_said_to_stay(user, bare):
    save(user, bare)
    bare.install("six")
    (bare.site / "ext-1.0.egg-info").write_text("Name: ext\nVersion: 1.0\n")
    assert "ext 1.0 has no list of its files, so that package stays" in undo(user, bare).stdout
    assert [path.name for path in bare.site.iterdir()] == ["ext-1.0.egg-info"]


def test_a_pixi_environment_keeps_its_past_when_pixi_writes_its_history_again(user, bare):
    (bare.prefix / "pyvenv.cfg").unlink()
    (bare.prefix / "conda-meta").mkdir()
    (bare.prefix / "conda-meta/tzdata-2026a-0.json").write_text("{}")
    (bare.prefix / "conda-meta/history").write_text("// not relevant for pixi")
    save(user, bare)
    replace_file(bare.prefix / "conda-meta/history", b"// not relevant for pixi")
    assert [state["kept"] for state in states(user, bare)] == [True]
