"""Finding environments, and reading their packages and variables."""

from cudacanary.sentences.message import Sentence

NEEDS_ADDING = Sentence("that would run its code, which `{command}` allows")
TESTS_ARE_OFF = Sentence("the settings turn the tests off")
AMBIGUOUS_NAME = Sentence("several environments are called {name}: {ids}")
UNKNOWN_NAME = Sentence("no environment is called {name}, and {path} does not exist")
DOES_NOT_EXIST = Sentence("{path} does not exist")
PERMISSION_DENIED = Sentence("{path} cannot be read: permission denied")
HOLDS_SEVERAL = Sentence("{path} holds several environments; name one: {ids}")
NO_ENVIRONMENT_THERE = Sentence("{path} is not a Python environment, an interpreter or a folder that holds one")
BAD_CONDA_RECORD = Sentence("conda-meta/{name} is malformed or cannot be read")
BAD_REQUIREMENT = Sentence("its requirement {line} is malformed")
UNREADABLE_RECORD = Sentence("its RECORD is empty or cannot be read")
BAD_RECORD = Sentence("its RECORD is malformed")
UNREADABLE_METADATA = Sentence("its METADATA is missing or cannot be read")
LEFT_OVER = Sentence("{folder} is left over from another install")
SHELL_FAILED = Sentence("{ending} before it gave its variables")
SEARCH_WAS_CUT = Sentence(
    "{folder} holds too much to search it all, so a new environment there may be missed. `cudacanary add` names one."
)
SET_IN_FILE = Sentence("It is set in {file}, line {number}.")
SET_FOR_SYSTEM = Sentence("It is set in the system's environment variables.")
SET_FOR_ACCOUNT = Sentence("It is set in your account's environment variables.")
SET_BY_LAUNCH_FILE = Sentence("It is set in {file}.")
