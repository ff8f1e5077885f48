"""What the import tests and the user's own test found."""

from cudacanary.sentences.message import Plural, Sentence

IMPORTING = Sentence("testing its imports")
TESTING = Sentence("running {command}")
BROKE = Sentence("{culprit} broke {victims}: {error}")
REMOVAL_BROKE = Sentence("Removing {names} broke {victims}: {error}")
CHANGE_BROKE = Sentence("The change to {culprits} broke {victims}: {error}")
NO_LONGER_IMPORTS = Sentence("{package} no longer imports: {error}")
FAIL_TO_IMPORT = Plural("{victims} fails to import: {error}", "{victims} fail to import: {error}")
TEST_FAILS = Sentence("Your test fails: {error}")
THE_TEST = Sentence("your test")
IT = Sentence("it")
COMMAND_FAILS = Sentence("`{command}` fails.")
LINE_FAILS = Sentence("`{line}` fails, which {file} needs.")
STATEMENT_FAILS = Sentence("`{line}` fails.")
MORE_IMPORTS = Plural("So does 1 more import.", "So do {count} more imports.")
RAISED_IN = Sentence("Raised in {file}")
IN_A_REAL_RUN = Sentence("In a real run: {message}")
NO_IMPORT_SUFFERS = Sentence("No import fails because of it.")
LOADS_FIRST = Sentence("{file} loads {name} {version} from {package} before {build} can load {own}")
COMES_FIRST = Sentence(
    "`{line}` in {file} brings in {path}. Windows keeps one DLL of a name, so {build} gets that one and not {own}."
)
SAME_ORDER = Sentence("{file} has such an order too.")

IMPORT_FIRST = Sentence("Put `import {module}` above the other imports of {file}.")
OR_NEWER_RELEASE = Sentence("A newer release of {package} may mend it too.")
SET_BACK = Sentence("Set {variable} back to {value}.")
UNSET = Sentence("Unset {variable}.")
INSTALL_MODULE = Sentence("Install the package that provides {module}, in a release that has it.")
MATCH_RELEASES = Sentence("Install releases of {packages} that work together. The error says what is lacking.")
OTHER_RELEASE = Sentence("Reinstall {name}, or install a release of it that has what the import asks for.")
MEND_THE_TEST = Sentence("Run the command in the project to see all of its output, or correct `test` in the settings.")
MEND_THE_LINE = Sentence("Install the package that provides it, or correct the name.")

NO_PROJECT_FOLDER = Sentence("its project {folder} does not exist")
NO_SUCH_PROGRAM = Sentence("there is no program {program}")
TEST_HUNG = Sentence("it had not ended after {seconds} s; `test_seconds` allows it longer")
IMPORT_HUNG = Sentence("The import hung.")
HANGS = Sentence("the import hangs")
WOULD_WRITE = Sentence("it insists on writing {path}, and the tests change none of your files")
WOULD_RUN_OWN_CODE = Sentence("it imports {path}, and the tests run none of your own code")
WANTS_THE_KEYBOARD = Sentence("it waits for an answer from the keyboard")
SUPPLIED_BY_PROJECT = Sentence("it lacks {name}, which your code supplies before the import")
TOO_MANY_CRASHES = Sentence("Python died before it got there.")
TOO_MANY_FAILURES = Sentence("It failed after many others had, and was not tried by itself.")
NEEDS_IDLE_GPU = Sentence("With the GPU hidden it gave {error}. It waits for a try with the GPU, but {reason}.")

NOT_CHECKED = Sentence("Could not check {what}")
FEW_NAMES = Plural(
    "{names} of {module} no longer imports, and nothing here uses it",
    "{names} of {module} no longer import, and nothing here uses them",
)
NO_ALARM = Plural(
    "{names} fails, but is not known to be needed or to have worked",
    "{names} fail, but are not known to be needed or to have worked",
)
NOT_TESTED = Plural("The import of {names} could not be tested", "The imports of {names} could not be tested")
OLD_SCRIPTS = Plural(
    "{files} has an import that fails, but is older than {newer} and is not known to have worked",
    "{files} have imports that fail, but are older than {newer} and are not known to have worked",
)
FAILS_WITH = Sentence("{what}: {error}")
PROJECT_UNREAD = Plural(
    "1 file or folder of the project was not searched for imports",
    "{count} files or folders of the project were not searched for imports",
)
UNREAD_FILES = Sentence(
    "Beyond a limit, online only, or not readable as Python: {files}. `imports` in the settings can name theirs."
)
SOME_FAIL = Plural("1 fails", "{count} fail")
WORK = Plural("1 works", "{count} work")
WORK_WITH_TEST = Plural("1 works, and your test passes", "{count} work, and your test passes")
IF_IT_EVER_WORKED = Sentence("That helps if it worked before the change, which no test has seen.")
