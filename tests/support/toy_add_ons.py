"""Compiled packages for the toy torch, each in the shape of a real one."""

from support.native import calls, defines, fatbin, gpu_code, library
from support.toy_stack import torch_api, wheel

_STRICT = "import ctypes, torch\nctypes.CDLL(__path__[0] + '/_C.so')\n"
_FORGIVING = (
    "import contextlib, ctypes, torch\nwith contextlib.suppress(OSError): ctypes.CDLL(__path__[0] + '/_C.so')\n"
)


def build_add_ons(folder):
    """After build_wheels, in the same folder."""
    torches = {"2.14.1": folder / "torch/libtorch.so", "2.12.0": folder / "torch-2.12.0/libtorch.so"}
    cudart13 = folder / "cudart/libcudart.so.13"
    cudart12 = library(folder / "cudart12/libcudart.so.12", defines("cudaMalloc"))

    def add_on(name, version, binaries, source=_STRICT, requires=("torch",)):
        files = {f"{name}/__init__.py": source.encode()}
        for file, (code, needs, *flags) in binaries.items():
            files[f"{name}/{file}"] = library(folder / f"{name}-{version}" / file, code, needs=needs, flags=flags)
        wheel(folder / "wheels", name, version, files, requires)

    def for_torch(version, *more, code=""):
        return calls(torch_api(version)) + code, [torches[version], *more]

    for torch, vision, attention in (("2.14.1", "0.29.1", "0.9"), ("2.12.0", "0.27.0", "0.7")):
        add_on("torchvision", vision, {"_C.so": for_torch(torch)})
        add_on("attention", attention, {"_C.so": for_torch(torch)}, _FORGIVING, [f"torch=={torch}"])
    add_on("homemade", "1.0", {"_C.so": for_torch("2.12.0")}, requires=())
    add_on("skipper", "1.0", {"_C.so": for_torch("2.12.0")}, "import torch", requires=())
    add_on("cuda12ops", "1.0", {"_C.so": for_torch("2.14.1", cudart12)})
    add_on("cudaops", "1.0", {"_C.so": for_torch("2.14.1", torches["2.14.1"].with_name("libtorch_cuda.so"))})
    add_on("hopperonly", "1.0", {"_C.so": for_torch("2.14.1", code=gpu_code(fatbin("sm_90a")))})
    add_on("picky", "1.0", {"_C.so": for_torch("2.14.1")}, "raise RuntimeError('operator picky::nms does not exist')")
    add_on("needy", "1.0", {"_C.so": for_torch("2.14.1")}, "import some_other_package")
    add_on("stacky", "1.0", {"_C.so": (*for_torch("2.14.1"), "-Wl,-z,execstack")})

    driver = library(folder / "driver/libcuda.so.1", defines("cuTensorMapEncodeTiled"))
    with_driver = for_torch("2.14.1", driver, code=calls("cuTensorMapEncodeTiled", through="encode"))
    add_on("server", "1.0", {"_C.so": with_driver})
    add_on("server", "0.9", {"_C.so": for_torch("2.12.0", driver)})

    ffmpeg = library(folder / "ffmpeg/libavcodec.so.1")
    helper = library(folder / "audio-1.0/libaudio.so", *for_torch("2.14.1")[:1], needs=[torches["2.14.1"]])
    binaries = {"libaudio.so": for_torch("2.14.1"), "_C.so": for_torch("2.14.1", helper)}
    source = "import ctypes, torch\n[ctypes.CDLL(f'{__path__[0]}/{name}.so') for name in ('libaudio', '_C')]\n"
    add_on("audio", "1.0", binaries | {"libffmpeg6.so": for_torch("2.12.0", ffmpeg, cudart12)}, source)

    variants = {"libquant_cuda124.so": ("", [cudart12]), "libquant_cuda130.so": ("", [cudart13])}
    add_on("quant", "2.0", variants, "")
    add_on("quant", "1.0", dict(list(variants.items())[:1]), "")
    add_on(
        "translate",
        "1.0",
        {"_ext.so": ('const char *name = "libcublas.so.7";\n' + gpu_code(fatbin("sm_86")), [])},
        "",
        (),
    )

    add_on("bridge", "1.0", {f"libbridge_torch{release}.so": for_torch("2.12.0") for release in (211, 212)}, "")

    future = library(folder / "future/libc.so.6", defines("getpid"), versions="GLIBC_2.99 { global: getpid; };")
    add_on("modern", "1.0", {"_C.so": for_torch("2.14.1", future, code=calls("getpid", through="pid"))})
