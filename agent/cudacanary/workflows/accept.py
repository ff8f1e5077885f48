"""`accept`: make an environment's present state the one that later changes are compared with."""

from cudacanary.errors import CanaryError
from cudacanary.messages import say
from cudacanary.model.finding import Kind
from cudacanary.repair.undo.restoration import BEING_CHANGED
from cudacanary.system.processes.instance import Request, agent_is_running, send_request
from cudacanary.system.settings import OwnSettings
from cudacanary.system.settings.editor import edit_environment
from cudacanary.workflows.context import Context
from cudacanary.workflows.diagnosing import diagnose_one


def accept_changes(context: Context, env: str) -> bool:
    """Return whether the environment is still broken. Raises CanaryError."""
    known = context.named(env)
    # These checks run no code: test failures are remembered, and the tray offers `accept` for any environment.
    before = diagnose_one(context, known, probe=False).report
    if before.has(Kind.INSTALL_IN_PROGRESS):
        raise CanaryError(BEING_CHANGED(name=known.name))
    # Include the agent's report. The agent uses a new terminal's variables, so other imports may fail there.
    reports = [before, *(each for each in context.agents_report.environments if each.id == known.id)]
    reports += [entry.report for entry in context.history.timeline(known.id)[-1:]]  # with the GPU tests' results
    if not any(report.may_be_meant for report in reports):
        note = say("{name} has no warning or error about a change, so there is nothing to accept.", name=known.name)
        context.dialog.show(note)
        return bool(before.errors)
    context.history.accept(known.id)
    after = diagnose_one(context, known, probe=False).report
    if after.unused_gpu:  # the user wants the CPU build, so mute the warning for later releases too
        heading = context.heading_for(known)
        muted = context.settings.environment.get(heading, OwnSettings()).mute
        edit_environment(context.folders.settings, heading, {"mute": [*map(str, muted), str(Kind.NO_CUDA_BUILD)]})
        after = diagnose_one(context.afresh(), known, probe=False).report
    remaining = {alarm.title for alarm in after.alarms}
    for title, alarm in {alarm.title: alarm for report in reports for alarm in report.alarms}.items():
        if title not in remaining:
            context.dialog.show(say("Accepted: {title}", title=alarm.heading))
    for alarm in after.alarms:
        refusal = say("This cannot be accepted, because it does not depend on a change: {title}", title=alarm.heading)
        context.dialog.show(refusal)
    context.dialog.show(say("From now on, changes to {name} are compared with its present state.", name=known.name))
    if agent_is_running(context.folders):
        send_request(context.folders, Request.CHECK)
    return bool(after.errors)
