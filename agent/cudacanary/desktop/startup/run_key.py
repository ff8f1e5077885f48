"""Start at login on Windows, through the user's Run key in the registry."""

import contextlib
import re
import subprocess
import sys
from collections.abc import Sequence

from cudacanary.errors import CanaryError
from cudacanary.messages import Sentence, say
from cudacanary.system import registry

assert sys.platform == "win32"
import winreg  # noqa: E402

_RUN = r"Software\Microsoft\Windows\CurrentVersion\Run"
# Where Task Manager records that the user has disabled an entry.
_APPROVED = r"Software\Microsoft\Windows\CurrentVersion\Explorer\StartupApproved\Run"
_NAME = "cudacanary"
_LENGTH_LIMIT = 260


class RunKey:
    kind = say("a Run key")
    place = rf"HKEY_CURRENT_USER\{_RUN}"

    @property
    def enabled(self) -> bool:
        ignore_errors = contextlib.suppress(OSError, LookupError, TypeError)
        with ignore_errors, winreg.OpenKey(winreg.HKEY_CURRENT_USER, _APPROVED) as key:
            return not winreg.QueryValueEx(key, _NAME)[0][0] & 1
        return True

    def command(self) -> list[str] | None:
        value = registry.values("HKEY_CURRENT_USER", _RUN).get(_NAME.upper())
        return [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', value.text)] if value else None

    def install(self, argv: Sequence[str]) -> None:
        if len(line := subprocess.list2cmdline(argv)) > _LENGTH_LIMIT:
            too_long = Sentence("Windows runs no start-up command over {limit} characters: use a shorter path")
            raise CanaryError(too_long(limit=_LENGTH_LIMIT))
        self.uninstall()
        registry.store(_RUN, _NAME, registry.Value(line))

    def uninstall(self) -> None:
        for place in (_RUN, _APPROVED):
            registry.store(place, _NAME, None)
