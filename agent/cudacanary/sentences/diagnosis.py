"""What a diagnosis says about itself."""

from cudacanary.sentences.message import Sentence

EVIDENCE = Sentence("{evidence}.")
THE_MACHINE = Sentence("the machine")
CHECK_RAISED = Sentence("Could not check {subject} for {topic}")
NO_SUMMARY = Sentence("Could not list the stack of {build}")
PYTHON_UNREADABLE = Sentence("{python} cannot be read: {reason}.")
NOT_REPLAYED = Sentence("Could not check the libraries of {build}")
READING = Sentence("reading its libraries")
PYTHON_CANNOT_START = Sentence("its Python cannot start")
GONE = Sentence("This environment no longer exists")
AWAY = Sentence("This environment is gone, or its drive is not mounted")
NO_FIX = Sentence("Could not work out the fix for {id}")
NO_SITE_PACKAGES = Sentence("Looked for {frameworks} in its site-packages, which does not exist.")
LOOKED_IN = Sentence("Looked for {frameworks} in {folders}.")
NO_FRAMEWORK = Sentence("No GPU framework is installed here")
