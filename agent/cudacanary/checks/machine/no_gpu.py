"""There is no GPU to check, or the driver could not be asked about it."""

from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import MachineFacts
from cudacanary.model.finding import Finding
from cudacanary.model.kinds import Kind
from cudacanary.sentences import machine as say


def check(facts: MachineFacts, remaining: Remaining) -> Iterator[Explanation]:
    driver, not_asked = facts.driver, say.NOT_ASKED()
    if driver.not_asked:
        yield Explanation(Finding.note(Kind.CHECK_FAILED, not_asked, driver.not_asked))
    elif driver.usable or facts.gpu_is_lost:
        return
    elif facts.libcuda and not facts.asked_that_copy:
        why = say.OWN_LIBCUDA(file=facts.libcuda.path)
        yield Explanation(Finding.note(Kind.CHECK_FAILED, not_asked, why))
    else:
        yield Explanation(Finding.note(Kind.NO_GPU, say.NO_GPU()))
