"""`cudacanary accept`."""

from cudacanary.cli.terminal_dialog import terminal_context
from cudacanary.errors import CanaryError
from cudacanary.model.kinds import Kind
from cudacanary.presentation.terminal import Terminal
from cudacanary.sentences import commands as say
from cudacanary.system.instance import Request, agent_is_running, send_request
from cudacanary.system.settings import OwnSettings
from cudacanary.system.settings_editor import edit_environment
from cudacanary.workflows.diagnosing import diagnose_one


def accept(word: str) -> int:
    context, terminal = terminal_context(), Terminal()
    known = context.named(word)
    # Neither look runs any code: the tests' failures are remembered, and the tray offers this for any environment.
    before = diagnose_one(context, known, probe=False).report
    if before.has(Kind.INSTALL_IN_PROGRESS):
        raise CanaryError(say.BEING_CHANGED())
    # The agent has a new terminal's variables, with which other imports may fail than with this one's.
    reports = [before, *(each for each in context.agents_report.environments if each.id == known.id)]
    if not any(report.may_be_meant for report in reports):
        terminal.line(say.NOTHING_TO_ACCEPT(name=known.name))
        return int(bool(before.errors))
    context.history.accept(known.id)
    after = diagnose_one(context, known, probe=False).report
    if after.unused_gpu:  # the CPU is meant, and will be in every later release too
        heading = context.heading_for(known)
        muted = context.settings.environment.get(heading, OwnSettings()).mute
        edit_environment(context.folders.settings, heading, {"mute": [*map(str, muted), str(Kind.NO_CUDA_BUILD)]})
        after = diagnose_one(terminal_context(), known, probe=False).report
    remaining = {alarm.title for alarm in after.alarms}
    for title, alarm in {alarm.title: alarm for report in reports for alarm in report.alarms}.items():
        if title not in remaining:
            terminal.line(say.ACCEPTED(title=alarm.heading))
    for alarm in after.alarms:
        terminal.line(say.STILL_STANDS(title=alarm.heading))
    terminal.line(say.COMPARED_WITH_NOW(name=known.name))
    if agent_is_running(context.folders):
        send_request(context.folders, Request.CHECK)
    return int(bool(after.errors))
