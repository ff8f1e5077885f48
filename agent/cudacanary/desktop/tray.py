"""Keep a pystray icon in sync with the agent's report."""

import logging
from typing import Any

from PIL import Image

from cudacanary.desktop.menu import Actions, build_menu
from cudacanary.desktop.session import Desktop
from cudacanary.messages import say
from cudacanary.model.report import AgentStatus, Report, Status
from cudacanary.presentation.labels import headline
from cudacanary.presentation.language import translated
from cudacanary.system.files.resources import data_file

_log = logging.getLogger(__name__)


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
            self._icon, self._picture = self._desktop.create_icon(self._actions.open_report), None
        agent = report.agent or AgentStatus(True)
        picture = "paused" if agent.paused else str(Status.WARNING if agent.stuck else report.status)
        if picture != self._picture:
            with Image.open(data_file("icons", f"{picture}.png"), formats=["PNG"]) as image:
                self._icon.icon, self._picture = image.convert("RGBA"), picture
        tooltip = headline(report)
        if agent.problems:
            tooltip = say("{tooltip}. cudacanary has a problem", tooltip=tooltip)
        self._icon.title = translated(tooltip)
        self._icon.menu = build_menu(report, self._actions)
        self._icon.visible = True
