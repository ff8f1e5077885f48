"""What is read from lock files, and which extras a sync is given."""

import pytest

from cudacanary.installers.managers import Tooling
from cudacanary.inventory.project.lock import Lock, Manager

MANIFEST = """[project.optional-dependencies]
cpu = ["torch"]
cu128 = ["torch"]
train = ["lightning", "triton-windows; sys_platform == 'win32'"]
docs = ["lightning", "sphinx"]
"""
LOCK = """conflicts = [[{package = "own", extra = "cpu"}, {package = "own", extra = "cu128"}]]
[[package]]
name = "own"
source = {virtual = "."}
[package.optional-dependencies]
cpu = [{name = "torch", version = "2.7.0"}, {name = "torch", version = "2.7.0+cpu"}]
cu128 = [{name = "torch", version = "2.7.0+cu128"}]
"""


@pytest.mark.parametrize(("torch", "extra"), [("2.7.0+cpu", "cpu"), ("2.7.0+cu128", "cu128"), ("2.6.0+cu128", "cu128")])
def test_a_sync_gets_the_installed_extras_and_one_of_those_that_conflict(tmp_path, torch, extra):
    (tmp_path / "pyproject.toml").write_text(MANIFEST)
    (tmp_path / "uv.lock").write_text(LOCK)
    tooling, locked = Tooling(Lock(Manager.UV, tmp_path, ""), "uv", None), "torch lightning triton-windows sphinx"
    selection = tooling.with_installed_groups({"torch": torch, "lightning": "2"}, locked.split()).selection
    assert selection == (f"--extra={extra}", "--extra=train")


@pytest.mark.parametrize(
    ("manager", "text"),
    [
        (Manager.UV, '[[package]]\nname = "a"\nversion = "1"\nsource = {git = "https://example.org/a#BUILD"}'),
        (Manager.PIXI, "packages: []\nenvironments: {default: {packages: {linux-64: [conda: c/a-1-BUILD.conda]}}}"),
    ],
)
def test_builds_and_revisions_of_one_version_are_told_apart(tmp_path, manager, text):
    lock, other = Lock(manager, tmp_path, "default"), text.replace("BUILD", "other")
    assert (lock.versions_in(text) == lock.versions_in(other), lock.builds_in(text) == lock.builds_in(other)) == (
        True,
        False,
    )
