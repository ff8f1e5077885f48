"""`cudacanary compare`."""

import os
from pathlib import Path

import click

from cudacanary.cli.diagnosing import diagnose_all
from cudacanary.cli.group import json_option, subcommand
from cudacanary.cli.terminal_dialog import command_context
from cudacanary.codec import to_json
from cudacanary.errors import CanaryError
from cudacanary.inventory.environment.locate import environment_at
from cudacanary.messages import Sentence, listing, say
from cudacanary.model.comparison import Difference, Side, differences
from cudacanary.model.report import Report
from cudacanary.model.report_json import foreign_report_from_json
from cudacanary.presentation.labels import with_severity
from cudacanary.presentation.terminal import Piece, Terminal
from cudacanary.text import megabytes
from cudacanary.workflows.context import Context

_SCHEMA_VERSION = 1
_LARGEST_REPORT = 16 << 20

_LAYERS = {
    "driver": Sentence("Driver"),
    "gpu": Sentence("GPU"),
    "cuda": Sentence("CUDA libraries"),
    "framework": Sentence("Framework"),
    "python": Sentence("Python"),
    "system": Sentence("System"),
    "add-on": Sentence("Add-ons"),
    "package": Sentence("Packages"),
}


@subcommand(
    say("Show what differs between two stacks."),
    say("OTHER is an environment, or a file that `cudacanary check --json` wrote on another machine."),
)
@click.argument("env", metavar="ENV")
@click.argument("other")
@json_option
def compare(env: str, other: str, *, as_json: bool) -> int:
    context = command_context()
    if not (own := _report(context, env)) or not (others := _report(context, other)):
        return 2
    first, second = _side(own, env, others), _side(others, other, own)
    found = differences(first, second)
    if as_json:
        sides = [{key: getattr(side.environment, key) for key in ("name", "id", "status")} for side in (first, second)]
        result = {"schema": _SCHEMA_VERSION, "first": sides[0], "second": sides[1], "differences": found}
        print(to_json(result, indent=2))
    else:
        _print([(env, first), (other, second)], found)
    return int(any(side.environment.errors for side in (first, second)))


def _report(context: Context, env: str) -> Report | None:
    """Read a report file or check an environment. Return None if the check failed, which is reported on stderr."""
    if os.path.exists(env) and not os.path.isdir(env) and not environment_at(Path(env)):
        return _read(Path(env))
    report, failures = diagnose_all(context, [env], probe=False)
    return None if failures else report


def _read(path: Path) -> Report:
    with path.open("rb") as file:  # it may be a pipe
        data = file.read(_LARGEST_REPORT + 1)
    if len(data) > _LARGEST_REPORT:
        limit = megabytes(_LARGEST_REPORT)
        raise CanaryError(say("{path} is over {limit}, which no report is", path=path, limit=limit))
    try:
        report = foreign_report_from_json(data)
    except (ValueError, RecursionError) as error:
        message = say("{path} is not what `cudacanary check --json` prints: {reason}", path=path, reason=error)
        raise CanaryError(message) from error
    if not report.environments:
        raise CanaryError(say("{path} holds no environment", path=path))
    return report


def _side(report: Report, env: str, other: Report) -> Side:
    """Pick the environment to compare. If the report has several, take the one whose name is in the other report."""
    names = {each.name for each in other.environments}
    matches = [each for each in report.environments if each.name in names or len(report.environments) == 1]
    if len(matches) != 1:
        ambiguous = Sentence("{path} holds {names}. Make it again with `cudacanary check ENV --json`, for one of them")
        raise CanaryError(ambiguous(path=env, names=listing(each.name for each in report.environments)))
    return Side(report.machine, matches[0])


def _print(sides: list[tuple[str, Side]], found: list[Difference]) -> None:
    terminal = Terminal()
    for env, side in sides:
        terminal.line((env, "bold"), ": ", terminal.status(side.environment.status), whole=True)
        for alarm in side.environment.alarms:
            terminal.line(with_severity(alarm), indent=2)
        if side.machine.is_described:
            terminal.line((say("Judged for {machine}", machine=side.machine), "dim"), indent=2)
        if side.environment.packages is None:
            note = say("{name} lists neither its Python nor its packages, so those were not compared.", name=env)
            terminal.line((note, "dim"), indent=2)
    terminal.line()
    if not found:
        terminal.line(say("Nothing that was compared differs."))
        return
    short = [Path(env).name for env, _ in sides]
    headings = short if all(short) and len(set(short)) == len(short) else [env for env, _ in sides]
    rows: list[list[Piece]] = [["", "", *((heading, "bold") for heading in headings)]]
    for number, each in enumerate(found):
        heading = _LAYERS[each.layer]() if not number or found[number - 1].layer is not each.layer else ""
        values = [side or (say("none"), "dim") for side in (each.first, each.second)]
        rows.append([(heading, "bold"), each.what, *values])
    terminal.table(rows)
