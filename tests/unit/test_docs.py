"""The manual agrees with the code. `CUDACANARY_WRITE_DOCS=1 pytest -k test_docs` rewrites what is generated."""

import os
import re
import sys
import tomllib
from pathlib import Path

from click.testing import CliRunner

from cudacanary.cli.group import cli
from cudacanary.model.finding import Kind
from support.tools import must

ROOT = Path(__file__).parents[2]
KINDS = tomllib.loads((ROOT / "tests/failure_kinds.toml").read_text())["kind"]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


def generated():
    missed = [f"| {kind['name']} | {kind['undetected']} |" for kind in KINDS if "undetected" in kind]
    count = (
        f"Of the {len(KINDS)} kinds of failure in [failure_kinds.toml](../tests/failure_kinds.toml), these go unseen:"
    )
    return {
        "undetected": [count, "", "| Kind | Why |", "|---|---|", *missed],
    }


def test_the_checks_page_is_fresh():
    page = ROOT / "docs/checks.md"
    text = page.read_text()
    for name, lines in generated().items():
        before, start, rest = text.partition(f"<!-- generated: {name} -->\n")
        text = before + start + "\n".join(lines) + "\n" + rest[rest.index("<!-- end -->") :]
    if os.environ.get("CUDACANARY_WRITE_DOCS"):
        page.write_text(text)
    assert page.read_text() == text


def test_each_kind_of_finding_has_a_row_that_explains_it():
    rows = re.findall(r"^\| `([a-z-]+)` \| .+ \| .* ?\|$", (ROOT / "docs/checks.md").read_text(), re.MULTILINE)
    assert sorted(rows) == sorted(Kind)


def test_each_kind_of_failure_names_two_different_tests_that_pytest_collects():
    listing = must([sys.executable, "-m", "pytest", "--collect-only", "-q", "-n0", "-m", "", "tests"], cwd=ROOT)
    cases = {line.removeprefix("tests/") for line in listing.splitlines() if "::" in line}

    def cases_of(test):
        return {case for case in cases if case == test or case.startswith(f"{test}[")}

    for kind in (kind for kind in KINDS if "undetected" not in kind):
        broken, healthy = cases_of(kind["broken"]), cases_of(kind["healthy"])
        assert broken, f"there is no {kind['broken']}"
        assert healthy, f"there is no {kind['healthy']}"
        assert not broken & healthy, kind["name"]


def test_every_command_and_flag_is_documented():
    rows = [line for line in (ROOT / "docs/commands.md").read_text().splitlines() if line.startswith("| `")]
    commands = {name: cli.get_command(None, name) for name in cli.list_commands(None)}
    commands |= {f"service {name}": command for name, command in commands["service"].commands.items()}
    for name, command in ((name, command) for name, command in commands.items() if not command.hidden):
        own_rows = [row for row in rows if re.search(f"`{name}[ `]", row.split(" | ")[0])]
        assert own_rows, name
        flags = [option.opts[0] for option in command.params if not getattr(option, "hidden", True)]
        assert [flag for flag in flags if not any(flag in row for row in own_rows)] == []


def test_help_lists_every_command_once_under_what_it_is_for():
    listed = re.findall(r"(?m)^  ([a-z][a-z-]+)  ", CliRunner().invoke(cli, ["--help"]).output)
    assert sorted(listed) == sorted(cli.get_command(None, name).name for name in cli.list_commands(None))


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target in re.findall(r'(?:]\(|src=")(?!http)([^)"#]+)', page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
