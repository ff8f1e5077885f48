"""Each way of damaging an install: the verdict agrees with a real import, names the cause, and its fix works."""

import pytest

from support.native import for_another_processor
from support.tools import replace_file
from support.toy_stack import NCCL
from support.user import alarms, assert_fix_works, only_alarm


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


@pytest.mark.parametrize("name", BREAKAGES)
def test_a_breakage_is_named_and_its_fix_works(user, ml, toys, name):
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
def test_a_harmless_change_is_no_alarm(user, ml, toys, name):
    HARMLESS[name](ml, toys)
    assert ml.works()
    report = user.check(ml, "--no-probe")
    assert (report["status"], alarms(report)) == ("unverified", [])


def test_mixed_parts_of_two_cudnns_are_an_error(user, ml, toys):
    swap_cudnn(ml, toys, 29, "*_ops*")
    finding = only_alarm(user, ml)
    assert "must match" in finding["detail"]
    assert_fix_works(user, ml, finding)


@pytest.mark.parametrize(
    ("words", "id"),
    [
        pytest.param(["nvidia-nccl-cu12==2.31.1"], "library-overwritten", id="overwritten by a newer one"),
        pytest.param(["--no-deps", "nvidia-nvjitlink==13.1.0"], "requirement-version", id="below a range"),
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
