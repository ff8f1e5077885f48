"""The folders that have no watch are polled, and those that installers write to more often."""

import contextlib
import queue

import pytest

from cudacanary.monitor.watching import watcher


@pytest.fixture
def changed(tmp_path):
    """What a poller reports after a file appears in each of two folders. The second is polled quickly."""

    def changed(count):
        reports, folders = queue.SimpleQueue(), [tmp_path / "lib", tmp_path / "site-packages"]
        with contextlib.closing(watcher.Poller(reports.put)) as polling:
            polling.poll({str(folder): [None] for folder in folders}, quick=[str(folders[1])])
            for folder in folders:
                folder.mkdir()
            return {reports.get(timeout=60) for _ in range(count)}

    return changed


def test_a_quick_folder_does_not_wait_for_the_others(changed, tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "POLL_S", 3600)
    assert changed(1) == {str(tmp_path / "site-packages")}


def test_the_others_still_have_their_turn(changed, tmp_path):
    assert changed(2) == {str(tmp_path / "lib"), str(tmp_path / "site-packages")}
