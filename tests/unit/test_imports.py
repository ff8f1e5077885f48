"""The rules in docs/architecture.md."""

import ast
import sys
from pathlib import Path

from PIL import Image, ImageChops, ImageStat

import cudacanary
from cudacanary.inventory.nvidia.catalog import component_of, components, would_ship
from cudacanary.model.report import Status
from cudacanary.system.resources import data_file
from support.tools import must

PACKAGE = Path(cudacanary.__file__).parent
LAYERS = """__init__ errors text codec model system binaries loaders inventory installers frameworks discovery checks
probes diagnosis history repair presentation monitor desktop cli __main__""".split()  # noqa: SIM905


def test_a_part_imports_only_those_before_it():
    for path in PACKAGE.rglob("*.py"):
        allowed = LAYERS[: LAYERS.index(path.relative_to(PACKAGE).parts[0].removesuffix(".py")) + 1]
        modules = [node.module for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
        used = {module.split(".")[1] for module in modules if module.startswith("cudacanary.")}
        assert used <= set(allowed), path


def test_the_resident_agent_imports_no_reader_of_binaries_and_no_driver():
    loaded = must(
        [sys.executable, "-c", "import sys, cudacanary.cli.run, cudacanary.desktop.tray; print(*sys.modules)"]
    )
    assert not {"pynvml", "rich", "packaging", "cudacanary.binaries", "cudacanary.checks"} & set(loaded.split())


def test_each_library_name_belongs_to_one_component():
    for component in components():
        for name in component.files:
            assert component_of(f"lib{name.replace('*', 'x')}.so.1") is component
    assert would_ship("nvidia-cusparselt-cu13", "libcusparseLt-294d6944.so.0")
    assert not would_ship("nvidia-cusparse", "libcusparseLt.so.0")


def test_the_icons_differ_at_16_pixels_without_colour_on_light_and_dark():
    for panel in ("white", "black"):
        seen = [Image.new("L", (16, 16), panel)]
        for status in Status:
            icon = Image.open(data_file("icons", f"{status}.png")).convert("RGBA").resize((16, 16))
            grey = Image.alpha_composite(Image.new("RGBA", (16, 16), panel), icon).convert("L")
            assert min(ImageStat.Stat(ImageChops.difference(grey, other)).mean[0] for other in seen) > 15
            seen.append(grey)
