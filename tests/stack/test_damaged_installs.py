"""Each way of breaking a stack: the verdict agrees with a real import, names the cause, and its fix works."""

import os
import shutil
import sys

import pytest
from uv import find_uv_bin

from support.native import for_another_processor
from support.tools import must, replace_file
from support.user import alarms

NCCL = "nvidia/nccl/lib/libnccl.so.2"


def truncate(path):
    replace_file(path, path.read_bytes()[:20000])


def swap_cudnn(ml, toys, minor, pattern="*"):
    for file in (toys / f"cudnn-9.{minor}").glob(pattern):
        replace_file(ml.site / "nvidia/cudnn/lib" / file.name, file.read_bytes())


def overwrite_then_remove(ml, toys):
    ml.install("nvidia-nccl-cu12==2.21.5")
    ml.uninstall("nvidia-nccl-cu12")


def other_cuda_instead(ml, toys):
    ml.uninstall("nvidia-nccl-cu13")
    ml.install("nvidia-nccl-cu12==2.21.5")


BREAKAGES = {
    "uninstalled": (
        lambda ml, toys: ml.uninstall("nvidia-cudnn-cu13"),
        "requirement-missing: torch 2.14.1 needs nvidia-cudnn-cu13 9.24.0.1, which is not installed",
    ),
    "required through an extra": (
        lambda ml, toys: ml.uninstall("nvidia-cusparse"),
        "requirement-missing: torch 2.14.1 needs nvidia-cusparse 12.6.3.3, which is not installed",
    ),
    "gone with its metapackage": (
        lambda ml, toys: ml.uninstall("nvidia-cusparse", "cuda-toolkit"),
        "requirement-missing: torch 2.14.1 needs cuda-toolkit 13.0.3, which is not installed",
    ),
    "several at once": (
        lambda ml, toys: ml.uninstall("nvidia-cudnn-cu13", "nvidia-nccl-cu13", "nvidia-cusparse"),
        "requirement-missing: torch 2.14.1 needs nvidia-cudnn-cu13 9.24.0.1, which is not installed (and 2 more)",
    ),
    "another CUDA's in its place": (
        other_cuda_instead,
        "requirement-missing: torch 2.14.1 needs nvidia-nccl-cu13 2.30.7, which is not installed",
    ),
    "downgraded": (
        lambda ml, toys: ml.install("--no-deps", "nvidia-nccl-cu13==2.27.7"),
        "requirement-version: torch 2.14.1 needs nvidia-nccl-cu13 2.30.7, but 2.27.7 is installed",
    ),
    "below a range": (
        lambda ml, toys: ml.install("--no-deps", "nvidia-nvjitlink==13.0.0"),
        "requirement-version: torch 2.14.1 needs nvidia-nvjitlink >=13.2,<14, but 13.0.0 is installed",
    ),
    "cuDNN downgraded": (
        lambda ml, toys: ml.install("--no-deps", "nvidia-cudnn-cu13==9.13.0.1"),
        "requirement-version: torch 2.14.1 needs nvidia-cudnn-cu13 9.24.0.1, but 9.13.0.1 is installed",
    ),
    "overwritten": (
        lambda ml, toys: ml.install("nvidia-nccl-cu12==2.21.5"),
        "library-overwritten: nvidia-nccl-cu12 2.21.5 overwrote libnccl.so.2, which torch needs from nvidia-nccl-cu13",
    ),
    "taken by an uninstall": (
        overwrite_then_remove,
        "library-deleted: libnccl.so.2 is missing from nvidia-nccl-cu13 2.30.7",
    ),
    "part of cuDNN deleted": (
        lambda ml, toys: (ml.site / "nvidia/cudnn/lib/libcudnn_graph.so.9").unlink(),
        "library-deleted: libcudnn_graph.so.9 is missing from nvidia-cudnn-cu13 9.24.0.1",
    ),
    "its own library deleted": (
        lambda ml, toys: (ml.site / "torch/lib/libtorch.so").unlink(),
        "library-deleted: libtorch.so is missing from torch 2.14.1",
    ),
    "truncated": (
        lambda ml, toys: truncate(ml.site / NCCL),
        "library-damaged: libnccl.so.2 of nvidia-nccl-cu13 2.30.7 is damaged",
    ),
    "zeroed": (
        lambda ml, toys: replace_file(ml.site / NCCL, bytes((ml.site / NCCL).stat().st_size)),
        "library-damaged: libnccl.so.2 of nvidia-nccl-cu13 2.30.7 is damaged",
    ),
    "for another processor": (
        lambda ml, toys: replace_file(ml.site / NCCL, for_another_processor((ml.site / NCCL).read_bytes(), "machine")),
        "library-damaged: libnccl.so.2 of nvidia-nccl-cu13 2.30.7 is damaged",
    ),
    "cuDNN swapped by hand": (
        lambda ml, toys: swap_cudnn(ml, toys, 13),
        "library-replaced: libcudnn_graph.so.9 of nvidia-cudnn-cu13 9.24.0.1 was replaced by hand with cuDNN 9.13.0",
    ),
    "swapped by hand": (
        lambda ml, toys: replace_file(ml.site / NCCL, (toys / "nccl-2.21.5/libnccl.so.2").read_bytes()),
        "library-replaced: libnccl.so.2 of nvidia-nccl-cu13 2.30.7 was replaced by hand with another build",
    ),
    "half installed": (
        lambda ml, toys: next(ml.site.glob("torch/_C*.so")).unlink(),
        "package-incomplete: torch 2.14.1 is incomplete: it lacks torch/_C",
    ),
}


def only_alarm(user, ml, severity="error"):
    (finding,) = alarms(user.check(ml, "--no-probe"))
    assert finding["severity"] == severity
    assert finding["fix"]["summary"]
    return finding


def assert_fix_works(user, ml, finding):
    user.apply(finding)
    assert ml.works()
    assert alarms(user.check(ml, "--no-probe")) == []


@pytest.mark.parametrize("name", BREAKAGES)
def test_breakage(user, ml, toys, name):
    damage, expected = BREAKAGES[name]
    damage(ml, toys)
    assert not ml.works()
    finding = only_alarm(user, ml)
    assert f"{finding['id']}: {finding['title']}" == expected
    user.apply(finding)
    assert ml.works()
    assert user.check(ml, "--no-probe")["status"] != "broken"


HARMLESS = {
    "nothing": lambda ml, toys: None,
    "another package": lambda ml, toys: ml.install("six"),
    "a requirement that is not loaded": lambda ml, toys: ml.uninstall("triton"),
    "only the metapackage": lambda ml, toys: ml.uninstall("cuda-toolkit"),
    "a newer cuDNN": lambda ml, toys: ml.install("--no-deps", "nvidia-cudnn-cu13==9.29.0.1"),
    "a newer cuDNN by hand": lambda ml, toys: swap_cudnn(ml, toys, 29),
    "an optional engine": lambda ml, toys: (ml.site / "nvidia/cudnn/lib/libcudnn_engines_tensor_ir.so.9").unlink(),
    "a conflict elsewhere": lambda ml, toys: ml.install("--no-deps", "xgboost"),
    "debris": lambda ml, toys: (ml.site / "~orch-2.13.0.dist-info").mkdir(),
    "an old copy that loses to RPATH": lambda ml, toys: ml.variables.update(LD_LIBRARY_PATH=f"{toys}/nccl-2.21.5"),
    "a copy that wins and fits": lambda ml, toys: ml.variables.update(LD_LIBRARY_PATH=f"{toys}/nvjitlink-13.1"),
    "a preload that is not there": lambda ml, toys: ml.variables.update(LD_PRELOAD="/absent/libnccl.so.2"),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_no_false_alarm(user, ml, toys, name):
    HARMLESS[name](ml, toys)
    assert ml.works()
    report = user.check(ml, "--no-probe")
    assert (report["status"], alarms(report)) == ("unverified", [])


@pytest.mark.parametrize(
    ("variable", "entries", "library"),
    [
        ("LD_PRELOAD", ["nccl-2.21.5/libnccl.so.2"], "libnccl.so.2"),
        ("LD_LIBRARY_PATH", ["nvjitlink-13.0"], "libnvJitLink.so.13"),
        ("LD_LIBRARY_PATH", ["cudart", "cudnn-9.13"], "libcudnn_graph.so.9 9.13.0"),
    ],
)
def test_shadowed_by_a_variable(user, ml, toys, variable, entries, library):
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
    ("package", "id"), [("nvidia-nccl-cu13==2.27.7", "library-shadowed"), ("torch==2.13.0+cpu", "package-shadowed")]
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


def test_parts_of_two_cudnns(user, ml, toys):
    swap_cudnn(ml, toys, 29, "*_ops*")
    finding = only_alarm(user, ml)
    assert "must match" in finding["detail"]
    assert_fix_works(user, ml, finding)


@pytest.mark.parametrize(
    ("words", "id"),
    [
        (["nvidia-nccl-cu12==2.31.1"], "library-overwritten"),
        (["--no-deps", "nvidia-nvjitlink==13.1.0"], "requirement-version"),
    ],
)
def test_what_still_loads_is_a_warning(user, ml, words, id):
    ml.install(*words)
    assert ml.works()
    finding = only_alarm(user, ml, "warning")
    assert finding["id"] == id
    assert_fix_works(user, ml, finding)


def test_a_change_that_keeps_the_size_is_noticed(user, ml):
    data = bytearray((ml.site / NCCL).read_bytes())
    data[100000] ^= 1
    replace_file(ml.site / NCCL, data)
    assert only_alarm(user, ml, "warning")["id"] == "library-damaged"


def test_a_python_requirement_of_the_import_is_an_error(user, ml):
    ml.uninstall("typing-extensions")
    assert "typing-extensions >=4.10" in only_alarm(user, ml)["title"]


def test_a_fix_does_not_remove_what_another_package_needs(user, ml):
    ml.install("xgboost", "nvidia-nccl-cu12==2.21.5")
    finding = only_alarm(user, ml)
    assert "xgboost needs it" in finding["fix"]["summary"]
    user.apply(finding)
    assert ml.works()
    ml.pip("check")
    assert only_alarm(user, ml, "warning")["id"] == "library-shared"


@pytest.mark.parametrize(
    ("packages", "rival"),
    [
        (["tensorflow-rival", "nvidia-nccl-cu12==2.21.5"], "tensorflow-rival"),
        (["old-trainer", "nvidia-nccl-cu13==2.27.7"], "old-trainer"),
    ],
)
def test_a_real_conflict_gets_no_commands(user, ml, packages, rival):
    ml.install("--no-deps", *packages)
    fix = only_alarm(user, ml)["fix"]
    assert fix["commands"] == []
    assert rival in fix["summary"]


def test_a_range_is_pinned_to_the_last_good_version(user, ml):
    user.check(ml, "--no-probe")
    ml.install("--no-deps", "nvidia-nvjitlink==13.0.0")
    report = user.check(ml, "--no-probe")
    assert report["changes"] == [{"what": "nvidia-nvjitlink", "before": "13.2.0", "after": "13.0.0"}]
    assert report["findings"][0]["fix"]["commands"] == [
        [str(ml.python), "-m", "pip", "install", "nvidia-nvjitlink==13.2.0"]
    ]


def test_uv_mends_an_environment_without_pip(user, ml):
    ml.uninstall("pip")
    ml.install("nvidia-nccl-cu12==2.21.5")
    user.variables["PATH"] += f":{os.path.dirname(find_uv_bin())}"
    finding = only_alarm(user, ml)
    assert [command[1:3] for command in finding["fix"]["commands"]] == [["pip", "uninstall"], ["pip", "install"]]
    assert_fix_works(user, ml, finding)


def test_a_cpu_build_is_an_error_only_after_a_cuda_build(user, ml):
    user.check(ml, "--no-probe")
    ml.uninstall("torch")
    assert user.check(ml)["findings"][0]["id"] == "no-framework"
    ml.install("torch==2.13.0+cpu")
    for _ in range(2):
        finding = only_alarm(user, ml)
        assert finding["id"] == "gpu-build-replaced"
    shutil.move(user.state, user.folder / "aside")
    assert alarms(user.check(ml, "--no-probe")) == []
    assert_fix_works(user, ml, finding)


def test_a_cpu_build_beside_a_gpu_is_a_warning(user, ml, gpu):
    ml.install("torch==2.13.0+cpu")
    assert only_alarm(user, ml, "warning")["id"] == "no-cuda-build"


def test_a_library_from_the_system_that_left_the_path(user, ml, toys):
    ml.uninstall("nvidia-nccl-cu13")
    shutil.rmtree(ml.site / "torch-2.14.1.dist-info")
    user.variables["LD_LIBRARY_PATH"] = f"{toys}/nccl-2.30.7"
    assert alarms(user.check(ml, "--no-probe")) == []
    del user.variables["LD_LIBRARY_PATH"]
    finding = only_alarm(user, ml)
    assert finding["id"] == "library-unreachable"
    assert f"Add {toys}/nccl-2.30.7 to" in finding["fix"]["summary"]


def test_the_base_python_is_gone(user, ml):
    for link in (ml.prefix / "bin").glob("python*"):
        link.unlink()
        link.symlink_to("/removed/bin/python3")
    user.variables["PATH"] += f":{sys.base_prefix}/bin"
    (finding,) = alarms(user.check(ml))
    assert finding["id"] == "python-missing"
    replace_file(ml.prefix / "pyvenv.cfg", (ml.prefix / "pyvenv.cfg").read_bytes())
    assert_fix_works(user, ml, finding)


def test_the_base_python_became_another_version(user, ml):
    newer = user.folder / "usr/bin/python3.99"
    newer.parent.mkdir(parents=True)
    shutil.copy(sys.executable, newer)
    ml.python.unlink()
    ml.python.symlink_to(newer)
    assert "its base is now Python 3.99" in only_alarm(user, ml)["title"]


def test_the_user_site_counts_where_python_reads_it(user, toys):
    user.use_only(toys / "wheels")
    shared = user.new_venv("shared", "--system-site-packages", "--without-pip")
    user_site = must([shared.python, "-m", "site", "--user-site"], env=user.variables).strip()
    shared.install("--target", user_site, "torch==2.14.1")
    assert shared.works()
    assert user.check(shared, "--no-probe")["frameworks"][0]["version"] == "2.14.1"
    os.remove(f"{user_site}/{NCCL}")
    assert only_alarm(user, shared)["id"] == "library-deleted"


def test_why_shows_the_search_the_winner_and_its_owner(user, ml, toys):
    user.variables["LD_LIBRARY_PATH"] = f"{user.home}:{toys}/nvjitlink-13.0"
    done = user.run("why", ml.prefix, "nvjitlink")
    assert done.returncode == 1
    assert [" ".join(line.split()) for line in done.stdout.splitlines()][:6] == [
        "libnvJitLink.so.13",
        "needed by libcusparse.so.12",
        f"loads {toys}/nvjitlink-13.0/libnvJitLink.so.13 (in no package)",
        f"tried {user.home} (LD_LIBRARY_PATH): it is not there",
        f"{toys}/nvjitlink-13.0 (LD_LIBRARY_PATH): found",
        f"unused {ml.site}/nvidia/nvjitlink/lib/libnvJitLink.so.13",
    ]
    assert "from nvidia-nccl-cu13 2.30.7" in user.run("why", ml.prefix, "libnccl.so.2").stdout
    assert user.run("why", ml.prefix, "libnothing").returncode == 2
