"""Findings about the interpreter, the frameworks' packages and their add-ons."""

from cudacanary.sentences.message import Plural, Sentence

# By the `why` of each row in config/drift.toml.
DRIFT_REASONS = {
    "numpy-1": Sentence("{package} was built for NumPy 1"),
    "protobuf-3": Sentence("{package} has code that protobuf 4 refuses"),
    "mkl-symbol": Sentence("{package} needs a symbol that MKL 2024.1 removed"),
}
JAX_TOO_OLD = Sentence("{package} is refused by an older jax")
JAXLIB_TOO_NEW = Sentence("{package} refuses a newer jaxlib")
JAX_PLUGIN_DIFFERS = Sentence("{package} needs a CUDA plugin of its own version")
FILE_DAMAGED = Sentence("{file} of {package} is damaged")
FILE_MISSING = Sentence("{file} of {package} is missing")
NEEDS_CUDA_BUILD = Sentence("{package} needs a CUDA build of {framework}, but {build} is CPU-only")
BUILT_FOR_RELEASE = Sentence("{package} was built for {need}, but {version} is installed")
BUILT_FOR_CUDA = Sentence("{package} was built for CUDA {cuda}, but {build} is for CUDA {own}")
BUILT_FOR_ANOTHER = Sentence("{package} was built for another {framework} than {version}")
NEEDS_UNFIT = Sentence("{package} needs {library}, which does not fit")
NEEDS_NEWER_SYSTEM = Sentence("{package} needs {version}, which this system's {library} lacks")
BUILD_FOR_OLDER_SYSTEM = Sentence(
    "Use a build of {name} for an older system, or compile it here. cudacanary's tables name none."
)
ADD_ON_LACKS_CODE = Sentence("{package} has no code for {gpu}")
BUILD_FOR_THIS_GPU = Sentence(
    "Install a build of {name} for this GPU, or do without its GPU operations. cudacanary's tables name none."
)
OPENS_CUBLAS = Sentence("{package} opens {library} for GPU work, and {build} does not provide it")
PROVIDE_CUBLAS = Sentence("To use {name} on the GPU, put {library} on {variable}.")
MATCH_WITH_CUDA = Sentence(
    "Install a {name} that was built for {build} for CUDA {cuda}, or compile it against that. "
    "cudacanary's tables name none."
)
MATCH_WITHOUT_CUDA = Sentence(
    "Install a {name} that was built for {build} without CUDA, or compile it against that. "
    "cudacanary's tables name none."
)
INSTALL_NVCC = Sentence("Install CUDA {cuda}'s nvcc package, and set XLA_FLAGS=--xla_gpu_cuda_data_dir= to its folder.")
NO_LIBDEVICE = Sentence("{build} cannot find CUDA's libdevice, so compiled GPU operations will fail")
CPU_ONLY = Sentence("CPU-only")
OVERWROTE_GPU_BUILD = Sentence("The {kind} {build} overwrote {buried}, so the GPU is no longer used")
REPLACED_GPU_BUILD = Sentence("The {kind} build {build} replaced a CUDA {cuda} build, so the GPU is no longer used")
LOST_PLUGIN = Sentence("{build} has lost {plugin}, so it now runs on the CPU")
REINSTALL_CUDA_BUILD = Sentence("Reinstall the CUDA {cuda} build of {framework}.")
SILENTLY_ON_CPU = Sentence("Programs that ask whether a GPU is available will run on the CPU without saying so.")
NO_CUDA_BUILD = Sentence("{build} is a {kind} build and cannot use an NVIDIA GPU")
INSTALL_CUDA_BUILD = Sentence("If this environment is meant to use the GPU, install a CUDA build of {framework}.")
NONE_OF_ITS_LIBRARIES = Sentence("{build} has none of its CUDA {cuda} libraries, so it runs on the CPU")
BUT_INSTALLED = Sentence("{why}, but {installed} is installed")
BUT_NOT_INSTALLED = Sentence("{why}, but {name} is not installed")
IT_NEEDS = Sentence("It needs {name}{versions}.")
A_BROKEN = Sentence("a broken {build}")
A_CPU_ONLY = Sentence("a CPU-only {build}")
UNUSABLE = Sentence("{package}, which {framework} cannot use,")
PYTHONPATH_FIRST = Sentence("PYTHONPATH puts {bad} in front of this environment's {good}")
USER_SITE_FIRST = Sentence("The user site puts {bad} in front of this environment's {good}")
REMOVE_FROM_USER_SITE = Sentence("Remove {package} from the user site, or set PYTHONNOUSERSITE=1 for this environment.")
NEVER_REACHES = Sentence("Python imports it from {first} and never reaches {second}.")
REINSTALL = Sentence("Reinstall {framework}.")
INCOMPLETE = Sentence("{build} is incomplete: it lacks {files}")
INTERRUPTED = Sentence("An install into {folder} was interrupted, or files were deleted.")
OTHER_PYTHON = Sentence("{build} was built for {built_for}, but this is {found}")
CANNOT_LOAD = Sentence("{python} cannot load {file}.")
NEW_ENVIRONMENT = Sentence("Install {python}, make a new environment with it, and install {framework} there.")
PYTHON_GONE = Sentence("This environment's Python {tag} is gone")
DOES_NOT_EXIST = Sentence("{file} does not exist.")
LEADS_NOWHERE = Sentence("{link} leads to {file}, which does not exist.")
PYTHON_CHANGED = Sentence("This environment was made for Python {tag}, but its base is now Python {now}")
LOOKS_ELSEWHERE = Sentence("{link} leads to {file}, which does not look in lib/python{tag}.")
BASE_PYTHON_GONE = Sentence("This environment's base Python {tag} is gone")
COPY_NEEDS_LIBRARY = Sentence(
    "Its interpreter is a copy, and needs the standard library that was installed with {home}."
)
RUNS_ON = Sentence("It runs on {file}.")
NOT_FULLY_CHECKED = Sentence("{package} could not be fully checked: {problem}")
RECORDS_ARE_IN = Sentence("Its records are in {folder}.")
SUBSTITUTES_FIT = Sentence("The libraries that load in its place have every symbol that is needed.")
NO_HARM_SEEN = Sentence("Nothing shows that this stops {framework} from using the GPU.")
LACKS_CUDA_LIBRARIES = Sentence("{build} lacks CUDA {cuda} libraries: {names}")
NEEDS_OTHER_VERSION = Sentence("{user} needs {requirement}, but {version} is installed")
NEEDS_ABSENT = Sentence("{user} needs {requirement}, which is not installed")
TENSORFLOW_LEFT_WINDOWS = Sentence("{build} cannot use the GPU: TensorFlow dropped CUDA on native Windows after 2.10")
WSL_OR_NEW_ENVIRONMENT = Sentence(
    "Use WSL2, or TensorFlow 2.10 in a new environment with Python 3.10, CUDA 11.2 and cuDNN 8.1."
)
WSL_OR_RELEASE = Sentence("Use WSL2, or install {name} {version}, which needs CUDA {cuda} and cuDNN {cudnn}.")

FRAMEWORK_GONE = Sentence("{package} is gone from this environment")
INSTALL_WAS_CUT = Sentence("{package} is gone: an upgrade was interrupted, and left {folder}")
LOST_CUDA = Sentence("{package} replaced a build with CUDA, so it now runs on the CPU")
FOR_NUMPY_1 = Plural(
    "{packages} was built for NumPy 1, but {numpy} is installed",
    "{packages} were built for NumPy 1, but {numpy} is installed",
)
FILES_LOST = Plural(
    "An install took away {file}, which {package} needs",
    "An install took away {count} files of {package}, such as {file}",
)
SHARED_WITH_ANOTHER = Sentence("Removing or upgrading a package deletes the files that it shares with another.")
MAY_WORK_ANYWAY = Sentence("Many such pairs work all the same. An import test tells.")
JIT_FAILS = Sentence("Only code that compiles kernels needs it, such as torch.compile.")
NVCC_FOR_OTHER_CUDA = Sentence("nvcc {nvcc} cannot build extensions for {build}, which is for CUDA {cuda}")
GCC_TOO_NEW = Sentence("nvcc {nvcc} refuses gcc {gcc}, so no CUDA extension can be built")
NVCC_GONE = Sentence("nvcc {nvcc} is gone, so no CUDA extension can be built")
NVCC_IS = Sentence("Builds take {file}.")
USE_TOOLKIT = Sentence("Install the CUDA Toolkit {cuda}, and set CUDA_HOME to its folder.")
USE_OLDER_GCC = Sentence("Install gcc {newest}, and set CC and CXX to its gcc and g++.")
USED_IN = Sentence("{file} compiles.")
FILE_LOST_OR_DAMAGED = Sentence("{file} of {package} is missing or damaged")
