"""The last resort for a notification."""

import sys
from unittest.mock import Mock

import pytest

from cudacanary.desktop.notifications import NotDelivered, notify_through_plyer


def test_a_failure_without_words_is_named_by_its_type(monkeypatch):
    plyer = Mock(**{"notification.notify.side_effect": NotImplementedError})
    monkeypatch.setitem(sys.modules, "plyer", plyer)
    with pytest.raises(NotDelivered, match="plyer: NotImplementedError"):
        notify_through_plyer("title", "body")
