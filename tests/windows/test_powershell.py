"""Commands and the prompt's hook in a real PowerShell."""

import json
import sys

import pytest

from cudacanary.messages import verbatim
from cudacanary.model.report import Status
from cudacanary.monitor.delivery import news
from cudacanary.presentation.notices import Notice
from cudacanary.system.processes.quoting import scripts
from support.tools import conda_program, must
from support.wine import AWKWARD_WORDS

pytestmark = pytest.mark.full


def powershell(script):
    variables = {"HOME": str(script.parent), "POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    pwsh = conda_program("powershell", "pwsh")
    variables |= {"PATH": f"{pwsh.parent}:/usr/bin:/bin", "DOTNET_ROOT": f"{pwsh.parents[1]}/lib/dotnet"}
    return must([pwsh, "-NoProfile", "-File", script], cwd=script.parent, env=variables)


@pytest.mark.parametrize("folder", ["plain", "it's a $folder"])
def test_commands_paste_into_powershell(tmp_path, folder):
    python = tmp_path / folder / "python"
    python.parent.mkdir()
    python.symlink_to(sys.executable)
    (tmp_path / "show.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    lines = [scripts([[str(python), "show.py", word]], windows=True).popitem()[1][0] for word in AWKWARD_WORDS]
    (tmp_path / "pasted.ps1").write_text("\n".join(lines))
    output = powershell(tmp_path / "pasted.ps1")
    assert [json.loads(line) for line in output.splitlines()] == [[word] for word in AWKWARD_WORDS]


def test_the_hook_shows_news_once_and_keeps_the_earlier_prompt(user):
    user.variables["CUDACANARY_HOME"] = str(state := user.folder / "it's $odd [1] 环境")
    hook = user.run("shell-hook", "powershell").stdout
    assert hook.isascii()
    news.leave(Notice(verbatim("ml is broken"), (), Status.BROKEN), state / "news")
    script = user.folder / "session.ps1"
    script.write_text(f"function prompt {{ 'mine' }}\n{hook}\n{hook}\nsh -c 'exit 7'\nprompt\nprompt\n$LASTEXITCODE")
    assert [line.rpartition(": ")[2] for line in powershell(script).splitlines()] == [
        "ml is broken",
        "mine",
        "mine",
        "7",
    ]
