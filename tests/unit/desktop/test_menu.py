"""The tray's menu as data."""

from unittest import mock

from msgspec.structs import replace

from cudacanary.desktop.linux.sni import DbusMenu
from cudacanary.desktop.pystray_base import pystray
from cudacanary.desktop.tray import Actions, build_menu
from cudacanary.model.report import Report, Status
from support.reports import error, report


def test_thirty_environments_fit_with_the_broken_ones_first_and_twins_told_apart():
    twins = [replace(report("api", error("x")), id=f"/{team}/api/.venv") for team in ("search", "vision")]
    everything = Report(Status.BROKEN, environments=(*(report(f"env{number:02}") for number in range(28)), *twins))
    items = list(build_menu(everything, Actions(print, print, print, lambda: False)))
    labels = [item.text for item in items]
    assert labels[2:5] == ["✗ api (search): broken", "✗ api (vision): broken", "✓ env00: ok"]
    assert len(labels) <= 21
    assert len(list(items[labels.index("20 more")].submenu)) == 20


def test_any_change_gives_every_item_a_new_id_and_no_change_none():
    bus = mock.Mock()
    served = DbusMenu(bus, print)
    answer = bus.serve.call_args.args[1]

    def ids_after(row):
        inner = pystray.Menu(pystray.MenuItem(row, None))
        served.show(pystray.Menu(pystray.MenuItem("ml", inner), pystray.MenuItem("Quit", None)))
        return {id for id, _ in answer("GetGroupProperties", ([], []))[1][0]} - {0}

    first = ids_after("ok")
    assert (len(first), ids_after("ok")) == (3, first)
    assert ids_after("broken").isdisjoint(first)
