"""The search for environments, on folders alone."""

import pytest

from cudacanary.discovery import projects
from cudacanary.discovery.search import discover
from cudacanary.frameworks import FRAMEWORKS
from cudacanary.system.host import Host
from cudacanary.system.settings import Settings


def search(home):
    return discover(Host("linux", "x86_64", home), [{"HOME": str(home)}], Settings())


def test_the_search_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(projects, "FOLDER_LIMIT", 50)
    for number in range(200):
        (tmp_path / f"{number}/inner").mkdir(parents=True)
    assert len(search(tmp_path).wide.footprint.stamps) == 50


@pytest.mark.parametrize("package", [*FRAMEWORKS, "six"])
def test_only_an_environment_with_a_framework_is_wanted(tmp_path, package):
    (tmp_path / "ml/lib/python3.11/site-packages" / package).mkdir(parents=True)
    (tmp_path / "ml/pyvenv.cfg").write_text("home = /usr/bin\nversion = 3.11.2\n")
    found = search(tmp_path)
    assert [known.name for known in (found.others if package == "six" else found.wanted)] == ["ml"]
