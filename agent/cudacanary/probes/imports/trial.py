"""Try imports in one shared interpreter, and confirm each failure in a fresh one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from cudacanary.inventory.nvidia.driver import Device
from cudacanary.inventory.variables.activation import with_user_variables
from cudacanary.messages import Message, Sentence, say
from cudacanary.model.imports import Setup, is_use, module_of
from cudacanary.probes.imports.interpreter import IMPORT_LIMIT_S, Job, Results, Run, run_job
from cudacanary.probes.imports.scope import Scope
from cudacanary.probes.imports.selection import packages_behind
from cudacanary.probes.session import ProbeSession
from cudacanary.system.host import Variables

# Each new interpreter may have to import a framework again.
_MOST_RESTARTS, _MOST_CONFIRMATIONS, _MOST_SETUPS = 12, 8, 4
# Once one import has hung, those that need it will too.
_LIMIT_AFTER_A_HANG_S = 10
# Some packages define their names only where they see a GPU, which the first try hides.
_LACKS_NAME = re.compile(r"(?i)(?!.*(cuda|gpu|device))(ImportError: cannot import|ModuleNotFoundError|AttributeError)")


class ImportTrial(Struct):
    session: ProbeSession
    scope: Scope
    results: Results = field(default_factory=Results)
    is_cut_short: bool = False
    _confirmed: set[str] = field(default_factory=set)

    def run(self, keys: Sequence[str], lazy: Sequence[str], *, until_first_failure: bool) -> None:
        results, scope, seconds, setups_left = self.results, self.scope, IMPORT_LIMIT_S, _MOST_SETUPS
        news = [key for key in keys if scope.counts(key) and key not in scope.record.failures]
        stop_at = [key for key in news if not scope.newer_programs(key)] if until_first_failure else []
        for _ in range(_MOST_RESTARTS + _MOST_SETUPS):
            tried = results.tried
            waiting = [key for key in keys if key not in tried]
            unlisted = [name for name in lazy if name not in results.listed and name not in tried - results.worked]
            if not waiting and not unlisted:
                break
            # Programs with different setups cannot share an interpreter. Past the limit, the rest get no setup.
            setups = self._compatible_setups([*waiting, *unlisted]) if setups_left else {}
            is_last = not setups_left or setups.keys() >= {*waiting, *unlisted}
            if not is_last:
                waiting, unlisted = ([key for key in some if key in setups] for some in (waiting, unlisted))
            run = self._run(Job(waiting, stop_at, unlisted, done=list(tried), setups=setups, seconds=seconds), gpu=None)
            results.update(run.results)
            seconds = min(seconds, _LIMIT_AFTER_A_HANG_S) if run.has_hung else seconds
            if any(is_use(key) and key in results.failed for key in stop_at):
                results.forget(key for key in results.failed.keys() - self._unchanged_failures() if not is_use(key))
                self.is_cut_short = True
                return
            if (key := run.ended_at) is None:
                if is_last:
                    break
                setups_left -= 1
            elif key in stop_at and key in results.failed:
                if results.fails_in(key, self.scope.frameworks):  # the framework's probe runs later and says more
                    stop_at = []
                    continue
                if self._speaks_for_itself(key):
                    results.failed[key] = replace(results.failed[key], sought=tuple(sorted(results.sought)))
                    self._confirmed.add(key)
                else:
                    self._confirm([key])
                if key in results.failed:
                    results.forget(results.failed.keys() - self._confirmed - self._unchanged_failures())
                    self.is_cut_short = True
                    return
        self._confirm_the_rest()
        results.unchecked |= {key: say("Python died before it got there.") for key in set(keys) - results.tried}

    def _speaks_for_itself(self, key: str) -> bool:
        """Return whether a second try could add nothing but delay to the alert.

        That is so if a changed package lacks a name, and the interpreter holds only what the program loads anyway.
        """
        inventory, failure, each = self.scope.inventory, self.results.failed[key], self.scope.imports[key]
        if key not in self.scope.last_working or self.session.launch_variables or not _LACKS_NAME.match(failure.error):
            return False
        changed = inventory.packages.changed_since(self.scope.last_working[key])
        involved = map(inventory.modules.provider, filter(None, (failure.missing, *failure.modules[:1])))
        own = packages_behind({re.split("[.:]", line)[0] for line in (key, *each.after)}, inventory)
        loaded = (inventory.modules.provider(module_of(line)) for line in self.results.worked)
        return any(package and package.name in changed for package in involved) and own.issuperset(filter(None, loaded))

    def _compatible_setups(self, keys: Iterable[str]) -> dict[str, Setup]:
        """Return the setups that can share an interpreter with the first key's: its prefixes and its extensions."""
        longest: Setup = ()
        setups = {}
        for key in keys:
            setup = self.scope.setup_of(key)
            if setup[: len(longest)] == longest[: len(setup)]:
                setups[key], longest = setup, max(longest, setup, key=len)
        return setups

    def _unchanged_failures(self) -> set[str]:
        """Return the failures that are the same as last time, except those that were excused then and count now."""
        before = self.scope.record.failures
        same = {key for key, now in self.results.failed.items() if key in before and before[key].error == now.error}
        return same - {key for key in self.scope.record.excused if self.scope.counts(key)}

    def _confirm_the_rest(self) -> None:
        """Retry failures in fresh interpreters: one per error or lazy module, and one for all that never worked."""
        groups, never_worked, unchanged = defaultdict(list), [], self._unchanged_failures()
        self.results.failed |= {key: self.scope.record.failures[key] for key in unchanged - self._confirmed}
        for key, failure in self.results.failed.items():
            if key in self._confirmed or key in unchanged or is_use(key):  # a look-up gives the same answer twice
                continue
            if self.scope.counts(key):
                cause = failure.error if key in self.scope.imports else module_of(key)
                groups[cause, self.scope.setup_of(key)].append(key)
            elif key in self.scope.imports and not self.results.fails_in(key, self.scope.frameworks):
                never_worked.append(key)
        for number, keys in enumerate(groups.values()):
            if number < _MOST_CONFIRMATIONS:
                self._confirm(keys)
            else:
                self._leave_unchecked(keys, say("It failed after many others had, and was not tried by itself."))
        if never_worked:  # some import only by themselves or with a GPU, and they too should get a baseline
            job = Job(never_worked, setups=self._compatible_setups(never_worked))
            again = self._run(job, self.session.gpus.first_idle(self.session.gpus.fit)[0]).results
            self.results.update(Results(again.worked, sought=again.sought))

    def _confirm(self, keys: Sequence[str]) -> None:
        """Retry imports in order with an idle GPU visible. The first failure is also recorded for the later keys."""
        gpu, obstacle = self.session.idle_gpu()
        if obstacle:
            why = Sentence("With the GPU hidden it gave {error}. It waits for a try with the GPU, but {reason}.")
            self._leave_unchecked(keys, why(error=self.results.failed[keys[0]].error, reason=obstacle))
            return
        above = self.scope.imports[keys[0]].after if keys[0] in self.scope.imports else ()
        before = [key for key in above if key in self.results.worked]
        job = Job([*before, *keys], keys, setups=self._compatible_setups([*keys, *before]))
        run = self._run(job, gpu)
        if run.ended_at == keys[0]:  # the import may need the variables of a kernel.json or a .env
            launched = (self._run(job, self.session.idle_gpu()[0], own) for own in self.session.launch_variables)
            run = next((each for each in launched if keys[0] in {*each.results.worked, *each.results.left_out}), run)
        again = run.results
        rest = [key for key in keys if key not in again.worked and key not in again.left_out]
        self.results.update(Results(again.worked, left_out=again.left_out, sought=again.sought))
        if failure := again.failed.get(run.ended_at or ""):
            self.results.failed |= dict.fromkeys(rest, replace(failure, sought=tuple(sorted(again.sought))))
            self._confirmed.update(rest)
        elif rest:
            self._leave_unchecked(rest, next(iter(again.unchecked.values()), say("Python died before it got there.")))

    def _leave_unchecked(self, keys: Iterable[str], reason: Message) -> None:
        self.results.update(Results(unchecked=dict.fromkeys(keys, reason)))

    def _run(self, job: Job, gpu: Device | None, own: Variables | None = None) -> Run:
        variables = with_user_variables(self.session.seeing_only(gpu), own or {}, self.session.inventory.host)
        job, project = replace(job, known=list(self.scope.last_working)), self.scope.inventory.project
        if any(map(is_use, job.keys)):
            job = replace(
                job, hints=self.scope.record.hints, called=project.reached_names, overridden=project.overridden
            )
        return run_job(job, self.session, variables)
