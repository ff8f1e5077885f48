"""Paths as a pasted text spells them. They may be another system's, and may have lost their backslashes."""

import re

SITE_PACKAGES = re.compile("(?:site|dist)-packages")
_LONGEST = 400
_ROOT = re.compile(r"""(?<![^\s"'(\[=])(?:[A-Za-z]:(?=\S)|~(?=[^\s~^])|/(?=\S)|\\\\)""")
_WINDOWS = re.compile(r"[A-Za-z]:|~[^/]|[^/]*\\")


def path_at_end(text: str) -> str:
    """The path with which the text ends. One that has a root may hold spaces."""
    tail = text[-_LONGEST:].rpartition("\n")[2].rpartition('"')[2]
    starts = [root.start() for root in _ROOT.finditer(tail)]
    return tail[starts[-1] :] if starts else tail.rpartition(" ")[2]


def split_at_site(path: str) -> tuple[str, str] | None:
    """Its site-packages folder, and the rest. None for a file outside one."""
    site = SITE_PACKAGES.search(path)
    return (path[: site.end()], path[site.end() :].lstrip("/\\")) if site else None


def is_for_windows(path: str) -> bool:
    return bool(_WINDOWS.match(path))


def letters(text: str) -> str:
    """What survives any pasting. Markdown eats backslashes and underscores, and a code page eats all but ASCII."""
    return re.sub("[^a-z0-9]", "", text.lower())
