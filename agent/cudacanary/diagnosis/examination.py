"""The part of a diagnosis that runs none of the environment's code: the replays and the checks.

They run first with a terminal's variables, and then with those of each kernel.json and .env.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.binaries.errors import BadBinary
from cudacanary.checks.environment import check_interpreter
from cudacanary.checks.facts import EnvironmentFacts, Facts, MachineFacts
from cudacanary.checks.runner import check_environment, check_framework, check_machine
from cudacanary.diagnosis.findings import with_fixes
from cudacanary.diagnosis.summary import Summary, summarise, take_snapshot
from cudacanary.frameworks.add_ons import find_add_ons
from cudacanary.frameworks.builds import find_builds
from cudacanary.frameworks.recipe import Build, Python
from cudacanary.frameworks.replay import Replayer
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.inventory import Inventory, take_inventory
from cudacanary.inventory.nvidia.driver import Driver
from cudacanary.inventory.nvidia.kernel import nvidia_devices
from cudacanary.inventory.nvidia.toolkits import find_toolchain
from cudacanary.inventory.variables.activation import launch_variables, with_user_variables
from cudacanary.loaders.trace import Trace
from cudacanary.messages import listing, say, verbatim
from cudacanary.model.baselines import Baselines
from cudacanary.model.culprits import FileRef
from cudacanary.model.finding import Cause, Finding, Kind
from cudacanary.model.policy import Policy
from cudacanary.model.snapshot import Snapshot
from cudacanary.probes.gpus import asking_driver
from cudacanary.system.host import Host, Variables

# These choose among the GPUs, and cannot make a process load anything.
_DEVICE_VARIABLES = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")


class Checked(Struct, frozen=True):
    findings: list[Finding]
    snapshot: Snapshot
    facts: dict[str, Facts]
    """The facts of each framework that could be replayed. Their files are closed, so no further replay is possible."""
    summaries: dict[str, Summary]
    has_gpu: bool


def check_files(
    inventory: Inventory,
    builds: Sequence[Build],
    baselines: Baselines,
    ask_driver: Callable[[], Driver],
    helper_variables: Variables,
) -> Checked:
    """Run every check. Wait for the driver's answer only after the replays, so that the two overlap."""
    findings: list[Finding] = []
    processes: dict[str, Python] = {}
    facts, summaries = {}, {}
    no_python = check_interpreter(inventory) if builds else None
    builds_extensions = any(build.cuda and build.recipe.extensions_built_by for build in builds)
    toolchain = find_toolchain(inventory.host, inventory.variables, inventory.disk) if builds_extensions else None
    with contextlib.closing(Replayer(inventory)) as replayer:
        if no_python:
            findings.append(no_python)
        else:
            processes, findings = _replay_all(replayer, builds, inventory)
        driver = ask_driver()
        signs = driver.devices or baselines.had_gpu or nvidia_devices(inventory.host) or inventory.kernel.wsl_driver
        has_gpu = bool(driver.usable if inventory.is_job_without_gpu else signs)
        traces = [process.trace for process in processes.values()]
        if any(build.cuda for build in builds):
            findings += check_machine(_machine_facts(inventory, driver, has_gpu, traces, helper_variables))
        add_ons = find_add_ons(builds, inventory) if processes else {}
        for build in builds:
            if build.name not in processes:
                continue
            facts[build.name] = Facts(
                inventory=inventory,
                build=build,
                process=processes[build.name],
                replay=replayer.replay,
                driver=driver,
                has_gpu=has_gpu,
                last_good=baselines.for_framework(build.name) or Snapshot(),
                last_quiet=baselines.for_warnings() or Snapshot(),
                toolchain=toolchain,
                add_ons=add_ons.get(build.name, []),
                neighbours=[other for other in builds if other is not build],
            )
            findings += check_framework(facts[build.name])
            try:
                summaries[build.name] = summarise(facts[build.name])
            except Exception as error:  # the snapshot now lacks this stack, so the state must not count as good
                message = say("Could not list the stack of {build}", build=build)
                findings.append(Finding.note(Kind.CHECK_FAILED, message, verbatim(repr(error))))
    stack = {name for summary in summaries.values() for name in summary.stack}
    if not no_python:
        required = {package.name for each in facts.values() for package in each.stack}
        around = EnvironmentFacts(
            inventory=inventory,
            builds=builds,
            stack=required,
            last_good=baselines.for_environment(),
            last_quiet=baselines.for_warnings(),
        )
        findings += check_environment(around, findings)
    all_add_ons = [add_on for each in add_ons.values() for add_on in each]
    snapshot = take_snapshot(inventory, builds, traces, driver, stack, all_add_ons, toolchain)
    return Checked(findings, snapshot, facts, summaries, has_gpu)


def _replay_all(
    replayer: Replayer, builds: Sequence[Build], inventory: Inventory
) -> tuple[dict[str, Python], list[Finding]]:
    processes, failures, python = {}, [], inventory.environment.python
    for build in builds:
        try:
            processes[build.name] = replayer.run(build, inventory.variables)
            continue
        except OSError as error:
            why = say("{python} cannot be read: {reason}.", python=python, reason=error.strerror)
        except BadBinary as error:
            why = say("{clause:clause}.", clause=error.about(python))
        except Exception as error:  # a bug in one framework's replay must not hide the findings of the others
            why = verbatim(repr(error))
        message = say("Could not check the libraries of {build}", build=build)
        failures.append(Finding.note(Kind.CHECK_FAILED, message, why))
    return processes, failures


def _machine_facts(
    inventory: Inventory, driver: Driver, has_gpu: bool, traces: list[Trace], helper_variables: Variables
) -> MachineFacts:
    libcuda = next(filter(None, (trace.loaded("libcuda.so.1") for trace in traces)), None)
    asked_that_copy = True
    if libcuda and (variable := libcuda.place.variable):
        seen = helper_variables.get(variable, "")
        asked_that_copy = seen == inventory.variables[variable] or libcuda.place.entry in seen.split(":")
    return MachineFacts(
        inventory=inventory, driver=driver, has_gpu=has_gpu, libcuda=libcuda, asked_that_copy=asked_that_copy
    )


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
    inventory = take_inventory(environment, variables, host, run_scripts=policy.may_run_code, policy=policy)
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
