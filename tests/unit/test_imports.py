"""What the resident agent and a quick check do not load."""

import sys

from support.tools import must


def test_the_resident_agent_imports_no_reader_of_binaries_and_no_driver():
    loaded = must(
        [sys.executable, "-c", "import sys, cudacanary.cli.commands.run, cudacanary.desktop.tray; print(*sys.modules)"]
    )
    assert not {"pynvml", "rich", "packaging", "cudacanary.binaries", "cudacanary.checks"} & set(loaded.split())


def test_a_check_loads_no_library_that_only_a_page_or_a_repair_needs():
    loaded = must([sys.executable, "-c", "import sys, cudacanary.cli.commands.check; print(*sys.modules)"])
    assert not {"jinja2", "tomlkit", "filelock", "werkzeug"} & set(loaded.split())
