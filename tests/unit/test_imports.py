"""What the resident agent keeps out of its memory."""

import sys

from support.tools import must


def test_the_resident_agent_imports_no_reader_of_binaries_and_no_driver():
    loaded = must(
        [sys.executable, "-c", "import sys, cudacanary.cli.commands.run, cudacanary.desktop.tray; print(*sys.modules)"]
    )
    assert not {"pynvml", "rich", "packaging", "cudacanary.binaries", "cudacanary.checks"} & set(loaded.split())
