"""Lists, joined sentences, and the short phrases that every part uses."""

from cudacanary.sentences.message import Sentence

NEW_TERMINAL = Sentence("Then open a new terminal.")
BOTH_INSTALL = Sentence("Both packages install {folder}.")
AND_MORE = Sentence("{first} (and {count} more)")
STATEMENT = Sentence("{clause:clause}.")
WHERE_LOOKED = Sentence(
    "the settings, PATH, the folders of conda, pyenv, uv, Poetry and their like, and your project folders"
)
ALSO = Sentence("Also: {title}.")
ADDED = Sentence("{what} {after} added")
REMOVED = Sentence("{what} {before} removed")
CHANGED = Sentence("{what} from {before} to {after}")
NO_PROBE_FLAG = Sentence("--no-probe was given")
WITH_CUDA = Sentence("{label} {version} (CUDA {cuda})")
WITHOUT_CUDA = Sentence("{label} {version} (no CUDA)")
NO_GPU = Sentence("No NVIDIA GPU")
WITH_DRIVER = Sentence("{gpus}, driver {driver}")
WITH_LAST_WORDS = Sentence("{ending}: {last_words}")
MORE = Sentence("{count} more")
AND = Sentence("{first} and {last}")
COMMA = Sentence("{first}, {second}")
NEXT_SENTENCE = Sentence("{first} {second}")
CANNOT_WRITE = Sentence("cannot write {path}: {reason}")
DRIVER = Sentence("NVIDIA driver")
LABELLED = Sentence("{label}: {text}")
UNKNOWN = Sentence("unknown")
