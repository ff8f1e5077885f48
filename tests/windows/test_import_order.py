"""Which DLLs of other packages would harm a framework, and which of a project's programs could load them first."""

from pathlib import Path

import pytest

from cudacanary.diagnosis.examination import check_files
from cudacanary.frameworks.builds import find_builds
from cudacanary.inventory.environment.locate import locate
from cudacanary.inventory.inventory import take_inventory
from cudacanary.model.baselines import Baselines
from cudacanary.model.imports import LoadedFirst
from cudacanary.probes.imports.order import findings_for, orders_to_try
from cudacanary.system.host import Host
from support.mingw import dll
from support.toy_pc import Pc, install, torch, write

OLD = "14.26.28720.3"
GUI_FIRST = "import os, gui\nimport torch"


class App:
    def __init__(self, root, linker=(14, 42)):
        self.pc, self.folder = Pc(root), root / "app"
        self.prefix = self.pc.venv("app/.venv", self.pc.python("Python311", "3.11"), "3.11")
        self.lib = torch(self.prefix, "2.9.0+cu128", "12.8", linker=linker) / "lib"
        self.bundle("trainer", {}, requires=["torch"])

    def bundle(self, name, dlls, exports=("lock",), requires=()):
        folder = self.prefix / "Lib/site-packages" / name
        write(folder / "__init__.py")
        files = [dll(folder / file, exports, version=version) for file, version in dlls.items()]
        install(self.prefix, name, "1.0", [folder / "__init__.py", *files], requires)

    def orders(self, files):
        for name, code in files.items():
            write(self.folder / name, code)
        host = Host("windows", "AMD64", self.pc.root)
        inventory = take_inventory(locate(self.prefix), self.pc.variables, host, run_scripts=False)
        checked = check_files(
            inventory, find_builds(inventory), Baselines(), lambda: self.pc.driver, inventory.variables
        )
        return list(orders_to_try(checked.facts.values()))

    def finding(self, error=None):
        (order,) = self.orders({"main.py": GUI_FIRST})
        (finding,) = findings_for([(order, LoadedFirst(next(iter(order.rivals)), "gui", error))])
        return finding


@pytest.fixture
def app(tmp_path):
    return App(tmp_path)


def test_an_old_runtime_is_a_warning_until_the_import_fails(app):
    app.bundle("gui", {"msvcp140.dll": OLD})
    finding = app.finding()
    assert finding.title == (
        "main.py loads msvcp140.dll 14.26.28720 from gui 1.0 before torch 2.9.0+cu128 can load 14.44.35211"
    )
    assert str(finding.remedy.message).startswith(f"Put `import torch` above the other imports of {app.folder}/main.py")
    assert (finding.severity, app.finding("WinError 1114").severity) == ("warning", "error")


def test_a_copy_that_lacks_a_function_is_an_error_whatever_the_run_did(app):
    app.bundle("gui", {"cudart64_12.dll": None}, exports=["other"])
    finding = app.finding()
    assert finding.is_error
    assert "lacks create, which torch_cpu.dll needs" in str(finding.details[1])


@pytest.mark.parametrize(
    ("name", "version", "linker"),
    [
        ("msvcp140.dll", "14.40.33810.0", (14, 42)),
        ("msvcp140-a4c2.dll", OLD, (14, 42)),
        ("msvcp140.dll", OLD, (14, 29)),
    ],
    ids=["new enough", "mangled", "the framework is as old"],
)
def test_a_runtime_that_does_no_harm(tmp_path, name, version, linker):
    app = App(tmp_path, linker)
    app.bundle("gui", {name: version})
    assert app.orders({"main.py": GUI_FIRST}) == []


@pytest.mark.parametrize(
    ("version", "is_whole", "is_rival"),
    [("9.1.0.70", True, True), ("9.10.2.21", False, True), ("9.10.2.21", True, False), ("9.5.1.17", False, False)],
    ids=["older", "only the front of a newer", "all of a newer", "the same"],
)
def test_another_cudnn(app, version, is_whole, is_rival):
    names = ["cudnn64_9.dll", "cudnn_graph64_9.dll"]
    for name in names:
        dll(app.lib / name, ["lock"], version="9.5.1.17")
    app.bundle("gui", dict.fromkeys(names if is_whole else names[:1], version))
    assert bool(app.orders({"main.py": GUI_FIRST})) == is_rival


def test_which_programs_have_such_an_order(app):
    app.bundle("gui", {"msvcp140.dll": OLD})
    at_risk = {
        "plain.py": GUI_FIRST,
        "through_a_package.py": "import gui, trainer",
        "through_its_own.py": "import gui\nfrom parts import model",
        "in_a_function.py": "def run():\n import torch\nimport gui",
        "for_types.py": f"if TYPE_CHECKING:\n import torch\n{GUI_FIRST}",
    }
    healthy = {
        "after.py": "import torch, gui",
        "alone.py": "import gui",
        "mended.py": "try:\n import torch\nexcept ImportError:\n pass\nimport a_window",
        "a_window.py": GUI_FIRST,
        "maybe.py": "if windowed:\n import gui\nimport torch",
        "parts/model.py": "from . import layers",
        "parts/layers.py": "import torch\nfrom . import model",
    }
    programs = {program for order in app.orders(at_risk | healthy) for program in order.programs}
    assert {program.relative_to(app.folder) for program in programs} == set(map(Path, at_risk))
