"""What Windows needs in the user's registry to show our toasts, and to pass a click on one back."""

from cudacanary.system import registry

APP_ID = SCHEME = "cudacanary"
_APP_KEY, _SCHEME_KEY = rf"Software\Classes\AppUserModelId\{APP_ID}", rf"Software\Classes\{SCHEME}"


def forget_toasts() -> None:
    """Remove all that toasts have left. On other systems there is nothing."""
    for key in (_APP_KEY, _SCHEME_KEY):
        registry.delete(key)
