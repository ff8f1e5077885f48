"""The result of `explain`."""

from msgspec import Struct

from cudacanary.explaining.whereabouts import Whereabouts
from cudacanary.messages import say
from cudacanary.model.finding import Finding, Kind
from cudacanary.model.report import Report
from cudacanary.tracebacks.reading import PastedError

# The cause to suggest for each kind of finding, when only the error's text is available.
CAUSES = {
    "add-on-gpu": say("A compiled add-on has no code for this GPU. Install another build of it."),
    "add-on-mismatch": say(
        "A compiled add-on was built for another release of its framework or of CUDA. Install the build that matches."
    ),
    "compiler-mismatch": say("nvcc does not fit the framework's CUDA, the GPU or gcc. Use a toolkit that does."),
    "compiler-missing": say("CUDA's compiler is not found. Install nvcc for the framework's CUDA."),
    "cpu-unsupported": say("The build needs AVX, and the processor or the virtual machine lacks it."),
    "cuda-support-lost": say("A library was rebuilt without CUDA. Build it again with its CUDA flags."),
    "cuda-version": say(
        "The build needs a CUDA or cuDNN version that is not installed. Install that one, or a build for the one there."
    ),
    "dependency-drift": say(
        "NumPy, protobuf, MKL or a plugin has moved past what the framework works with. Move it back."
    ),
    "driver-mismatch": say("The driver was upgraded, and the old kernel module is still loaded. Reboot."),
    "driver-missing": say("The NVIDIA driver is not installed, or the container was started without the GPU."),
    "driver-module-missing": say("The kernel was upgraded, and has no NVIDIA module. Rebuild the module."),
    "driver-not-ready": say("The Fabric Manager is not running, or does not match the driver."),
    "driver-shadowed": say("A stub or an old libcuda is found before the driver's. Look at LD_LIBRARY_PATH."),
    "driver-stale": say("CUDA has failed since a suspend. Reload nvidia_uvm, or reboot."),
    "driver-too-old": say(
        "The driver is too old for the build's CUDA. Upgrade it, or install a build for an older CUDA."
    ),
    "driver-unusable": say("The driver has failed. Reboot, and then reinstall it."),
    "executable-stack": say("glibc 2.41 and later refuse this library. Upgrade its package."),
    "gpu-build-replaced": say("An install put a build without CUDA in place. Install the CUDA build again."),
    "gpu-hidden": say("CUDA_VISIBLE_DEVICES hides every GPU. Correct it."),
    "gpu-unsupported": say("The build has no code for this GPU, which is too new or too old for it."),
    "import-failed": say("One package has moved past what another works with. Move back the one that changed."),
    "library-damaged": say("A library is cut short, or is for another processor. Reinstall its package."),
    "library-deleted": say("Removing one package deleted a file that it shared with another. Reinstall the other."),
    "library-incompatible": say(
        "The C or C++ library that loads is older than the build needs. Upgrade it, or use an older build."
    ),
    "library-overwritten": say(
        "A package for another CUDA wrote its library over the right one. Remove it, and reinstall the right one."
    ),
    "library-shadowed": say(
        "Another copy of a library is found first. Look for a CUDA or cuDNN folder in LD_LIBRARY_PATH or PATH."
    ),
    "library-unreachable": say("The library is installed, but not in a folder that is searched."),
    "msvc-runtime": say("The Visual C++ runtime is missing or too old. Install Microsoft's latest."),
    "no-cuda-build": say("The framework was installed without CUDA. Install its CUDA build."),
    "no-gpu": say("The machine has no NVIDIA GPU."),
    "numpy-abi": say("A package was built for another NumPy. Upgrade that package, or move NumPy back."),
    "package-incomplete": say("An install was interrupted, and left a package incomplete. Reinstall it."),
    "package-shadowed": say("PYTHONPATH or the user site puts another copy of the framework first."),
    "python-mismatch": say("The package was built for another Python. Reinstall it."),
    "requirement-missing": say("A package that is needed is not installed for the Python that ran."),
    "requirement-version": say("A required package has the wrong version. `pip check` lists those."),
}


class Answer(Struct, frozen=True):
    error: PastedError
    whereabouts: Whereabouts
    report: Report
    """Holds the error's environment if that was checked, with the finding that explains the error first."""
    finding: Finding | None = None

    @property
    def is_about_the_stack(self) -> bool:
        return bool(self.finding or self.error.likely_causes)

    @property
    def guesses(self) -> tuple[Kind, ...]:
        return () if self.finding else self.error.likely_causes
