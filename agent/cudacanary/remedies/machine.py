"""Plan fixes that change no package: for a variable, a download, the kernel module or the base Python.

On Windows, a fix can set the user's own PATH and CUDA_PATH. For any other variable it only gives advice.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

from cudacanary.inventory.environment.locate import environment_at
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.variables.windows import edited, index_in_path, means, stored_variables, with_stored
from cudacanary.messages import Message, Sentence, listing, paragraph, say
from cudacanary.model.fix import Command, Fix, VariableChange
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.host import Variables
from cudacanary.system.registry import Value


def remove_from_variable(inventory: Inventory, variable: str, entries: Sequence[str]) -> Fix:
    shown = listing(entry or say("the empty value") for entry in entries)
    summary = say("Remove {entries} from {variable}, then open a new terminal.", entries=shown, variable=variable)
    if not variable.endswith(("PATH", "PRELOAD")):  # it holds one value, not a list
        summary = say("Unset {variable}, then open a new terminal.", variable=variable)
    if source := inventory.source_of(variable, entries[0]):
        summary = paragraph([summary, source])
    if variable != "PATH" or not source or not _is_from_the_registry(inventory, variable):
        return Fix(summary)
    change = VariableChange(variable, remove=tuple(entries))
    after = _path(_in_a_new_terminal(inventory, change))
    is_enough = all(index_in_path(entry, after, inventory.variables) is None for entry in entries)
    return Fix(summary, variables=(change,) if is_enough else ())


def add_to_path(inventory: Inventory, folders: Sequence[str], ahead_of: str | None) -> Fix:
    def finds_them(variables: Variables) -> bool:
        path = [PureWindowsPath(entry) for entry in _path(variables)]
        if ahead_of and PureWindowsPath(ahead_of) in path:
            path = path[: path.index(PureWindowsPath(ahead_of))]
        return all(PureWindowsPath(folder) in path for folder in folders)

    can_be_set = _is_from_the_registry(inventory, "PATH")
    if can_be_set and finds_them(_in_a_new_terminal(inventory)) and not finds_them(inventory.variables):
        return _stale_terminal("PATH")
    steps = [_path_instruction(inventory, folder, ahead_of) for folder in folders]
    changes = tuple(VariableChange("PATH", folder, ahead_of) for folder in folders)
    is_enough = finds_them(_in_a_new_terminal(inventory, *changes))
    if ahead_of and not is_enough:
        note = say("{other} is on the system's PATH, which comes first and needs an administrator.", other=ahead_of)
        steps.append(note)
    summary = paragraph([*steps, say("Then open a new terminal.")])
    return Fix(summary, variables=changes if can_be_set and is_enough else ())


def set_variable(inventory: Inventory, variable: str, value: str) -> Fix:
    step = say("Set {variable} to {value}.", variable=variable, value=value)
    summary = paragraph([step, say("Then open a new terminal.")])
    if not _is_from_the_registry(inventory, variable):
        return Fix(summary)
    if PureWindowsPath(_in_a_new_terminal(inventory).get(variable, "")) == PureWindowsPath(value):
        return _stale_terminal(variable)
    return Fix(summary, variables=(VariableChange(variable, value),))


def unpack(inventory: Inventory, archive: str, folder: str) -> Fix:
    command = Command((str(inventory.environment.python), "-I", "-m", "zipfile", "-e", archive, folder))
    return Fix(say("Unpack {archive} into {folder}.", archive=archive, folder=folder), (command,))


def build_kernel_module(inventory: Inventory, release: str) -> Fix:
    if inventory.kernel.has_headers(release):
        summary = Sentence(
            "Run `sudo dkms autoinstall -k {release}`, or install your distribution's NVIDIA module for it. If the "
            "build fails, this driver does not support that kernel."
        )
    else:
        summary = Sentence(
            "Install the headers of kernel {release}, then run `sudo dkms autoinstall -k {release}`, or install your "
            "distribution's NVIDIA module for it."
        )
    return Fix(summary(release=release))


def reconnect_python(inventory: Inventory) -> Fix:
    environment, tag = inventory.environment, inventory.environment.tag
    if environment.kind != "venv":
        return Fix(say("Reinstall Python {tag} in {prefix}.", tag=tag, prefix=environment.prefix))
    if not (python := next(_pythons_of_its_version(inventory), None)):
        return Fix(say("Install Python {tag} again, then check again for the commands that reconnect it.", tag=tag))
    commands = []
    if not environment.windows:  # `venv --upgrade` leaves a link that already exists as it is, dangling or not
        links = (environment.python.with_name(name) for name in ("python", "python3", f"python{tag}"))
        commands.append(Command(("rm", "-f", *map(str, links))))
    shared = ["--system-site-packages"] if environment.config.get("include-system-site-packages") == "true" else []
    commands.append(
        Command((str(python), "-m", "venv", "--upgrade", "--without-pip", *shared, str(environment.prefix)))
    )
    return Fix(say("Reconnect it to {python}. Its packages stay as they are.", python=python), tuple(commands))


def _path_instruction(inventory: Inventory, folder: str, ahead_of: str | None) -> Message:
    for entry in _path(inventory.variables):
        if means(entry, folder, inventory.variables) and PureWindowsPath(entry) != PureWindowsPath(folder):
            change = Sentence("Change the PATH entry [{entry}], which has quotes or spaces around it, to {folder}.")
            if "%" in entry:
                change = Sentence("Change the PATH entry [{entry}], which was not expanded, to {folder}.")
            step = change(entry=entry, folder=folder)
            return paragraph([step, say("Put it ahead of {other}.", other=ahead_of)]) if ahead_of else step
    if ahead_of:
        return say("Add {folder} to PATH, ahead of {other}.", folder=folder, other=ahead_of)
    return say("Add {folder} to PATH.", folder=folder)


def _stale_terminal(variable: str) -> Fix:
    summary = Sentence(
        "Your {variable} is right already, but this terminal was opened before it changed. Open a new one, and "
        "restart your editor."
    )
    return Fix(summary(variable=variable), stands_alone=True)


def _is_from_the_registry(inventory: Inventory, variable: str) -> bool:
    return inventory.host.windows and not (inventory.launched_with and variable in inventory.launched_with[1])


def _in_a_new_terminal(inventory: Inventory, *changes: VariableChange) -> dict[str, str]:
    """Return the variables that a new terminal would have after these changes."""
    system, stored = stored_variables()
    user = dict(stored)
    for change in changes:
        before = user.get(change.name, Value("", expands=True))
        user[change.name] = Value(edited(before.text, change, inventory.variables), before.expands)
    return with_stored(inventory.variables, (system, user))


def _path(variables: Variables) -> list[str]:
    return [entry for entry in variables.get("PATH", "").split(";") if entry]


def _pythons_of_its_version(inventory: Inventory) -> Iterator[Path]:
    environment, host = inventory.environment, inventory.host
    folders = host.folders(inventory.variables, "PATH")
    # Version managers keep their Pythons side by side.
    for manager in (environment.base_prefix.parent, host.home(inventory.variables) / ".pyenv/versions"):
        folders += [manager / name / ("" if host.windows else "bin") for name in reversed(UNWATCHED.names_in(manager))]
    for folder in folders:
        found = environment_at(folder / ("python.exe" if host.windows else f"python{environment.tag}"))
        if found and found.kind == "system" and found.tag == environment.tag:
            yield found.python
