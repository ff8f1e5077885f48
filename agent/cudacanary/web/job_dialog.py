"""Inside a job's process: run its command, and pass what the workflow shows and asks to the page."""

import _thread
import contextlib
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import filelock

from cudacanary.codec import from_json, to_json
from cudacanary.errors import CanaryError, is_due_to_download
from cudacanary.inventory.environment.locate import environment_at
from cudacanary.inventory.variables.login import login_variables
from cudacanary.masking import masked
from cudacanary.messages import Message, say, verbatim
from cudacanary.model.finding import Finding
from cudacanary.model.fix import Command, Fix
from cudacanary.model.report import Report, Status
from cudacanary.presentation.labels import VERDICTS
from cudacanary.presentation.next_steps import NextStep
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.processes.quoting import command_line
from cudacanary.web.jobs import PASTED, Event, Job, Task
from cudacanary.workflows.context import Context
from cudacanary.workflows.dialog import Tone
from cudacanary.workflows.repairing import describe_tests

_POLL_S = 0.1
# After this long a plan is stale, and whoever started it has gone.
_ANSWER_LIMIT_S = 3600
_INTERRUPTED = 130
_TONES = {Status.BROKEN: Tone.BAD, Status.WARNING: Tone.WARNING, Status.OK: Tone.GOOD}


class JobDialog:
    can_ask = True

    def __init__(self, job: Job) -> None:
        self._job, self._count = job, 0

    def add(self, event: Event) -> None:
        with self._job.log.open("a", encoding="utf-8", newline="") as log:
            log.write(to_json(event) + "\n")
        self._count += 1

    def listener(self, line: str) -> None:
        with contextlib.suppress(OSError), self._job.output.open("a", encoding="utf-8", errors="replace") as output:
            output.write(masked(line) + "\n")

    def show(
        self,
        message: Message,
        tone: Tone = Tone.PLAIN,
        then: Message | None = None,
        *,
        indent: int = 0,
        copyable: bool = False,
    ) -> None:
        self.add(Event("text", message, tone.name.lower(), then, indent=indent))

    def show_list(self, heading: Message, items: Iterable[object]) -> None:
        if texts := tuple(map(verbatim, items)):
            self.add(Event("list", heading, items=texts))

    def show_finding(self, finding: Finding) -> None:
        self.add(Event("finding", finding.heading, finding.severity, items=finding.details))

    def show_fix(self, fix: Fix | None) -> None:
        if fix:
            self.show(fix.summary)
            self.show_commands(fix.commands)

    def show_commands(self, commands: Sequence[Command]) -> None:
        if commands:
            self.add(Event("commands", commands=tuple(tuple(map(masked, each.argv)) for each in commands)))

    def show_running(self, command: Command) -> None:
        self.listener(f"$ {command_line(command.argv)}")
        self.add(Event("doing", say("The installer is running")))

    def show_report(self, report: Report) -> None:
        for each in report.environments:
            verdict = say("{sentence}.", sentence=VERDICTS[each.status](name=each.name))
            is_tested = not each.alarms and (each.imports_passed or each.gpu_test_passed)
            self.show(verdict, _TONES.get(each.status, Tone.HEADING), describe_tests(each) if is_tested else None)

    def offer(self, step: NextStep, tone: Tone = Tone.PLAIN) -> None:
        self.add(Event("offer", step=step))

    def end_section(self) -> None:
        pass

    def ask(self, question: Message) -> bool:
        answer, deadline = self._job.answer_to(self._count), time.time() + _ANSWER_LIMIT_S
        self.add(Event("question", question))
        while not (word := UNWATCHED.text_of(answer)) and time.time() < deadline:
            time.sleep(_POLL_S)
        self.add(Event("answer"))
        return word == "yes"

    @contextlib.contextmanager
    def progress(self, subject: str) -> Iterator[Callable[[Message], None]]:
        self.add(Event("doing", say("Checking {names}", names=subject)))
        yield lambda doing: self.add(Event("doing", say("{label}: {text}", label=subject, text=doing)))

    def complain(self, problem: object) -> None:
        self.add(Event("problem", verbatim(problem), "warning"))


def run_job(job: Job, dispatch: Callable[[Sequence[str], Context], int]) -> None:
    """Run a job's command to its end, which is always put into words."""
    dialog = JobDialog(job)
    with filelock.FileLock(job.lock, mode=0o600):
        task = from_json(Task, job.task.read_bytes())
        job.task.unlink()
        try:
            with _interrupted_on_cancellation(job):
                arguments = [str(job.pasted) if word == PASTED else word for word in task.arguments]
                context = _context_for(task, dialog)
                status = dispatch(arguments, context) if _may_go_on(task, context) else _INTERRUPTED
            if status == _INTERRUPTED:
                raise KeyboardInterrupt
        except KeyboardInterrupt:
            dialog.show(say("Cancelled."), Tone.HEADING)
        except (CanaryError, OSError) as error:
            dialog.add(Event("problem", verbatim(error), "bad"))
            if is_due_to_download(error):
                again = NextStep(say("To try again:"), say("Try again"), task.arguments, task.folder)
                has_secret = any(masked(word) != word for word in task.arguments)
                dialog.add(Event("mirror", step=None if has_secret else again))
        except Exception:
            dialog.listener(traceback.format_exc())
            dialog.show(say("cudacanary has a fault of its own. The output below has the details."), Tone.BAD)
        job.pasted.unlink(missing_ok=True)
        dialog.add(Event("end"))


def _context_for(task: Task, dialog: JobDialog) -> Context:
    os.chdir(task.folder or Path.home())
    context = Context(dialog)
    if context.settings.read_login_shell:  # a job inherits the agent's variables
        with contextlib.suppress(CanaryError):
            context.variables = login_variables(context.host, os.environ, UNWATCHED)
    return context


def _may_go_on(task: Task, context: Context) -> bool:
    """Where the user has not allowed an environment's tests, leave them out, or ask if the job is nothing without."""
    if not (environment := environment_at(Path(task.environment)) if task.environment else None):
        return True
    if (known := context.as_watched(environment)).policy(context.settings).may_run_code:
        return True
    if task.arguments[0] in ("upgrade", "try") or "--" in task.arguments:
        question = say("This runs the code of {name}, which you have not allowed so far. Go on?", name=known.name)
        return bool(context.dialog.ask(question))
    context.named_by = known.source
    return True


@contextlib.contextmanager
def _interrupted_on_cancellation(job: Job) -> Iterator[None]:
    """Make the page's Cancel button act as Ctrl+C does in a terminal."""
    is_over = threading.Event()

    def watch() -> None:
        while not is_over.wait(_POLL_S):
            if job.cancellation.exists():
                # A job leads its own process group, so an installer gets the signal too, and can roll back.
                if sys.platform == "win32":
                    _thread.interrupt_main()
                else:
                    os.killpg(os.getpid(), signal.SIGINT)
                return

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a program that starts in the background ignores it
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        is_over.set()
