"""The words of the report page and of the Markdown for a bug report, whose templates call them as `say.NAME()`."""

from cudacanary.sentences.message import Sentence

# By status.
VERDICTS = {
    "broken": Sentence("{name} is broken"),
    "warning": Sentence("{name} needs attention"),
    "checking": Sentence("{name} is being checked"),
    "ok": Sentence("{name} works on the GPU"),
    "unverified": Sentence("{name} shows no fault, but no GPU test ran"),
}
STATES = {
    "broken": Sentence("Broken"),
    "warning": Sentence("Warning"),
    "checking": Sentence("Checking"),
    "ok": Sentence("Works"),
    "unverified": Sentence("Unverified"),
}
# By severity.
FINDINGS = {
    "error": Sentence("Error: {title}"),
    "warning": Sentence("Warning: {title}"),
    "note": Sentence("Note: {title}"),
}
# By outcome.
GPU_TESTS = {
    "passed": Sentence("GPU test passed: {detail}"),
    "failed": Sentence("GPU test failed: {detail}"),
    "skipped": Sentence("GPU test skipped: {detail}"),
}
CAUSE = Sentence("Cause")
RISK = Sentence("Risk")
FIX = Sentence("Fix")
IN_SHELL = Sentence("In {shell}")
COPY = Sentence("Copy")
PRESS_CTRL_C = Sentence("Press Ctrl+C")
COPIED = Sentence("Copied")
EVIDENCE = Sentence("Evidence")
ADDED = Sentence("added")
REMOVED = Sentence("removed")
TO_ADD_ONE = Sentence("To look after one that was not found, run:")
AGENT_PROBLEM = Sentence("The agent has a problem: {problem}")
CHECKED_AT = Sentence("checked {time}")
OR_ROLL_BACK = Sentence("Or go back to the packages that last worked.")
OR_LET_IT_FIX = Sentence("Or let cudacanary do it.")
IT_ASKS_FIRST = Sentence("It asks first, and checks the result.")
RUN_TESTS_HERE = Sentence("Run tests here")
TESTS_WAIT = Sentence(
    "They run this environment's code, so they wait for your word. Choose “Run tests here” in the tray, or run:"
)
CHANGED_SINCE = Sentence("Changed since it last worked")
MORE = Sentence("{count} more")
THE_STACK = Sentence("The stack")
STACK_OF = Sentence("{label}’s stack")
BREAKS_HERE = Sentence("✗ breaks here")
AT_RISK = Sentence("! at risk")
TEST_PASSED = Sentence("GPU test passed: {detail}.")
NO_TEST = Sentence("No GPU test: {reason}.")
LIBRARIES = Sentence("Libraries")
LIBRARY = Sentence("Library")
NEEDED = Sentence("Needed")
FOUND = Sentence("Found")
PLACE = Sentence("Place")
NOTES = Sentence("Notes")
TIMELINE = Sentence("Timeline")
ANY = Sentence("any")
NOT_STATED = Sentence("not stated")
MISSING = Sentence("missing")
FROM = Sentence("from {package}")
AND_MORE = Sentence("and {count} more")
FOR_A_BUG_REPORT = Sentence("For a bug report:")
ADD_ONS = Sentence("Add-ons: {names}")
IN_PLACE = Sentence("In {place}")
FIX_IS = Sentence("Fix: {summary}")
LIBRARIES_OF = Sentence("Libraries of {label}")
AT_FAULT = Sentence("at fault")
NOT_FOUND = Sentence("not found")
NONE_FOUND = Sentence("No GPU environment was found.")
WRITTEN_BY = Sentence("Written by cudacanary {version}.")
IF_IT_WAS_MEANT = Sentence("If the change was meant, make the present state the one to compare with.")
IMPORTS = Sentence("Imports: {detail}")
UNDO_UPGRADE = Sentence("Undo this upgrade")
WHAT_UNDO_DOES = Sentence("This returns every package to state {number}, from kept files and without the network.")
STATE_NUMBER = Sentence("state {number}")
KEPT_STATE_NUMBER = Sentence("state {number}, kept")
WITH_TEST = Sentence("{framework}. {test}")
PACKAGES = Sentence("Packages ({count})")
