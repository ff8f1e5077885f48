"""A scan must note what it reads, or the agent would not see it change."""

import json
import sys
from pathlib import Path

from support.tools import must

# An audit hook cannot be taken away again, so this runs in a process of its own.
SCAN = """
import json, os, sys
from pathlib import Path
from cudacanary.diagnosis.pipeline import diagnose
from cudacanary.inventory.environment.locate import locate
from cudacanary.model.baselines import Baselines
from cudacanary.model.policy import Policy
from cudacanary.system.host import this_host

read = set()
def hook(event, arguments):
    if event in ("open", "os.listdir", "os.scandir") and isinstance(arguments[0], (str, Path)):
        read.add(os.fspath(arguments[0]))

environment, policy = locate(Path(sys.argv[1])), Policy(False, None).without_probes()
sys.addaudithook(hook)
footprint = diagnose(environment, os.environ, this_host(), Baselines(), policy).footprint
print(json.dumps([list(read), list(footprint.stamps)]))
"""


def test_every_file_that_a_scan_reads_in_an_environment_is_in_its_footprint(ml):
    ml.install("torchvision==0.29.1", "audio", "quant")
    read, noted = json.loads(must([sys.executable, "-c", SCAN, ml.prefix], env=ml.variables))
    read = {Path(path).resolve() for path in read if Path(path).is_relative_to(ml.prefix)}
    assert ml.site / "torch/version.py" in read
    noted = {Path(path).resolve() for path in noted}

    def is_covered(path):
        if path.parent.suffix == ".dist-info":  # an installer replaces a package's records as a whole folder
            return path.parents[1] in noted
        return path in noted or (path.parent in noted and not path.exists())

    assert [str(path) for path in read if not is_covered(path)] == []
