"""The framework's Python dependencies move under it."""

import pytest

from support.native import calls, library
from support.tools import replace_file
from support.user import alarms


def test_numpy_2_under_a_build_for_it_is_no_alarm(user, ml):
    ml.install("numpy==2.2.6")
    assert alarms(user.check(ml)) == []


def test_numpy_2_under_a_build_for_numpy_1(user, ml):
    ml.install("torch==2.2.2", "numpy==1.26.4")
    assert alarms(user.check(ml)) == []
    ml.install("numpy==2.2.6")
    (finding,) = alarms(user.check(ml))  # although the import passes
    assert finding["title"] == "torch 2.2.2 was built for NumPy 1, but numpy 2.2.6 is installed"
    assert finding["fix"]["commands"][0][-1] == "numpy==1.26.4"


def test_numpy_stays_where_another_package_needs_it(user, ml):
    ml.install("torch==2.2.2", "new-science")
    (finding,) = alarms(user.check(ml))
    assert finding["fix"]["commands"] == []
    assert "But new-science 1.0 needs numpy >=2" in finding["fix"]["summary"]


def test_the_fix_puts_the_framework_back_if_it_moved_and_numpy_did_not(user, ml):
    ml.install("numpy==2.2.6")
    user.check(ml)
    ml.install("torch==2.2.2")
    assert alarms(user.check(ml))[0]["fix"]["commands"][0][-1] == "torch==2.14.1"


def test_a_violated_lower_bound_counts_only_for_what_the_import_loads(user, ml):
    ml.uninstall("triton")
    ml.install("--no-deps", "new-science", "numpy==1.26.4")
    assert alarms(user.check(ml, "--no-probe")) == []
    ml.install("typing-extensions==4.1.0")
    assert alarms(user.check(ml, "--no-probe"))[0]["id"] == "requirement-version"


def test_a_dependency_from_pythonpath_hides_the_right_one(user, ml):
    ml.install("torch==2.2.2", "numpy==1.26.4")
    ml.install("--target", user.folder / "extra", "numpy==2.2.6")
    user.variables["PYTHONPATH"] = str(user.folder / "extra")
    (finding,) = alarms(user.check(ml))
    assert (finding["id"], finding["culprits"]) == ("package-shadowed", ["PYTHONPATH", "numpy 2.2.6"])


def test_a_new_mkl_is_no_alarm_for_a_build_that_does_without_the_removed_symbol(user, ml):
    (ml.site / "mkl-2025.0.dist-info").mkdir()
    assert alarms(user.check(ml, "--no-probe")) == []


def test_the_symbol_that_mkl_removed(user, ml):
    (ml.site / "mkl-2025.0.dist-info").mkdir()
    user.check(ml, "--no-probe")
    needy = library(user.folder / "libtorch_cuda.so", calls("iJIT_NotifyEvent"))
    replace_file(ml.site / "torch/lib/libtorch_cuda.so", needy.read_bytes())
    assert not ml.works()
    finding = alarms(user.check(ml, "--no-probe"))[0]
    assert finding["title"] == "torch 2.14.1 needs a symbol that MKL 2024.1 removed, but mkl 2025.0 is installed"
    assert finding["fix"]["commands"][0][-1] == "mkl<2024.1"


@pytest.mark.parametrize(
    ("plugin", "checks_it", "works"),
    [
        pytest.param("0.4.35", False, True, id="allowed"),
        pytest.param("0.4.35", True, False, id="forbidden"),
        pytest.param("0.4.30", False, False, id="neither version"),
    ],
)
def test_jaxs_plugin_may_have_jaxs_version_until_jaxlib_forbids_it(linux, user, plugin, checks_it, works):
    venv = user.new_venv("jax", "--without-pip")
    for name in ("jax-0.4.35", "jaxlib-0.4.34", f"jax_cuda12_plugin-{plugin}", f"jax_cuda12_pjrt-{plugin}"):
        (venv.site / f"{name}.dist-info").mkdir()
    library(venv.site / "jaxlib/xla_extension.so")
    (venv.site / "jax").mkdir()
    for name in ["jax/__init__.py"] + ["jaxlib/plugin_support.py"] * checks_it:
        (venv.site / name).touch()
    assert ("dependency-drift" not in [finding.id for finding in linux.alarms(venv)]) == works
