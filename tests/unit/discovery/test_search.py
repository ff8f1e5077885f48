"""The search for environments, on folders alone."""

from cudacanary.discovery import projects
from cudacanary.discovery.search import FRAMEWORK_FOLDER, discover
from cudacanary.frameworks import RECIPES
from cudacanary.system.host import Host
from cudacanary.system.settings import Settings


def test_the_search_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(projects, "FOLDER_LIMIT", 50)
    for number in range(200):
        (tmp_path / f"{number}/inner").mkdir(parents=True)
    assert len(discover(Host("linux", "x86_64", tmp_path), [{"HOME": str(tmp_path)}], Settings()).wide.stamps) == 50


def test_the_pattern_of_framework_folders_matches_every_framework():
    assert all(FRAMEWORK_FOLDER.fullmatch(recipe.name) for recipe in RECIPES)
