"""A library that had CUDA has lost it: to a build without, as when an upgrade forgets its flags, or to damage."""

from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import EnvironmentFacts
from cudacanary.frameworks.add_ons import cublas_opened_by, read_binaries
from cudacanary.frameworks.local_builds import how_to_build
from cudacanary.frameworks.standalone import Row, rows
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice, PutBack, Reinstall, Remedy
from cudacanary.sentences import packages as say


def check(facts: EnvironmentFacts, remaining: Remaining) -> Iterator[Explanation]:
    good = facts.last_good
    for package in facts.packages.all:
        if not good or package.name not in good.cuda_packages or package.name in remaining.accused:
            continue
        binaries = read_binaries(package, facts.inventory)
        opens_cublas = (cublas_opened_by(path, links) for path, links in binaries.needs.items())
        if binaries.for_cuda or rows().get(package.name, Row()).opens or any(opens_cublas):
            continue
        remedy: Remedy
        if binaries.damaged:
            kind, message = (
                Kind.ADD_ON_DAMAGED,
                say.FILE_LOST_OR_DAMAGED(file=binaries.damaged[0].name, package=package),
            )
            remedy = Reinstall(package.ref)
        else:
            kind, message = Kind.CUDA_SUPPORT_LOST, say.LOST_CUDA(package=package)
            remedy = PutBack((package.ref,), good.packages_and_variables)
            if good.release_of(package.ref) == package.release or package.name in good.built_here:
                remedy = Advice(how_to_build(package.name, package.version))
        yield Explanation(Finding(kind, Severity.ERROR, message, (package.ref,), remedy, victims=(package.name,)))
