"""The agent warns of a lock file before it is installed."""


def test_a_checkout_of_a_lock_file_that_failed_before_is_announced_at_once(user, managed, desktop):
    good = managed.lock.read_text()
    user.start_agent(managed.venv.prefix, "--no-tray")
    user.wait_for_status("unverified")
    managed.upgrade_everything()
    user.wait_for_status("broken")
    bad = managed.lock.read_text()
    managed.lock.write_text(good)
    managed.sync()
    user.wait_for_status("unverified")
    before = len(desktop.alerts())
    managed.lock.write_text(bad)
    assert desktop.wait_for_alert(before + 1).startswith("speech: the next sync would break it | uv.lock now has")
    user.wait_for_status("warning")
    managed.lock.write_text(good)
    user.wait_for_status("unverified")
    with user.rescan():
        managed.do("uv lock --upgrade-package extra")
    assert "The next `uv sync` would install extra 2.0, which has not been tested" in user.run("status").stdout
    assert len(desktop.alerts()) == before + 1
