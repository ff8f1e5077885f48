"""What --help says."""

from cudacanary.sentences.message import Plural, Sentence

JSON = Sentence("Print the report as JSON.")
NO_PROBE = Sentence("Read files and ask the driver, but run no test.")
CLI = Sentence("Says when, and why, an upgrade broke your GPU Python stack.")
CLI_MORE = Sentence("ENV is an environment's folder, its interpreter, its project's folder or its name.")
CLI_STATUS = Sentence(
    "The exit status is 0 if nothing is broken, 1 if something is, and 2 if the job could not be done."
)
TO_FIND_OUT = Sentence("Find out what is wrong")
TO_MEND = Sentence("Mend it")
BEFORE_INSTALLING = Sentence("Before you install")
TO_BE_TOLD = Sentence("Be told when it breaks")
TO_CHOOSE = Sentence("Choose what is looked after")
CHECK = Sentence("Diagnose environments now (default: every known one).")
CHECK_REQUIRE_GPU = Sentence("Also exit with 1 unless a GPU test passed.")
GPU = Sentence("For this GPU: a compute capability such as 12.0, or a name.")
DRIVER = Sentence("For this driver, such as 570.86.")
COMPARE = Sentence("Show what differs between two stacks.")
COMPARE_MORE = Sentence("OTHER is an environment, or a file that `cudacanary check --json` wrote on another machine.")
ADVISE = Sentence("Give the newest releases that fit a GPU and its driver.")
ADVISE_MORE = Sentence("PACKAGE is torch, torchvision, torchaudio, xformers, tensorflow, jax, cupy or onnxruntime.")
ADVISE_PYTHON = Sentence("For this Python, such as 3.12 (default: the one on PATH).")
ADVISE_UV = Sentence("Give the command for uv, in place of pip.")
EXPLAIN = Sentence("Name the cause of an error that you already have.")
EXPLAIN_MORE = Sentence("It reads the error from FILE, or else from standard input.")
EXPLAIN_ENV = Sentence("The environment in which it happened, if its paths do not say.")
WHY = Sentence("Show who needs a library and which copy of it loads.")
WHY_MORE = Sentence("LIBRARY is a file name or part of one, such as libcudnn.so.9 or nccl.")
FIX = Sentence("Show the commands that mend it, ask, run them and check again.")
FIX_YES = Sentence("Run the commands without asking.")
FIX_ROLLBACK = Sentence("Go back to the packages that last worked, whatever the cause.")
FIX_SET_VARIABLES = Sentence("On Windows, change your own PATH or CUDA_PATH without asking.")
SAVE = Sentence("Check it, and keep its files as they are now for `undo`.")
UNDO = Sentence("Take back the latest change, whole and offline, from kept files.")
UNDO_TO = Sentence("Return to this state of `history`.")
UNDO_YES = Sentence("Go ahead without asking.")
UNDO_VARIABLES = Sentence("Take back only what `fix` has made of your PATH or CUDA_PATH.")
REHEARSE = Sentence("Rehearse an install on a throwaway copy.")
REHEARSE_MORE = Sentence(
    "COMMAND is one of pip, uv or conda as you would type it, or only the arguments of `pip install`."
)
RUN = Sentence("Run the agent in the foreground (default: for every known environment).")
RUN_NO_TRAY = Sentence("Show no icon. Alerts still appear.")
RUN_HOME = Sentence("As CUDACANARY_HOME, which a start-up entry cannot always set.")
RUN_RESTART = Sentence("Start it again if it crashes or is killed.")
STATUS = Sentence("Show the agent's latest results, and whether it runs.")
HISTORY = Sentence("Show what changed, when it broke, and which states are kept.")
STOP = Sentence("Stop the agent.")
PAUSE = Sentence("Stop checking and alerting, until `resume` or for a DURATION such as 30m, 2h or 1d.")
RESUME = Sentence("End a pause.")
LIST_ENVIRONMENTS = Sentence("List the environments that have a GPU framework.")
ADD = Sentence("Look after an environment, and allow tests in it.")
ADD_PROJECT = Sentence("The project whose import lines to test.")
ADD_IMPORT = Sentence("Test this import too. Can be repeated.")
ADD_TEST = Sentence("Run this after each change, as in 'python train.py --steps 1'.")
ADD_ALL = Sentence("Allow tests in every environment that was found.")
ACCEPT = Sentence("Say that a change was meant, such as removing a framework, or that the CPU is.")
REMOVE = Sentence("Stop looking after an environment. It is not deleted.")
SETTINGS = Sentence("Open the settings file, and print where it is.")
REPORT = Sentence("Check, and open the result as a page.")
REPORT_OUTPUT = Sentence("Write it there, and open nothing.")
REPORT_MARKDOWN = Sentence("For a bug report: without your user name and home folder.")
REPORT_ENGLISH = Sentence("In English, whatever your language is.")
REPORT_FROM_AGENT = Sentence("Show the agent's latest results in place of a new check.")
SERVICE = Sentence("Start the agent at login.")
SERVICE_INSTALL = Sentence("Start the agent now and at each login.")
SERVICE_INSTALL_SYSTEMD = Sentence("As a systemd user unit, which is the default without a desktop.")
SERVICE_INSTALL_NO_START = Sentence("Do not start the agent now.")
SERVICE_UNINSTALL = Sentence("Stop the agent, and remove all but your settings and history.")
SERVICE_UNINSTALL_NO_STOP = Sentence("Leave the agent running until you log out.")
SERVICE_STATUS = Sentence("Show whether the agent starts at login, and whether it runs.")
TEST_ALERT = Sentence("Show a sample notification.")
SHELL_HOOK = Sentence("Print a snippet that shows the agent's news at the next prompt.")

# click's own words, which it looks up by itself. They are here so that they are translated with the rest.
CLICKS_OWN = (
    Sentence("Usage:"),
    Sentence("Options"),
    Sentence("Commands"),
    Sentence("Show this message and exit."),
    Sentence("Show the version and exit."),
    Sentence("Missing command."),
    Sentence("Missing argument"),
    Sentence("No such command {name!r}."),
    Sentence("No such option {name!r}."),
    Plural("Did you mean {possibility}?", "(Did you mean one of: {possibilities}?)"),
    Plural("Got unexpected extra argument ({args})", "Got unexpected extra arguments ({args})"),
    Plural("Option {name!r} requires an argument.", "Option {name!r} requires {nargs} arguments."),
    Sentence("Option {name!r} does not take a value."),
    Sentence("Invalid value for {param_hint}: {message}"),
    Plural("{value!r} is not {choice}.", "{value!r} is not one of {choices}."),
    Sentence("{value!r} is not a valid {number_type}."),
    Sentence("{value} is not in the range {range}."),
    Sentence("Choose from:\n\t{choices}"),
    Sentence("Error: invalid input"),
)
