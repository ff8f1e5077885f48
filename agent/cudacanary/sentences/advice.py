"""Which build of a framework fits a machine, and why."""

from cudacanary.sentences.message import Sentence

BUILD = Sentence("{name} {version} for CUDA {cuda}")
IS_NEWEST = Sentence("{build} is the newest that cudacanary knows, and it fits.")
# By what keeps the later builds from fitting.
NEWEST_BECAUSE = {
    "ADD_ON": Sentence("{build} is the newest that fits: no xformers with GPU kernels is known for a later one."),
    "GPU": Sentence("{build} is the newest that fits: later builds have no code for {gpus}."),
    "DRIVER": Sentence("{build} is the newest that fits: later builds need a newer driver."),
    "PYTHON": Sentence("{build} is the newest that fits: later builds have no wheel for Python {python}."),
    "GLIBC": Sentence("{build} is the newest that fits: later builds need a newer glibc than {glibc}."),
}
NO_TABLE = Sentence("cudacanary has no table of the releases of {name}, so it can name none.")
NOT_FOR_SYSTEM = Sentence("cudacanary knows no CUDA build of {name} for {system}.")
NONE_HAS_CODE = Sentence("No release of {names} that cudacanary knows is built for {gpus} on {system}.")
ONLY_WITH = Sentence("No release of {names} that cudacanary knows fits here. {build} would, with {changes}.")
WITH_DRIVER = Sentence("driver {branch} or later")
WITH_PYTHON = Sentence("Python {versions}")
WITH_GLIBC = Sentence("glibc {glibc} or later")
RANGE = Sentence("{first} to {last}")
BEYOND_TABLES = Sentence("{gpu} is beyond cudacanary's tables, so it does not know which builds fit it.")
NEEDS_TOOLKIT = Sentence("It also needs the CUDA Toolkit {cuda}, which pip does not install.")
NEEDS_TOOLKIT_AND_CUDNN = Sentence(
    "It also needs the CUDA Toolkit {cuda} and cuDNN {cudnn}, which pip does not install."
)
NEEDS_PRELUDE = Sentence("Run `{prelude}` before the first session, so that it finds its CUDA libraries.")
COMPILES_FIRST = Sentence("{names} has only PTX for this GPU, so its first run compiles for minutes.")
ANY_PYTHON = Sentence("It needs Python {versions}.")
ANY_DRIVER = Sentence("It needs driver {branch} or later.")
LAST_DRIVER = Sentence("Drivers after the {branch} series no longer support this GPU.")
ONLY_THROUGH_WSL = Sentence("On Windows, the current releases of {name} use the GPU only in WSL2.")
ONLY_NAMES = Sentence("give a package's name alone, without a version or an extra: {text}")
SHARES_ENVIRONMENT = Sentence(
    "That would also change libraries that {names} uses, so give it an environment of its own."
)
FOR_WHAT = Sentence("For {machine}, on {system}")
FOR_WHAT_AND_PYTHON = Sentence("For {machine}, on {system}, with Python {python}")
UNKNOWN_PACKAGE = Sentence("{name} is beyond cudacanary's tables, which hold {known}")
SEVERAL_FRAMEWORKS = Sentence(
    "{names} each pin their own CUDA libraries: ask for one at a time, each for its own environment"
)
NO_GPU = Sentence("the driver shows no GPU here. Name one, as in --gpu 8.6 or --gpu RTX4090")
BAD_PYTHON = Sentence("{text} is no version of Python. Give one such as 3.12")
