"""The tray's tooltip and menu for a report."""

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from cudacanary.desktop.pystray_base import pystray
from cudacanary.desktop.wording import MARKS, headline, local_time
from cudacanary.report import EnvironmentReport, Report, Severity
from cudacanary.system.quoting import command_line
from cudacanary.text import printable, shorten

_WIDTH = 60


@dataclass(frozen=True)
class Actions:
    check_now: Callable[[], None]
    quit: Callable[[], None]


def build_menu(report: Report, actions: Actions) -> Any:
    return pystray.Menu(
        *_text(headline(report)),
        *_text(str(report.machine)),
        pystray.Menu.SEPARATOR,
        *(_environment(environment) for environment in report.environments),
        pystray.Menu.SEPARATOR,
        _button("Check now", actions.check_now),
        _button("Quit", actions.quit),
    )


def _environment(environment: EnvironmentReport) -> Any:
    items = [item for framework in environment.frameworks for item in _text(str(framework))]
    if environment.checked_at:
        items += _text(f"Checked {local_time(environment.checked_at)}")
    for finding in [finding for finding in environment.findings if finding.severity is not Severity.NOTE][:1]:
        pointer = f"For the fix, run: {command_line(['cudacanary', 'check', environment.name])}"
        items += [pystray.Menu.SEPARATOR, *_text(finding.title), *_text(pointer)]
    label = f"{MARKS[environment.status]} {shorten(printable(environment.name), 40)}: {environment.status}"
    return pystray.MenuItem(label, pystray.Menu(*items) if items else None, enabled=bool(items))


def _text(text: str) -> Iterator[Any]:
    """Menus do not wrap."""
    for line in textwrap.wrap(printable(text), _WIDTH, break_on_hyphens=False):
        yield pystray.MenuItem(line, None, enabled=False)


def _button(label: str, action: Callable[[], None]) -> Any:
    return pystray.MenuItem(label, lambda: action())  # noqa: PLW0108 - pystray counts a callable's parameters
