"""Compare two runs of one program, and say whether the later one went worse."""

from cudacanary.model.smoke import Ending, Harm, Position, Run
from cudacanary.probes.smoke.values import differences

# Two runs differ in speed, through the machine's load and through bytecode that one of them lacks.
_SLOWER, _SLACK_S = 2, 5
_HANGS_IF_SLOWER = 5


def harm_between(before: Run, now: Run) -> Harm | None:
    """Return what is worse about `now`. Both must have run with the same project files."""
    if now.ending is Ending.FAILED:
        return Harm.FAILS if got_past(before, now) else None
    if before.gpu_after is not None and now.gpu_after is None:
        had_time = now.ending is Ending.CUT_OFF and not now.was_importing and now.seconds > time_for(before.gpu_after)
        if now.ending is Ending.WELL or had_time:
            return Harm.LOSES_GPU
    has_hung = now.ending is Ending.CUT_OFF and now.seconds > _HANGS_IF_SLOWER * before.seconds + _SLACK_S
    if has_hung and before.ending is Ending.WELL:
        return Harm.HANGS
    return Harm.DIFFERS if any(differences(before, now)) else None


def got_past(run: Run, failed: Run) -> bool:
    """Return whether a run got past the point at which another one failed."""
    if run.ending is Ending.WELL:
        return True
    order = _order(run.position, failed.position)
    if run.ending is not Ending.CUT_OFF:
        return order > 0 and not fail_alike(run, failed)
    # In a loop or a long call, the line says nothing, and only time can tell.
    is_long_past = run.seconds > time_for(failed.seconds) and not run.was_importing
    return (order > 0 and run.seconds > failed.seconds) or is_long_past


def fail_alike(one: Run, other: Run) -> bool:
    """Return whether two runs failed with the same type of error, on the same line of the project."""
    types = [run.failure and run.failure.error.partition(":")[0] for run in (one, other)]
    return types[0] is not None and types[0] == types[1] and one.position == other.position


def time_for(seconds: float) -> float:
    """Return the time after which a run has certainly done what another did in `seconds`."""
    return _SLOWER * seconds + _SLACK_S


def _order(one: Position, other: Position) -> int:
    """Return a positive number if `one` is further down in the code, a negative one if it is further up, or else 0."""
    for (file, line), (other_file, other_line) in zip(one, other, strict=False):
        if file != other_file or line != other_line:
            return line - other_line if file == other_file else 0
    return 0
