"""The tray's menu for a report."""

import functools
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from cudacanary.desktop.pystray_base import pystray
from cudacanary.model.report import AgentStatus, EnvironmentReport, Report
from cudacanary.presentation.labels import MARKS, by_urgency, distinct_name, local_time
from cudacanary.text import printable, shorten

_WIDTH = 60
# With the rest of the menu, that fits a screen 600 pixels high.
_ENVIRONMENTS_SHOWN = 10


@dataclass(frozen=True)
class Actions:
    check_now: Callable[[], None]
    quit: Callable[[], None]
    open_report: Callable[..., None]
    """For one environment, or for all."""
    command: Callable[..., None]
    """Runs one of cudacanary's own commands. Everything else in the menu is one."""
    starts_at_login: Callable[[], bool]
    in_terminal: Callable[..., None] | None = None
    """Runs one in a new window, where the desktop has a terminal."""


def build_menu(report: Report, actions: Actions) -> Any:
    agent, at_login = report.agent or AgentStatus(True), actions.starts_at_login()
    entries = [_environment(environment, report, actions) for environment in by_urgency(report.environments)]
    toggle = ("uninstall", "--no-stop") if at_login else ("install", "--no-start")
    return pystray.Menu(
        *(_text(str(report.machine)) if entries else _text("No GPU environment found yet")),
        *([_submenu("! cudacanary has a problem", [*_text(" ".join(agent.problems))])] if agent.problems else []),
        pystray.Menu.SEPARATOR,
        *_folded(entries),
        pystray.Menu.SEPARATOR,
        _button("Check now", actions.check_now, enabled=not agent.paused),
        _button("Resume" if agent.paused else "Pause", lambda: actions.command("resume" if agent.paused else "pause")),
        _button("Open report", actions.open_report),
        _button("Start at login", lambda: actions.command("service", *toggle), checked=lambda _: at_login),
        _button("Settings", lambda: actions.command("settings")),
        _button("Quit", actions.quit),
    )


def _folded(entries: list[Any], room: int = _ENVIRONMENTS_SHOWN) -> list[Any]:
    if len(entries) <= room + 1:
        return entries
    return [*entries[:room], _submenu(f"{len(entries) - room} more", _folded(entries[room:], 2 * _ENVIRONMENTS_SHOWN))]


def _environment(environment: EnvironmentReport, report: Report, actions: Actions) -> Any:
    items = []
    for finding in environment.alarms[:1]:
        items += [*_text(finding.title), _button("Show the fix", lambda: actions.open_report(environment.id))]
        if (options := environment.fix_options) is not None and (run := actions.in_terminal):
            label = "Roll back…" if options else "Fix it…"
            items.append(_button(label, functools.partial(run, "fix", "--window", *options, environment.id)))
        items.append(pystray.Menu.SEPARATOR)
    items += [item for framework in environment.frameworks for item in _text(str(framework))]
    if not environment.frameworks:
        items += [item for note in environment.findings[:1] for item in _text(note.title)]
    if environment.checked_at:
        items += _text(f"Checked {local_time(environment.checked_at)}")
    items.append(pystray.Menu.SEPARATOR)
    if environment.needs_adding:
        items.append(_button("Run GPU tests here", lambda: actions.command("add", environment.id)))
    if not environment.alarms:
        items.append(_button("Show details", lambda: actions.open_report(environment.id)))
    name = shorten(printable(distinct_name(environment, report.environments)), 44)
    return _submenu(f"{MARKS[environment.status]} {name}: {environment.status}", items)


def _submenu(label: str, items: list[Any]) -> Any:
    return pystray.MenuItem(label, pystray.Menu(*items))


def _text(text: str) -> Iterator[Any]:
    """Menus do not wrap."""
    for line in textwrap.wrap(printable(text), _WIDTH, break_on_hyphens=False):
        yield pystray.MenuItem(line, None, enabled=False)


def _button(label: str, action: Callable[[], None], **options: Any) -> Any:
    return pystray.MenuItem(label, lambda: action(), **options)  # noqa: PLW0108 - pystray counts a callable's parameters
