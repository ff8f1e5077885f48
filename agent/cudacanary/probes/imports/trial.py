"""Try imports in one interpreter that they share, and confirm each failure in a fresh one."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from cudacanary.inventory.nvidia.driver import Device
from cudacanary.model.imports import Import, ImportRecord
from cudacanary.probes.imports.interpreter import Job, Run, run_job
from cudacanary.probes.imports.results import Results
from cudacanary.probes.session import ProbeSession
from cudacanary.sentences import imports as say
from cudacanary.sentences.message import Message

# Each new interpreter may have to import a framework again.
_MOST_RESTARTS, _MOST_CONFIRMATIONS = 12, 8


class ImportTrial(Struct):
    session: ProbeSession
    imports: Mapping[str, Import]
    record: ImportRecord
    counting: Collection[str]
    """The keys whose failure would be an error."""
    frameworks: Collection[str]
    """Their modules."""
    results: Results = field(default_factory=Results)
    is_cut_short: bool = False
    _confirmed: set[str] = field(default_factory=set)

    def run(self, keys: Sequence[str], lazy: Sequence[str], *, until_first_failure: bool) -> None:
        results, known = self.results, list(self.record.baselines())
        news = [key for key in keys if key in self.counting and key not in self.record.failures]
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
                if results.fails_in(key, self.frameworks):  # its own test says more, and follows the others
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
        before = self.record.failures
        same = {key for key, now in self.results.failed.items() if key in before and before[key].error == now.error}
        return same - set(self.record.never_worked).intersection(self.counting)

    def _confirm_the_rest(self) -> None:
        """A fresh interpreter for each distinct error and each lazy package, and one for all that never worked."""
        groups, never_worked, standing = defaultdict(list), [], self._standing()
        self.results.failed |= {key: self.record.failures[key] for key in standing - self._confirmed}
        for key, failure in self.results.failed.items():
            if key in self._confirmed or key in standing:
                continue
            if key in self.counting:
                groups[failure.error if key in self.imports else key.partition(":")[0]].append(key)
            elif key in self.imports and not self.results.fails_in(key, self.frameworks):
                never_worked.append(key)
        for number, keys in enumerate(groups.values()):
            if number < _MOST_CONFIRMATIONS:
                self._confirm(keys)
            else:
                self._leave_unchecked(keys, say.TOO_MANY_FAILURES())
        if never_worked:  # some import only by themselves or with a GPU, and they too should get a baseline
            again = self._run(Job(never_worked), self.session.idle_gpu).results
            self.results.update(Results(again.worked, sought=again.sought))

    def _confirm(self, keys: Sequence[str]) -> None:
        """Try them in turn with an idle GPU in sight. The first that fails again stands for those after it."""
        if obstacle := self.session.why_no_idle_gpu():
            self._leave_unchecked(keys, say.NEEDS_IDLE_GPU(error=self.results.failed[keys[0]].error, reason=obstacle))
            return
        above = self.imports[keys[0]].after if keys[0] in self.imports else ()
        run = self._run(
            Job([*(key for key in above if key in self.results.worked), *keys], keys), self.session.idle_gpu
        )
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

    def _run(self, job: Job, gpu: Device | None) -> Run:
        return run_job(job, self.session.inventory, self.session.seeing_only(gpu))
