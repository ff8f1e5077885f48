"""Lower the severity of findings about frameworks that have never worked and that nobody uses."""

from collections.abc import Sequence

from msgspec import Struct, field

from cudacanary.diagnosis.examination import Examination
from cudacanary.frameworks import FRAMEWORKS
from cudacanary.frameworks.recipe import Build
from cudacanary.messages import Sentence, listing
from cudacanary.model.baselines import Baselines
from cudacanary.model.finding import Finding, Observation, Step, Trait
from cudacanary.probes.weighing import NEVER_USED_GPU


class Softened(Struct):
    findings: list[Finding]
    unproven: list[str] = field(default_factory=list)
    """The frameworks whose findings were made less severe."""
    incidental: list[str] = field(default_factory=list)
    """The `unproven` frameworks that nothing here uses."""


def soften_unused(
    findings: list[Finding], examination: Examination, baselines: Baselines, imports: Sequence[str]
) -> Softened:
    """Downgrade the findings of unused frameworks. `imports` are the imports listed in the settings."""
    result = Softened(findings)
    for build in examination.builds:
        ours = [finding for finding in result.findings if finding.framework == build.name and finding.is_alarm]
        good = baselines.for_framework(build.name)
        if not ours or (good and good.had_working(build.name)):
            continue
        if users := _only_brought_along_by(build, examination, imports):
            reason = Sentence(
                "It was installed with {users}, has never worked here, and the project does not import it."
            )
            observation, why = Observation.NOT_NEEDED, reason(users=listing(users))
            result.incidental.append(build.name)
        elif build.name not in FRAMEWORKS:  # the same package serves CPUs, and most of its users have no GPU
            ours = [f for f in ours if f.step in (Step.GPU, Step.LATER) and not f.kind.has(Trait.FOUND_BY_RUNNING)]
            observation = Observation.NEVER_WORKED if examination.checked.has_gpu else Observation.NOT_NEEDED
            why = NEVER_USED_GPU
        else:
            continue
        result.findings = [f.observed(observation, why) if f in ours else f for f in result.findings]
        result.unproven += [build.name] if ours else []
    return result


def _only_brought_along_by(build: Build, examination: Examination, imports: Sequence[str]) -> list[str]:
    """Return the packages that pulled in a framework, or nothing if the user's code imports it or a direct dependent.

    A framework counts as pulled in only if more packages need another framework.
    """
    inventory, packages = examination.inventory, examination.inventory.packages
    others = [other for other in examination.builds if other is not build and other.cuda and other.name in FRAMEWORKS]
    if not others or not build.package:
        return []
    needs = {package.name: packages.dependencies([package]) for package in packages.all}

    def users_of_build(each: Build) -> list[str]:
        return [name for name, needed in needs.items() if each.ref.name in needed and not each.recipe.is_own(name)]

    users = users_of_build(build)
    if len(users) >= max(len(users_of_build(other)) for other in others):
        return []
    in_use = {build.package, *(user for user, _ in packages.dependents(build.ref.name, build.ref.ecosystem))}
    imported = [*imports, *(each.dotted for each in inventory.project.imports)]
    return [] if any(inventory.modules.provider(name) in in_use for name in imported) else users
