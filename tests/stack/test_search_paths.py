"""Variables that make Python or the loader take another copy, or none."""

import shutil

import pytest

from support.tools import replace_file
from support.user import alarms, assert_fix_works, only_alarm


@pytest.mark.parametrize(
    ("variable", "entries", "library"),
    [
        pytest.param("LD_PRELOAD", ["nccl-2.21.5/libnccl.so.2"], "libnccl.so.2", id="preloaded NCCL"),
        pytest.param("LD_LIBRARY_PATH", ["nvjitlink-13.0"], "libnvJitLink.so.13", id="old nvJitLink"),
        pytest.param(
            "LD_LIBRARY_PATH",
            ["cudart", "cudnn-9.13"],
            "libcudnn_graph.so.9 9.13.0",
            id="old cuDNN in the second entry",
        ),
    ],
)
def test_a_variable_that_shadows_a_library_is_traced_to_its_line(user, ml, toys, variable, entries, library):
    value = ":".join(str(toys / entry) for entry in entries)
    user.variables[variable] = value
    (user.home / ".bashrc").write_text(f"# export {variable}=old\nsource ~/cuda.sh\n")
    (user.home / "cuda.sh").write_text(f"\nexport {variable}={value}\n")
    assert not ml.works()
    finding = only_alarm(user, ml)
    assert (finding["id"], finding["culprits"][0]) == ("library-shadowed", variable)
    assert library in finding["title"]
    assert f"Remove {toys / entries[-1]} from {variable}," in finding["fix"]["summary"]
    assert f"{user.home}/cuda.sh, line 2" in finding["fix"]["summary"]


def test_an_entry_with_origin_is_left_to_the_loader_beside_a_relative_one(user, ml, toys):
    user.variables["LD_LIBRARY_PATH"] = "$ORIGIN/../lib:here"
    user.check(ml, "--no-probe")
    user.variables.pop("LD_LIBRARY_PATH")
    (change,) = user.check(ml, "--no-probe")["changes"]
    assert change["before"] == f"$ORIGIN/../lib:{user.home}/here"


def test_every_stale_entry_is_named(user, ml, toys):
    second = shutil.copytree(toys / "nvjitlink-13.0", user.folder / "second")
    user.variables["LD_LIBRARY_PATH"] = f"{toys}/nvjitlink-13.0:{second}"
    assert f"{toys}/nvjitlink-13.0 and {second} from" in only_alarm(user, ml)["fix"]["summary"]


def test_a_variable_is_not_blamed_for_a_missing_package(user, ml, toys):
    ml.uninstall("nvidia-nccl-cu13")
    user.variables["LD_LIBRARY_PATH"] = f"{toys}/nccl-2.21.5"
    finding = only_alarm(user, ml)
    assert finding["id"] == "requirement-missing"
    assert_fix_works(user, ml, finding)


@pytest.mark.parametrize(
    ("package", "id"),
    [
        pytest.param("nvidia-nccl-cu13==2.27.7", "library-shadowed", id="of a library"),
        pytest.param("torch==2.13.0+cpu", "package-shadowed", id="of torch"),
    ],
)
def test_pythonpath_puts_another_copy_first(user, ml, package, id):
    ml.install("--no-deps", "--target", user.folder / "extra", package)
    user.variables["PYTHONPATH"] = str(user.folder / "extra")
    assert not ml.works()
    finding = only_alarm(user, ml)
    assert (finding["id"], finding["culprits"][0]) == (id, "PYTHONPATH")


def test_exports_added_to_the_activate_script_count(user, ml, toys):
    script = ml.prefix / "bin/activate"
    replace_file(script, script.read_bytes() + f'export LD_LIBRARY_PATH="{toys}/nvjitlink-13.0"\n'.encode())
    assert f"{script}, line" in only_alarm(user, ml)["fix"]["summary"]


def test_a_library_from_the_system_that_left_the_path(user, ml, toys):
    ml.uninstall("nvidia-nccl-cu13")
    shutil.rmtree(ml.site / "torch-2.14.1.dist-info")
    user.variables["LD_LIBRARY_PATH"] = f"{toys}/nccl-2.30.7"
    assert alarms(user.check(ml, "--no-probe")) == []
    del user.variables["LD_LIBRARY_PATH"]
    finding = only_alarm(user, ml)
    assert finding["id"] == "library-unreachable"
    assert f"Add {toys}/nccl-2.30.7 to" in finding["fix"]["summary"]


def test_a_token_on_the_culprits_line_is_neither_shown_nor_stored(user, ml, toys):
    library = user.variables["LD_PRELOAD"] = str(toys / "nccl-2.21.5/libnccl.so.2")
    (user.home / ".bashrc").write_text(f"export LD_PRELOAD={library} HF_TOKEN=hf_SECRET\n")
    shown = user.run("report", ml.prefix, "--markdown", "--no-probe").stdout
    assert (".bashrc, line 1" in shown, "SECRET" in shown) == (True, False)
    assert b"SECRET" not in (user.state / "history.sqlite3").read_bytes()
