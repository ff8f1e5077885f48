"""What to do about a finding, and why some fix has no command."""

from cudacanary.sentences.message import Sentence

MALFORMED_PIN = Sentence("The metadata gives {text}, which is no valid name and version.")
OUTSIDE_ENVIRONMENT = Sentence("It is in {site}, outside this environment: use what installed it there.")
EXTERNALLY_MANAGED = Sentence("This Python is externally managed, so pip will not change it. A venv avoids that.")
NO_PIP = Sentence("This environment has no pip; `python -m ensurepip` adds it.")
RUN_IN_PIXI_PROJECT = Sentence("pixi manages this environment, so in its project run: {command}")
SYNC_PIXI_GLOBAL = Sentence(
    "pixi manages this environment, so delete {prefix}, with whatever pip added to it, and run: pixi global sync"
)
RUN_PIXI_GLOBAL = Sentence("pixi manages this environment, so run: {command}")
GO_BACK = Sentence("Go back to {packages}.")
SAME_INSTALLER = Sentence("Take both from the same installer and channel.")
INSTALL_MATCHING = Sentence("Install the {name} that was built for {build}.")
USE_ITS_INSTALLER = Sentence("Use what installed the present one.")
INSTALL_VARIANT = Sentence("Install the CUDA {cuda} build, {name} {version}.")
INSTALL_FITTING = Sentence("Install {name} {version}, which fits CUDA {cuda} and cuDNN {cudnn}.")
EMPTY_VALUE = Sentence("the empty value")
REMOVE_FROM_VARIABLE = Sentence("Remove {entries} from {variable}, then open a new terminal.")
ENTRY_NOT_EXPANDED = Sentence("Change the PATH entry [{entry}], which was not expanded, to {folder}.")
ENTRY_QUOTED = Sentence("Change the PATH entry [{entry}], which has quotes or spaces around it, to {folder}.")
PUT_AHEAD = Sentence("Put it ahead of {other}.")
ADD_TO_PATH_AHEAD = Sentence("Add {folder} to PATH, ahead of {other}.")
ADD_TO_PATH = Sentence("Add {folder} to PATH.")
RUN_DKMS = Sentence(
    "Run `sudo dkms autoinstall -k {release}`, or install your distribution's NVIDIA module for it. If the build "
    "fails, this driver does not support that kernel."
)
HEADERS_THEN_DKMS = Sentence(
    "Install the headers of kernel {release}, then run `sudo dkms autoinstall -k {release}`, or install your "
    "distribution's NVIDIA module for it."
)
REINSTALL_PYTHON = Sentence("Reinstall Python {tag} in {prefix}.")
INSTALL_PYTHON_AGAIN = Sentence("Install Python {tag} again, then check again for the commands that reconnect it.")
RECONNECT = Sentence("Reconnect it to {python}. Its packages stay as they are.")
REINSTALL = Sentence("Reinstall {name}.")
FRAMEWORKS_COLLIDE = Sentence(
    "{framework} needs {rightful} and {rival} needs {intruder}, which install the same files. Use builds for the "
    "same CUDA, or give each its own environment."
)
LEAVE_NEEDED = Sentence("Reinstall {rightful}. Leave {intruder} installed: {users} needs it.")
LEAVE_FOREIGN = Sentence("Reinstall {rightful}. Leave {intruder} installed: another installer owns it.")
REMOVE_THEN_REINSTALL = Sentence(
    "Remove {intruder}, then reinstall {rightful}: the removal deletes the files that they share."
)
UPGRADE = Sentence("Upgrade {name}.")
INSTALL = Sentence("Install {packages}.")
INSTALL_CUDA = Sentence("Install CUDA {cuda} and its cuDNN.")
INSTALL_EXTRAS = Sentence("Install {package}, which brings its CUDA libraries.")
INSTALL_FOR_CUDA = Sentence("Install {packages} for CUDA {cuda}.")
SEPARATE_ENVIRONMENTS = Sentence("But {user} needs {need}, so the two need separate environments.")
NO_INDEX = Sentence("No index is known for {name} {version}: install it from where it came.")
CAME_FROM_A_FILE = Sentence("It came from a file or a repository, so install it from there again.")
WAS_LOCAL = Sentence("{name} {version} was installed from a folder, a file or a repository.")
OR = Sentence("{one} Or {other:lower}")
STEP_REINSTALL = Sentence("reinstall {package}")
MAY_STOP_WORKING = Sentence("{user} needs {need}, so it may stop working")
STAYS_FOR_USER = Sentence("{user} needs {need}, so {name} stays")
STEP_RESTORE_FROM = Sentence("restore {name} {version} from {present}")
STEP_RESTORE = Sentence("restore {name} {version}")
STAYS_INSTALLED = Sentence("{package} stays installed, because {users} needs it")
STEP_REMOVE = Sentence("remove {package}")
CANNOT_TAKE_STEP = Sentence("cannot {step}: {reason}")
WOULD_HAVE_TO_CHANGE = Sentence("But {user} needs {need}, and would have to change with it.")
WOULD_OVERWRITE_TWIN = Sentence(
    "But that would overwrite {twin}, which {rival} needs. Use builds for the same CUDA, or give each its own "
    "environment."
)
BUILD_WITH_FLAGS = Sentence(
    "It is compiled when it is installed, and has CUDA only with {flags}. Set that, and install {name} {version} with "
    "--no-cache-dir."
)
BUILD_AS_BEFORE = Sentence(
    "{name} {version} seems to have been compiled on this machine. Build it again with the same flags: without them it "
    "may lose CUDA."
)
REMOVE = Sentence("Remove {packages}.")
GO_BACK_AND_REMOVE = Sentence("Go back to {packages}, and remove {removed}, which came with the change.")
PROJECT_IMPORTS_IT = Sentence("But {file} imports {name}, so it needs releases of these that work together.")
STEP_FROM_KEPT = Sentence("{step}, from kept files")
WILL_BE_UNMET = Sentence("{user} asks for {need}, which that does not meet.")
SET_VARIABLE = Sentence("Set {variable} to {value}.")
STALE_TERMINAL = Sentence(
    "Your {variable} is right already, but this terminal was opened before it changed. Open a new one, and restart "
    "your editor."
)
ONLY_AN_ADMINISTRATOR = Sentence("{other} is on the system's PATH, which comes first and needs an administrator.")
UNPACK = Sentence("Unpack {archive} into {folder}.")
GPU_TOO_OLD_FOR_IT = Sentence("But that release has no code for this GPU.")
