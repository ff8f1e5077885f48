"""Build the agent's notifications from reports."""

from collections.abc import Collection, Sequence

from msgspec import Struct, field

from cudacanary.errors import CanaryError
from cudacanary.messages import Message, Sentence, listing, one_line, paragraph, say, say_plural, verbatim
from cudacanary.model.finding import Finding, Kind
from cudacanary.model.imports import OWN_TEST
from cudacanary.model.report import EnvironmentReport, Outcome, Status
from cudacanary.presentation.labels import offered_programs, project_results
from cudacanary.presentation.language import translated
from cudacanary.presentation.next_steps import UNDO_THE_UPGRADE
from cudacanary.system import fence
from cudacanary.system.processes.quoting import command_line
from cudacanary.system.settings import SettingsMistake
from cudacanary.text import printable

_WITH_SUBJECT = Sentence("{subject}: {headline}")


class Notice(Struct, frozen=True):
    headline: Message
    details: tuple[Message, ...]
    """The most important first: a desktop with little room drops the last."""
    status: Status
    subject: Message | None = None
    """What the headline is about. It is shown before the headline, and is the part to shorten."""
    environments: tuple[str, ...] = ()
    """The ids of the environments that the notice is about."""
    command: tuple[str, ...] = ()
    """The arguments of the command that shows the fix, if there is one. They include the environment's id."""
    undo: tuple[str, ...] = ()
    """The options that `undo` needs to revert the upgrade, if the earlier files are kept."""
    consent: tuple[str, ...] = ()
    """The arguments of the command that allows what the notice offers."""
    may_be_meant: bool = False
    """Whether to say how to accept a CPU-only build as intended."""
    is_recovery: bool = False
    program: tuple[str, ...] = ("cudacanary",)
    """The command that starts cudacanary in the user's terminal."""
    short_names: dict[str, str] = field(default_factory=dict)
    """The name to use in a command instead of each id, if no other environment has that name."""

    @property
    def environment(self) -> str | None:
        return self.environments[0] if len(self.environments) == 1 else None

    @property
    def heading(self) -> Message:
        return _WITH_SUBJECT(subject=self.subject, headline=self.headline) if self.subject else self.headline

    @property
    def in_english(self) -> str:
        """The text for the log. `title`, `lines` and `body` are in the user's language instead."""
        return " | ".join(map(str, [self.heading, *self.details]))

    @property
    def title(self) -> str:
        return _shown(self.heading)

    def title_for(self, subject: str) -> str:
        return _shown(_WITH_SUBJECT(subject=subject, headline=self.headline))

    @property
    def lines(self) -> tuple[str, ...]:
        return tuple(map(_shown, self.details))

    def body(self, *, clickable: bool) -> tuple[str, ...]:
        return (*self.lines, *map(_shown, self.hints(clickable=clickable)))

    @property
    def click_label(self) -> Message:
        return say("Show the fix") if self.command else say("Open")

    @property
    def button_label(self) -> Message:
        """The label of the second button, which gives `consent` or else starts the undo."""
        return say("Allow") if self.consent else UNDO_THE_UPGRADE

    def hints(self, *, clickable: bool) -> list[Message]:
        hints = []
        if self.command:
            command = self._to_paste(*self.command)
            if clickable:
                hints.append(say("Click for the fix, or run: {command}", command=command))
            else:
                hints.append(say("For the fix, run: {command}", command=command))
        if self.undo:
            command = self._to_paste("undo", *self.environments, *self.undo)
            hints.append(say("Undo this upgrade: {command}", command=command))
        if self.may_be_meant:
            command = self._to_paste("accept", self.environment or "ENV")
            hints.append(say("If you want the CPU build, run: {command}", command=command))
        if self.consent:
            hints.append(say("To allow it, run: {command}", command=self._to_paste(*self.consent)))
        return hints

    def _to_paste(self, *words: str) -> str:
        return command_line([*self.program, *(self.short_names.get(word, word) for word in words)])


def breakage(reports: Sequence[EnvironmentReport], errors: Sequence[Finding]) -> Notice:
    """Return the notice of new errors: one error that affects all these environments, or several in one of them."""
    first, *others = errors
    lines = [first.heading]
    # A title that names several suspects already says what changed.
    lines += [_changed(reports[0])] if reports[0].changes and not (first.victims and len(first.culprits) > 2) else []
    lines += [say("Also: {title}.", title=error.heading) for error in others]
    frameworks = {error.framework for error in errors if not error.victims}
    labels = _labels(reports, frameworks) if frameworks else []
    labels = list(dict.fromkeys([*labels, *(victim for error in errors for victim in error.victims)]))
    headline = say_plural("{frameworks} is broken", "{frameworks} are broken", len(labels), frameworks=_listed(labels))
    if all(error.kind is Kind.RUN_LOST_GPU for error in errors):
        headline = say("your GPU is not being used")
    elif all(label == str(OWN_TEST) or label.endswith((".py", ".pyw", ".ipynb")) for label in labels):
        headline = say_plural("{names} fails", "{names} fail", len(labels), names=_listed(labels))
    undo = (reports[0].undo_options or ()) if len(reports) == 1 and not first.machine_wide else ()
    return Notice(headline, tuple(lines), Status.BROKEN, _names(reports), _ids(reports), _command(reports), undo)


def recovery(reports: Sequence[EnvironmentReport], victims: Sequence[str], *, proven: bool) -> Notice:
    """Return the notice that the errors are gone. `victims` are the non-framework names that were reported broken."""
    untested = [f.probe for report in reports for f in report.frameworks if f.probe.outcome is not Outcome.PASSED]
    if victims and all(report.imports_passed for report in reports):
        results = (say("{sentence}.", sentence=each) for each in project_results(reports[0]))
        line = paragraph([say("No error remains."), *results])
    elif untested:
        line = say("No error remains. No GPU test ran: {reason}.", reason=untested[0].detail)
    else:
        line = say("The GPU test gives the right answer again.")
    labels = list(dict.fromkeys(victims)) or _labels(reports, {None})
    count, names = len(labels), _listed(labels)
    if proven:
        headline = say_plural("{frameworks} is repaired", "{frameworks} are repaired", count, frameworks=names)
    else:
        headline = say_plural("{frameworks} is unverified", "{frameworks} are unverified", count, frameworks=names)
    status = Status.OK if proven else Status.UNVERIFIED
    return Notice(headline, (line,), status, _names(reports), _ids(reports), is_recovery=True)


def already_broken(reports: Sequence[EnvironmentReport]) -> Notice:
    first, *others = reports
    lines = [_WITH_SUBJECT(subject=first.name, headline=first.errors[0].heading)]
    if others:
        lines.append(say("Also {names}.", names=_names(others)))
    headline = say_plural("Found 1 broken environment", "Found {count} broken environments", len(reports))
    return Notice(headline, tuple(lines), Status.WARNING, command=_command(reports))


def offer_to_test(report: EnvironmentReport) -> Notice:
    headline = say("test it after each change?")
    lines = (say("Only its files were checked, since a test runs its code."), _changed(report))
    return Notice(headline, lines, Status.UNVERIFIED, verbatim(report.name), (report.id,), consent=("add", report.id))


def offer_smoke_runs(report: EnvironmentReport) -> Notice:
    headline, programs = say("run your programs briefly after an upgrade?"), offered_programs(report)
    lines = (say("It would run {programs}.", programs=programs), fence.what_it_stops())
    return Notice(headline, lines, Status.UNVERIFIED, verbatim(report.name), (report.id,), consent=report.smoke_consent)


def silent_change(report: EnvironmentReport, warning: Finding) -> Notice:
    """Return the notice that a program still runs, but no longer as it did."""
    headline = say("check the results of {names}", names=_listed(warning.victims))
    lines = (warning.heading, *warning.details[:3])
    return Notice(headline, lines, Status.WARNING, verbatim(report.name), (report.id,), _command([report]))


def bad_lock(report: EnvironmentReport, warning: Finding) -> Notice:
    headline, lines = say("the next sync would break it"), (warning.heading, *warning.details)
    return Notice(headline, lines, Status.WARNING, verbatim(report.name), (report.id,))


def unused_gpu(reports: Sequence[EnvironmentReport]) -> Notice:
    """Return the notice about frameworks that have never had CUDA, on a machine with a GPU."""
    headline = say("your GPU is not being used")
    lines = tuple(dict.fromkeys(report.unused_gpu.heading for report in reports if report.unused_gpu))
    return Notice(headline, lines, Status.WARNING, _names(reports), _ids(reports), _command(reports), may_be_meant=True)


def not_kept(report: EnvironmentReport, reason: Message) -> Notice:
    headline = say("an upgrade cannot be undone offline")
    problem = say("Its files are not kept: {reason:clause}.", reason=reason)
    lines = (problem, say("A rollback still works, through the package index."))
    return Notice(headline, lines, Status.UNVERIFIED, verbatim(report.name), (report.id,))


def housekeeping(words: Sequence[Message]) -> Notice:
    """Return the notice about saved states that had to be deleted, and about user files that were rescued."""
    return Notice(say("Some files are no longer kept for `undo`"), tuple(words), Status.UNVERIFIED)


def settings_mistake(error: CanaryError) -> Notice:
    what = error.where_and_what if isinstance(error, SettingsMistake) else error.message
    lines = (what, say("The last valid settings stay in use."))
    return Notice(say("cudacanary: the settings have a mistake"), lines, Status.WARNING)


def command_failed(name: str, reason: str) -> Notice:
    line = verbatim(reason) if reason else say("It gave no reason.")
    return Notice(say("cudacanary {name} failed", name=name), (line,), Status.WARNING)


def stuck() -> Notice:
    line = say("It has waited for minutes, most likely for a drive that does not answer, and checks nothing meanwhile.")
    return Notice(say("cudacanary is stuck"), (line,), Status.WARNING)


def cannot_scan(why: Message) -> Notice:
    return Notice(say("cudacanary can no longer check anything"), (why,), Status.WARNING)


def sample() -> Notice:
    return Notice(say("cudacanary: test alert"), (say("A broken GPU stack will be announced like this."),), Status.OK)


def _shown(message: Message) -> str:
    return printable(translated(message))


def _listed(victims: Sequence[str]) -> Message:
    """List the names of what is broken. Only the label of the user's own test is translated."""
    return listing((OWN_TEST if victim == str(OWN_TEST) else victim for victim in victims), 2)


def _changed(report: EnvironmentReport) -> Message:
    return say("Changed: {changes}", changes=listing((one_line(change, 70) for change in report.changes), 2))


def _names(reports: Sequence[EnvironmentReport]) -> Message:
    return listing((report.name for report in reports), 2)


def _ids(reports: Sequence[EnvironmentReport]) -> tuple[str, ...]:
    return tuple(report.id for report in reports)


def _labels(reports: Sequence[EnvironmentReport], frameworks: Collection[str | None]) -> list[str]:
    """Return the labels of these frameworks in the reports. A None in `frameworks` selects all of them."""
    labels = (f.label for report in reports for f in report.frameworks if None in frameworks or f.name in frameworks)
    return list(dict.fromkeys(labels)) or ["Python"]


def _command(reports: Sequence[EnvironmentReport]) -> tuple[str, ...]:
    id, options = reports[0].id, reports[0].fix_options
    if len(reports) > 1:
        return ("status",)
    return ("check", id) if options is None else ("fix", id, *options)
