"""The Microsoft Store's Python, whose writes to the registry and AppData go to a copy that only it can see."""

import sys
from pathlib import PureWindowsPath

from cudacanary.errors import CanaryError
from cudacanary.sentences import system as say


def refuse_store_python() -> None:
    if "windowsapps" in (part.lower() for part in PureWindowsPath(sys.base_prefix).parts):
        raise CanaryError(say.STORE_PYTHON())
