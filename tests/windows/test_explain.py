"""`explain` under Wine, on the "DLL load failed" of a real tensorflow-gpu."""

import contextlib
import json
import tempfile
from pathlib import Path

import pytest

from support.pasting import mangled
from support.tools import CACHE
from support.wine import AGENT_PYTHON, chinese_system, fresh_machine, model_machine

# One process for all the files, since Wine is slow to start one.
EXPLAIN_EACH = """import contextlib, io, json, pathlib
from cudacanary.cli.commands.explain import explain
answers = {}
for file in pathlib.Path("pasted").iterdir():
    with contextlib.redirect_stdout(io.StringIO()) as output:
        explain.callback(file, None, as_json=True, probe=False)
    answers[file.name] = json.loads(output.getvalue())
print(json.dumps(answers))"""


@pytest.mark.full
def test_dll_load_failed_is_traced_to_cudnn_in_any_language_and_form():
    model_machine()
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, contextlib.closing(fresh_machine(Path(folder))) as wine:
        (home := wine.drive / "users/小明/my envs").mkdir(parents=True)
        tf, path = (wine.drive / "tf").rename(home / "tf"), r"C:\cuda\v8.0\bin;C:\stand-ins\6"
        (wine.drive / "state").mkdir(exist_ok=True)
        settings = f"search_home = false\nenvironments = ['{wine.windows_path(tf)}']"
        (wine.drive / "state/config.toml").write_text(settings)

        def redirected(**variables):
            (wine.drive / "train.py").write_text("import tensorflow")
            (wine.drive / "train.bat").write_text("%1 -B train.py 2> error.txt")
            wine.run("cmd", "/c", "train.bat", tf / "Scripts/python.exe", WINEPATH=path, **variables)
            return (wine.drive / "error.txt").read_bytes()

        english, chinese = redirected(), redirected(**chinese_system())
        text = chinese.decode("gbk").replace("\r\n", "\n")
        assert "DLL load failed: 找不到" in text
        forms = mangled(text)
        here = {"cmd": english, "cmd in Chinese": chinese}
        here |= {form: forms[form] for form in ("clean", "without backslashes", "through PowerShell")}
        # The second is spelt as a share is, and would be found if it were looked at.
        foreign = {
            "elsewhere": text.replace("小明", "小红").encode(),
            "network": text.replace("C:", r"\\.\C:").encode(),
        }
        (wine.drive / "pasted").mkdir()
        for name, data in (here | foreign).items():
            (wine.drive / "pasted" / name).write_bytes(data)
        answers = json.loads(wine.must(AGENT_PYTHON, "-c", EXPLAIN_EACH, WINEPATH=path))

    for form in here:
        assert answers[form]["explanation"]["finding"] == "cuda-version", (form, answers[form]["explanation"])
        assert answers[form]["environments"][0]["findings"][0]["library"] == "cudnn64_5.dll"
    for place in foreign:
        assert (answers[place]["explanation"]["place"], answers[place]["environments"]) == (place, [])
