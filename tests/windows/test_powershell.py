"""Commands that paste into a real PowerShell."""

import json
import sys

import pytest

from cudacanary.system.quoting import scripts
from support.tools import conda_program, must
from support.wine import AWKWARD_WORDS


@pytest.mark.parametrize("folder", ["plain", "it's a $folder"])
def test_commands_paste_into_powershell(tmp_path, folder):
    python = tmp_path / folder / "python"
    python.parent.mkdir()
    python.symlink_to(sys.executable)
    (tmp_path / "show.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    lines = [scripts([[str(python), "show.py", word]], windows=True).popitem()[1][0] for word in AWKWARD_WORDS]
    (tmp_path / "pasted.ps1").write_text("\n".join(lines))
    variables = {"HOME": str(tmp_path), "POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    pwsh = conda_program("powershell", "pwsh")
    variables |= {"PATH": f"{pwsh.parent}:/usr/bin:/bin", "DOTNET_ROOT": f"{pwsh.parents[1]}/lib/dotnet"}
    output = must([pwsh, "-NoProfile", "-File", "pasted.ps1"], cwd=tmp_path, env=variables)
    assert [json.loads(line) for line in output.splitlines()] == [[word] for word in AWKWARD_WORDS]
