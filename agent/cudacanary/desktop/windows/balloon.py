"""Fit text into the fixed fields of Windows' notification area."""

from cudacanary.presentation.language import translated
from cudacanary.presentation.notices import Notice
from cudacanary.text import printable

# Each field's size, less its terminator, in UTF-16 units.
TITLE_LIMIT, BODY_LIMIT, TOOLTIP_LIMIT = 63, 255, 127


def balloon(notice: Notice, *, clickable: bool = False) -> tuple[str, str]:
    """Return a title and body that fit. A long name is cut to keep the verdict, and extra lines to keep the cause."""
    title = notice.title
    if notice.subject:
        room = max(12, TITLE_LIMIT - _units(notice.title_for("")))
        title = notice.title_for(fit(printable(translated(notice.subject)), room))
    body = fit(notice.lines[0], BODY_LIMIT)
    for line in notice.body(clickable=clickable)[1:]:
        if _units(f"{body}\n{line}") <= BODY_LIMIT:
            body += f"\n{line}"
    return fit(title, TITLE_LIMIT), body


def fit(text: str, limit: int) -> str:
    if _units(text) <= limit:
        return text
    return text.encode("utf-16-le")[: 2 * (limit - 3)].decode("utf-16-le", "ignore").rstrip() + "..."


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
