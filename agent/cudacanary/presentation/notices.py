"""The agent's notifications, put together from reports."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from cudacanary.errors import CanaryError
from cudacanary.model.finding import Finding
from cudacanary.model.report import EnvironmentReport, Outcome, Status
from cudacanary.presentation.language import translated
from cudacanary.sentences import agent as say
from cudacanary.sentences import common, imports
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import Message, one_line, verbatim
from cudacanary.system.quoting import command_line
from cudacanary.system.settings import SettingsMistake
from cudacanary.text import printable


class Notice(Struct, frozen=True):
    headline: Message
    details: tuple[Message, ...]
    """The most important first: a desktop with little room drops the last."""
    status: Status
    subject: Message | None = None
    """Whom the headline is about. It stands before the headline, and is the part to shorten."""
    environments: tuple[str, ...] = ()
    """The ids of those that it is about."""
    command: tuple[str, ...] = ()
    """The words of the command that shows the fix, where there is one. A name can be ambiguous, so they hold the id."""
    undo: tuple[str, ...] = ()
    """The options with which `undo` takes the upgrade back, where the earlier files are kept."""
    offers_tests: bool = False
    may_be_meant: bool = False
    """Whether to say how to accept that the CPU is meant."""
    is_recovery: bool = False
    program: tuple[str, ...] = ("cudacanary",)
    """What starts cudacanary in the user's terminal."""

    @property
    def environment(self) -> str | None:
        return self.environments[0] if len(self.environments) == 1 else None

    @property
    def heading(self) -> Message:
        return say.TITLE(subject=self.subject, headline=self.headline) if self.subject else self.headline

    @property
    def in_english(self) -> str:
        """For the log. The title, the lines and the body are in the user's language."""
        return " | ".join(map(str, [self.heading, *self.details]))

    @property
    def title(self) -> str:
        return _shown(self.heading)

    def title_for(self, subject: str) -> str:
        return _shown(say.TITLE(subject=subject, headline=self.headline))

    @property
    def lines(self) -> tuple[str, ...]:
        return tuple(map(_shown, self.details))

    def body(self, *, clickable: bool) -> tuple[str, ...]:
        return (*self.lines, *map(_shown, self.hints(clickable=clickable)))

    @property
    def click_label(self) -> Message:
        return say.SHOW_THE_FIX() if self.command else say.OPEN()

    def hints(self, *, clickable: bool) -> list[Message]:
        hints = []
        if self.command:
            hints.append((say.CLICK_OR_RUN if clickable else say.RUN_FOR_FIX)(command=self._to_paste(*self.command)))
        if self.undo:
            hints.append(say.RUN_TO_UNDO(command=self._to_paste("undo", *self.environments, *self.undo)))
        if self.may_be_meant:
            hints.append(say.IF_CPU_IS_MEANT(command=self._to_paste("accept", self.environment or "ENV")))
        if self.offers_tests:
            hints.append(say.TO_ALLOW_TESTS(command=self._to_paste("add", *self.environments)))
        return hints

    def _to_paste(self, *words: str) -> str:
        return command_line([*self.program, *words])


def breakage(reports: Sequence[EnvironmentReport], errors: Sequence[Finding]) -> Notice:
    """The notice of new errors: one that hits all of these environments, or several in one of them."""
    first, *others = errors
    lines = [first.heading]
    lines += [_changed(reports[0])] if reports[0].changes else []
    lines += [common.ALSO(title=error.heading) for error in others]
    frameworks = {error.framework for error in errors if not error.victims}
    labels = _labels(reports, frameworks) if frameworks else []
    labels = list(dict.fromkeys([*labels, *(victim for error in errors for victim in error.victims)]))
    headline = say.BROKEN(len(labels), frameworks=_listed(labels))
    undo = (reports[0].undo_options or ()) if len(reports) == 1 and not first.machine_wide else ()
    return Notice(headline, tuple(lines), Status.BROKEN, _names(reports), _ids(reports), _command(reports), undo)


def recovery(reports: Sequence[EnvironmentReport], victims: Sequence[str], *, proven: bool) -> Notice:
    """`victims` are what the alerts called broken, where that was not a framework."""
    untested = [f.probe for report in reports for f in report.frameworks if f.probe.outcome is not Outcome.PASSED]
    line = say.NO_TEST_RAN(reason=untested[0].detail) if untested else say.RIGHT_AGAIN()
    if victims and all(report.imports_passed for report in reports):
        line = say.IMPORTS_WORK()
    labels = list(dict.fromkeys(victims)) or _labels(reports, {None})
    headline = (
        say.REPAIRED(len(labels), frameworks=_listed(labels))
        if proven
        else say.UNVERIFIED(len(labels), frameworks=_listed(labels))
    )
    status = Status.OK if proven else Status.UNVERIFIED
    return Notice(headline, (line,), status, _names(reports), _ids(reports), is_recovery=True)


def already_broken(reports: Sequence[EnvironmentReport]) -> Notice:
    first, *others = reports
    lines = [say.TITLE(subject=first.name, headline=first.errors[0].heading)]
    if others:
        lines.append(say.ALSO_BROKEN(names=_names(others)))
    headline = say.ALREADY_BROKEN(len(reports), count=len(reports))
    return Notice(headline, tuple(lines), Status.WARNING, command=_command(reports))


def offer_to_test(report: EnvironmentReport) -> Notice:
    lines = (say.ONLY_FILES_CHECKED(), _changed(report))
    return Notice(say.TEST_IT(), lines, Status.UNVERIFIED, verbatim(report.name), (report.id,), offers_tests=True)


def unused_gpu(reports: Sequence[EnvironmentReport]) -> Notice:
    """For frameworks that have never had CUDA, on a machine with a GPU."""
    lines = tuple(dict.fromkeys(report.unused_gpu.heading for report in reports if report.unused_gpu))
    names, command = _names(reports), _command(reports)
    return Notice(say.GPU_UNUSED(), lines, Status.WARNING, names, _ids(reports), command, may_be_meant=True)


def not_kept(report: EnvironmentReport, reason: Message) -> Notice:
    lines = (say.FILES_NOT_KEPT(reason=reason), say.ROLLBACK_STILL_WORKS())
    return Notice(say.NO_UNDO(), lines, Status.UNVERIFIED, verbatim(report.name), (report.id,))


def housekeeping(words: Sequence[Message]) -> Notice:
    """For saves that had to go, and for the user's files that were rescued."""
    return Notice(say.KEPT_FILES_WENT(), tuple(words), Status.UNVERIFIED)


def settings_mistake(error: CanaryError) -> Notice:
    what = error.where_and_what if isinstance(error, SettingsMistake) else error.message
    return Notice(say.SETTINGS_MISTAKE(), (what, say.LAST_SETTINGS_STAND()), Status.WARNING)


def command_failed(name: str, reason: str) -> Notice:
    line = verbatim(reason) if reason else say.NO_REASON()
    return Notice(say.COMMAND_FAILED(name=name), (line,), Status.WARNING)


def stuck() -> Notice:
    return Notice(say.STUCK(), (say.WHY_STUCK(),), Status.WARNING)


def cannot_scan(why: Message) -> Notice:
    return Notice(say.BLIND(), (why,), Status.WARNING)


def sample() -> Notice:
    return Notice(say.TEST_ALERT(), (say.LIKE_THIS(),), Status.OK)


def _shown(message: Message) -> str:
    return printable(translated(message))


def _listed(victims: Sequence[str]) -> Message:
    """They are names, as the JSON and the history have them, but for the user's own test."""
    own_test = imports.THE_TEST()
    return listing((own_test if victim == str(own_test) else victim for victim in victims), 2)


def _changed(report: EnvironmentReport) -> Message:
    return say.CHANGED(changes=listing((one_line(change, 70) for change in report.changes), 2))


def _names(reports: Sequence[EnvironmentReport]) -> Message:
    return listing((report.name for report in reports), 2)


def _ids(reports: Sequence[EnvironmentReport]) -> tuple[str, ...]:
    return tuple(report.id for report in reports)


def _labels(reports: Sequence[EnvironmentReport], frameworks: Collection[str | None]) -> list[str]:
    """The labels of these frameworks in the reports. None among them stands for every one."""
    labels = (f.label for report in reports for f in report.frameworks if None in frameworks or f.name in frameworks)
    return list(dict.fromkeys(labels)) or ["Python"]


def _command(reports: Sequence[EnvironmentReport]) -> tuple[str, ...]:
    id, options = reports[0].id, reports[0].fix_options
    if len(reports) > 1:
        return ("status",)
    return ("check", id) if options is None else ("fix", id, *options)
