"""The manual agrees with the code. `CUDACANARY_WRITE_DOCS=1 pytest tests/test_docs.py` rewrites what is generated."""

import ast
import os
import re
import tomllib
from pathlib import Path

from cudacanary.cli.commands import cli
from cudacanary.system.resources import table

ROOT = Path(__file__).parents[1]
KINDS = tomllib.loads((ROOT / "tests/failure_kinds.toml").read_text())["kind"]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


def generated():
    findings = [f"| `{id}` | {row['means']} | {row['fix']} |" for id, row in table("findings.toml").items()]
    missed = [f"| {kind['name']} | {kind['undetected']} |" for kind in KINDS if "undetected" in kind]
    count = (
        f"Of the {len(KINDS)} kinds of failure in [failure_kinds.toml](../tests/failure_kinds.toml), these go unseen:"
    )
    return {
        "findings": ["| Id | Meaning | Fix |", "|---|---|---|", *findings],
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


def test_the_table_of_findings_has_every_id_in_the_code_and_no_other():
    ids = set()
    for path in ROOT.glob("agent/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and re.search(
                r"([Ff]inding|verdict|(?<!log\.)error)$", ast.unparse(node.func)
            ):
                ids |= {
                    word
                    for argument in node.args[:2]
                    for word in re.findall(r"'([a-z]+(?:-[a-z]+)+)'", ast.unparse(argument))
                }
            elif isinstance(node, ast.Assign) and re.match(r"\(?id\b", ast.unparse(node.targets[0])):
                ids |= set(re.findall(r"'([a-z]+(?:-[a-z]+)+)'", ast.unparse(node.value)))
    assert ids == set(table("findings.toml"))


def test_each_kind_of_failure_names_tests_that_exist():
    for test in (kind[case] for kind in KINDS if "undetected" not in kind for case in ("broken", "healthy")):
        module, name = test.split("::")
        assert f"def {name}(" in (ROOT / f"tests/{module}.py").read_text()


def test_every_command_and_flag_is_documented():
    rows = [line for line in (ROOT / "docs/commands.md").read_text().splitlines() if line.startswith("| `")]
    commands = cli.commands | {f"service {name}": command for name, command in cli.commands["service"].commands.items()}
    for name, command in commands.items():
        row = next(row for row in rows if re.search(f"`{name}[ `]", row.split(" | ")[0]))
        flags = [option.opts[0] for option in command.params if not getattr(option, "hidden", True)]
        assert [flag for flag in flags if flag not in row] == []


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target in re.findall(r'(?:]\(|src=")(?!http)([^)"#]+)', page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
