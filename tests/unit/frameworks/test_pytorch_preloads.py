"""Reading which libraries `import torch` preloads. The snippets are ours, in the shapes that its releases use."""

from cudacanary.frameworks.torch import _plan

CUBLAS, CUDNN = ("cublas", "libcublas.so.*[0-9]"), ("cudnn", "libcudnn.so.*[0-9]")

NO_LIST = """
def _load_global_deps():
    ctypes.CDLL(beside_this_file('libtorch_global_deps.so'), mode=ctypes.RTLD_GLOBAL)
"""

DICT_ON_FAILURE = """
try:
    open_global_deps()
except OSError:
    wheels = {
        'cublas': 'libcublas.so.*[0-9]',
        'cudnn': 'libcudnn.so.*[0-9]',
    }
    for folder, name in wheels.items():
        _preload_cuda_deps(folder, name)
"""

NAMED_ON_SUCCESS = """
try:
    open_global_deps()
    try:
        if "nvidia/cuda_runtime/lib/libcudart.so" not in _maps:
            return
        _preload_cuda_deps("cuda_nvrtc", "libnvrtc.so.*[0-9]")
        _preload_cuda_deps("nvjitlink", "libnvJitLink.so.*[0-9]")
    except Exception:
        pass
except OSError:
    wheels = {"cublas": "libcublas.so.*[0-9]", "cudnn": "libcudnn.so.*[0-9]"}
"""

WHOLE_LIST_ON_SUCCESS = """
def _preload_cuda_deps(err=None, required=True):
    wheels = [
        ("cublas", "libcublas.so.*[0-9]"),
        ("cudnn", "libcudnn.so.*[0-9]"),
    ]
    _preload_cuda_lib("nvtx", "libnvToolsExt.so.*[0-9]", required=False)

try:
    open_global_deps()
    try:
        if "libcudart.so" not in _maps:
            return
        _preload_cuda_deps(ARGUMENTS)
    except Exception:
        pass
except OSError as error:
    _preload_cuda_deps(error)
"""


def test_a_release_without_a_list_preloads_nothing():
    plan = _plan(NO_LIST)
    assert (plan.on_failure, plan.on_success) == ([], [])


def test_a_list_that_serves_only_after_a_failure_is_read_in_order():
    plan = _plan(DICT_ON_FAILURE)
    assert (plan.on_failure, plan.on_success) == ([CUBLAS, CUDNN], [])


def test_libraries_named_after_a_success_are_kept_apart_from_the_list():
    plan = _plan(NAMED_ON_SUCCESS)
    assert plan.on_success == [("cuda_nvrtc", "libnvrtc.so.*[0-9]"), ("nvjitlink", "libnvJitLink.so.*[0-9]")]
    assert plan.on_failure == [CUBLAS, CUDNN]
    assert (plan.condition, plan.skips_absent) == ("nvidia/cuda_runtime/lib/libcudart.so", False)


def test_a_call_without_names_preloads_the_whole_list_and_stops_at_an_absent_library():
    plan = _plan(WHOLE_LIST_ON_SUCCESS.replace("ARGUMENTS", ""))
    assert plan.on_success == plan.on_failure == [CUBLAS, CUDNN, ("nvtx", "libnvToolsExt.so.*[0-9]")]
    assert (plan.condition, plan.skips_absent) == ("libcudart.so", False)


def test_a_call_that_requires_nothing_skips_absent_libraries():
    assert _plan(WHOLE_LIST_ON_SUCCESS.replace("ARGUMENTS", "required=False")).skips_absent
