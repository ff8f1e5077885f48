"""A Windows machine as folders and mingw DLLs, which the checks examine without Windows."""

from cudacanary.inventory.environment.locate import locate
from cudacanary.inventory.inventory import take_inventory
from cudacanary.inventory.nvidia.driver import Device, Driver
from cudacanary.system.host import Host
from support.examination import examine
from support.mingw import dll

WITH_GPU = Driver("560.94", "13.0", 0, devices=(Device("GPU", "6.1", 0),))
_RUNTIME = {"MSVCP140.dll": ["lock"], "VCRUNTIME140.dll": ["copy"], "KERNEL32.dll": ["Sleep"]}
_SELF_CHECK = 'ctypes.WinDLL; "msvcp_dll_name"; "cudart_dll_name"; "cudnn_dll_name"'


class Pc:
    def __init__(self, root):
        self.root, self.system32 = root, root / "Windows/System32"
        self.variables = {"USERPROFILE": str(root / "Users/小明"), "PATH": str(self.system32)}
        self.driver, self.last_good = Driver(init_code=100), None
        dll(self.system32 / "nvcuda.dll")
        self.runtime(self.system32, "14.44.35211.0")

    def runtime(self, folder, version, exports=("lock",), **options):
        dll(folder / "vcruntime140.dll", ["copy"], version=version)
        return dll(folder / "msvcp140.dll", exports, version=version, **options)

    def python(self, name, version="3.6", bits=64):
        prefix, library = self.root / name, f"python{version.replace('.', '')}.dll"
        dll(prefix / library, ["Py_Main"], bits=bits)
        dll(prefix / "python.exe", imports={library: ["Py_Main"]}, bits=bits)
        install(prefix, "pip", "21.3.1")
        return prefix

    def venv(self, name, base, version):
        prefix = self.root / name
        dll(prefix / "Scripts/python.exe")
        (prefix / "pyvenv.cfg").write_text(
            f"home = {base}\ninclude-system-site-packages = false\nversion = {version}.1\n"
        )
        install(prefix, "pip", "24.0")
        return prefix

    def toolkit(self, version, folder=None):
        folder = folder or self.root / f"Program Files/NVIDIA GPU Computing Toolkit/CUDA/v{version}/bin"
        for name in ("cudart64_110", "cublas64_11", "cusolver64_11") if version == "11.2" else ():
            dll(folder / f"{name}.dll", ["create"])
        for name in ("cudart", "cublas") if version != "11.2" else ():
            dll(folder / f"{name}64_{version.replace('.', '')}.dll", ["create"])
        return folder

    def cudnn(self, code, cuda, folder, name=None):
        """cuDNN 5 to 7, which return their versions as constants."""
        own_name = f"cudnn64_{code // 1000}.dll"
        exports = {"cudnnGetVersion": code, "cudnnGetCudartVersion": cuda, "create": 0}
        return dll(self.root / folder / (name or own_name), exports, own_name=own_name, version="6.14.11.8000").parent

    def cudnn8(self, version, folder, cublas=11, zlib=False):
        dll(folder / "cudnn64_8.dll", ["create"], version=version)
        dll(folder / "cudnn_ops_infer64_8.dll", version=version, text=f"cublas64_{cublas}.dll")
        dll(folder / "cudnn_cnn_infer64_8.dll", imports={"zlibwapi.dll": [19]} if zlib else None, version=version)
        for part in ("ops_train", "cnn_train", "adv_infer", "adv_train"):
            dll(folder / f"cudnn_{part}64_8.dll", version=version)
        return folder

    def path(self, *entries):
        self.variables["PATH"] = ";".join(map(str, [self.system32, *entries]))

    def examine(self, prefix):
        inventory = take_inventory(
            locate(prefix), self.variables, Host("windows", "AMD64", self.root), run_scripts=False
        )
        return examine(inventory, self.driver, self.last_good)

    def remember(self, prefix):
        assert self.alarms(prefix) == []
        self.last_good = self.examine(prefix).snapshot

    def alarms(self, prefix):
        return [finding for finding in self.examine(prefix).findings if finding.severity != "note"]


def install(prefix, name, version, files=(), requires=()):
    """Writes the records of files that are already in place."""
    site = prefix / "Lib/site-packages"
    for old in site.glob(f"{name.replace('-', '_')}-*.dist-info"):
        old.rename(old.with_name(f"~{old.name}"))
    info = site / f"{name.replace('-', '_')}-{version}.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(
        f"Name: {name}\nVersion: {version}\n" + "".join(f"Requires-Dist: {r}\n" for r in requires)
    )
    (info / "RECORD").write_text("".join(f"{file.relative_to(site)},,{file.stat().st_size}\n" for file in files))


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def tensorflow(prefix, name, version, cuda_imports=(), build_info="", python="36", suffixes=None, **options):
    folder = prefix / "Lib/site-packages/tensorflow"
    imports = {f"python{python}.dll": ["Py_Main"], **_RUNTIME, **{needed: ["create"] for needed in cuda_imports}}
    text = f"{name * 40} module compiled against ABI version"  # as NumPy 1's headers leave it
    module = dll(folder / "python/_pywrap_tensorflow_internal.pyd", imports=imports, text=text, **options)
    write(folder / "__init__.py")
    write(folder / "python/platform/build_info.py", build_info)
    write(folder / "python/platform/self_check.py", _SELF_CHECK if "dll_name" in build_info else "")
    header = "".join(f'#define TF_{key}_VERSION "{suffix}"\n' for key, suffix in (suffixes or {}).items())
    write(folder / "include/external/local_config_cuda/cuda/cuda/cuda_config.h", header)
    install(prefix, name, version, [module])


def tensorflow1(prefix, version, **options):
    cuda, cudnn = {"1.2.1": (80, 5), "1.3.0": (80, 6), "1.12.0": (90, 7)}[version]
    imports = ["nvcuda.dll", f"cublas64_{cuda}.dll", f"cudnn64_{cudnn}.dll"]
    tensorflow(prefix, "tensorflow-gpu", version, imports, **options)


def tensorflow210(prefix):
    info = "build_info = OrderedDict([('cuda_version', '64_112'), ('is_cuda_build', True)])"
    suffixes = {"CUDA": "64_112", "CUDART": "64_110", "CUBLAS": "64_11", "CUSOLVER": "64_11", "CUDNN": "64_8"}
    tensorflow(prefix, "tensorflow", "2.10.1", build_info=info, python="310", suffixes=suffixes)


def onnxruntime(prefix, preloads):
    folder = prefix / "Lib/site-packages/onnxruntime"
    needs = {name: ["create"] for name in ("cublas64_12.dll", "cudnn64_9.dll", "onnxruntime_providers_shared.dll")}
    files = [
        dll(folder / "capi/onnxruntime_pybind11_state.pyd", imports={"python311.dll": ["Py_Main"]}),
        dll(folder / "capi/onnxruntime_providers_shared.dll", ["create"]),
        dll(folder / "capi/onnxruntime_providers_cuda.dll", imports=needs),
        dll(folder / "capi/onnxruntime_providers_tensorrt.dll", imports={"nvinfer_10.dll": ["create"]}),
    ]
    write(folder / "__init__.py", "def preload_dlls(): ..." if preloads else "")
    install(prefix, "onnxruntime-gpu", "1.22.0", files)


def cuda12(folder):
    parts = (f"cudnn_{part}64_9" for part in ("graph", "ops", "cnn", "adv", "engines_precompiled", "heuristic"))
    names = ("cublas64_12", "nvrtc64_120_0", "curand64_10", "cufft64_11", "cusparse64_12", "cusolver64_11", "cudnn64_9")
    for name in (*names, *parts):
        dll(folder / f"{name}.dll", ["create"])
    return folder


def cupy(prefix):
    site = prefix / "Lib/site-packages"
    files = [
        dll(site / "cupy/_core/core.cp311-win_amd64.pyd", imports={"python311.dll": ["Py_Main"]}),
        dll(site / "cupy_backends/cuda/libs/cublas.cp311-win_amd64.pyd", imports={"cublas64_12.dll": ["create"]}),
    ]
    write(site / "cupy/__init__.py")
    write(site / "cupy/_environment.py", "os.add_dll_directory(cuda_bin_path)")
    install(prefix, "cupy-cuda12x", "13.3.0", files)


def torch(prefix, version, cuda, needs=(), linker=(14, 29), delayed=()):
    folder = prefix / "Lib/site-packages/torch"
    files = [dll(folder / "lib/cudart64_12.dll", ["create"])] if cuda else []
    imports = _RUNTIME | {needed: ["create"] for needed in (*needs, *(file.name for file in files))}
    files.append(dll(folder / "lib/torch_cpu.dll", ["run"], imports, linker=linker, delayed=delayed))
    files.append(
        dll(folder / "_C.cp311-win_amd64.pyd", imports={"torch_cpu.dll": ["run"], "python311.dll": ["Py_Main"]})
    )
    write(folder / "__init__.py")
    write(folder / "version.py", f"__version__ = {version!r}\ncuda = {cuda!r}\n")
    install(prefix, "torch", version, files)
    return folder
