"""Text on Windows: variables from the registry, alerts in fixed fields, and commands that paste."""

from cudacanary.desktop.windows.balloon import balloon
from cudacanary.inventory.variables.windows import stored_in, with_stored
from cudacanary.messages import verbatim
from cudacanary.model.report import Status
from cudacanary.presentation.notices import Notice
from cudacanary.system.processes.children import Finished
from cudacanary.system.processes.quoting import scripts
from cudacanary.system.registry import Value

SYSTEM = {"PATH": Value(r"%CUDA_PATH%\bin;%Mine%;", True), "CUDA_PATH": Value(r"C:\v8", False)}
USER = {"PATH": Value(r"%mine%\bin", True), "MINE": Value(r"%USERPROFILE%\cudnn", True)}


def test_variables_are_put_together_as_explorer_does():
    base = {"USERPROFILE": r"C:\小明", "PATH": "stale"}
    variables = with_stored(base, (SYSTEM, USER))
    assert variables["PATH"] == r"C:\v8\bin;%Mine%;C:\小明\cudnn\bin"
    assert "your account's environment variables" in str(
        stored_in("PATH", r"C:\小明\cudnn\bin", (SYSTEM, USER), variables)
    )
    assert with_stored(base, ({}, {"PATH": Value("%USERPROFILE%", False)}))["PATH"] == "%USERPROFILE%"


def test_an_alert_is_cut_to_fit_and_keeps_the_verdict_and_the_cause():
    lines = verbatim("c" * 120), verbatim("changed " * 20)
    notice = Notice(verbatim("TensorFlow is broken"), lines, Status.BROKEN, subject=verbatim("🐍" * 60), command=("x",))
    title, body = balloon(notice)
    assert title.endswith("🐍...: TensorFlow is broken")
    assert len(title.encode("utf-16-le")) <= 2 * 63
    assert body == "c" * 120 + "\nFor the fix, run: cudacanary x"


def test_a_crash_is_known_by_its_code():
    assert (
        str(Finished(0xC0000005, b"", b"").ending("Python")) == "Python crashed with an access violation (0xC0000005)"
    )


def test_one_line_serves_both_shells_where_it_can():
    argv = [r"C:\小明\python.exe", "-m", "pip", "install", "torch==2.5.1+cu121", "numpy<2"]
    assert scripts([argv], windows=True) == {"": [r'C:\小明\python.exe -m pip install torch==2.5.1+cu121 "numpy<2"']}
