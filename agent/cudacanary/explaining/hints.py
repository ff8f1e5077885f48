"""Say what to do about an error, from the names in its text: this package, this GPU, this library.

The text may come from a stranger, so a command holds only names from our own tables, and numbers.
"""

import re
from collections.abc import Callable, Iterator
from itertools import takewhile

from msgspec import Struct

from cudacanary.frameworks import FRAMEWORKS
from cudacanary.inventory.nvidia.catalog import component_of, cuda_of
from cudacanary.inventory.nvidia.compatibility import first_cuda_for, old_generation
from cudacanary.messages import Message, Sentence, paragraph, say
from cudacanary.model.finding import Kind
from cudacanary.system.files.resources import table
from cudacanary.tracebacks.chains import split_at_site
from cudacanary.tracebacks.reading import FROM_OWN_FILE, PastedError

_PIP = ("python", "-m", "pip", "install")
_ADVISE = ("cudacanary", "advise")
_LACKING = re.compile(
    r"cannot import name '(?P<a>\w+)' from '(?P<of_a>[\w.]+)'|module '(?P<of_b>[\w.]+)' has no attribute '(?P<b>\w+)'"
    r"|No module named '(?P<of_c>[\w.]+)\.(?P<c>\w+)'"
)


class Hint(Struct, frozen=True):
    message: Message
    command: tuple[str, ...] = ()
    replaces: tuple[Kind, ...] | None = None
    """The general guesses that it says better. None if it leaves no room for any."""
    blames_the_stack: bool = True

    @property
    def packages(self) -> tuple[str, ...]:
        """What the command would install."""
        start = next((each for each in (_PIP, _ADVISE) if self.command[: len(each)] == each), self.command)
        return tuple(takewhile(lambda word: not word.startswith("-"), self.command[len(start) :]))

    def covers(self, kind: Kind) -> bool:
        return self.replaces is None or kind in self.replaces


def hints_for(error: PastedError) -> tuple[Hint, ...]:
    """Return the hints that apply, the likeliest first, up to the first that leaves no room for others."""
    hints = []
    for hint in (hint for rule in _RULES for hint in rule(error)):
        hints.append(hint)
        if hint.replaces is None:
            break
    return tuple(hints)


def _removed_name(error: PastedError) -> Iterator[Hint]:
    for row in table("removals.toml")["removals"]:
        if match := re.search(row["pattern"], error.headline):
            package, release = row["package"], row["release"]
            user = _user_of(error, *row.get("modules", ()), package.replace("-", "_"))
            sentence = Sentence(
                "{package} {release} removed `{name}`, which {user} still uses. Update {user}, or go back to an older "
                "{package}:"
            )
            message = sentence(package=package, release=release, name=match[1], user=user)
            # An add-on takes torch back with it, and the default index's torch may have no CUDA.
            start = (*_ADVISE, "torch") if package in ("torchvision", "torchaudio") else _PIP
            yield Hint(message, (*start, f"{package}<{release}"))


def _changed_default(error: PastedError) -> Iterator[Hint]:
    if "Weights only load failed" in error.headline:
        sentence = Sentence(
            "Since torch 2.6, `torch.load` refuses a checkpoint that holds more than weights, and {user} was written "
            "for an older torch. Update {user}. If you trust the checkpoint, which can run code, you can instead set "
            "the variable TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD to 1."
        )
        yield Hint(sentence(user=_user_of(error, "torch")))
    if re.search(r"Descriptors cannot (not )?be created directly", error.headline):
        sentence = Sentence("{user} was generated for protobuf 3. Update {user}, or go back to an older protobuf:")
        yield Hint(sentence(user=_user_of(error, "google")), (*_PIP, "protobuf<3.21"))
    is_about_numpy = error.symptom and error.symptom.key == "numpy-interface"
    if is_about_numpy and re.search(r"compiled using NumPy 1|_ARRAY_API not found|header, got 88", error.text):
        sentence = Sentence("{user} was compiled for NumPy 1, and NumPy 2 is installed. Update {user}, or go back:")
        yield Hint(sentence(user=_user_of(error, "numpy")), (*_PIP, "numpy<2"))


def _missing_tool(error: PastedError) -> Iterator[Hint]:
    text = error.text
    if re.search(r"Python\.h'?: No such file|'Python\.h' file not found", text):
        version = re.search(r"include/python(3\.\d{1,2})\b", text)
        sentence = Sentence(
            "{user} compiles C code, and Python's headers are not installed. On Debian and Ubuntu, install them with:"
        )
        yield Hint(
            sentence(user=_user_of(error)), ("sudo", "apt", "install", f"python{version[1] if version else 3}-dev")
        )
    elif re.search(r"Failed to find C compiler|Compiler: cl is not found|No working C\+\+ compiler", text):
        sentence = Sentence(
            "{user} compiles code while it runs, and finds no compiler. Install gcc and g++, or on Windows the C++ "
            "Build Tools of Visual Studio."
        )
        yield Hint(sentence(user=_user_of(error)))
    elif error.headline.startswith("FileNotFoundError") and any(
        "subprocess.py" in each.path for each in error.frames[:2]
    ):
        named = re.search(r": '([\w.+-]{1,40})'", error.headline)
        # Windows does not say which program it did not find.
        is_for_media = re.search(r"(?i)ffmpeg|ffprobe|whisper|pydub|moviepy|load_audio", text)
        program = named[1] if named else "ffmpeg" if is_for_media else say("that program")
        sentence = Sentence(
            "{user} could not start another program. Most likely {program} is not installed, or its folder is not "
            "on PATH."
        )
        yield Hint(sentence(user=_user_of(error), program=program))


def _windows_library(error: PastedError) -> Iterator[Hint]:
    if "fbgemm.dll" in error.libraries and "WinError 126" in error.headline:
        sentence = Sentence(
            "If this is torch 2.4.0, its fbgemm.dll needs libomp140.x86_64.dll, which the Visual C++ runtime does not "
            "bring. Install torch 2.4.1 or later. This names the one for your GPU:"
        )
        yield Hint(sentence(), (*_ADVISE, "torch"), (Kind.CUDA_VERSION, Kind.LIBRARY_UNREACHABLE, Kind.ADD_ON_MISMATCH))
    if "WinError 1114" in error.headline and "c10.dll" in error.libraries:
        sentence = Sentence(
            "torch has met an old Visual C++ runtime. PyQt and some other packages bring their own, so import torch "
            "first. If that does not help, install Microsoft's latest: {address}"
        )
        yield Hint(sentence(address=table("downloads.toml")["others"]["visual-cpp"]), (), (Kind.MSVC_RUNTIME,))


def _two_openmps(error: PastedError) -> Iterator[Hint]:
    if error.symptom and error.symptom.key == "two-openmps":
        sentence = Sentence(
            "Two packages each load their own OpenMP library, most often conda's MKL and a torch from pip. Install "
            "NumPy and the framework with the same installer. KMP_DUPLICATE_LIB_OK only hides this, and can give wrong "
            "results."
        )
        yield Hint(sentence())


def _cpu_build(error: PastedError) -> Iterator[Hint]:
    without_cuda = (Kind.GPU_BUILD_REPLACED, Kind.NO_CUDA_BUILD, Kind.CUDA_SUPPORT_LOST)
    if match := re.search(
        r"Could not run '(torchvision|torchaudio)::\w+' with arguments from the 'CUDA'", error.headline
    ):
        sentence = Sentence(
            "{add_on} is a CPU-only build, beside a torch that has CUDA. Install both from the same index. This names "
            "a pair for your GPU:"
        )
        yield Hint(sentence(add_on=match[1]), (*_ADVISE, "torch", match[1]))
    elif "Torch not compiled with CUDA" in error.headline:
        lines = [say("torch is a CPU-only build, which is what `pip install torch` gives on Windows.")]
        if "python_embeded" in error.text:
            lines.append(say("Install a CUDA build with the app's own python_embeded\\python.exe."))
        lines.append(say("This names the CUDA build for your GPU:"))
        yield Hint(paragraph(lines), (*_ADVISE, "torch", "torchvision", "torchaudio"), without_cuda)


def _unsupported_gpu(error: PastedError) -> Iterator[Hint]:
    match = re.search(r"(?:([A-Z][\w -]{3,50}) with )?CUDA capability sm_(\d{2,3})\b", error.text)
    if not (match and error.symptom and error.symptom.key == "no-kernel"):
        return
    gpu, architecture = match[1] or f"sm_{match[2]}", int(match[2])
    if old := old_generation(architecture):
        sentence = Sentence(
            "This build has dropped the {gpu}, which needs one for CUDA {cuda} or earlier. This names one:"
        )
        cuda: str | None = old.last_cuda
    else:
        sentence = Sentence(
            "The {gpu} is newer than this build, and needs one for CUDA {cuda} or later. This names one:"
        )
        cuda = first_cuda_for(architecture)
    if cuda:
        yield Hint(sentence(gpu=gpu, cuda=cuda), (*_ADVISE, "torch", "--gpu", f"{architecture / 10:.1f}"))


def _missing_cuda_library(error: PastedError) -> Iterator[Hint]:
    if not (error.symptom and error.symptom.key == "missing-library"):
        return
    for library in error.libraries[:1]:
        is_cudnn = (product := component_of(library)) and product.key == "cudnn"
        cudnn = re.search(r"(?:\.so\.|64_)(\d+)", library) if is_cudnn else None
        if needed := f"cuDNN {cudnn[1]}" if cudnn else (cuda := cuda_of(library)) and f"CUDA {cuda}":
            on_windows = library.lower().endswith(".dll")
            sentence = Sentence(
                "{user} was built for {needed}, and does not find it. No other major version will do. Install {needed} "
                "and put its folder on {variable}, or use a build for the version that you have."
            )
            variable = "PATH" if on_windows else "LD_LIBRARY_PATH"
            message = sentence(user=_user_of(error), needed=needed, variable=variable)
            yield Hint(message, (), (Kind.CUDA_VERSION, Kind.LIBRARY_UNREACHABLE, Kind.REQUIREMENT_MISSING))


def _add_on(error: PastedError) -> Iterator[Hint]:
    add_ons = [name for name in _packages_in(error) if name not in FRAMEWORKS]
    if not (error.symptom and error.symptom.key == "frameworks-symbol" and add_ons):
        return
    operator = re.search(r"operator (\w+)::", error.headline)
    name, framework = operator[1] if operator else add_ons[0], "torch"
    if re.search(r"10tensorflow|3tsl|custom_ops", error.headline):
        framework = "tensorflow"
    sentence = Sentence(
        "{add_on} was built for another release of {framework} than the installed one, or for another C++ ABI. Install "
        "the build of {add_on} that is made for your {framework}, or compile it again."
    )
    command = (*_ADVISE, "torch", name) if name in ("torchvision", "torchaudio", "xformers") else ()
    yield Hint(sentence(add_on=name, framework=framework), command, (Kind.ADD_ON_MISMATCH,))


def _own_mistake(error: PastedError) -> Iterator[Hint]:
    key = error.symptom and error.symptom.key
    if re.search(r"CUBLAS_STATUS_(NOT_INITIALIZED|EXECUTION_FAILED)|device-side assert|illegal memory", error.headline):
        sentence = Sentence(
            "CUDA reports an error late, so it may come from your own code: often an index or a label that is out of "
            "range, or too little GPU memory. Run it on the CPU, or with the variable CUDA_LAUNCH_BLOCKING set to 1, "
            "to see the real line."
        )
        yield Hint(sentence(), (), (), blames_the_stack=False)
    elif key == "cuda-after-fork":
        sentence = Sentence(
            "The program starts CUDA and then forks, which no version allows. Use the 'spawn' start method, or first "
            "touch the GPU in each worker."
        )
        yield Hint(sentence(), blames_the_stack=False)
    elif key == "out-of-memory" and re.search("WinError 1455|paging file", error.headline):
        sentence = Sentence(
            "Windows has run out of memory to promise, since every worker process loads CUDA's libraries again. Use "
            "fewer DataLoader workers, or a larger paging file."
        )
        yield Hint(sentence(), blames_the_stack=False)


def _lacking_name(error: PastedError) -> Iterator[Hint]:
    if not error.symptom:
        if match := re.search(r"([\w.]{1,80})\(\) got an unexpected keyword argument '(\w{1,80})'", error.headline):
            sentence = Sentence(
                "`{function}` does not take `{name}`. If this code worked before, an upgrade has removed or renamed "
                "that. cudacanary cannot tell from the text."
            )
            yield Hint(sentence(function=match[1], name=match[2]), blames_the_stack=False)
    elif match := re.search(r"partially initialized module '(\w{1,80})", error.headline):
        sentence = Sentence(
            "`{module}` was used before its import had finished. Look for a file of yours called {module}.py, which "
            "hides the package, or for two modules that import each other."
        )
        yield Hint(sentence(module=match[1]), (), (), blames_the_stack=False)
    elif (
        error.symptom.vague and (match := _LACKING.search(error.headline)) and not FROM_OWN_FILE.search(error.headline)
    ):
        module, name = next((match[f"of_{key}"], match[key]) for key in "abc" if match[key])
        package = module.partition(".")[0]
        sentence = Sentence(
            "{user} needs `{name}`, which the installed {package} lacks. Most likely a newer {package} has removed it: "
            "update {user}, or go back to an older {package}. Otherwise {package} is too old to have it."
        )
        message = sentence(user=_user_of(error, package), name=f"{module}.{name}", package=package)
        yield Hint(message, (), (Kind.IMPORT_FAILED, Kind.REQUIREMENT_MISSING, Kind.REQUIREMENT_VERSION))
    elif error.symptom.key == "missing-module" and (known := table("removals.toml")["modules"].get(error.module)):
        sentence = Sentence("`{module}` comes from the package {package}. Install it with the Python that ran:")
        yield Hint(sentence(module=error.module, package=known), (*_PIP, known))


def _packages_in(error: PastedError) -> list[str]:
    """Return the top-level modules that the traceback passes through, the innermost first."""
    paths = [frame.path for frame in error.frames if frame.is_installed] or error.installed_files
    return list(dict.fromkeys(re.split(r"[/\\.]", parts[1])[0] for parts in map(split_at_site, paths) if parts))


def _user_of(error: PastedError, *providers: str) -> str | Message:
    """Return the innermost package that is none of `providers`."""
    return next((name for name in _packages_in(error) if name and name not in providers), say("the program"))


_RULES: tuple[Callable[[PastedError], Iterator[Hint]], ...] = (
    _own_mistake,
    _removed_name,
    _changed_default,
    _missing_tool,
    _windows_library,
    _two_openmps,
    _cpu_build,
    _unsupported_gpu,
    _missing_cuda_library,
    _add_on,
    _lacking_name,
)
