"""Try imports in one interpreter that they share, and confirm each failure in a fresh one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from cudacanary.inventory.nvidia.driver import Device
from cudacanary.inventory.variables.activation import with_own
from cudacanary.model.imports import module_of
from cudacanary.probes.imports.interpreter import Job, Run, run_job
from cudacanary.probes.imports.results import Results
from cudacanary.probes.imports.scope import Scope
from cudacanary.probes.session import ProbeSession
from cudacanary.sentences import imports as say
from cudacanary.sentences.message import Message
from cudacanary.system.host import Variables

# Each new interpreter may have to import a framework again.
_MOST_RESTARTS, _MOST_CONFIRMATIONS = 12, 8


class ImportTrial(Struct):
    session: ProbeSession
    scope: Scope
    results: Results = field(default_factory=Results)
    is_cut_short: bool = False
    _confirmed: set[str] = field(default_factory=set)

    def run(self, keys: Sequence[str], lazy: Sequence[str], *, until_first_failure: bool) -> None:
        results, known = self.results, list(self.scope.baselines)
        news = [key for key in keys if self.scope.counts(key) and key not in self.scope.record.failures]
        stop_at = news if until_first_failure else []
        for _ in range(_MOST_RESTARTS):
            tried = results.tried
            waiting = [key for key in keys if key not in tried]
            unlisted = [
                module for module in lazy if module not in results.listed and module not in tried - results.worked
            ]
            if not waiting and not unlisted:
                break
            run = self._run(Job(waiting, stop_at, unlisted, known, list(tried)), gpu=None)
            results.update(run.results)
            if (key := run.ended_at) is None:
                break
            if key in stop_at and key in results.failed:
                if results.fails_in(key, self.scope.frameworks):  # its own test says more, and follows the others
                    stop_at = []
                    continue
                self._confirm([key])
                if key in results.failed:
                    results.forget(results.failed.keys() - self._confirmed - self._standing())
                    self.is_cut_short = True
                    return
        self._confirm_the_rest()
        results.unchecked |= {key: say.TOO_MANY_CRASHES() for key in set(keys) - results.tried}

    def _standing(self) -> set[str]:
        """The failures that the last run had too, in the same words. One that did not count then was not confirmed."""
        before = self.scope.record.failures
        same = {key for key, now in self.results.failed.items() if key in before and before[key].error == now.error}
        return same - {key for key in self.scope.record.excused if self.scope.counts(key)}

    def _confirm_the_rest(self) -> None:
        """A fresh interpreter for each distinct error and each lazy package, and one for all that never worked."""
        groups, never_worked, standing = defaultdict(list), [], self._standing()
        self.results.failed |= {key: self.scope.record.failures[key] for key in standing - self._confirmed}
        for key, failure in self.results.failed.items():
            if key in self._confirmed or key in standing:
                continue
            if self.scope.counts(key):
                groups[failure.error if key in self.scope.imports else module_of(key)].append(key)
            elif key in self.scope.imports and not self.results.fails_in(key, self.scope.frameworks):
                never_worked.append(key)
        for number, keys in enumerate(groups.values()):
            if number < _MOST_CONFIRMATIONS:
                self._confirm(keys)
            else:
                self._leave_unchecked(keys, say.TOO_MANY_FAILURES())
        if never_worked:  # some import only by themselves or with a GPU, and they too should get a baseline
            again = self._run(Job(never_worked), self.session.gpus.idle).results
            self.results.update(Results(again.worked, sought=again.sought))

    def _confirm(self, keys: Sequence[str]) -> None:
        """Try them in turn with an idle GPU in sight. The first that fails again stands for those after it."""
        if obstacle := self.session.why_no_idle_gpu():
            self._leave_unchecked(keys, say.NEEDS_IDLE_GPU(error=self.results.failed[keys[0]].error, reason=obstacle))
            return
        above = self.scope.imports[keys[0]].after if keys[0] in self.scope.imports else ()
        job = Job([*(key for key in above if key in self.results.worked), *keys], keys)
        run = self._run(job, self.session.gpus.idle)
        if run.ended_at == keys[0]:  # it may get what it lacks from the variables of a kernel.json or a .env
            launched = (self._run(job, self.session.gpus.idle, own) for own in self.session.launch_variables)
            run = next((each for each in launched if keys[0] in each.results.worked), run)
        again = run.results
        rest = [key for key in keys if key not in again.worked]
        self.results.update(Results(again.worked, sought=again.sought))
        if failure := again.failed.get(run.ended_at or ""):
            self.results.failed |= dict.fromkeys(rest, replace(failure, sought=tuple(sorted(again.sought))))
            self._confirmed.update(rest)
        elif rest:
            self._leave_unchecked(rest, next(iter(again.unchecked.values()), say.TOO_MANY_CRASHES()))

    def _leave_unchecked(self, keys: Iterable[str], reason: Message) -> None:
        self.results.update(Results(unchecked=dict.fromkeys(keys, reason)))

    def _run(self, job: Job, gpu: Device | None, own: Variables | None = None) -> Run:
        inventory = self.session.inventory
        return run_job(job, inventory, with_own(self.session.seeing_only(gpu), own or {}, inventory.host))
