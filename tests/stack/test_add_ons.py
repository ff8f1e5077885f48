"""Compiled packages beside the framework. A real load of each is the judge."""

import pytest

from support.tools import replace_file, run
from support.toy_stack import wheel
from support.user import alarms


def loads(ml, name):
    code = f"import ctypes, {name}; ctypes.CDLL({name}.__path__[0] + '/_C.so')"
    return run([ml.python, "-B", "-c", code], env=ml.variables, cwd="/").returncode == 0


@pytest.mark.parametrize(
    ("package", "title", "fixable"),
    [
        pytest.param(
            "torchvision==0.27.0", "torchvision 0.27.0 was built for another torch than 2.14.1", True, id="torchvision"
        ),
        pytest.param(
            "attention==0.7",
            "attention 0.7 was built for torch 2.12.0, but 2.14.1 is installed",
            True,
            id="pinned to another torch",
        ),
        pytest.param("homemade==1.0", "homemade 1.0 was built for another torch than 2.14.1", False, id="homemade"),
        pytest.param(
            "server==0.9", "server 0.9 was built for another torch than 2.14.1", False, id="needs the driver too"
        ),
        pytest.param(
            "cuda12ops==1.0",
            "cuda12ops 1.0 was built for CUDA 12, but torch 2.14.1 is for CUDA 13.0",
            False,
            id="for another CUDA",
        ),
    ],
)
def test_an_add_on_that_does_not_fit_is_an_error(user, ml, package, title, fixable):
    ml.install("--no-deps", package)
    name = package.partition("==")[0]
    assert not loads(ml, name)
    for flags in (["--no-probe"], []):
        (finding,) = alarms(user.check(ml, *flags))
        assert (finding["severity"], finding["id"], finding["title"]) == ("error", "add-on-mismatch", title)
    assert bool(finding["fix"]["commands"]) == fixable
    if fixable:
        user.apply(finding)
        assert loads(ml, name)
        assert user.check(ml)["frameworks"][0]["version"] == "2.14.1"


def test_add_ons_that_fit_are_no_alarm_despite_plugins_and_variants_that_cannot_load(user, ml):
    ml.install(
        "torchvision==0.29.1", "attention==0.9", "audio", "quant==2.0", "server==1.0", "needy", "translate", "bridge"
    )
    assert loads(ml, "audio")
    report = user.check(ml)
    assert alarms(report) == []
    assert len(report["frameworks"][0]["add_ons"]) == 8
    assert any("translate 1.0 opens libcublas.so.7" in finding["title"] for finding in report["findings"])


def test_an_add_on_with_no_variant_for_this_cuda_is_an_alarm(user, ml):
    ml.install("quant==1.0")
    assert alarms(user.check(ml))[0]["title"].startswith("quant 1.0 was built for CUDA 12")


def test_the_package_that_moved_is_blamed(user, ml):
    ml.install("torchvision==0.29.1")
    user.check(ml)
    ml.install("torch==2.12.0")
    (finding,) = alarms(user.check(ml))
    assert finding["culprits"][0] == "torch 2.12.0"
    user.apply(finding)
    assert loads(ml, "torchvision")


def test_an_add_on_that_never_fitted_does_not_hide_a_lost_gpu(user, ml):
    ml.install("--no-deps", "homemade==1.0")
    assert alarms(user.check(ml, "--no-probe")) == alarms(user.check(ml, "--no-probe"))
    rehearsal = user.run("try", ml.prefix, "--no-probe", "--", "--no-deps", "torch==2.13.0+cpu")
    assert "replaced a CUDA 13.0 build" in rehearsal.stdout
    ml.install("--no-deps", "torch==2.13.0+cpu")
    for _ in range(2):
        (finding,) = alarms(user.check(ml, "--no-probe"))
        assert (finding["id"], finding["fix"]["commands"][0][-1]) == ("gpu-build-replaced", "torch==2.14.1")


def test_several_misfit_add_ons_are_one_finding_with_one_fix(user, ml):
    ml.install("--no-deps", "torchvision==0.27.0", "attention==0.7")
    (finding,) = alarms(user.check(ml))
    assert finding["culprits"] == ["attention 0.7", "torchvision 0.27.0"]
    user.apply(finding)
    assert loads(ml, "attention")
    assert loads(ml, "torchvision")


def test_a_cuda_add_on_on_a_cpu_build(user, ml):
    ml.install("--no-deps", "torch==2.13.0+cpu", "cudaops")
    assert alarms(user.check(ml))[0]["title"].startswith("cudaops 1.0 needs a CUDA build of torch")


def test_a_damaged_add_on_is_reinstalled(user, ml):
    ml.install("torchvision==0.29.1")
    file = ml.site / "torchvision/_C.so"
    replace_file(file, file.read_bytes()[:3000])
    (finding,) = alarms(user.check(ml))
    assert finding["title"] == "_C.so of torchvision 0.29.1 is damaged"
    user.apply(finding)
    assert loads(ml, "torchvision")


def test_an_add_on_that_needs_a_newer_c_library(user, ml):
    ml.install("modern")
    assert not loads(ml, "modern")
    assert alarms(user.check(ml))[0]["title"] == "modern 1.0 needs GLIBC_2.99, which this system's libc.so.6 lacks"


def test_an_add_on_without_code_for_the_gpu_is_a_warning(linux, ml):
    ml.install("hopperonly")
    assert linux.verdict(ml) == "warning add-on-gpu: hopperonly 1.0 has no code for GPU 8.6 (sm_86)"
    linux.gpus("9.0")
    assert linux.alarms(ml) == []


def test_a_misfit_that_only_the_add_ons_import_shows(user, ml):
    ml.install("picky")
    assert alarms(user.check(ml, "--no-probe")) == []
    (finding,) = alarms(user.check(ml))
    assert finding["title"] == "picky 1.0 fails to import: RuntimeError: operator picky::nms does not exist"


def test_an_add_on_that_loses_kernels_which_did_fit_is_an_error_although_it_imports(user, ml):
    ml.install("skipper", "torch==2.12.0")
    user.check(ml, "--no-probe")
    ml.install("torch==2.14.1")
    assert alarms(user.check(ml))[0]["culprits"] == ["torch 2.14.1", "skipper 1.0"]


def test_an_add_on_that_passes_over_its_kernels_on_purpose_is_no_alarm(user, ml):
    ml.install("skipper")
    assert (loads(ml, "skipper"), ml.runs("import skipper")) == (False, True)
    assert [bool(alarms(user.check(ml, *flags))) for flags in (["--no-probe"], [], ["--no-probe"])] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    ("torch", "pin", "expected"),
    [
        pytest.param("2.14.1", "torch", "torchvision===0.29.1", id="torch from the default index"),
        pytest.param("2.14.1+cu130", "torch==2.14.1+cu126", "torchvision==0.29.1+cu130", id="torch with a label"),
    ],
)
def test_the_right_release_for_another_cuda_is_replaced_by_the_same_release(user, ml, toys, torch, pin, expected):
    metadata = ml.site / "torch-2.14.1.dist-info/METADATA"
    replace_file(metadata, metadata.read_bytes().replace(b"Version: 2.14.1", f"Version: {torch}".encode()))
    metadata.parent.rename(ml.site / f"torch-{torch}.dist-info")
    files = {"torchvision/__init__.py": b"", "torchvision/_C.so": toys / "cuda12ops-1.0/_C.so"}
    wheel(user.folder, "torchvision", "0.29.1+cu126", files, [pin])
    ml.install("--no-deps", *user.folder.glob("*.whl"))
    (finding,) = alarms(user.check(ml, "--no-probe"))
    assert finding["fix"]["commands"][0][-2:] == [expected, f"torch=={torch}"]
