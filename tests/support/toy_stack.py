"""Wheels with the layout, linking and metadata of PyTorch's and NVIDIA's, at a few kB each.

Real installers install them and the real loader loads them, so each verdict can be compared with
what an import really does.
"""

import base64
import hashlib
import sysconfig
import zipfile
from pathlib import Path

from support.native import calls, defines, fatbin, gpu_code, library
from support.tools import unavailable

NCCL = "nvidia/nccl/lib/libnccl.so.2"
_NVIDIA = ":".join(f"$ORIGIN/../../nvidia/{name}/lib" for name in ("cudnn", "nccl", "cusparse", "cuda_runtime"))
_EXTENSION = """
#include <Python.h>
extern int torch_use(void);
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C"};
PyObject *PyInit__C(void) { torch_use(); return PyModule_Create(&module); }
"""
_CUDNN_FRONT = """
#include <dlfcn.h>
#include <stdlib.h>
int cudnnGetVersion(void) {
    void *graph = dlopen("libcudnn_graph.so.9", RTLD_LAZY);
    if (!graph) abort();
    char *version = dlsym(graph, "cudnn_graph_version");
    return version[2] * 100 + version[1];
}
"""
# Whatever the kernel, it adds one.
_TRITON = b"""language = None
def jit(kernel):
    return {(1,): lambda tensor: setattr(tensor, "values", [[each + 1 for each in row] for row in tensor.values])}
"""


def wheel(folder, name, version, files=None, requires=(), extras=(), tag="py3-none-any"):
    stem = f"{name.replace('-', '_')}-{version}"
    fields = [f"Requires-Dist: {line}" for line in requires] + [f"Provides-Extra: {extra}" for extra in extras]
    contents = {path: data if isinstance(data, bytes) else data.read_bytes() for path, data in (files or {}).items()}
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *fields, ""]
    contents[f"{stem}.dist-info/METADATA"] = "\n".join(metadata).encode()
    contents[f"{stem}.dist-info/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    record = [
        f"{path},sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('=')},{len(data)}"
        for path, data in contents.items()
    ]
    contents[f"{stem}.dist-info/RECORD"] = "\n".join([*record, f"{stem}.dist-info/RECORD,,", ""]).encode()
    with zipfile.ZipFile(folder / f"{stem}-{tag}.whl", "w") as archive:
        for path, data in contents.items():
            archive.writestr(path, data)


def _ballast(size):
    """Gives each build its own size, and a truncation something to cut off."""
    return f"const char ballast[{size}] = {{1}};\n"


def _cudnn(folder, minor):
    version = f"const char {{}}[4] = {{{{0, {minor}, 9}}}};\n"
    ballast = _ballast(minor * 4096)
    graph = library(folder / "libcudnn_graph.so.9", version.format("cudnn_graph_version") + ballast, runpath="$ORIGIN")
    sources = {"ops": version.format("cudnn_ops_infer_version") + gpu_code(fatbin("sm_75", "sm_90"))}
    for part in ("ops", "cnn", "adv", "heuristic", "engines_precompiled", "engines_tensor_ir"):
        library(folder / f"libcudnn_{part}.so.9", sources.get(part, "") + ballast, needs=[graph], runpath="$ORIGIN")
    library(folder / "libcudnn.so.9", _CUDNN_FRONT, needs=["-lc", "-ldl"], runpath="$ORIGIN")
    return {f"nvidia/cudnn/lib/{path.name}": path for path in folder.iterdir()}


def _nvjitlink(folder, newest):
    symbols = [f"__nvJitLinkAddData_13_{minor}" for minor in range(newest + 1)]
    script = "libnvJitLink.so.13 { global: __nv*; };"
    return library(folder / "libnvJitLink.so.13", defines(*symbols) + _ballast(newest * 8192 + 1), versions=script)


def numpy_interface(major):
    """The strings that NumPy's `import_array` leaves in a module."""
    core = "numpy._core._multiarray_umath" if major == 2 else "numpy.core._multiarray_umath"
    return f'const char *numpy_api[] = {{"{core}", "module compiled against ABI version 0x%x"}};\n'


def torch_api(version):
    """A C++ symbol that only this release has."""
    return f"_ZN3c107Release{version.split('.')[1]}Ev"


def _torch(folder, libraries, version, cuda, targets=("sm_75", "sm_80", "sm_86", "sm_90")):
    rpath = f"{_NVIDIA}:$ORIGIN"
    used = ("ncclCommInitRank", "ncclCommResume", "cusparseCreate", "cudaMalloc") if cuda else ()
    # As in the real one, a few kernels are built for GPUs that the rest are not.
    code = gpu_code(*[fatbin(*targets)] * 4, fatbin("sm_61", "sm_86"), fatbin("sm_120a"))
    kernels = [library(folder / "libtorch_cuda.so", code)] if cuda else []
    source = calls(*used, through="torch_use") + defines(torch_api(version))
    core = library(folder / "libtorch.so", source, needs=[*libraries, *kernels], rpath=rpath)
    include = sysconfig.get_path("include")
    if not Path(include, "Python.h").exists():
        unavailable("needs Python's C headers")
    extension = _EXTENSION + numpy_interface(1 if version == "2.2.2" else 2)
    module = library(folder / "_C.so", extension, needs=[core], rpath="$ORIGIN/lib", flags=[f"-I{include}"])
    return {
        "torch/__init__.py": Path(__file__).with_name("toy_torch.py"),
        "torch/version.py": f"__version__ = {version!r}\ncuda: 'str | None' = {cuda!r}\nhip = None\n".encode(),
        f"torch/_C{sysconfig.get_config_var('EXT_SUFFIX')}": module,
        **{f"torch/lib/{path.name}": path for path in (core, *kernels)},
        "torch/lib/libtorch_global_deps.so": library(
            folder / "libtorch_global_deps.so", needs=libraries[:1], rpath=rpath
        ),
    }


def build_wheels(folder):
    """The libraries stay under `folder`, in a folder for each version. The wheels go in `folder`/wheels."""
    wheels = folder / "wheels"
    wheels.mkdir()
    cudart = library(folder / "cudart/libcudart.so.13", defines("cudaMalloc"), needs=["-lc"])
    wheel(wheels, "nvidia-cuda-runtime", "13.0.96", {"nvidia/cuda_runtime/lib/libcudart.so.13": cudart})

    nccl = {}
    for name, version, symbols in (
        ("cu13", "2.30.7", ("ncclCommInitRank", "ncclCommResume")),
        ("cu13", "2.27.7", ("ncclCommInitRank",)),
        ("cu12", "2.21.5", ("ncclCommInitRank",)),
        ("cu12", "2.31.1", ("ncclCommInitRank", "ncclCommResume")),
    ):
        source = defines(*symbols) + _ballast(int(version.split(".")[1]) * 8192)
        nccl[version] = library(folder / f"nccl-{version}/libnccl.so.2", source)
        wheel(wheels, f"nvidia-nccl-{name}", version, {"nvidia/nccl/lib/libnccl.so.2": nccl[version]})

    for minor in (13, 24, 29):
        wheel(wheels, "nvidia-cudnn-cu13", f"9.{minor}.0.1", _cudnn(folder / f"cudnn-9.{minor}", minor))

    for minor in (0, 1, 2):
        nvjitlink = _nvjitlink(folder / f"nvjitlink-13.{minor}", minor)
        wheel(wheels, "nvidia-nvjitlink", f"13.{minor}.0", {"nvidia/nvjitlink/lib/libnvJitLink.so.13": nvjitlink})
    source = calls("__nvJitLinkAddData_13_1", through="cusparseCreate")
    runpath = "$ORIGIN:$ORIGIN/../../nvjitlink/lib"
    cusparse = library(folder / "cusparse/libcusparse.so.12", source, needs=[nvjitlink], runpath=runpath)
    wheel(wheels, "nvidia-cusparse", "12.6.3.3", {"nvidia/cusparse/lib/libcusparse.so.12": cusparse})

    through_extras = [
        "nvidia-cuda-runtime==13.0.96.*; extra == 'cudart'",
        "nvidia-cusparse==12.6.3.3.*; extra == 'cusparse'",
        "nvidia-nvjitlink>=13.2,<14; extra == 'cusparse'",
        "nvidia-npp==13.0.1; extra == 'npp'",
    ]
    wheel(wheels, "cuda-toolkit", "13.0.3", requires=through_extras, extras=["cudart", "cusparse", "npp"])
    wheel(wheels, "typing-extensions", "4.16.0", {"typing_extensions.py": b""})
    wheel(wheels, "triton", "3.8.0", {"triton/__init__.py": _TRITON})
    requires = [
        "typing-extensions>=4.10",
        "triton==3.8.0",
        "cuda-toolkit[cudart,cusparse]==13.0.3; platform_system == 'Linux'",
        "nvidia-cudnn-cu13==9.24.0.1",
        "nvidia-nccl-cu13==2.30.7",
        "colorama; sys_platform == 'win32'",
    ]
    linked = [cudart, cusparse, nccl["2.30.7"], folder / "cudnn-9.24/libcudnn.so.9"]
    wheel(wheels, "torch", "2.14.1", _torch(folder / "torch", linked, "2.14.1+cu130", "13.0"), requires)
    wheel(wheels, "torch", "2.13.0+cpu", _torch(folder / "torch-cpu", [], "2.13.0+cpu", None))

    for version, targets in (("2.12.0", ("sm_60", "sm_70", "compute_70:9.0")), ("2.2.2", ("sm_80", "sm_90"))):
        wheel(wheels, "torch", version, _torch(folder / f"torch-{version}", linked, version, "13.0", targets), requires)

    for version in ("1.26.4", "2.2.6"):
        wheel(wheels, "numpy", version, {"numpy/__init__.py": b""})
    wheel(wheels, "new-science", "1.0", requires=["numpy>=2"])
    wheel(wheels, "typing-extensions", "4.1.0", {"typing_extensions.py": b""})
    wheel(wheels, "meddler", "1.0", {"meddler.pth": b"import os; os.environ['TOY_ON_IMPORT'] = 'raise KeyError'"})
    wheel(wheels, "typing-extensions", "4.15.0", {"typing_extensions.py": b"raise AttributeError('TypeAliasType')"})
    wheel(wheels, "helpers", "1.0", {"shared_util.py": b"ours = 1"})
    wheel(wheels, "clobber", "1.0", {"shared_util.py": b"", "torch/version.py": b"raise SystemError"}, ["six"])
    wheel(wheels, "six", "1.16.0", {"six.py": b""})
    wheel(wheels, "six", "1.17.0", {"six.py": b""})
    wheel(wheels, "xgboost", "3.0.0", requires=["nvidia-nccl-cu12"])
    wheel(wheels, "tensorflow-rival", "1.0", requires=["nvidia-nccl-cu12; extra == 'and-cuda'"], extras=["and-cuda"])
    wheel(wheels, "old-trainer", "1.0", requires=["nvidia-nccl-cu13<2.28"])
    wheel(wheels, "choosy-trainer", "1.0", requires=["typing-extensions!=4.10.*,!=4.15.*"])
