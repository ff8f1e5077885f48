"""The figures for Windows in docs/figures.md: the idle agent under Wine, and how soon it alerts after pip.

    CUDACANARY_TEST_DOWNLOADS=1 python tests/benchmark_wine.py [SECONDS]

It installs five real environments, about 3 GB, and deletes them afterwards.
"""

import contextlib
import json
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from support.mingw import dll
from support.tools import CACHE, wait_for
from support.wine import fresh_machine, install_for_windows

STACKS = {
    "torch": ["torch==2.9.0", "numpy"],
    "onnx": ["onnxruntime-gpu==1.22.0"],
    "cupy": ["cupy-cuda12x==13.6.0"],
    "whisper": ["faster-whisper==1.0.3", "ctranslate2==4.5.0", "setuptools<80", "requests"],
}


def processes(wine):
    """By role. Windows' programs are not children of the command that starts them, so the prefix tells them."""
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("WINEPREFIX") == wine.variables["WINEPREFIX"]:
                name = process.name()
                yield "agent" if "python" in name else "wineserver" if "wineserver" in name else "Wine's rest", process


def shares_of_a_core(wine, seconds):
    def nanoseconds():  # psutil counts in ticks of 10 ms, which miss such short wakings
        spent = Counter()
        for role, process in processes(wine):
            for thread in Path(f"/proc/{process.pid}/task").glob("*/schedstat"):
                spent[role] += int(thread.read_text().split()[0])
        return spent

    before = nanoseconds()
    time.sleep(seconds)
    return ", ".join(f"{role} {spent / seconds / 1e9:.3%}" for role, spent in (nanoseconds() - before).items())


def equip(wine):
    """What today's wheels need to import, and Wine 8 lacks."""
    system32 = wine.drive / "windows/system32"
    for pattern in ("msvcp140*.dll", "vcruntime140*.dll", "concrt140.dll", "vcomp140.dll"):
        for file in (wine.drive / "py311").glob(pattern):
            (system32 / file.name).unlink(missing_ok=True)
            shutil.copy(file, system32)
    dll(system32 / "dxcore.dll", {"DXCoreCreateAdapterFactory": -1})
    wine.variables["WINEDLLOVERRIDES"] += ";concrt140,vcomp140,msvcp140_2,msvcp140_atomic_wait=n;ucrtbase=n,b"
    wine.variables["KMP_AFFINITY"] = "disabled"


def five_environments(wine):
    equip(wine)
    projects = wine.drive / "users/user/projects"
    for name, requirements in STACKS.items():
        wine.must(r"C:\py311\python.exe", "-m", "venv", "--without-pip", projects / name / ".venv")
        install_for_windows("3.11", projects / name / ".venv/Lib/site-packages", "pip", *requirements)
    (projects / "tf").mkdir()
    (wine.drive / "tf").rename(projects / "tf/.venv")
    wine.store_path(r"C:\cuda\v8.0\bin", r"C:\stand-ins\5")
    for name in (*STACKS, "tf"):
        wine.cudacanary("add", projects / name / ".venv")
    return projects / "tf/.venv"


def seconds_to_alert(wine, prefix, version):
    told, options = len(wine.alerts()), ["--no-index", "--no-deps", "--no-compile", "-f", wine.drive / "wheels"]
    wine.must(prefix / "Scripts/python.exe", "-m", "pip", "install", *options, f"tensorflow-gpu=={version}")
    start = time.perf_counter()
    wait_for(lambda: wine.alerts()[told:], 120)
    return time.perf_counter() - start


def measure(wine, tf, seconds):
    wine.spawn("desktop", ["wine", "explorer", "/desktop=shell,800x500", "winemine"], env=wine.variables)
    time.sleep(10)
    print(f"without the agent: {shares_of_a_core(wine, seconds)}", flush=True)
    wine.start_agent()
    status = wine.state / "status.json"
    wait_for(lambda: status.exists() and json.loads(status.read_text())["agent"]["idle"], 900)
    report = wine.wait_for_status("ok", "unverified", "warning", "broken")
    print({each["name"]: each["status"] for each in report["environments"]})
    time.sleep(10)
    print(f"with it: {shares_of_a_core(wine, seconds)}")
    memory = [process.memory_full_info() for role, process in processes(wine) if role == "agent"]
    print("MB resident, and its own:", [(each.rss >> 20, each.uss >> 20) for each in memory], flush=True)
    print(f"from the end of pip to the alert: {seconds_to_alert(wine, tf, '1.3.0'):.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, contextlib.closing(fresh_machine(Path(folder))) as machine:
        measure(machine, five_environments(machine), int(sys.argv[1]) if sys.argv[1:] else 120)
