"""Read assignments out of shell start-up files without running them."""

import re
from collections.abc import Iterable
from pathlib import Path

from cudacanary.messages import Message, say
from cudacanary.system.files.disk import UNWATCHED, Disk
from cudacanary.system.host import Host, Variables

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
    sets_it = re.compile(rf"""^[^#]*(\b{variable}"?[=:]|\b(set(env)?|set\s+-\w+)\s+{variable}\b)""")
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
