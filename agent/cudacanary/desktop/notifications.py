"""Code shared by all notification back ends."""

import warnings
from collections.abc import Callable

from cudacanary.messages import Message, verbatim

OnClick = Callable[[], None]


class NotDelivered(Exception):
    """The desktop did not accept the notice."""

    def __init__(self, reason: Message | str) -> None:
        super().__init__(reason)
        self.message = verbatim(reason)  # so that it can be shown in the user's language


def notify_through_plyer(title: str, body: str) -> None:
    """Show a notification through plyer. It is the last resort, since plyer cannot tell whether that worked."""
    try:
        with warnings.catch_warnings(action="ignore"):
            from plyer import notification

            notification.notify(title=title, message=body, app_name="cudacanary")
    except Exception as error:  # each of its back ends fails in its own way
        raise NotDelivered(f"plyer: {str(error) or type(error).__name__}") from error
