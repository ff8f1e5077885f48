"""Detect Windows programs whose import order loads another package's DLL in place of the framework's own."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from cudacanary.checks.facts import Facts
from cudacanary.checks.windows_runtime import Rival, rivals_of
from cudacanary.messages import Sentence, paragraph, say
from cudacanary.model.finding import Evidence, Finding, Kind, Severity
from cudacanary.model.imports import Import, LoadedFirst
from cudacanary.model.remedies import Advice
from cudacanary.model.snapshot import digest_of
from cudacanary.probes.imports.interpreter import Job, run_job
from cudacanary.probes.session import ProbeSession
from cudacanary.text import numbers_in

# The limit is per framework. Each order needs its own interpreter.
_MOST_ORDERS = 8


class Order(Struct, frozen=True):
    """The sequence of imports, up to the framework, that some of the project's programs share."""

    facts: Facts
    rivals: dict[str, Rival]
    """The conflicting DLLs, by path."""
    lines: dict[str, Import]
    """The imports, by key."""
    programs: list[Path]

    @property
    def id(self) -> str:
        return digest_of([str(self.facts.build), *self.lines])

    def run(self, session: ProbeSession) -> LoadedFirst | None:
        module = self.facts.build.recipe.module
        # A folder that a package adds to the DLL search comes before Windows' folders, but after the framework's.
        searched = [each.own.name for each in self.rivals.values() if not self.facts.owner_of(each.own)]
        job = Job(list(self.lines), framework=module, rivals=list(self.rivals), searched=searched)
        run = run_job(job, session, session.seeing_only(None))
        if not run.rivals:
            return None
        failures = (failure for key, failure in run.results.failed.items() if run.results.fails_in(key, [module]))
        error = next((failure.error for failure in failures), None)
        if error and module not in run_job(Job([module]), session, session.seeing_only(None)).results.worked:
            return None  # it fails in any order, and its own test says why
        path = min(run.rivals, key=lambda path: not self.rivals[path].cannot_load)
        return LoadedFirst(path, run.rivals[path], error)


def orders_to_try(frameworks: Iterable[Facts]) -> Iterator[Order]:
    """Yield the import orders to test. The project is read only if a framework has conflicting DLLs, which is rare."""
    for facts in frameworks:
        if not (rivals := {str(rival.path): rival for rival in rivals_of(facts)}):
            continue
        orders: dict[tuple[str, ...], Order] = {}
        for file, program in facts.inventory.project.programs.items():
            if before := _up_to_framework(program.imports, facts):
                orders.setdefault(tuple(before), Order(facts, rivals, before, [])).programs.append(file)
        # Try the other orders too: a package may import one that it does not require, as pandas does PyArrow.
        yield from sorted(orders.values(), key=lambda order: not _leading_to_rival(order))[:_MOST_ORDERS]


def findings_for(seen: Iterable[tuple[Order, LoadedFirst]]) -> Iterator[Finding]:
    """Yield one finding for each framework and conflicting package, however many programs are affected."""
    groups: dict[tuple[str, str], list[tuple[Order, LoadedFirst]]] = {}
    for order, first in sorted(seen, key=lambda pair: not pair[1].error):
        groups.setdefault((order.facts.build.name, order.rivals[first.path].package.name), []).append((order, first))
    for group in groups.values():
        yield _finding(*group[0], [program for order, _ in group for program in order.programs])


def _finding(order: Order, first: LoadedFirst, programs: list[Path]) -> Finding:
    build, rival = order.facts.build, order.rivals[first.path]
    for file in {*map(str, programs), *(line.file for line in order.lines.values() if line.file)}:
        order.facts.inventory.disk.note(file)  # the user may fix the import in this file
    line = order.lines.get(first.key or "") or _leading_to_rival(order) or next(iter(order.lines.values()))
    name, version, own = rival.own.name, rival.version or say("unknown"), rival.own_version or say("unknown")
    explanation = Sentence(
        "`{line}` in {file} brings in {path}. Windows keeps one DLL of a name, so {build} gets that one and not {own}."
    )
    details = [explanation(line=line, file=line.file, path=rival.path, build=build, own=rival.own.path), rival.why]
    details += [say("In a real run: {message}", message=first.error)] if first.error else []
    details += [say("{file} has such an order too.", file=program) for program in programs[1:4]]
    is_older = numbers_in(rival.version or "") < numbers_in(rival.own_version or "")
    module, script = build.recipe.module, programs[0]
    advice = say("Put `import {module}` above the other imports of {file}.", module=module, file=script)
    if is_older:
        advice = paragraph([advice, say("A newer release of {package} may also fix it.", package=rival.package.name)])
    title = Sentence("{file} loads {name} {version} from {package} before {build} can load {own}")
    return Finding(
        Kind.IMPORT_ORDER,
        Severity.ERROR if first.error or rival.cannot_load else Severity.WARNING,
        title(file=script.name, package=rival.package, name=name, version=version, build=build, own=own),
        (rival.package.ref,),
        Advice(advice),
        tuple(details),
        Evidence(library=name),
        framework=build.name,
        victims=tuple(dict.fromkeys(program.name for program in programs)),
    )


def _up_to_framework(lines: list[Import], facts: Facts) -> dict[str, Import]:
    """Return the required imports up to the framework's own, which may be optional. Empty if it is first or unused."""
    chosen: dict[str, Import] = {}
    for line in lines:
        if line.module.partition(".")[0] == facts.build.recipe.module.partition(".")[0]:
            return chosen and {**chosen, line.key: line}
        if line.is_wanted and facts.inventory.modules.is_installed(line.dotted):
            chosen.setdefault(line.key, line)
    return chosen if any(facts.build.ref.name in _packages_loaded_by(line, facts) for line in chosen.values()) else {}


def _leading_to_rival(order: Order) -> Import | None:
    names = {rival.package.name for rival in order.rivals.values()}
    return next((line for line in order.lines.values() if names & _packages_loaded_by(line, order.facts)), None)


def _packages_loaded_by(line: Import, facts: Facts) -> set[str]:
    """Return the names of the package that provides an import and of all its dependencies."""
    package = facts.inventory.modules.provider(line.dotted)
    return {package.name, *facts.packages.dependencies([package])} if package else set()
