"""A DLL of CUDA's was renamed to pass for another version, and loads. A renamed cuDNN is cudnn_build's."""

from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import Facts
from cudacanary.inventory.nvidia.catalog import component_of, is_renamed
from cudacanary.model.culprits import FileRef
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice
from cudacanary.sentences import windows as say


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    cudnn = facts.trace.loaded("cudnn64_")
    for library in facts.trace.libraries:
        if library is not cudnn and component_of(library.name) and is_renamed(library.name, library.own_name):
            message = say.RENAMED(name=library.name, own_name=library.own_name)
            remedy = Advice(say.INSTALL_IF_IT_FAILS(cuda=facts.build.cuda))
            detail = say.NO_PROOF(file=library.path)
            yield Explanation(
                Finding(Kind.LIBRARY_RENAMED, Severity.NOTE, message, (FileRef(str(library.path)),), remedy, (detail,))
            )
