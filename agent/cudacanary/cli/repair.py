"""`cudacanary fix` and `cudacanary undo`."""

import contextlib
import sys

from cudacanary.cli.diagnosing import print_as_json
from cudacanary.cli.terminal_dialog import in_window, terminal_context
from cudacanary.workflows import undo as undo_workflow
from cudacanary.workflows.context import Context
from cudacanary.workflows.fix import FixWorkflow


def fix(environment: str, yes: bool, rollback: bool, set_variables: bool, no_probe: bool, window: bool) -> int:
    def run(context: Context) -> int:
        workflow = FixWorkflow(context, environment, yes=yes, probe=not no_probe, set_variables=set_variables)
        return int(workflow.run(rollback=rollback))

    return in_window(run) if window else run(terminal_context())


def undo(
    environment: str, to: int | None, yes: bool, variables: bool, as_json: bool, no_probe: bool, window: bool
) -> int:
    def run(context: Context) -> int:
        if variables:
            undo_workflow.undo_variables(context, environment, yes=yes)
            return 0
        with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
            diagnosis = undo_workflow.UndoWorkflow(context, environment, yes=yes, probe=not no_probe).run(to)
        if as_json:
            print_as_json(diagnosis.report, diagnosis.machine)
        return int(bool(diagnosis.report.errors))

    return in_window(run) if window else run(terminal_context())
