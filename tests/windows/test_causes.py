"""Each way of breaking a stack on Windows: the cause, where things are, and both ways out."""

import shutil

import pytest

from support.mingw import dll
from support.toy_pc import WITH_GPU, Pc, install, tensorflow, tensorflow1, tensorflow210, torch, write


@pytest.fixture
def pc(tmp_path):
    return Pc(tmp_path)


@pytest.fixture
def tf(pc):
    """A working tensorflow-gpu 1.3.0 in a per-user install."""
    prefix = pc.python("Users/小明/AppData/Local/Programs/Python/Python36")
    tensorflow1(prefix, "1.3.0")
    pc.path(pc.toolkit("8.0"), pc.cudnn(6021, 8000, "libs/six"))
    assert pc.alarms(prefix) == []
    return prefix


@pytest.fixture
def tf2(pc):
    """A working tensorflow 2.10.1 in a venv."""
    prefix = pc.venv("project/.venv", pc.python("Python310", "3.10"), "3.10")
    tensorflow210(prefix)
    pc.path(pc.toolkit("11.2"), pc.cudnn8("8.1.1.33", pc.root / "libs/eight"))
    assert pc.alarms(prefix) == []
    return prefix


@pytest.fixture
def py311(pc):
    return pc.python("Python311", "3.11")


def only(pc, prefix, severity="error"):
    (finding,) = pc.alarms(prefix)
    assert finding.severity == severity
    return finding


def pip_words(finding):
    return [" ".join(command[3:]) for command in finding.fix.commands]


@pytest.mark.parametrize(
    ("version", "needed", "code", "other"),
    [pytest.param("1.3.0", 6, 5110, "1.2.1", id="too old"), pytest.param("1.2.1", 5, 6021, "1.4.0", id="too new")],
)
def test_cudnn_of_the_wrong_major(pc, tf, version, needed, code, other):
    shutil.rmtree(pc.root / "libs")
    tensorflow1(tf, version) if version != "1.3.0" else None
    pc.path(pc.toolkit("8.0"), pc.cudnn(code, 8000, "libs/other"))
    finding = only(pc, tf)
    assert finding.title == (
        f"tensorflow-gpu {version} needs cuDNN {needed} (cudnn64_{needed}.dll), but cuDNN {code // 1000} is installed"
    )
    assert f"is in {pc.root}/libs/other." in finding.detail
    assert finding.fix.summary.startswith(f"Install tensorflow-gpu {other}")
    assert f"Or download the zip file of cuDNN {needed}" in finding.fix.summary
    assert finding.fix.commands == ((f"{tf}/python.exe", "-m", "pip", "install", f"tensorflow-gpu=={other}"),)


def test_the_way_back_is_the_version_that_last_worked(pc, tf):
    pc.remember(tf)
    tensorflow1(tf, "1.12.0")
    finding = only(pc, tf)
    assert finding.title == "tensorflow-gpu 1.12.0 needs CUDA 9.0 and cuDNN 7, but CUDA 8.0 and cuDNN 6 are installed"
    assert pip_words(finding) == ["install tensorflow-gpu==1.3.0"]


def test_a_package_that_needs_the_present_version_stops_the_command(pc, tf):
    tensorflow1(tf, "1.12.0")
    install(tf, "trainer", "1.0", requires=["tensorflow-gpu>=1.10"])
    fix = only(pc, tf).fix
    assert (fix.commands, "trainer 1.0 needs" in fix.summary) == ((), True)


@pytest.mark.parametrize(
    "folder",
    [
        "libs/beside",
        "libs/beside/bin",
        "tools/cuda/bin",
        "Program Files/NVIDIA/CUDNN/v6.0/bin/8.0",
        "Program Files/NVIDIA GPU Computing Toolkit/CUDA/v7.5/bin",
        "Users/小明/Downloads/cudnn-8.0-windows10-x64-v6.0/cuda/bin",
        "elsewhere/entirely/bin",
    ],
)
def test_the_right_cudnn_is_found_off_path(pc, tf, folder):
    shutil.rmtree(pc.root / "libs/six")
    pc.variables["CUDA_PATH_V7_0"] = str(pc.root / "elsewhere/entirely")
    pc.cudnn(7500, 8000, "libs/a-renamed-one", name="cudnn64_6.dll")
    pc.cudnn(6021, 7050, "libs/a-wrong-cuda")
    pc.cudnn(6021, 8000, folder)
    pc.path(pc.toolkit("8.0"), pc.cudnn(5110, 8000, "libs/five"))
    finding = only(pc, tf)
    assert finding.title == "tensorflow-gpu 1.3.0 needs cuDNN 6 (cudnn64_6.dll), but PATH has cuDNN 5"
    assert finding.fix.summary.startswith(f"Add {pc.root / folder} to PATH")
    pc.path(pc.toolkit("8.0"), pc.root / "libs/five", pc.root / folder)
    assert pc.alarms(tf) == []


def test_the_toolkit_is_not_on_path(pc, tf):
    pc.path(pc.root / "libs/six")
    finding = only(pc, tf)
    assert finding.id == "library-unreachable"
    assert finding.title == "tensorflow-gpu 1.3.0 needs CUDA 8.0 (cublas64_80.dll), which is installed but not on PATH"
    assert finding.fix.summary == f"Add {pc.toolkit('8.0')} to PATH. Then open a new terminal."


def test_a_toolkit_of_the_wrong_version_gets_both_ways_out(pc, tf):
    shutil.rmtree(pc.toolkit("8.0"))
    pc.path(pc.toolkit("9.0"), pc.root / "libs/six", pc.cudnn(7605, 9000, "libs/seven"))
    finding = only(pc, tf)
    assert finding.title == "tensorflow-gpu 1.3.0 needs CUDA 8.0 (cublas64_80.dll), but CUDA 9.0 is installed"
    assert "CUDA Toolkit 8.0 for Windows from https://developer.nvidia.com/cuda-80-" in finding.fix.summary
    assert pip_words(finding) == ["install tensorflow-gpu==1.12.3"]


@pytest.mark.parametrize(
    ("entry", "flaw"),
    [
        pytest.param('"{}"', "quotes", id="quotes"),
        pytest.param(" {}", "spaces", id="spaces"),
        pytest.param("%CUDNN%", "not expanded", id="not expanded"),
    ],
)
def test_a_path_entry_that_the_loader_does_not_understand(pc, tf, entry, flaw):
    pc.variables["CUDNN"] = str(pc.root / "libs/six")
    pc.path(pc.toolkit("8.0"), entry.format(pc.variables["CUDNN"]))
    summary = only(pc, tf).fix.summary
    assert flaw in summary
    assert f"to {pc.root}/libs/six" in summary


def test_any_letter_case_and_a_trailing_separator(pc, tf):
    (pc.root / "libs/six/cudnn64_6.dll").rename(pc.root / "libs/six/CuDNN64_6.DLL")
    pc.path(pc.toolkit("8.0"), "", f"{pc.root}/libs/six/")
    assert pc.alarms(tf) == []


def test_a_renamed_cudnn(pc, tf):
    pc.path(pc.toolkit("8.0"), pc.cudnn(7500, 8000, "libs/fake", name="cudnn64_6.dll"), pc.root / "libs/six")
    finding = only(pc, tf)
    assert finding.title.startswith("cudnn64_6.dll is a renamed cudnn64_7.dll")
    assert f"{pc.root}/libs/six to PATH, ahead of {pc.root}/libs/fake" in finding.fix.summary


def test_cudnn_for_another_cuda(pc, tf):
    tensorflow1(tf, "1.12.0")
    pc.path(pc.toolkit("9.0"), pc.cudnn(7500, 10000, "libs/seven"))
    assert only(pc, tf, "warning").title.endswith("needs cuDNN for CUDA 9.0, but cudnn64_7.dll is for CUDA 10.0")


def test_the_self_check_asks_for_more_than_the_module_imports(pc, tf):
    info = "is_cuda_build = True\ncudart_dll_name = 'cudart64_80.dll'\ncuda_version_number = '8.0'\n"
    tensorflow(tf, "tensorflow-gpu", "1.4.0", ["cublas64_80.dll", "cudnn64_6.dll"], info)
    (pc.toolkit("8.0") / "cudart64_80.dll").unlink()
    assert "cudart64_80.dll" in only(pc, tf).title


def test_no_driver_for_a_build_that_imports_it(pc, tf):
    (pc.system32 / "nvcuda.dll").unlink()
    assert only(pc, tf).id == "driver-missing"


def test_tensorflow_2_loses_the_gpu_without_failing(pc, tf2):
    pc.path(pc.toolkit("11.2"))
    finding = only(pc, tf2)
    assert (finding.step, "cuDNN 8 (cudnn64_8.dll)" in finding.title) == ("gpu", True)


def test_tensorflow_2_on_a_machine_that_never_had_cuda(pc, tf2):
    for folder in ("libs", "Program Files"):
        shutil.rmtree(pc.root / folder)
    assert pc.alarms(tf2) == []
    pc.driver = WITH_GPU
    assert only(pc, tf2).title == "tensorflow 2.10.1 needs CUDA 11.2 and cuDNN 8, which are not installed"


@pytest.mark.parametrize(
    ("options", "severity", "words"),
    [
        pytest.param({"version": "8.0.5.39"}, "error", "needs cuDNN 8.1 or later, but finds cuDNN 8.0.5", id="too old"),
        pytest.param({"version": "8.9.7.29", "cublas": 12}, "warning", "is for CUDA 12", id="for another CUDA"),
        pytest.param(
            {"version": "8.6.0.163", "zlib": True},
            "error",
            "needs zlibwapi.dll for cudnn_cnn_infer64_8.dll",
            id="without zlib",
        ),
    ],
)
def test_a_cudnn_8_that_does_not_fit(pc, tf2, options, severity, words):
    pc.cudnn8(folder=pc.root / "libs/eight", **options)
    assert words in only(pc, tf2, severity).title


def test_cudnn_8_copied_without_its_parts(pc, tf2):
    shutil.copy(pc.root / "libs/eight/cudnn64_8.dll", pc.toolkit("11.2"))
    pc.path(pc.toolkit("11.2"), pc.root / "libs/other")
    finding = only(pc, tf2)
    assert "cudnn_ops_infer64_8.dll" in finding.title
    assert f"Add {pc.root}/libs/eight to PATH" in finding.fix.summary


def upgrade_to_211(prefix):
    tensorflow(prefix, "tensorflow-intel", "2.11.0", build_info="{'is_cuda_build': False}", python="310")
    install(prefix, "tensorflow", "2.11.0", requires=["tensorflow-intel==2.11.0"])


def test_an_upgrade_to_tensorflow_211_loses_the_gpu(pc, tf2):
    pc.remember(tf2)
    upgrade_to_211(tf2)
    finding = only(pc, tf2)
    assert finding.title.endswith("2.11.0 cannot use the GPU: TensorFlow dropped CUDA on native Windows after 2.10")
    assert pip_words(finding) == ["uninstall -y tensorflow tensorflow-intel", "install tensorflow==2.10.1"]


def test_tensorflow_211_from_the_start_is_at_most_a_warning(pc, tf2):
    upgrade_to_211(tf2)
    assert pc.alarms(tf2) == []
    install(tf2, "numpy", "2.0.2")
    pc.driver = WITH_GPU
    finding, numpy = pc.alarms(tf2)
    assert (finding.severity, numpy.id) == ("warning", "dependency-drift")
    assert "WSL2" in finding.fix.summary
    assert pip_words(finding)[1] == "install tensorflow==2.10.1 numpy<2"


def test_the_cpu_package_overwrote_the_gpu_one(pc, tf):
    tensorflow(tf, "tensorflow", "1.3.0")
    finding = only(pc, tf)
    assert finding.title.startswith("The CPU-only tensorflow 1.3.0 overwrote tensorflow-gpu 1.3.0")
    assert pip_words(finding) == [
        "uninstall -y tensorflow",
        "install --force-reinstall --no-deps tensorflow-gpu==1.3.0",
    ]


def test_a_cpu_torch_replaced_a_cuda_one(pc, py311):
    torch(py311, "2.5.1+cu121", "12.1")
    pc.remember(py311)
    torch(py311, "2.6.0", None)
    finding = only(pc, py311)
    assert finding.id == "gpu-build-replaced"
    assert pip_words(finding) == ["install --extra-index-url https://download.pytorch.org/whl/cu121 torch==2.5.1+cu121"]


def test_a_python_that_the_wheel_was_not_built_for(pc, tf):
    tensorflow1(tf, "1.2.1", python="35")
    assert only(pc, tf).title == "tensorflow-gpu 1.2.1 was built for Python 3.5, but this is Python 3.6"


def test_a_32_bit_python(pc):
    prefix = pc.python("Python36-32", bits=32)
    tensorflow1(prefix, "1.3.0")
    finding = only(pc, prefix)
    assert finding.title == "tensorflow-gpu 1.3.0 was built for 64-bit Python, but this is 32-bit Python"
    assert finding.fix.commands == ()


def test_the_base_python_is_gone_or_has_changed(pc, tf2):
    shutil.rmtree(pc.root / "Python310")
    twin = pc.python("Another310", "3.10")
    assert only(pc, tf2).fix.commands[0][:4] == (f"{twin}/python.exe", "-m", "venv", "--upgrade")
    pc.python("Python310", "3.12")
    assert "its base is now Python 3.12" in only(pc, tf2).title


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        pytest.param(lambda pc, file: file.unlink(), "msvcp140.dll is missing", id="missing"),
        pytest.param(
            lambda pc, file: pc.runtime(file.parent, "14.44.0.0", bits=32),
            "the only msvcp140.dll is 32-bit",
            id="32-bit",
        ),
        pytest.param(
            lambda pc, file: file.write_bytes(file.read_bytes()[:2000]), "msvcp140.dll is damaged", id="damaged"
        ),
        pytest.param(
            lambda pc, file: pc.runtime(file.parent, "14.0.23026.0", ["old"]),
            "runtime than msvcp140.dll 14.0.23026",
            id="too old",
        ),
    ],
)
def test_an_unusable_visual_cpp_runtime_is_an_error(pc, tf, damage, words):
    damage(pc, pc.system32 / "msvcp140.dll")
    finding = only(pc, tf)
    assert (finding.id, words in finding.title) == ("msvc-runtime", True), finding.title
    assert "vc_redist.x64.exe" in finding.fix.summary


def test_an_old_private_runtime_wins_over_the_systems(pc, py311):
    torch(py311, "2.9.0+cu128", "12.8", linker=(14, 42))
    pc.runtime(pc.root / "on-path", "14.16.27033.0")
    pc.path(pc.root / "on-path")
    assert pc.alarms(py311) == []
    private = pc.runtime(py311, "14.29.30153.0")
    finding = only(pc, py311, "warning")
    assert finding.title.endswith("runtime 14.40 or later, but loads msvcp140.dll 14.29.30153")
    assert finding.fix.summary.startswith(f"Delete {private}")


def test_condas_old_runtime_is_upgraded_with_conda(pc, py311):
    torch(py311, "2.9.0+cu128", "12.8", linker=(14, 42))
    pc.runtime(py311, "14.29.30153.0")
    write(py311 / "conda-meta/vc14_runtime-14.29.30153-h0.json", '{"files": ["msvcp140.dll"]}')
    assert only(pc, py311, "warning").fix.commands[0][-1] == "vc14_runtime>=14.40,<15"


def test_an_older_runtime_short_of_the_known_crash_is_no_alarm(pc, py311):
    torch(py311, "2.5.1+cu121", "12.1", linker=(14, 29))
    pc.runtime(py311, "14.16.27033.0")
    assert pc.alarms(py311) == []


def test_a_stale_dll_that_lacks_an_export_is_named(pc, tf):
    stale = dll(pc.root / "old/cublas64_80.dll", ["other"])
    pc.path(stale.parent, pc.toolkit("8.0"), pc.root / "libs/six")
    finding = only(pc, tf)
    assert f"needs create, which {stale} lacks (error 127)" in finding.detail
    assert finding.fix.summary.startswith(f"Remove {stale.parent} from PATH")


def test_a_32_bit_copy_is_passed_over_and_a_corrupt_one_is_not(pc, tf):
    first = dll(pc.root / "first/cublas64_80.dll", ["create"], bits=32)
    pc.path(first.parent, pc.toolkit("8.0"), pc.root / "libs/six")
    assert pc.alarms(tf) == []
    first.write_text("<html>")
    assert "error 193" in only(pc, tf).detail


def test_the_torch_that_shipped_without_libomp(pc, py311):
    torch(py311, "2.4.0+cu121", "12.1", needs=["libomp140.x86_64.dll"])
    finding = only(pc, py311)
    assert "libomp140.x86_64.dll" in finding.title
    assert finding.fix.commands[0][-1] == "torch==2.4.1+cu121"
    pc.path(dll(pc.root / "studio/libomp140.x86_64.dll", ["create"]).parent)
    assert pc.alarms(py311) == [], "torch tries PATH after error 126"


def test_a_dll_that_torch_lists_is_gone(pc, py311):
    (torch(py311, "2.5.1+cu121", "12.1") / "lib/cudart64_12.dll").unlink()
    assert only(pc, py311).id == "library-deleted"


def test_delay_imports_matter_only_when_they_are_cudas(pc, py311):
    torch(py311, "2.5.1+cu121", "12.1", delayed=["plugin.dll", "nvcuda.dll"])
    assert pc.alarms(py311) == []
    torch(py311, "2.5.0+cu121", "12.1", delayed=["nvrtc64_120_0.dll"])
    assert only(pc, py311, "warning").step == "later"


def test_since_python_38_an_extension_does_not_search_path(pc, tf2):
    tensorflow(tf2, "tensorflow", "2.10.0", ["helper.dll"], python="310")
    pc.path(dll(pc.root / "on-path/helper.dll", ["create"]).parent)
    assert "os.add_dll_directory" in only(pc, tf2).fix.summary
    dll(pc.root / "Python310/helper.dll", ["create"])
    assert pc.alarms(tf2) == []


@pytest.mark.parametrize("version", ["3.6", "3.11"])
def test_condas_folders_are_searched(pc, version):
    prefix = pc.python("anaconda3/envs/ml", version)
    (prefix / "conda-meta").mkdir()
    tensorflow1(prefix, "1.3.0", python=version.replace(".", ""))
    pc.toolkit("8.0", pc.cudnn(6021, 8000, prefix / "Library/bin"))
    assert pc.alarms(prefix) == []


def test_a_path_line_added_to_activate_bat_counts(pc, tf2):
    pc.path(pc.toolkit("11.2"))
    write(tf2 / "Scripts/activate.bat", f'@echo off\nset "PATH={pc.root}/libs/eight;%Path%"\n')
    assert pc.alarms(tf2) == []


def test_a_framework_in_the_user_site_is_checked(pc, tf):
    site = pc.root / "Users/小明/AppData/Roaming/Python/Python36"
    site.mkdir(parents=True)
    (tf / "Lib/site-packages").rename(site / "site-packages")
    pc.path()
    assert only(pc, tf).title.startswith("tensorflow-gpu 1.3.0 needs CUDA 8.0 and cuDNN 6")
