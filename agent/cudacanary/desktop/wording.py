"""How a report is put in a few words, in the tray and in the terminal alike."""

from datetime import datetime

from cudacanary.report import Report, Status
from cudacanary.text import listing, printable

MARKS = {
    Status.BROKEN: "✗",
    Status.WARNING: "!",
    Status.CHECKING: "…",
    Status.OK: "✓",
    Status.UNVERIFIED: "?",
}


def headline(report: Report) -> str:
    names = [printable(e.name) for e in report.environments if e.status is report.status]
    subject, plural = listing(names, 2), len(names) > 1
    if report.status is Status.CHECKING:
        return f"Checking {subject or 'for GPU environments'}"
    if not names:
        return "No working GPU environment" if report.environments else "No GPU environment found"
    return {
        Status.BROKEN: f"{subject} {'are' if plural else 'is'} broken",
        Status.WARNING: f"{subject} {'need' if plural else 'needs'} attention",
        Status.OK: f"{subject} {'work' if plural else 'works'} on the GPU",
        Status.UNVERIFIED: f"Nothing wrong found in {subject}, but no GPU test ran",
    }[report.status]


def local_time(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M")
