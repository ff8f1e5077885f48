"""The search for environments, on folders alone."""

from pathlib import Path

import pytest

from cudacanary.discovery import search as projects
from cudacanary.discovery.search import Memory, discover
from cudacanary.frameworks import FRAMEWORKS
from cudacanary.system.host import Host
from cudacanary.system.settings import Settings


def search(home, *remembered):
    memory = Memory(environments=list(map(str, remembered)))
    return discover(Host("linux", "x86_64", home / "root"), [{"HOME": str(home)}], Settings(), memory)


def environment(prefix, package="torch"):
    (prefix / "lib/python3.11/site-packages" / package).mkdir(parents=True)
    (prefix / "pyvenv.cfg").write_text("home = /usr/bin\nversion = 3.11.2\n")
    return prefix


def names(found):
    return [known.name for known in found.wanted]


def test_the_search_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(projects, "FOLDER_LIMIT", 50)
    for number in range(200):
        (tmp_path / f"{number}/inner").mkdir(parents=True)
    found = search(tmp_path)
    assert len(found.wide.footprint.stamps) == 50
    assert [str(note).partition(",")[0] for note in found.notes] == [f"{tmp_path} is too large to search in full"]


def test_a_data_set_is_searched_last_and_crowds_out_no_known_environment(tmp_path, monkeypatch):
    monkeypatch.setattr(projects, "FOLDER_LIMIT", 50)
    for number in range(200):
        (tmp_path / f"data/{number}").mkdir(parents=True)
    environment(tmp_path / "work/team/new/.venv")
    known = environment(tmp_path / "data/99/known")
    assert names(search(tmp_path)) == ["new"]
    assert names(search(tmp_path, known, environment(tmp_path.parent / "checked-once"))) == ["new", "known"]
    (link := tmp_path.with_name("linked-home")).symlink_to(tmp_path)
    assert names(search(link, known)) == ["new", "known"]


@pytest.mark.parametrize(("name", "limit"), [("odd-name", projects.ENTRY_LIMIT), (".venv", 10)])
def test_an_environment_among_thousands_of_log_files_is_found(tmp_path, monkeypatch, name, limit):
    monkeypatch.setattr(projects, "ENTRY_LIMIT", limit)
    environment(tmp_path / "ml" / name)
    for number in range(3000):
        (tmp_path / f"ml/{number}.log").touch()
    found = search(tmp_path)
    assert ([known.prefix.name for known in found.wanted], bool(found.notes)) == ([name], limit == 10)


@pytest.mark.parametrize("place", ["mamba/envs/x", "miniconda3/envs/x", "opt/conda/envs/x", "envs/x", "pipx/venvs/x"])
def test_a_folders_name_earns_no_trust_but_condas_own_list_does(tmp_path, place):
    prefix = environment(tmp_path / place)
    (tmp_path / Path(place).parts[0] / "condarc").write_text(f"envs_dirs: [{prefix.parent}]")
    assert [known.needs_adding(Settings()) for known in search(tmp_path).wanted] == [True]
    (tmp_path / ".conda").mkdir()
    (tmp_path / ".conda/environments.txt").write_text(f"{prefix}\n")
    assert [known.needs_adding(Settings()) for known in search(tmp_path).wanted] == [False]


@pytest.mark.parametrize("package", [*FRAMEWORKS, "six"])
def test_only_an_environment_with_a_framework_is_wanted(tmp_path, package):
    environment(tmp_path / "ml", package)
    found = search(tmp_path)
    assert [known.name for known in (found.others if package == "six" else found.wanted)] == ["ml"]
