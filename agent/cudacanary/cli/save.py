"""`cudacanary save`."""

from cudacanary.cli.diagnosing import print_as_json
from cudacanary.cli.terminal_dialog import terminal_context
from cudacanary.errors import CanaryError
from cudacanary.installers.activity import is_being_installed
from cudacanary.model.kinds import Kind
from cudacanary.presentation.terminal import Terminal
from cudacanary.sentences import repair
from cudacanary.sentences import undo as say
from cudacanary.system.instance import nudge_agent
from cudacanary.system.quoting import command_line
from cudacanary.workflows.diagnosing import diagnose_one


def save(word: str, *, as_json: bool, probe: bool) -> int:
    context = terminal_context()
    known = context.named(word)
    diagnosis = diagnose_one(context, known, probe=probe, to_keep=True)
    if diagnosis.report.has(Kind.INSTALL_IN_PROGRESS) or is_being_installed(known.prefix):
        raise CanaryError(repair.BEING_CHANGED(name=known.name))
    try:
        state = (keeping := context.keeping(known)).keep(diagnosis.footprint, saved=True)
        number = keeping.store().numbering().number_of(state)
    except CanaryError as error:
        rollback = command_line(["cudacanary", "fix", known.id, "--rollback"])
        reason = say.NOT_SAVED(name=known.name, reason=error.message)
        raise CanaryError(say.USE_THE_INDEX(reason=reason, command=rollback)) from error
    finally:
        context.tell_of_housekeeping()
    nudge_agent(context.folders)
    report = context.with_kept(diagnosis.report)
    if as_json:
        print_as_json(report, diagnosis.machine)
    else:
        terminal = Terminal()
        terminal.line(say.SAVED(name=known.name, number=number))
        if report.errors:
            terminal.line((say.SAVED_BROKEN(title=report.errors[0].heading), "bold red"))
        command = command_line(["cudacanary", "undo", known.id, "--to", str(number)])
        terminal.line(say.TO_RETURN(command=command), whole=True)
    return int(bool(report.errors))
