"""`undo`, `fix`, `save` and the housekeeping lose none of the user's edits, files, checkouts and builds."""

import json
import os
import shutil
import sys

import pytest

from support.tools import conda_program, contents, must, replace_file
from support.toy_stack import NCCL, wheel
from support.upgrade import WORKS, add, install_kernels, save, undo

PATCH = "patched = True\n"


def in_place(file):
    """As nano and VS Code save."""
    with file.open("a") as editor:
        editor.write("\n" + PATCH)


def by_replacing(file):
    """As `sed -i` and vim do."""
    replace_file(file, file.read_bytes() + b"\n" + PATCH.encode())


def with_an_old_copy(file):
    """As Explorer does, which keeps the time of a patch from last year."""
    by_replacing(file)
    os.utime(file, (0, 0))


any_editor = pytest.mark.parametrize("edit", [in_place, by_replacing, with_an_old_copy])


def rescued(user):
    return {path: path.read_text() for path in user.state.glob("rescued/**/*.py")}


def assert_patch_is_rescued_and_named(user, done):
    ((path, text),) = rescued(user).items()
    assert (PATCH in text, str(path) in done.stdout + done.stderr) == (True, True), done.stdout + done.stderr


def test_a_package_comes_back_with_the_edit_that_was_made_after_it_was_kept(user, either):
    add(either, "hub==1.0")
    save(user, either)
    in_place(either.site / "hub/__init__.py")
    add(either, "hub==2.0")
    assert "hub 1.0 comes back with the edit" in undo(user, either).stdout
    assert either.runs("from hub import cached_download, patched")


@any_editor
def test_an_edit_in_a_package_that_has_not_moved_stays_and_a_touch_is_no_edit(user, ml, edit):
    ml.install("hub==1.0", "diffuse==1.0", "speech==1.0")
    save(user, ml)
    edit(ml.site / "diffuse/__init__.py")
    os.utime(ml.site / "speech/__init__.py")
    ml.install("hub==2.0")
    done = undo(user, ml)
    assert ("Your edit of diffuse 1.0 stays" in done.stdout, "edit of speech" in done.stdout) == (True, False)
    assert ml.runs("from diffuse import patched; from hub import cached_download")


def test_a_plain_undo_takes_back_the_install_and_not_the_patch_after_it(user, ml):
    ml.install("hub==1.0")
    save(user, ml)
    ml.install("six")
    save(user, ml)
    by_replacing(ml.site / "hub/__init__.py")
    undo(user, ml)
    assert ("six" in ml.versions(), ml.runs("from hub import patched")) == (False, True)


@any_editor
def test_an_edit_in_a_package_that_goes_is_named_beforehand_and_rescued(user, ml, edit):
    ml.install("hub==1.0")
    save(user, ml)
    ml.install("hub==2.0")
    edit(ml.site / "hub/__init__.py")
    assert "Your edit of hub 2.0 is replaced" in user.run("undo", ml.prefix).stdout
    assert_patch_is_rescued_and_named(user, undo(user, ml))
    assert ml.runs("from hub import cached_download")


@pytest.mark.parametrize("edit", [in_place, by_replacing])
def test_where_an_edit_is_all_that_changed_undo_takes_it_back_and_a_second_undo_returns_it(user, ml, edit):
    ml.install("hub==1.0")
    source = (file := ml.site / "hub/__init__.py").read_text()
    save(user, ml)
    edit(file)
    assert_patch_is_rescued_and_named(user, user.run("undo", ml.prefix, "--yes", "--no-probe"))
    assert file.read_text() == source
    undo(user, ml)
    assert PATCH in file.read_text()


def test_a_swapped_library_that_broke_it_goes_back_along_with_an_install(user, ml):
    good = contents(ml.prefix)
    save(user, ml)
    replace_file(ml.site / NCCL, b"another")
    ml.install("six")
    assert (undo(user, ml).returncode, contents(ml.prefix)) == (0, good)
    assert [path.read_bytes() for path in user.state.glob("rescued/**/libnccl*")] == [b"another"]


def test_a_file_that_poetry_wrote_another_package_into_is_fetched_or_stops_the_undo(user, ml):
    ml.install("pictures==1.0")
    save(user, ml)
    (ml.site / "pictures/filters.py").write_text("blur = 2")  # Poetry opens a file that is there with "wb"
    (info := ml.site / "intruder-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: intruder\nVersion: 1.0\n")
    (info / "RECORD").write_text("pictures/filters.py,,\n")
    broken = contents(ml.prefix)
    done = undo(user, ml)
    assert (done.returncode, contents(ml.prefix), "could not be fetched" in done.stderr) == (2, broken, True)
    assert user.run("undo", ml.prefix, "--yes", "--no-probe").returncode == 0
    assert ml.runs("from pictures.filters import blur; assert blur == 1")


@pytest.mark.parametrize("edit", [in_place, by_replacing])
@pytest.mark.parametrize("is_kept", [True, False])
def test_a_rollback_leaves_a_patch_in_the_package_that_the_upgrade_broke(user, ml, edit, is_kept):
    ml.install("hub==1.0", "diffuse==1.0")
    user.run("save" if is_kept else "check", ml.prefix)
    edit(ml.site / "diffuse/__init__.py")
    ml.install("hub==2.0")
    assert user.run("fix", ml.prefix, "--rollback", "--yes").returncode == 0
    assert ml.runs("from diffuse import patched")


@pytest.mark.parametrize("settings", ["", "keep_gb = 0"])
def test_fix_rescues_the_edits_that_its_installer_removes_and_no_others(user, ml, settings):
    user.configure(settings)
    ml.install("hub==1.0", "diffuse==1.0")
    user.check(ml)
    ml.install("hub==2.0")
    for name in ("hub", "diffuse"):
        in_place(ml.site / name / "__init__.py")
    done = user.run("fix", ml.prefix, "--yes")
    assert done.stdout.index("Your edit of hub 2.0 is replaced") < done.stdout.index("$ ")
    assert_patch_is_rescued_and_named(user, done)
    assert ml.runs("from diffuse import patched")


def test_fix_rescues_an_added_file_that_its_installer_overwrites_and_no_other(user, ml):
    for version, files in (("1", {"lib/conf.py": b""}), ("2", {})):
        source = b"" if version == "1" else b"raise ImportError('too new')"
        wheel(user.folder, "lib", version, files | {"lib/__init__.py": source}, ["torch"])
    user.variables["PIP_FIND_LINKS"] += f" {user.folder}"
    ml.pip("install", "lib==1")
    user.check(ml)
    ml.pip("install", "lib==2")
    (ml.site / "lib/conf.py").write_text(PATCH)
    (ml.site / "lib/mine.py").write_text("stays = True")
    assert_patch_is_rescued_and_named(user, user.run("fix", ml.prefix, "--yes"))
    assert ml.runs("import lib.mine")


def link_to_a_checkout(user, folder):
    checkout = folder.rename(user.home / "checkout")
    folder.symlink_to(checkout)
    by_replacing(checkout / "__init__.py")
    return checkout


def test_undo_sets_a_link_to_a_checkout_aside_and_can_be_taken_back(user, ml):
    ml.install("hub==1.0")
    save(user, ml)
    checkout = link_to_a_checkout(user, ml.site / "hub")
    shutil.rmtree(ml.site / "hub-1.0.dist-info")
    before = contents(checkout)
    assert f"{ml.site}/hub.cudacanary-saved" in undo(user, ml).stdout
    assert (ml.runs("from hub import patched"), ml.runs("import hub")) == (False, True)
    assert (undo(user, ml).returncode, contents(checkout)) == (0, before)


def test_neither_undo_nor_fix_touches_an_installed_package_that_is_a_link_to_a_checkout(user, ml):
    ml.install("hub==1.0", "diffuse==1.0")
    user.run("save", ml.prefix)
    ml.install("hub==2.0", "six")
    before = contents(checkout := link_to_a_checkout(user, ml.site / "hub"))
    for words in (["fix"], ["fix", "--rollback"]):
        assert "could write into the folder that" in user.run(*words, ml.prefix, "--yes").stderr
    assert "hub 2.0 stays as it is, since" in undo(user, ml).stdout
    assert (contents(checkout), "six" in ml.versions(), (ml.site / "hub").is_symlink()) == (before, False, True)


@pytest.mark.parametrize("saved_with_the_egg", [True, False])
def test_weights_in_an_egg_stay(user, ml, saved_with_the_egg):
    def install_egg():
        (egg / "EGG-INFO").mkdir(parents=True)
        (egg / "EGG-INFO/PKG-INFO").write_text("Name: detector\nVersion: 1.0\n")
        (egg / "EGG-INFO/SOURCES.txt").write_text("src/detector.py\nsrc/labels.txt\n")
        (egg / "detector.py").touch()
        (egg / "labels.txt").touch()

    egg = ml.site / "detector-1.0-py3.11.egg"
    for step in [install_egg, lambda: save(user, ml)][:: 1 if saved_with_the_egg else -1]:
        step()
    (egg / "model.pth").write_text("weights")
    ml.install("six")
    undo(user, ml)
    shipped = ["EGG-INFO", "detector.py", "labels.txt"] if saved_with_the_egg else []
    assert sorted(path.name for path in egg.iterdir()) == [*shipped, "model.pth"]


def test_weights_that_a_package_ships_as_pth_take_no_space(user, ml):
    wheel(user.folder, "lpips", "1.0", {"lpips/weights/vgg.pth": bytes(2 << 20)})
    ml.install("--find-links", user.folder, "lpips")
    save(user, ml)
    assert user.status()["kept_bytes"] < 1 << 20


def test_the_last_copy_of_an_edit_is_rescued_when_its_state_goes(user, ml):
    ml.install("hub==1.0")
    save(user, ml)
    in_place(ml.site / "hub/__init__.py")
    ml.install("hub==2.0")
    done = user.run("service", "uninstall")
    assert "Saved state 1 of" in done.stderr
    assert_patch_is_rescued_and_named(user, done)


def test_the_cap_spares_a_save_that_holds_only_a_build(user, ml):
    user.configure("keep_gb = 0.000001")
    install_kernels(ml, "1.0", "this GPU")
    first = save(user, ml)
    install_kernels(ml, "2.0", "another")
    save(user, ml)
    undo(user, ml, "--to", first)
    assert ml.runs(WORKS)


def test_a_saved_build_is_rescued_when_its_save_has_to_go(user, ml):
    wheel(user.folder, "ballast", "1", {"ballast.bin": bytes(3 << 20)})
    ml.install("--find-links", user.folder, "ballast")
    install_kernels(ml, "1.0", "this GPU")
    save(user, ml)
    ml.uninstall("kernels", "ballast")
    user.configure("keep_gb = 0.001")
    done = user.run("save", ml.prefix, "--no-probe")
    assert f"kernels 1.0 may exist nowhere else, and are now in {user.state}/rescued/kernels-1.0\n" in done.stderr
    shutil.copytree(user.state / "rescued/kernels-1.0", ml.prefix, dirs_exist_ok=True)
    assert (ml.runs(WORKS), ml.versions()["kernels"]) == (True, "1.0")


def test_no_number_of_saves_drops_the_first(user, bare):
    for number in range(12):
        (bare.site / f"p{number}-1.dist-info").mkdir()
        (bare.site / f"p{number}-1.dist-info/RECORD").touch()
        _, output = user.call("save", bare.prefix, "--no-probe", "--json")
    assert json.loads(output)["environments"][0]["kept"]["states"] == list(range(1, 13))


@pytest.mark.parametrize("pattern", ["index.json", "*index.json"])
def test_a_damaged_index_costs_no_save_and_two_are_set_aside_with_a_word(user, ml, pattern):
    install_kernels(ml, "1.0", "this GPU")
    first = save(user, ml)
    install_kernels(ml, "2.0", "another")
    for index in user.state.glob(f".kept/*/{pattern}"):
        index.write_text("")
    done = user.run("save", ml.prefix, "--no-probe")
    if pattern == "index.json":
        undo(user, ml, "--to", first)
        assert ml.runs(WORKS)
    else:
        (folder,) = user.state.glob("rescued/damaged-*")
        assert f"They are in {folder}" in done.stderr
        assert any(b"this GPU" in file.read_bytes() for file in folder.glob("files/*"))


def test_a_save_outlives_a_venv_that_is_built_anew(user, bare, ml):
    install_kernels(bare, "1.0", "this GPU")
    number = save(user, bare)
    shutil.rmtree(bare.prefix)
    save(user, ml)  # the housekeeping runs while it is gone
    must([sys.executable, "-m", "venv", "--without-pip", bare.prefix])
    bare.install("six")
    save(user, bare)
    assert "kept before this history begins" in user.run("history", bare.prefix).stdout
    undo(user, bare, "--to", number)
    assert bare.versions() == {"kernels": "1.0"}


@pytest.mark.full
def test_after_an_undo_the_real_pixi_knows_that_the_upgrade_is_not_installed(user):
    pixi = conda_program("pixi", "pixi")
    options = {"env": user.variables | {"PIXI_CACHE_DIR": str(user.folder / "cache")}, "cwd": user.folder}
    must([pixi, "init", "--channel", "conda-forge"], **options)
    must([pixi, "add", "python=3.11", "six=1.16"], **options)
    prefix = user.folder / ".pixi/envs/default"
    version = [prefix / "bin/python", "-c", "import six; print(six.__version__)"]
    user.run("save", prefix, "--no-probe")
    must([pixi, "add", "six=1.17"], **options)
    done = user.run("undo", prefix, "--yes", "--no-probe")
    assert (must(version), "Your edit" in done.stdout) == ("1.16.0\n", False)
    must([pixi, "run", "true"], **options)
    assert must(version) == "1.16.0\n", done.stdout
    must([pixi, "add", "six=1.17"], **options)
    assert must(version) == "1.17.0\n"
