"""The words of each notification."""

from collections.abc import Sequence
from dataclasses import dataclass

from cudacanary.model.report import EnvironmentReport, Finding, Outcome, Status
from cudacanary.system.quoting import command_line
from cudacanary.text import listing, printable, shorten


@dataclass(frozen=True)
class Notice:
    title: str
    lines: tuple[str, ...]
    """The most important first: a desktop with little room drops the last."""
    status: Status
    environment: str | None = None
    command: str | None = None
    """What shows the fix, where there is one."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "title", printable(self.title))
        object.__setattr__(self, "lines", tuple(printable(line) for line in self.lines if line))

    def body(self, *, clickable: bool) -> tuple[str, ...]:
        if not self.command:
            return self.lines
        return (
            *self.lines,
            printable(f"{'Click for the fix, or run' if clickable else 'For the fix, run'}: {self.command}"),
        )


TEST_NOTICE = Notice("cudacanary: test alert", ("A broken GPU stack will be announced like this.",), Status.OK)
STUCK_NOTICE = Notice(
    "cudacanary is stuck",
    ("It has waited for minutes, most likely for a drive that does not answer, and checks nothing meanwhile.",),
    Status.WARNING,
)


def breakage(reports: Sequence[EnvironmentReport], cause: Finding) -> Notice:
    first = reports[0]
    changes = listing((shorten(str(change), 70) for change in first.changes), 2)
    lines = (cause.title, f"Changed: {changes}" if changes else "")
    title = f"{_names(reports)}: {_labels(reports, cause.framework)} broken"
    return Notice(title, lines, Status.BROKEN, first.id if len(reports) == 1 else None, _command(reports))


def recovery(reports: Sequence[EnvironmentReport], *, proven: bool) -> Notice:
    probes = [framework.probe for report in reports for framework in report.frameworks]
    if all(probe.outcome is Outcome.PASSED for probe in probes):
        line = "The GPU test gives the right answer again."
    else:
        line = (
            f"No error remains. No GPU test ran: {next(p.detail for p in probes if p.outcome is not Outcome.PASSED)}."
        )
    title = f"{_names(reports)}: {_labels(reports, None)} {'repaired' if proven else 'unverified'}"
    return Notice(
        title, (line,), Status.OK if proven else Status.UNVERIFIED, reports[0].id if len(reports) == 1 else None
    )


def wrecks(reports: Sequence[EnvironmentReport]) -> Notice:
    count = "1 environment was" if len(reports) == 1 else f"{len(reports)} environments were"
    causes = [f"{report.name}: {report.errors[0].title}" for report in reports[:1]]
    others = f"Also {_names(reports[1:])}." if reports[1:] else ""
    return Notice(f"{count} already broken", (*causes, others), Status.WARNING, None, _command(reports))


def settings_mistake(message: str) -> Notice:
    advice = message[message.rfind(", line ") + 2 :] if ", line " in message else message
    return Notice("cudacanary: the settings have a mistake", (advice, "The last good settings stand."), Status.WARNING)


def _names(reports: Sequence[EnvironmentReport]) -> str:
    return listing((report.name for report in reports), 2)


def _labels(reports: Sequence[EnvironmentReport], only: str | None) -> str:
    """'PyTorch is'."""
    labels = {f.label: None for report in reports for f in report.frameworks if only in (None, f.name)}
    return f"{listing(labels, 2) or 'Python'} {'are' if len(labels) > 1 else 'is'}"


def _command(reports: Sequence[EnvironmentReport]) -> str:
    name, options = reports[0].name, reports[0].fix_options
    arguments = ["status"] if reports[1:] else ["check", name] if options is None else ["fix", name, *options]
    return command_line(["cudacanary", *arguments])
