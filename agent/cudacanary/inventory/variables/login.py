"""The variables that a new terminal would get, and the start-up files that set them."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from cudacanary.errors import CanaryError
from cudacanary.inventory.variables.windows import stored_variables, with_stored
from cudacanary.messages import Message, say
from cudacanary.system.files.disk import UNWATCHED, Disk
from cudacanary.system.host import Host, Variables, in_container
from cudacanary.system.processes.children import run_child

MARKER = "CUDACANARY_READING_VARIABLES"
"""Set in the shell, so that a start-up file can skip what is slow or interactive."""
_TIME_LIMIT_S = 10
_FENCE = "--cudacanary--"
# Start-up files print banners. A bad LD_PRELOAD could kill `env` itself, so it is passed under another name.
_PRINT = f'printf %s {_FENCE}; LD_PRELOAD= /usr/bin/env -0 "_PRELOAD=$LD_PRELOAD"; printf %s {_FENCE}'
_PRINT_PORTABLY = f"/bin/sh -c {shlex.quote(_PRINT)}"
# A shell passes on what it inherits, so these would otherwise survive their removal from a profile.
_STALE = ("LD_", "PYTHON", "CUDA_", "CONDA_", "_CONDA", "_CE_", "VIRTUAL_ENV", "TORCH_", "PYTORCH_", "XLA_", "JAX_")
_DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"
_ASSIGNMENT = re.compile(r"""(?:export\s+)?([A-Za-z_]\w*)=("[^"`]*"|'[^']*'|[^\s;`'"]*)\s*(?:#.*)?""")
_REFERENCE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?([-+])((?:[^{}]|\{\w+\})*))?\})")
_SOURCED = re.compile(r"""(?m)^[^#\n]*?(?:^|[\s;&|])(?:source|\\?\.)\s+["']?([~/$][^\s;"']*)""")
_FILE_LIMIT = 200

_STARTUP_FILES = {
    "bash": ("~/.bashrc", "~/.bash_profile", "~/.bash_login", "~/.profile", "/etc/bash.bashrc", "/etc/bashrc"),
    "zsh": ("~/.zshrc", "~/.zshenv", "~/.zprofile", "~/.zlogin", "/etc/zsh/", "/etc/zshrc", "/etc/zshenv"),
    "fish": ("~/.config/fish/config.fish", "~/.config/fish/conf.d/", "/etc/fish/config.fish", "/etc/fish/conf.d/"),
    "tcsh": ("~/.tcshrc", "~/.cshrc", "~/.login", "/etc/csh.cshrc", "/etc/csh.login"),
}
_SESSION_FILES = ("/etc/environment", "/etc/environment.d/", "~/.config/environment.d/")


def shell_variables(
    shell: str, arguments: Callable[[str], Sequence[str]], variables: Variables, folder: Path
) -> dict[str, str]:
    """Run a shell and return its variables, or raise CanaryError. `arguments` gets the command that prints them."""
    command = _PRINT if Path(shell).name in ("bash", "zsh", "sh", "dash", "ksh") else _PRINT_PORTABLY
    start = {**variables, MARKER: "1"}
    done = run_child([shell, *arguments(command)], _TIME_LIMIT_S, variables=start, folder=folder)
    parts = os.fsdecode(done.stdout).split(_FENCE)
    if len(parts) < 3 or "=" not in parts[-2]:
        raise CanaryError(say("{ending} before it gave its variables", ending=done.ending(shell)))
    found = {name: value for name, _, value in (pair.partition("=") for pair in parts[-2].split("\0")) if name}
    found["LD_PRELOAD"] = found.pop("_PRELOAD", "")
    unwanted = {MARKER, "_", "SHLVL", "PWD", "OLDPWD"} | (set() if found["LD_PRELOAD"] else {"LD_PRELOAD"})
    return {name: value for name, value in found.items() if name not in unwanted}


def login_variables(host: Host, own: Variables, disk: Disk) -> dict[str, str]:
    """Return a new terminal's variables and add their source files to the footprint, or raise CanaryError."""
    variables = {name: value for name, value in own.items() if not name.startswith(_STALE)}
    if host.windows:
        return with_stored(variables, stored_variables())
    startup_files(host, own, disk)
    variables |= {"PATH": _DEFAULT_PATH} | _from_outside_the_shell(host, own)
    for file in session_files(host, own, disk):
        variables = apply_assignments(UNWATCHED.text_of(file), variables)
    shell = own.get("SHELL") or "/bin/sh"

    def arguments(command: str) -> Sequence[str]:
        if Path(shell).name == "bash":
            # As on a desktop: the session reads the profile, then the terminal reads .bashrc.
            return ["-lc", 'exec "$0" -ic "$1"', shell, command]
        return ["-ic", command] if shell.endswith("csh") else ["-l", "-i", "-c", command]

    home = host.home(own)
    return shell_variables(shell, arguments, variables, home if os.path.isdir(home) else host.root)


def _from_outside_the_shell(host: Host, own: Variables) -> dict[str, str]:
    """Return the variables set by a container's image or by Slurm. No start-up file would set them again."""
    if "SLURM_JOB_ID" in own:
        given = dict(own)
    elif in_container(host.root):
        entries = UNWATCHED.text_of(host.root / "proc/1/environ").split("\0")
        given = {name: value for name, _, value in (entry.partition("=") for entry in entries)}
    else:
        return {}
    return {name: value for name, value in given.items() if name.startswith(_STALE) or name == "PATH"}


def session_files(host: Host, variables: Variables, disk: Disk) -> list[Path]:
    """Return the files that the login session reads before any shell starts."""
    return _existing(_SESSION_FILES, host, variables, disk)


def startup_files(host: Host, variables: Variables, disk: Disk) -> list[Path]:
    """Return the files that a new terminal's variables come from, including those that they source."""
    shell = Path(variables.get("SHELL", "")).name
    patterns = [*_STARTUP_FILES.get(shell, ("~/.profile",)), "/etc/profile", "/etc/profile.d/"]
    if shell == "zsh" and (folder := variables.get("ZDOTDIR")):
        patterns[:0] = [f"{folder}/{name[2:]}" for name in patterns if name.startswith("~/.z")]
    files = _existing([*patterns, *_SESSION_FILES], host, variables, disk)
    for file in files:
        for word in _SOURCED.findall(UNWATCHED.text_of(file)):
            path = Path(expand(re.sub("^~/", "$HOME/", word), variables))
            if path.is_absolute() and path not in files and len(files) < _FILE_LIMIT and disk.exists(path):
                files.append(path)
    return files


def apply_assignments(text: str, variables: Variables) -> dict[str, str]:
    """Apply a file's plain assignments to `variables`. Indented ones may be conditional, so they are skipped."""
    result = dict(variables)
    for line in text.splitlines():
        if (match := _ASSIGNMENT.fullmatch(line)) and "$(" not in line:
            name, value = match.groups()
            result[name] = value[1:-1] if value.startswith("'") else expand(value.strip('"'), result)
    return result


def expand(text: str, variables: Variables) -> str:
    def value(match: re.Match[str]) -> str:
        current = variables.get(match[1] or match[2], "")
        if match[3] == "+":
            return expand(match[4], variables) if current else ""
        return current or (expand(match[4], variables) if match[3] else "")

    return _REFERENCE.sub(value, text)


def find_source(variable: str, entry: str, files: Iterable[Path], variables: Variables) -> Message | None:
    """Return a sentence naming the line that adds an entry to a variable, or else the only line that could.

    The line is not quoted, because it may also hold a secret.
    """
    sets_it = re.compile(rf"""^[^#]*(\b{variable}"?\s*[=:]|\b(set(env)?|set\s+-\w+)\s+{variable}\b)""")
    exact, indirect = [], []
    for file in files:
        for number, line in enumerate(UNWATCHED.text_of(file).splitlines(), 1):
            if variable not in line or not sets_it.match(line):
                continue
            source = say("It is set in {file}, line {number}.", file=file, number=number)
            if entry in expand(line.replace("~/", "$HOME/"), {**variables, variable: ""}):
                exact.append(source)
            elif "$" in line.replace(f"${variable}", "").replace(f"${{{variable}", ""):
                indirect.append(source)
    if exact:
        return exact[0]
    return indirect[0] if len(indirect) == 1 else None


def _existing(patterns: Iterable[str], host: Host, variables: Variables, disk: Disk) -> list[Path]:
    files = []
    for pattern in patterns:
        path = host.home(variables) / pattern[2:] if pattern.startswith("~/") else host.root / pattern.lstrip("/")
        if disk.exists(path):
            files += [path / name for name in UNWATCHED.names_in(path)] if pattern.endswith("/") else [path]
    return [file for file in files if disk.exists(file)]
