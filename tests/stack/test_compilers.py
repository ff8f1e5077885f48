"""Triton, nvcc and gcc, which matter only to code that compiles."""

import re

from support.user import alarms, assert_fix_works, only_alarm


def toolkit(user, version, newest_gcc=99):
    root = user.folder / f"cuda-{version}"
    (root / "include/crt").mkdir(parents=True)
    (root / "bin").mkdir()
    (root / "bin/nvcc").touch()
    (root / "include/cuda_runtime_api.h").write_text(f"#define CUDART_VERSION  {version}\n")
    (root / "include/crt/host_config.h").write_text(f"#if __GNUC__ > {newest_gcc}\n")
    user.variables["CUDA_HOME"] = str(root)


def severities(user, ml):
    findings = user.check(ml, "--no-probe")["findings"]
    return [(each["severity"], each["title"]) for each in findings if re.search("triton|nvcc", each["title"])]


def test_triton_is_a_note_unless_the_project_compiles(user, project):
    project.uninstall("triton")
    title = "torch 2.14.1 needs triton 3.8.0, which is not installed"
    assert severities(user, project) == [("note", title)]
    project.write("train.py", "model = torch.compile(model)")
    assert severities(user, project) == [("warning", title)]


def test_triton_is_a_warning_for_as_long_as_a_change_leaves_it_unfit(user, project):
    user.check(project, "--no-probe")
    project.uninstall("triton")
    assert alarms(user.check(project))[0]["id"] == "compiler-mismatch"
    project.install("six")
    assert_fix_works(user, project, only_alarm(user, project, "warning"))


def test_nvcc_for_another_cuda_is_a_note_unless_the_project_builds_extensions(user, project):
    toolkit(user, 12040)
    title = "nvcc 12.4 cannot build extensions for torch 2.14.1, which is for CUDA 13.0"
    assert severities(user, project) == [("note", title)]
    project.write("setup.py", "from torch.utils.cpp_extension import CUDAExtension")
    assert severities(user, project) == [("warning", title)]


def test_a_gcc_that_nvcc_refuses_is_a_warning_where_they_did_fit(user, project):
    toolkit(user, 13010, newest_gcc=14)
    for major in (14, 15):
        (user.folder / f"gcc-{major}").touch()
    user.variables["CC"] = str(user.folder / "gcc-14")
    assert severities(user, project) == []
    user.variables["CC"] = str(user.folder / "gcc-15")
    assert severities(user, project) == [("warning", "nvcc 13.1 refuses gcc 15, so no CUDA extension can be built")]
    user.run("accept", project.prefix)
    assert severities(user, project)[0][0] == "note"
