"""Findings about CUDA, cuDNN and the Visual C++ runtime on Windows."""

from cudacanary.sentences.message import Plural, Sentence

DOWNLOAD_TOOLKIT = Sentence(
    "Download the CUDA Toolkit {version} for Windows from {page} and run it, which also puts it on PATH. Then open a "
    "new terminal."
)
DOWNLOAD_CUDNN = Sentence(
    "Download the zip file of {cudnn} from {page} into your Downloads folder. Then have cudacanary fix this "
    "environment again: it unpacks the file and puts it on PATH."
)
VARIABLE_LEADS_ELSEWHERE = Sentence("{build} needs {needs}, but {variable} does not lead to it")
OFF_DLL_PATH = Sentence("{build} needs {needs}, and Python does not search PATH for it")
INSTALL_LACKS_FILE = Sentence("{build} needs {file}, which the {product} {version} on PATH lacks")
PATH_HAS_OTHER = Sentence("{build} needs {needs}, but PATH has {others}")
INSTALLED_OFF_PATH = Plural(
    "{build} needs {needs}, which is installed but not on PATH",
    "{build} needs {needs}, which are installed but not on PATH",
)
NOT_ON_PATH = Sentence("{build} needs {needs}, which are not on PATH")
NOT_INSTALLED = Plural(
    "{build} needs {needs}, which is not installed", "{build} needs {needs}, which are not installed"
)
OTHER_INSTALLED = Plural(
    "{build} needs {needs}, but {installed} is installed", "{build} needs {needs}, but {installed} are installed"
)
PRODUCT_VERSIONS = Sentence("{product} {versions}")
IS_IN = Sentence("{found} is in {folder}.")
IS_IN_UNSEARCHED = Sentence("{found} is in {folder}, which Windows does not search.")
RENAMED_CUDNN = Sentence("{name} is a renamed {own_name}: {build} needs the real one, not {found}")
CUDNN_TOO_OLD = Sentence("{build} needs cuDNN {needed} or later, but finds cuDNN {found}")
CUDNN_FOR_OTHER_CUDA = Sentence("{build} needs cuDNN for CUDA {cuda}, but {name} is for CUDA {built_for}")
LOADS_FROM = Sentence("It loads from {file}.")
DELETE = Sentence("Delete {file}.")
NEEDS_DRIVER = Sentence("{build} needs the NVIDIA driver (nvcuda.dll), which is not installed")
INSTALL_DRIVER = Sentence("Install the NVIDIA driver. Without an NVIDIA GPU, use a CPU build of {framework}.")
RUNTIME_MISSING = Plural(
    "{build} needs the Visual C++ runtime: {names} is missing",
    "{build} needs the Visual C++ runtime: {names} are missing",
)
THE_ONLY = Sentence("the only {name}")
RUNTIME_DAMAGED = Sentence("{build} needs the Visual C++ runtime, but {name} is damaged")
RUNTIME_TOO_OLD = Sentence("{build} needs a newer Visual C++ runtime than {found}")
LINKED_BY = Sentence("{user} was linked by toolset {toolset}, and {file} is the copy that wins.")
KNOWN_TO_CRASH = Sentence("That pairing is known to crash, often as error 1114.")
RIVAL_LACKS = Sentence("That copy lacks {symbols}, which {user} needs (error 127).")
CUDNN_MIXED = Sentence("The rest of cuDNN then comes from another release, which can end in a missing symbol.")
CUDNN_OLDER = Sentence("That cuDNN is older than the one that {build} comes with.")
LOADS_OLDER_RUNTIME = Sentence(
    "{build} needs the Visual C++ runtime {needed} or later, but loads msvcp140.dll {version}"
)
OLD_REDISTRIBUTABLE = Sentence("the x64 Visual C++ {year} Redistributable from Microsoft")
REDISTRIBUTABLE = Sentence("Microsoft's {address}")
DELETE_AND_INSTALL = Sentence("Delete {file}, which hides the system's copy, and install {download}")
INSTALL_OR_REPAIR = Sentence("Install or repair {download}")
RUNTIME_REFUSED = Sentence("{build} needs the Visual C++ runtime, but {refusal}")
RENAMED = Sentence("{name} is a renamed {own_name}")
INSTALL_IF_IT_FAILS = Sentence("If GPU work fails, install the CUDA Toolkit {cuda}.")
NO_PROOF = Sentence("{file} has every function that is imported, which is no proof that it works.")
