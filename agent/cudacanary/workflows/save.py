"""`save`: check an environment, and keep its files for an undo."""

from msgspec.structs import replace

from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.installers.activity import is_being_installed
from cudacanary.messages import Sentence, say
from cudacanary.model.finding import Kind
from cudacanary.model.report import EnvironmentReport
from cudacanary.presentation.next_steps import NextStep, repair_step
from cudacanary.repair.undo.restoration import BEING_CHANGED
from cudacanary.system.processes.instance import request_refresh
from cudacanary.workflows.context import Context
from cudacanary.workflows.diagnosing import diagnose_one
from cudacanary.workflows.dialog import Dialog, Tone


def save_state(context: Context, env: str, *, probe: bool) -> tuple[Diagnosis, int | None]:
    """Return the diagnosis and the number of the saved state. Raises CanaryError."""
    known = context.named(env)
    diagnosis = diagnose_one(context, known, probe=probe, to_keep=True, every_program=True)
    if diagnosis.report.has(Kind.INSTALL_IN_PROGRESS) or is_being_installed(known.prefix):
        raise CanaryError(BEING_CHANGED(name=known.name))
    try:
        state = (saver := context.saver(known)).keep(diagnosis.footprint, saved=True)
        number = saver.store().numbering().number_of(state)
    except CanaryError as error:
        rollback = repair_step(known.id, "--rollback").command
        reason = say("{name} is not saved: {reason}", name=known.name, reason=error.message)
        hint = say("{reason:clause}. `{command}` goes back through the package index", reason=reason, command=rollback)
        raise CanaryError(hint) from error
    finally:
        context.tell_of_housekeeping()
    request_refresh(context.folders)
    return replace(diagnosis, report=context.with_kept(diagnosis.report)), number


def show_saved(dialog: Dialog, report: EnvironmentReport, number: int | None) -> None:
    saved = Sentence("Saved {name} as state {number}. Its files take space only once an upgrade replaces them.")
    dialog.show(saved(name=report.name, number=number))
    if report.errors:
        dialog.show(say("It is broken in this state: {title}", title=report.errors[0].heading), Tone.BAD)
    dialog.offer(NextStep(say("To return to it:"), say("Go back to this…"), ("undo", report.id, "--to", str(number))))
