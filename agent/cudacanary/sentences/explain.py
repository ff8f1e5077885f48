"""What `explain` says."""

from cudacanary.sentences.message import Sentence

PASTE_IT = Sentence("Paste the error. Then press Enter and Ctrl+D.")
PASTE_IT_ON_WINDOWS = Sentence("Paste the error. Then press Enter, Ctrl+Z and Enter.")
WAITING = Sentence("waiting for the error on standard input")
EMPTY = Sentence("the input is empty; name a file that holds the error, or pipe it in with 2>&1")
ONLY_THE_END = Sentence("the input is long, so this looks at its last {size}, or else at the last error before that")
STILL_READING = Sentence("reading on until the program that writes to the pipe has ended")
NOT_TEXT = Sentence("the input is not text; give the error as plain text")
NO_ERROR = Sentence("found no error in the input; give the whole traceback, down to its last line")

THE_ERROR = Sentence("The error:")
PART_OF = Sentence("{library} is part of {product}.")
PART_OF_CUDA = Sentence("{library} is part of CUDA {cuda}.")

OUT_OF_MEMORY = Sentence(
    "This is not a fault of the GPU stack: memory ran out. Use a smaller batch or model, or end other jobs."
)
GPU_BUSY = Sentence("This is not a fault of the GPU stack: another program has the GPU to itself. Wait for it to end.")
MISUSE = Sentence(
    "This is not a fault of the GPU stack: the program gave the framework tensors whose shapes, types, devices or "
    "values do not fit."
)
USERS_OWN = Sentence("This is not a fault of the GPU stack: it was raised in the program's own code.")
NO_SIGN = Sentence("cudacanary does not know this error, and cannot tell whether the stack is at fault.")

ELSEWHERE = Sentence("No environment here has {site}, so it happened on another machine, or in one that is gone.")
ON_THE_NETWORK = Sentence("{site} is on the network, so it was not looked at.")
LOOK_ALIKE = Sentence(
    "{environment} has the same path, but not the files that the traceback shows. "
    "So it happened on another machine, or they have changed since."
)
NO_PATHS = Sentence("The text does not say in which environment it happened.")
NAME_IT = Sentence(
    "For the real cause, run `cudacanary explain` where it happened, or name the environment with --env."
)
COMMONPLACE = Sentence("Other machines have this path too. What follows holds only if the error happened on this one.")
OTHER_PATHS = Sentence("The error's paths are not this environment's. They lead to {site}.")

THE_CAUSE = Sentence("The cause:")
NONE_EXPLAINS = Sentence("{name} has errors, but none of them explains this one.")
HEALTHY_NOW = Sentence("Nothing is broken in {name} now. It may have been mended, or have run with other variables.")
FILES_ARE_SOUND = Sentence("The files of {name} show no error now. Its tests did not run: {reason:clause}.")
NOT_SETTLED = Sentence("No error was found in {name}, but it could not be checked in full.")
OTHER_ALARMS = Sentence("Other alarms in this environment:")
GUESSES = Sentence("Guesses from the text alone, the likeliest first:")

CAUSES = {
    "add-on-gpu": Sentence("A compiled add-on has no code for this GPU. Install another build of it."),
    "add-on-mismatch": Sentence(
        "A compiled add-on was built for another release of its framework or of CUDA. Install the build that matches."
    ),
    "compiler-mismatch": Sentence("nvcc does not fit the framework's CUDA, the GPU or gcc. Use a toolkit that does."),
    "compiler-missing": Sentence("CUDA's compiler is not found. Install nvcc for the framework's CUDA."),
    "cpu-unsupported": Sentence("The build needs AVX, and the processor or the virtual machine lacks it."),
    "cuda-support-lost": Sentence("A library was rebuilt without CUDA. Build it again with its CUDA flags."),
    "cuda-version": Sentence(
        "The build needs a CUDA or cuDNN version that is not installed. Install that one, or a build for the one there."
    ),
    "dependency-drift": Sentence(
        "NumPy, protobuf, MKL or a plugin has moved past what the framework works with. Move it back."
    ),
    "driver-mismatch": Sentence("The driver was upgraded, and the old kernel module is still loaded. Reboot."),
    "driver-missing": Sentence("The NVIDIA driver is not installed, or the container was started without the GPU."),
    "driver-module-missing": Sentence("The kernel was upgraded, and has no NVIDIA module. Rebuild the module."),
    "driver-not-ready": Sentence("The Fabric Manager is not running, or does not match the driver."),
    "driver-shadowed": Sentence("A stub or an old libcuda is found before the driver's. Look at LD_LIBRARY_PATH."),
    "driver-stale": Sentence("CUDA has failed since a suspend. Reload nvidia_uvm, or reboot."),
    "driver-too-old": Sentence(
        "The driver is too old for the build's CUDA. Upgrade it, or install a build for an older CUDA."
    ),
    "driver-unusable": Sentence("The driver has failed. Reboot, and then reinstall it."),
    "executable-stack": Sentence("glibc 2.41 and later refuse this library. Upgrade its package."),
    "gpu-build-replaced": Sentence("An install put a build without CUDA in place. Install the CUDA build again."),
    "gpu-hidden": Sentence("CUDA_VISIBLE_DEVICES hides every GPU. Correct it."),
    "gpu-unsupported": Sentence("The build has no code for this GPU, which is too new or too old for it."),
    "import-failed": Sentence("One package has moved past what another works with. Move back the one that changed."),
    "library-damaged": Sentence("A library is cut short, or is for another processor. Reinstall its package."),
    "library-deleted": Sentence(
        "Removing one package deleted a file that it shared with another. Reinstall the other."
    ),
    "library-incompatible": Sentence(
        "The C or C++ library that loads is older than the build needs. Upgrade it, or use an older build."
    ),
    "library-overwritten": Sentence(
        "A package for another CUDA wrote its library over the right one. Remove it, and reinstall the right one."
    ),
    "library-shadowed": Sentence(
        "Another copy of a library is found first. Look for a CUDA or cuDNN folder in LD_LIBRARY_PATH or PATH."
    ),
    "library-unreachable": Sentence("The library is installed, but not in a folder that is searched."),
    "msvc-runtime": Sentence("The Visual C++ runtime is missing or too old. Install Microsoft's latest."),
    "no-cuda-build": Sentence("The framework was installed without CUDA. Install its CUDA build."),
    "no-gpu": Sentence("The machine has no NVIDIA GPU."),
    "numpy-abi": Sentence("A package was built for another NumPy. Upgrade that package, or move NumPy back."),
    "package-incomplete": Sentence("An install was interrupted, and left a package incomplete. Reinstall it."),
    "package-shadowed": Sentence("PYTHONPATH or the user site puts another copy of the framework first."),
    "python-mismatch": Sentence("The package was built for another Python. Reinstall it."),
    "requirement-missing": Sentence("A package that is needed is not installed for the Python that ran."),
    "requirement-version": Sentence("A required package has the wrong version. `pip check` lists those."),
}
"""By the id of the finding that would confirm each."""
