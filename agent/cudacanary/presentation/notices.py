"""The agent's notifications, put together from reports."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from cudacanary.errors import CanaryError
from cudacanary.model.finding import Finding
from cudacanary.model.report import EnvironmentReport, Outcome, Status
from cudacanary.sentences import agent as say
from cudacanary.sentences import common
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import Message, verbatim
from cudacanary.system.quoting import command_line
from cudacanary.system.settings import SettingsMistake
from cudacanary.text import printable, shorten


class Notice(Struct, frozen=True):
    headline: Message
    details: tuple[Message, ...]
    """The most important first: a desktop with little room drops the last."""
    status: Status
    subject: Message | None = None
    """Whom the headline is about. It stands before the headline, and is the part to shorten."""
    environment: str | None = None
    command: str | None = None
    """What shows the fix, where there is one."""
    undo: tuple[str, ...] = ()
    """The options with which `undo` takes the upgrade back, where the earlier files are kept."""

    @property
    def title(self) -> str:
        return self.title_for(str(self.subject) if self.subject else None)

    def title_for(self, subject: str | None) -> str:
        return printable(str(self.headline if subject is None else say.TITLE(subject=subject, headline=self.headline)))

    @property
    def lines(self) -> tuple[str, ...]:
        return tuple(printable(str(detail)) for detail in self.details)

    def body(self, *, clickable: bool) -> tuple[str, ...]:
        hints = []
        if self.command:
            hints.append(say.CLICK_OR_RUN(command=self.command) if clickable else say.RUN_FOR_FIX(command=self.command))
        if self.undo:
            hints.append(say.RUN_TO_UNDO(command=command_line(["cudacanary", "undo", str(self.subject), *self.undo])))
        return (*self.lines, *(printable(str(hint)) for hint in hints))


def breakage(reports: Sequence[EnvironmentReport], errors: Sequence[Finding]) -> Notice:
    """The notice of new errors: one that hits all of these environments, or several in one of them."""
    first, *others = errors
    lines = [verbatim(first.title)]
    lines += [_changed(reports[0])] if reports[0].changes else []
    lines += [common.ALSO(title=error.title) for error in others]
    frameworks = {error.framework for error in errors if not error.victims}
    labels = _labels(reports, frameworks) if frameworks else []
    labels = list(dict.fromkeys([*labels, *(victim for error in errors for victim in error.victims)]))
    headline = say.BROKEN(len(labels), frameworks=listing(labels, 2))
    undo = (reports[0].undo_options or ()) if len(reports) == 1 and not first.machine_wide else ()
    return Notice(headline, tuple(lines), Status.BROKEN, _names(reports), _only_id(reports), _command(reports), undo)


def recovery(reports: Sequence[EnvironmentReport], victims: Sequence[str], *, proven: bool) -> Notice:
    """`victims` are what the alerts called broken, where that was not a framework."""
    untested = [f.probe for report in reports for f in report.frameworks if f.probe.outcome is not Outcome.PASSED]
    line = say.NO_TEST_RAN(reason=untested[0].detail) if untested else say.RIGHT_AGAIN()
    if victims and all(report.imports_passed for report in reports):
        line = say.IMPORTS_WORK()
    labels = list(dict.fromkeys(victims)) or _labels(reports, {None})
    headline = (
        say.REPAIRED(len(labels), frameworks=listing(labels, 2))
        if proven
        else say.UNVERIFIED(len(labels), frameworks=listing(labels, 2))
    )
    return Notice(headline, (line,), Status.OK if proven else Status.UNVERIFIED, _names(reports), _only_id(reports))


def already_broken(reports: Sequence[EnvironmentReport]) -> Notice:
    first, *others = reports
    lines = [say.TITLE(subject=first.name, headline=first.errors[0].title)]
    if others:
        lines.append(say.ALSO_BROKEN(names=_names(others)))
    headline = say.ALREADY_BROKEN(len(reports), count=len(reports))
    return Notice(headline, tuple(lines), Status.WARNING, command=_command(reports))


def offer_to_test(report: EnvironmentReport) -> Notice:
    lines = (say.TO_ALLOW_TESTS(command=command_line(["cudacanary", "add", report.name])), _changed(report))
    return Notice(say.TEST_IT(), lines, Status.UNVERIFIED, verbatim(report.name), report.id)


def not_kept(report: EnvironmentReport, reason: str) -> Notice:
    lines = (say.FILES_NOT_KEPT(reason=reason), say.ROLLBACK_STILL_WORKS())
    return Notice(say.NO_UNDO(), lines, Status.UNVERIFIED, verbatim(report.name), report.id)


def settings_mistake(error: CanaryError) -> Notice:
    what = error.where_and_what if isinstance(error, SettingsMistake) else error.message
    return Notice(say.SETTINGS_MISTAKE(), (what, say.LAST_SETTINGS_STAND()), Status.WARNING)


def command_failed(name: str, reason: str) -> Notice:
    line = verbatim(reason) if reason else say.NO_REASON()
    return Notice(say.COMMAND_FAILED(name=name), (line,), Status.WARNING)


def stuck() -> Notice:
    return Notice(say.STUCK(), (say.WHY_STUCK(),), Status.WARNING)


def sample() -> Notice:
    return Notice(say.TEST_ALERT(), (say.LIKE_THIS(),), Status.OK)


def _changed(report: EnvironmentReport) -> Message:
    return say.CHANGED(changes=listing((shorten(str(change), 70) for change in report.changes), 2))


def _names(reports: Sequence[EnvironmentReport]) -> Message:
    return listing((report.name for report in reports), 2)


def _only_id(reports: Sequence[EnvironmentReport]) -> str | None:
    return reports[0].id if len(reports) == 1 else None


def _labels(reports: Sequence[EnvironmentReport], frameworks: Collection[str | None]) -> list[str]:
    """The labels of these frameworks in the reports. None among them stands for every one."""
    labels = (f.label for report in reports for f in report.frameworks if None in frameworks or f.name in frameworks)
    return list(dict.fromkeys(labels)) or ["Python"]


def _command(reports: Sequence[EnvironmentReport]) -> str:
    name, options = reports[0].name, reports[0].fix_options
    if len(reports) > 1:
        return command_line(["cudacanary", "status"])
    return command_line(["cudacanary", "check", name] if options is None else ["cudacanary", "fix", name, *options])
