"""Alerts and a notification service that comes and goes."""

from support.story import BROKEN


def test_the_test_alert_command_reaches_the_desktop(user, desktop):
    assert user.run("test-alert").returncode == 0
    assert desktop.wait_for_alert(1).startswith("cudacanary: test alert")


def test_an_alert_waits_for_a_notification_service_and_keeps_its_text(user, ml, desktop, story):
    story.start("ok")
    desktop.stop("dunst")
    ml.install("--no-deps", "nvidia-nvjitlink==13.0.0")
    user.wait_for_problems()
    desktop.start("dunst")
    assert "nvidia-nvjitlink &gt;=13.2,&lt;14" in desktop.wait_for_alert(1)
    user.wait_for_report(lambda report: not report["agent"]["problems"])


def test_an_alert_outlasts_a_restart_of_the_session_bus(story):
    story.start("ok")
    for part in ("dunst", "bus"):
        story.desktop.stop(part)
    story.break_it()
    story.user.wait_for_problems()
    story.desktop.start("bus", "dunst")
    story.hears(BROKEN)
