"""The tray's menu for a report."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from cudacanary.desktop.pystray_base import pystray
from cudacanary.model.report import AgentStatus, EnvironmentReport, Report, Status
from cudacanary.presentation.labels import MARKS, STATUS_WORDS, by_urgency, distinct_name, local_time
from cudacanary.presentation.language import translated
from cudacanary.sentences import agent as say
from cudacanary.sentences import common
from cudacanary.sentences.lists import paragraph
from cudacanary.sentences.message import Message
from cudacanary.text import printable, shorten, wrapped

_WIDTH = 60
# With the rest of the menu, that fits a screen 600 pixels high.
_ENVIRONMENTS_SHOWN = 10


class Actions(Struct, frozen=True):
    check_now: Callable[[], None]
    quit: Callable[[], None]
    open_report: Callable[..., None]
    """Opens the page for one environment, or for all."""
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
        *_text(report.machine if entries else say.NOTHING_FOUND_YET()),
        *([_submenu(say.HAS_A_PROBLEM(), [*_text(paragraph(agent.problems))])] if agent.problems else []),
        *([_submenu(say.SEARCH_HIT_LIMIT(), [*_text(paragraph(agent.notes))])] if agent.notes else []),
        pystray.Menu.SEPARATOR,
        *_folded(entries),
        pystray.Menu.SEPARATOR,
        _button(say.CHECK_NOW(), actions.check_now, enabled=not agent.paused),
        _button(
            say.RESUME() if agent.paused else say.PAUSE(),
            lambda: actions.command("resume" if agent.paused else "pause"),
        ),
        _button(say.OPEN_REPORT(), actions.open_report),
        _button(say.START_AT_LOGIN(), lambda: actions.command("service", *toggle), checked=lambda _: at_login),
        _button(say.SETTINGS(), lambda: actions.command("settings")),
        _button(say.QUIT(), actions.quit),
    )


def _folded(entries: list[Any], room: int = _ENVIRONMENTS_SHOWN) -> list[Any]:
    if len(entries) <= room + 1:
        return entries
    return [
        *entries[:room],
        _submenu(common.MORE(count=len(entries) - room), _folded(entries[room:], 2 * _ENVIRONMENTS_SHOWN)),
    ]


def _environment(environment: EnvironmentReport, report: Report, actions: Actions) -> Any:
    items = []
    if environment.alarms and environment.status is not Status.CHECKING:
        items += [
            *_text(environment.alarms[0].heading),
            _button(say.SHOW_THE_FIX(), lambda: actions.open_report(environment.id)),
        ]
        if (options := environment.fix_options) is not None and (run := actions.in_terminal):
            label = say.ROLL_BACK() if options else say.FIX_IT()
            items.append(_button(label, functools.partial(run, "fix", "--window", *options, environment.id)))
        if (options := environment.undo_options) and (run := actions.in_terminal):
            items.append(
                _button(say.UNDO_UPGRADE(), functools.partial(run, "undo", "--window", *options, environment.id))
            )
        if environment.may_be_meant:
            label = say.ACCEPT_CPU() if environment.alarms == [environment.unused_gpu] else say.ACCEPT()
            items.append(_button(label, lambda: actions.command("accept", environment.id)))
        items.append(pystray.Menu.SEPARATOR)
    items += [item for framework in environment.frameworks for item in _text(framework)]
    if environment.findings and not environment.frameworks:
        items += _text(environment.findings[0].heading)
    if environment.checked_at:
        items += _text(say.CHECKED_AT(time=local_time(environment.checked_at)))
    items.append(pystray.Menu.SEPARATOR)
    if environment.needs_adding:
        items.append(_button(say.RUN_TESTS_HERE(), lambda: actions.command("add", environment.id)))
    if not environment.alarms:
        items.append(_button(say.SHOW_DETAILS(), lambda: actions.open_report(environment.id)))
    name = shorten(printable(distinct_name(environment, report.environments)), 44)
    label = common.LABELLED(label=f"{MARKS[environment.status]} {name}", text=STATUS_WORDS[environment.status])
    return _submenu(label, items)


def _submenu(label: Message, items: list[Any]) -> Any:
    return pystray.MenuItem(translated(label), pystray.Menu(*items))


def _text(text: object) -> Iterator[Any]:
    """Items that show a text, one for each line: menus do not wrap."""
    for line in wrapped(printable(translated(text)), _WIDTH):
        yield pystray.MenuItem(line, None, enabled=False)


def _button(label: Message, action: Callable[[], None], **options: Any) -> Any:
    # The lambda has no parameters, which pystray counts.
    return pystray.MenuItem(translated(label), lambda: action(), **options)  # noqa: PLW0108
