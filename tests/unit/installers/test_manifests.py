"""Edits of a project's own files change nothing but what they are for."""

import tomllib
from pathlib import Path

import pytest

from cudacanary.installers.manifests import allowing, with_holds, with_needs_of, without_requirement
from cudacanary.inventory.project.holds import HoldFile, Style
from cudacanary.model.culprits import Ecosystem
from cudacanary.model.locks import Hold

PROJECT = """# Ours
[project]
name = "speech"
dependencies = [
    "Hub[fast] >= 1.9, <2 ; python_version > '3'",  # for downloads
    "extra",  # keep
]

[tool.ruff]
line-length = 99  # mine
"""
HOLDS = [Hold("hub", "1.5", 'it said "no" # twice'), Hold("ruamel-yaml", "0.17", "why")]
UV = HoldFile(Path("pyproject.toml"), Style.UV)


@pytest.mark.parametrize("style", [Style.UV, Style.POETRY, Style.PDM, Style.PIXI])
@pytest.mark.parametrize(
    "text",
    [
        PROJECT,
        "\ufeff" + PROJECT.replace("\n", "\r\n"),
        PROJECT + '\n[tool.uv]\nconstraint-dependencies = [\n    "a<2",\n]\n',
    ],
    ids=["plain", "from Notepad", "with a constraint"],
)
def test_holds_are_written_read_back_and_lifted_without_a_trace(style, text):
    file = HoldFile(Path("pyproject.toml"), style)
    held = with_holds(file, text, HOLDS)
    assert (file.holds_in(held), tomllib.loads(held.lstrip("\ufeff"))["tool"]["ruff"]) == (HOLDS, {"line-length": 99})
    assert with_holds(file, held, HOLDS) == held
    assert with_holds(file, held, []) == text


def test_a_reason_stays_one_comment_without_secrets():
    hold = Hold("hub", "1.5", "a\n[evil]\nx = 1 hf_AbCdEfGhIjKlMnOpQrStUvWxYz01234567")
    text = with_holds(UV, PROJECT, [hold])
    assert ("evil" in tomllib.loads(text), "AbCd" in text) == (False, False)


def test_pixi_has_one_place_for_conda_and_one_for_wheels():
    file, holds = HoldFile(Path("pixi.toml"), Style.PIXI), [Hold("a", "1", "why", Ecosystem.CONDA), HOLDS[1]]
    text = with_holds(file, "[workspace]\n", holds)
    assert (file.holds_in(text), tomllib.loads(text)["constraints"]) == (holds, {"a": "<=1"})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (PROJECT, PROJECT.replace(" >= 1.9, <2", ">=1.5")),
        ('[dependency-groups]\ndev = ["hub==1.9"]\n', '[dependency-groups]\ndev = ["hub==1.5"]\n'),
        ('[tool.poetry.dependencies]\nhub = "^1.9"  # a\n', '[tool.poetry.dependencies]\nhub = ">=1.5"  # a\n'),
        (
            '[feature.a.dependencies]\nhub = {version = ">=1.9"}\n',
            '[feature.a.dependencies]\nhub = {version = ">=1.5"}\n',
        ),
        ('[project]\ndependencies = ["hub>=1.0", "hub-cli>2"]\n',) * 2,
        ('[dependencies]\nhub = "<3"\n',) * 2,
    ],
)
def test_the_projects_own_bound_gives_way_only_if_it_must(before, after):
    assert allowing(before, "hub", "1.5") == after


def test_a_requirement_is_removed_with_its_line():
    assert without_requirement(PROJECT, "hub").splitlines() == [
        line for line in PROJECT.splitlines() if "Hub" not in line
    ]


def test_an_undo_takes_only_what_decides_the_lock():
    earlier = with_holds(UV, PROJECT, HOLDS[:1])
    edited = PROJECT.replace("99", "120").replace('"speech"', '"talk"').replace("# keep", "# later words")
    now = edited.replace('"extra",', '"extra>=2",').replace(
        "\n]\n", '\n    "new",\n]\n\n[dependency-groups]\ndev = ["a"]\n'
    )
    assert with_needs_of(UV, now, earlier) == with_holds(UV, edited, HOLDS[:1])


@pytest.mark.parametrize(
    ("style", "text"),
    [
        (Style.PDM, "[tool.pdm]\nresolution.respect-source-order = true\ndistribution = false\n"),
        (Style.PDM, '[tool.pdm.resolution]\noverrides = {a = "1"}\nexcludes = ["b"]\n'),
        (Style.PDM, '[tool.pdm]\nresolution = {overrides = {a = "1"}}\ndistribution = false\n'),
        (Style.POETRY, '[tool.poetry]\ngroup.dev.dependencies.x = "*"\npackage-mode = false\n'),
        (Style.PIXI, '[tool.pixi.pypi-options]\ndependency-overrides = {a = "1"}\n'),
        (Style.UV, "[tool]\nuv.package = false\nruff.line-length = 99\n"),
        (Style.UV, '[tool.uv.sources]\na = {index = "b"}\n[tool.ruff]\nx = 1\n[[tool.uv.index]]\nname = "b"\n'),
    ],
)
def test_a_hold_changes_no_other_setting_however_the_tables_are_written(style, text):
    file = HoldFile(Path("pyproject.toml"), style)
    held = with_holds(file, text, HOLDS)
    assert (file.holds_in(held), tomllib.loads(with_holds(file, held, []))) == (HOLDS, tomllib.loads(text))


def test_an_undo_keeps_the_tasks_of_a_feature_and_takes_what_names_it():
    earlier, own = (
        '[dependencies]\na = "*"\n',
        '\n[feature.gpu.tasks]\ngo = "x"\n\n[target.win.activation]\nenv = {A = "1"}\n',
    )
    now = f'{earlier}{own}\n[feature.gpu.dependencies]\nb = "*"\n\n[environments]\ngpu = ["gpu"]\n'
    assert tomllib.loads(with_needs_of(HoldFile(Path("pixi.toml"), Style.PIXI), now, earlier)) == tomllib.loads(
        earlier + own
    )


def test_an_undo_takes_out_an_index_that_is_spread_over_the_file_and_can_put_it_back():
    now = PROJECT.replace("[tool.ruff]", '[tool.uv.sources]\na = {index = "b"}\n\n[tool.ruff]')
    now += '\n[[tool.uv.index]]\nname = "b"\n\n[tool.poetry.group.a]\noptional = true\n'
    assert tomllib.loads(with_needs_of(UV, now, PROJECT)) == tomllib.loads(PROJECT)
    assert tomllib.loads(with_needs_of(UV, PROJECT, now)) == tomllib.loads(now)
