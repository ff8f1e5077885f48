"""A variable of the framework's own keeps it off a GPU that works."""

from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import Facts
from cudacanary.model.culprits import VariableRef
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import RemoveFromVariable
from cudacanary.sentences import machine as say


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    name = facts.build.recipe.platform_variable
    if not name or not facts.build.cuda or not facts.driver.usable:
        return
    value = facts.inventory.variables.get(name)
    if value and not {"cuda", "gpu"} & set(value.replace(" ", "").split(",")):
        message = say.KEEPS_OFF_GPU(variable=name, value=value, framework=facts.build.name)
        yield Explanation(
            Finding(
                Kind.GPU_HIDDEN, Severity.WARNING, message, (VariableRef(name),), RemoveFromVariable(name, (value,))
            )
        )
