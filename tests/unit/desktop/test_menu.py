"""The tray's menu as data."""

from msgspec.structs import replace

from cudacanary.desktop.menu import Actions, build_menu
from cudacanary.model.report import Report, Status
from support.reports import error, report


def test_thirty_environments_fit_with_the_broken_ones_first_and_twins_told_apart():
    twins = [replace(report("api", error("x")), id=f"/{team}/api/.venv") for team in ("search", "vision")]
    everything = Report(Status.BROKEN, environments=(*(report(f"env{number:02}") for number in range(28)), *twins))
    items = list(build_menu(everything, Actions(print, print, print, print, lambda: False)))
    labels = [item.text for item in items]
    assert labels[2:5] == ["✗ api (search): broken", "✗ api (vision): broken", "✓ env00: ok"]
    assert len(labels) <= 20
    assert len(list(items[labels.index("20 more")].submenu)) == 20
