"""Check an environment's files, first with a terminal's variables and then with those of each kernel.json and .env."""

import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.diagnosis.file_checks import Checked, check_files
from cudacanary.diagnosis.findings import with_fixes
from cudacanary.frameworks.builds import find_builds
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.inventory import Inventory, take_inventory
from cudacanary.inventory.nvidia.driver import Driver
from cudacanary.inventory.variables.activation import with_user_variables
from cudacanary.inventory.variables.launch_files import launch_variables
from cudacanary.messages import listing, say
from cudacanary.model.baselines import Baselines
from cudacanary.model.culprits import FileRef
from cudacanary.model.finding import Cause, Finding, Kind
from cudacanary.model.policy import Policy
from cudacanary.probes.gpus import asking_driver
from cudacanary.system.host import Host, Variables

# These choose among the GPUs, and cannot make a process load anything.
_DEVICE_VARIABLES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")


class Examination(Struct, frozen=True):
    inventory: Inventory
    builds: list[Build]
    driver: Driver
    checked: Checked
    of_launch_files: tuple[Finding, ...] = ()
    """The findings caused only by a kernel.json or .env. They already have their fixes, and no probe tests them."""
    launch_variables: tuple[Variables, ...] = ()


def examine(
    environment: Environment,
    variables: Variables,
    host: Host,
    baselines: Baselines,
    policy: Policy,
    described: Driver | None,
) -> Examination:
    inventory = take_inventory(
        environment, variables, host, run_scripts=policy.may_run_code, own=policy.variables, project=policy.project
    )
    # Activation can set LD_PRELOAD and its like, which would make the driver's helper run the environment's code.
    for_helper = inventory.variables if policy.may_run_code else with_user_variables(variables, policy.variables, host)
    plain = _examine(inventory, for_helper, baselines, described)
    if not plain.builds:
        return plain
    files = launch_variables(environment, inventory.project.folder, host, inventory.variables, inventory.disk)
    launched = {
        file: _examine(inventory.with_variables_of(file, own), for_helper, baselines, described)
        for file, own in files.items()
    }
    if errors := _errors(plain):
        # Many people rely on a kernel.json or .env to tell a framework where its libraries are.
        for file, examination in launched.items():
            if not _errors(examination):
                title = say("It works only with the variables in its {file}, and was judged with them", file=file.name)
                sets = say("{file} sets {variables}.", file=file, variables=listing(files[file]))
                without = say("Without them: {title}.", title=errors[0].message)
                note = Finding.note(Kind.NEEDS_VARIABLES, title, sets, without)
                return replace(examination, of_launch_files=(note,))
    known = {finding.cause for finding in plain.checked.findings if finding.is_alarm}
    found = (finding for file, each in launched.items() for finding in _due_to(file, files[file], each, known))
    return replace(plain, of_launch_files=tuple(found), launch_variables=tuple(files.values()))


def _examine(
    inventory: Inventory, for_helper: Variables, baselines: Baselines, described: Driver | None
) -> Examination:
    builds = find_builds(inventory)
    devices = {name: inventory.variables[name] for name in _DEVICE_VARIABLES if name in inventory.variables}
    for_helper = {**for_helper, **devices}
    must_ask = not described and (builds or baselines.for_environment())
    with asking_driver(for_helper) if must_ask else contextlib.nullcontext(lambda: described or Driver()) as ask_driver:
        checked = check_files(inventory, builds, baselines, ask_driver, for_helper)
        return Examination(inventory, builds, ask_driver(), checked)


def _errors(examination: Examination) -> list[Finding]:
    return [finding for finding in examination.checked.findings if finding.is_error]


def _due_to(file: Path, own: Variables, examination: Examination, known: Collection[Cause]) -> Iterator[Finding]:
    new = [finding for finding in examination.checked.findings if finding.is_alarm and finding.cause not in known]
    for finding in with_fixes(new, examination.inventory, examination.checked.facts):
        yield replace(
            finding,
            message=say("With {file}, {message}", file=Path(file.parent.name, file.name), message=finding.message),
            culprits=(*finding.culprits[:1], FileRef(str(file)), *finding.culprits[1:]),
            details=(say("{file} sets {variables}.", file=file, variables=listing(own)), *finding.details),
        )
