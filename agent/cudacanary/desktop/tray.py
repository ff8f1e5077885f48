"""The tray icon and its menu, kept in sync with the agent's report."""

import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct
from PIL import Image

from cudacanary.desktop.launch import page_arguments
from cudacanary.desktop.pystray_base import pystray
from cudacanary.desktop.session import Desktop
from cudacanary.messages import Message, paragraph, say
from cudacanary.model.report import AgentStatus, EnvironmentReport, Report, Status
from cudacanary.presentation.labels import (
    MARKS,
    STATUS_WORDS,
    by_urgency,
    distinct_name,
    headline,
    local_time,
    offered_programs,
    tested_in,
)
from cudacanary.presentation.language import translated
from cudacanary.presentation.next_steps import NextStep, next_steps
from cudacanary.system import fence
from cudacanary.system.files.resources import data_file
from cudacanary.text import printable, shorten, wrapped

_WIDTH = 60
# With the rest of the menu, this many fit on a screen 600 pixels high.
_ENVIRONMENTS_SHOWN = 10
_log = logging.getLogger(__name__)


class Actions(Struct, frozen=True):
    check_now: Callable[[], None]
    quit: Callable[[], None]
    command: Callable[..., None]
    """Runs a cudacanary command. The other menu items use this."""
    starts_at_login: Callable[[], bool]

    def open_page(self, environment: str | None = None, start: Sequence[str] = (), screen: str = "") -> None:
        self.command(*page_arguments(environment, start, screen))

    def take(self, step: NextStep) -> None:
        """Start a command on the page, which shows what it will do and asks."""
        self.open_page(step.arguments[1], step.arguments)


def build_menu(report: Report, actions: Actions) -> Any:
    agent, at_login = report.agent or AgentStatus(True), actions.starts_at_login()
    entries = [_environment(environment, report, actions) for environment in by_urgency(report.environments)]
    toggle = ("uninstall", "--no-stop") if at_login else ("install", "--no-start")
    pause_label = say("Resume") if agent.paused else say("Pause")

    def check_and_show() -> None:
        actions.check_now()
        actions.open_page()

    return pystray.Menu(
        *_text(report.machine if entries else say("No GPU environment found yet")),
        *([_submenu(say("! cudacanary has a problem"), [*_text(paragraph(agent.problems))])] if agent.problems else []),
        *([_submenu(say("The search hit its limit"), [*_text(paragraph(agent.notes))])] if agent.notes else []),
        pystray.Menu.SEPARATOR,
        *_folded(entries),
        pystray.Menu.SEPARATOR,
        _button(say("Open cudacanary"), actions.open_page),
        _button(say("Explain an error…"), lambda: actions.open_page(screen="explain")),
        _button(say("Check now"), check_and_show, enabled=not agent.paused),
        _button(pause_label, lambda: actions.command("resume" if agent.paused else "pause")),
        _button(say("Start at login"), lambda: actions.command("service", *toggle), checked=lambda _: at_login),
        _button(say("Settings"), lambda: actions.open_page(screen="settings")),
        _button(say("Quit"), actions.quit),
    )


def _folded(entries: list[Any], room: int = _ENVIRONMENTS_SHOWN) -> list[Any]:
    if len(entries) <= room + 1:
        return entries
    rest = _folded(entries[room:], 2 * _ENVIRONMENTS_SHOWN)
    return [*entries[:room], _submenu(say("{count} more", count=len(entries) - room), rest)]


def _environment(environment: EnvironmentReport, report: Report, actions: Actions) -> Any:
    items: list[Any] = []
    if environment.alarms and environment.status is not Status.CHECKING:
        items += _text(environment.alarms[0].heading)
        items.append(_button(say("Show the fix"), lambda: actions.open_page(environment.id)))
        items += [_button(step.label, functools.partial(actions.take, step)) for step in next_steps(environment)]
        items.append(pystray.Menu.SEPARATOR)
    items += [item for framework in environment.frameworks for item in _text(framework)]
    if environment.findings and not environment.frameworks:
        items += _text(environment.findings[0].heading)
    if environment.tested and not environment.errors:
        items += _text(tested_in(environment))
    if environment.checked_at:
        items += _text(say("Checked {time}", time=local_time(environment.checked_at)))
    items.append(pystray.Menu.SEPARATOR)
    if environment.needs_adding:
        items.append(_button(say("Run tests here"), lambda: actions.command("add", environment.id)))
    if (lock := environment.lock_finding) and not lock.is_alarm:
        rehearse = functools.partial(actions.open_page, environment.id, ("try", environment.id))
        items += [*_text(lock.heading), _button(say("Rehearse it…"), rehearse)]
    if environment.smoke_offer:
        offer = [say("It would run {programs}.", programs=offered_programs(environment)), fence.what_it_stops()]
        allow = _button(say("Allow"), lambda: actions.command(*environment.smoke_consent))
        never = _button(say("Never"), lambda: actions.command("add", environment.id, "--smoke", "never"))
        items.append(_submenu(say("Smoke runs"), [*_text(paragraph(offer)), pystray.Menu.SEPARATOR, allow, never]))
    if not environment.alarms:
        items.append(_button(say("Show details"), lambda: actions.open_page(environment.id)))
    name = shorten(printable(distinct_name(environment, report.environments)), 44)
    label = say("{label}: {text}", label=f"{MARKS[environment.status]} {name}", text=STATUS_WORDS[environment.status])
    return _submenu(label, items)


def _submenu(label: Message, items: list[Any]) -> Any:
    return pystray.MenuItem(translated(label), pystray.Menu(*items))


def _text(text: object) -> Iterator[Any]:
    """Yield one disabled item for each line of a text, because menus do not wrap."""
    for line in wrapped(printable(translated(text)), _WIDTH):
        yield pystray.MenuItem(line, None, enabled=False)


def _button(label: Message, action: Callable[[], None], **options: Any) -> Any:
    # pystray counts a callback's parameters, so wrap the action in a lambda that has none.
    return pystray.MenuItem(translated(label), lambda: action(), **options)  # noqa: PLW0108


class Tray:
    def __init__(self, desktop: Desktop, actions: Actions) -> None:
        self._desktop, self._actions = desktop, actions
        self._icon: Any = None
        self._picture: str | None = None

    def show(self, report: Report) -> None:
        """Update the icon. A failure is only logged, so that alerts keep working, and the next report tries again."""
        try:
            self._show(report)
        except Exception:
            _log.exception("cannot show the tray icon")

    def _show(self, report: Report) -> None:
        if not (self._icon and self._icon.alive):
            self._icon, self._picture = self._desktop.create_icon(self._actions.open_page), None
        agent = report.agent or AgentStatus(True)
        picture = "paused" if agent.paused else str(Status.WARNING if agent.stuck else report.status)
        if picture != self._picture:
            with Image.open(data_file("icons", f"{picture}.png"), formats=["PNG"]) as image:
                self._icon.icon, self._picture = image.convert("RGBA"), picture
        tooltip = headline(report)
        named = [each for each in report.environments if each.status is report.status]
        is_good = report.status in (Status.OK, Status.UNVERIFIED) and not (agent.paused or agent.stuck)
        if is_good and len(named) == 1 and named[0].tested:
            tooltip = say("{tooltip}. {more}", tooltip=tooltip, more=tested_in(named[0]))
        if agent.problems:
            tooltip = say("{tooltip}. cudacanary has a problem", tooltip=tooltip)
        self._icon.title = translated(tooltip)
        self._icon.menu = build_menu(report, self._actions)
        self._icon.visible = True
