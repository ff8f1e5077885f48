"""Keep a pystray icon in step with the agent's report."""

from typing import Any

from PIL import Image

from cudacanary.desktop.menu import Actions, build_menu
from cudacanary.desktop.wording import headline
from cudacanary.report import Report, Status
from cudacanary.system.resources import data_file


class Tray:
    def __init__(self, icon: Any, actions: Actions) -> None:
        self._icon, self._actions = icon, actions
        self._status: Status | None = None

    def show(self, report: Report) -> None:
        if report.status is not self._status:
            self._status = report.status
            with Image.open(data_file("icons", f"{report.status}.png"), formats=["PNG"]) as image:
                self._icon.icon = image.convert("RGBA")
        self._icon.title = headline(report)
        self._icon.menu = build_menu(report, self._actions)
        self._icon.visible = True
