"""Desktop notifications. Each notifier raises NotDelivered unless the desktop took the notice."""

import warnings
from typing import Protocol

from cudacanary.monitor.notices import Notice


class NotDelivered(Exception):
    pass


class Notifier(Protocol):
    def notify(self, notice: Notice) -> None: ...


class PlyerNotifier:
    """The last resort, since plyer cannot tell whether anything was shown."""

    def notify(self, notice: Notice) -> None:
        try:
            with warnings.catch_warnings(action="ignore"):
                from plyer import notification

                notification.notify(title=notice.title, message="\n".join(notice.lines), app_name="cudacanary")
        except Exception as error:  # each of its back ends fails in its own way
            raise NotDelivered(f"plyer: {error or type(error).__name__}") from error
