"""What `compare` prints."""

from cudacanary.sentences.message import Sentence

# By layer.
LAYERS = {
    "driver": Sentence("Driver"),
    "gpu": Sentence("GPU"),
    "cuda": Sentence("CUDA libraries"),
    "framework": Sentence("Framework"),
    "python": Sentence("Python"),
    "system": Sentence("System"),
    "add-on": Sentence("Add-ons"),
    "package": Sentence("Packages"),
}
ABSENT = Sentence("none")
SAME = Sentence("Nothing that was compared differs.")
NO_PACKAGES = Sentence("{name} lists neither its Python nor its packages, so those were not compared.")
NO_REPORT = Sentence("{path} is not what `cudacanary check --json` prints: {reason}")
TOO_LARGE = Sentence("{path} is over {limit}, which no report is")
NO_ENVIRONMENT = Sentence("{path} holds no environment")
SEVERAL = Sentence("{path} holds {names}. Make it again with `cudacanary check ENV --json`, for one of them")
