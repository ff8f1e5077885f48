"""A Windows machine under Wine, with real Windows Pythons and a real tensorflow-gpu."""

import hashlib
import inspect
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pefile
from PIL import ImageGrab
from uv import find_uv_bin

from support.desktop import Processes
from support.mingw import dll
from support.tools import cached, conda_create, must, require, require_downloads, run, valid_report, wait_for

AWKWARD_WORDS = [
    "numpy<2",
    "a>=1,<2",
    "torch[cuda]==2.*",
    r"C:\my 环境 (gpu)" + "\\",
    "a&b|c^d",
    "it's",
    "$x`y",
    "%PATH%",
    "@a;b",
]
AGENT_PYTHON = r"C:\agent\Scripts\python.exe"
_CHECKOUT = Path(__file__).parents[2]
_DEPENDENCIES = tomllib.loads((_CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
# No downloads of Mono or Gecko, no crash dialog, and never Wine's own Visual C++ runtime.
_OVERRIDES = "mscoree,mshtml=;winemenubuilder.exe,winedbg.exe=;msvcp140,msvcp140_1,vcruntime140,vcruntime140_1=n"
_NO_DEVICE = 100


class Wine(Processes):
    def __init__(self, prefix, **variables):
        super().__init__()
        self.drive = prefix / "drive_c"
        self.state = self.drive / "state"
        self.variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(prefix.parent),
            "USER": "user",
            "LC_ALL": "C.UTF-8",
            "DISPLAY": self.start_display("800x500"),
            "WINEPREFIX": str(prefix),
            "WINEARCH": "win64",
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": _OVERRIDES,
            "CUDACANARY_HOME": r"C:\state",
            **variables,
        }
        # Wine's services must start here: they would keep the first caller's pipe open for ever.
        prefix.mkdir(parents=True, exist_ok=True)
        self.spawn("server", ["wineserver", "-f", "-p"], env=self.variables)
        self.spawn("boot", ["wine", "cmd", "/c", "exit"], env=self.variables, cwd=prefix).wait(300)

    def close(self):
        run(["wineserver", "-k"], env=self.variables)
        run(["wineserver", "-w"], env=self.variables)
        super().close()

    def windows_path(self, path):
        on_drive = path.is_relative_to(self.drive)
        return (f"C:/{path.relative_to(self.drive)}" if on_drive else f"Z:{path}").replace("/", "\\")

    def run(self, *argv, **variables):
        words = [self.windows_path(word) if isinstance(word, Path) else word for word in argv]
        return run(["wine", *words], env=self.variables | variables, cwd=self.drive)

    def must(self, *argv, **variables):
        done = self.run(*argv, **variables)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout

    def launch(self, *argv, stdin=subprocess.DEVNULL, **variables):
        """Not through a pipe, which all that the program starts would inherit and keep open."""
        words = [self.windows_path(word) if isinstance(word, Path) else word for word in argv]
        options = {"env": self.variables | variables, "cwd": self.drive, "stdin": stdin}
        return self.spawn(f"program {len(self._running)}", ["wine", *words], **options)

    def cudacanary(self, *words, **variables):
        done = self.run(AGENT_PYTHON, "-m", "cudacanary", *words, **variables)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def check(self, prefix, *flags, **variables):
        return valid_report(self.cudacanary("check", prefix, "--json", *flags, **variables).stdout)["environments"][0]

    def store_path(self, *entries):
        """As the Environment Variables dialog does."""
        self.must("reg", "add", r"HKCU\Environment", "/f", "/v", "Path", "/t", "REG_EXPAND_SZ", "/d", ";".join(entries))

    def registry(self, key="HKCU"):
        """As the text of a .reg file, since `reg query` prints in the console's code page. Empty for a missing key."""
        file = self.drive / "export.reg"
        return "" if self.run("reg", "export", key, file, "/y").returncode else file.read_text("utf-16")

    def stored(self, key):
        """The type and text of each of a key's strings."""
        values, lines = {}, self.registry(key).replace("\\\n  ", "")
        for name, expanding, plain in re.findall(r'(?m)^"(\w+)"=(?:hex\(2\):(.*)|(".*"))$', lines):
            text = json.loads(plain) if plain else bytes.fromhex(expanding.replace(",", "")).decode("utf-16-le")[:-1]
            values[name] = ("REG_SZ" if plain else "REG_EXPAND_SZ", text)
        return values

    def always_show_a_taskbar(self, size="800x500"):
        """For programs that the test does not start itself."""
        self.must("reg", "add", r"HKCU\Software\Wine\Explorer\Desktops", "/f", "/v", "shell", "/d", size)
        self.must("reg", "add", r"HKCU\Software\Wine\Explorer", "/f", "/v", "Desktop", "/d", "shell")

    def start_agent(self, *words):
        """Without a console, on a desktop that has a taskbar."""
        words = [self.windows_path(word) if isinstance(word, Path) else word for word in words]
        argv = [
            "wine",
            "explorer",
            "/desktop=shell,800x500",
            r"C:\agent\Scripts\pythonw.exe",
            "-m",
            "cudacanary",
            "run",
        ]
        self.spawn("agent", [*argv, *words], env=self.variables, cwd=self.drive)

    def wait_for_status(self, *statuses):
        """Until the agent is idle too, when it has no file of an environment open."""
        file = self.state / "status.json"  # a Windows Python for each look would take the agent's CPU

        def settled_report():
            report = json.loads(file.read_text())
            return report["agent"]["idle"] and report["status"] in statuses and report

        return wait_for(lambda: file.exists() and settled_report(), 180)

    def alerts(self):
        log = (self.state / "agent.log").read_text()
        assert "Traceback" not in log, log
        return [line.partition(" alert: ")[2] for line in log.splitlines() if " alert: " in line]

    def screenshot(self, box=None):
        return ImageGrab.grab(box, xdisplay=self.variables["DISPLAY"]).convert("RGB")

    def shows_a_balloon(self):
        above_the_taskbar = self.screenshot((400, 300, 800, 470))
        return sum(count for count, rgb in above_the_taskbar.getcolors(1 << 20) if min(rgb) > 200) > 3000

    def click(self, x, y, button=1):
        must(["xdotool", "mousemove", x, y, "sleep", "0.3", "click", button], env=self.variables)


def model_machine():
    require("wine", "wineserver", "xdotool")
    require_downloads("500 MB")
    recipe = repr([_DEPENDENCIES, *map(inspect.getsource, (_build, _trim, _stand_ins))])
    return cached(f"wine-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}", _build) / "prefix"


def fresh_machine(folder, **variables):
    """`folder` must be on the cache's file system. Files in it are hard links: replace them, never write to them."""
    must(["cp", "-al", model_machine(), folder / "prefix"])
    for hive in (folder / "prefix").glob("*.reg"):
        content = hive.read_bytes()
        hive.unlink()
        hive.write_bytes(content)
    wine = Wine(folder / "prefix", **variables)
    (wine.drive / "agent/Lib/site-packages/checkout.pth").write_text(wine.windows_path(_CHECKOUT / "agent"))
    return wine


def chinese_system():
    """The variables from which Wine takes the system's language."""
    require("localedef")

    def build(folder):
        folder.mkdir()
        must(["localedef", "-i", "zh_CN", "-f", "UTF-8", folder / "zh_CN.UTF-8"])

    return {"LOCPATH": str(cached("locales", build)), "LC_ALL": "zh_CN.UTF-8"}


def install_for_windows(python_version, target, *requirements):
    platform = ["--python-version", python_version, "--python-platform", "x86_64-pc-windows-msvc"]
    options = ["-q", "--link-mode=copy", "--python", sys.executable, *platform, "--target", target]
    must([find_uv_bin(), "pip", "install", *options, *requirements])


def _build(folder):
    wine = Wine(folder / "prefix")
    drive, system32 = wine.drive, wine.drive / "windows/system32"
    try:
        wine.must("winecfg", "-v", "win10")
        for version in ("3.11", "3.6"):
            prefix = drive / f"py{version.replace('.', '')}"
            conda_create(prefix, "--platform", "win-64", "--always-copy", f"python={version}")
            shutil.rmtree(prefix / "lib")  # platform-independent packages land in this twin of Lib
        for runtime in (*drive.glob("py36/msvcp140*.dll"), *drive.glob("py36/vcruntime140*.dll")):
            (system32 / runtime.name).unlink(missing_ok=True)
            shutil.copy(runtime, system32)
        for python, name in (("py311", "agent"), ("py36", "tf")):
            wine.must(drive / python / "python.exe", "-m", "venv", "--without-pip", drive / name)
        install_for_windows("3.11", drive / "agent/Lib/site-packages", *_DEPENDENCIES)
        wine.must(AGENT_PYTHON, "-m", "compileall", "-q", drive / "agent/Lib/site-packages")
    finally:
        wine.close()
    for link in filter(Path.is_symlink, drive.glob("users/*/*")):  # Documents and its like lead to this folder
        link.unlink()
        link.mkdir()
    pip = [sys.executable, "-m", "pip", "-q"]
    options = ["--platform", "win_amd64", "--python-version", "3.6", "--only-binary=:all:", "--no-deps"]
    packages = ["pip==21.3.1", "numpy==1.16.6", "protobuf==3.6.1", "six", "backports.weakref==1.0rc1", "setuptools"]
    for version, place in (("1.2.1", folder / "older"), ("1.3.0", drive / "wheels")):
        must([*pip, "download", *options, "-d", place, f"tensorflow-gpu=={version}"])
        _trim(next(place.glob("*.whl")))
    target = drive / "tf/Lib/site-packages"
    must([*pip, "install", *options, "--no-compile", "-t", target, *packages, *folder.glob("older/*.whl")])
    module = "tensorflow/python/_pywrap_tensorflow_internal.pyd"
    with zipfile.ZipFile(next(drive.glob("wheels/*.whl"))) as wheel:
        newer = wheel.read(next(name for name in wheel.namelist() if name.endswith(module)))
    _stand_ins(drive, [newer, (drive / "tf/Lib/site-packages" / module).read_bytes()])


def _trim(wheel):
    """Drops the headers and contrib, which the import does not read. They are most of the files, and Wine is slow."""

    def is_needed(name):
        return "tensorflow/include/" not in name and "tensorflow/contrib/" not in name

    with zipfile.ZipFile(wheel) as archive:
        files = {name: archive.read(name) for name in archive.namelist() if is_needed(name)}
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data in files.items():
            is_record = name.endswith(".dist-info/RECORD")
            archive.writestr(name, "".join(filter(is_needed, data.decode().splitlines(True))) if is_record else data)


def _stand_ins(drive, modules):
    """NVIDIA's DLLs, with every function that the modules import. Each answers that there is no GPU."""
    exports = {"cudart64_80.dll": {}}
    for module in modules:
        with pefile.PE(data=module, fast_load=True) as image:
            image.parse_data_directories([1])
            for entry in image.DIRECTORY_ENTRY_IMPORT:
                if (name := entry.dll.decode()).startswith(("cu", "nvcuda")):
                    exports.setdefault(name, {}).update({symbol.name.decode(): _NO_DEVICE for symbol in entry.imports})
    for name, functions in exports.items():
        folder = "windows/system32" if name == "nvcuda.dll" else "cuda/v8.0/bin"
        if name.startswith("cudnn"):
            folder, functions["cudnnGetVersion"] = f"stand-ins/{name[8]}", {"5": 5110, "6": 6021}[name[8]]
        dll(drive / folder / name, functions)
