"""Rewrite an install's arguments and requirement files, so that it builds copies of local folders."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from cudacanary.repair.trials.local_sources import LocalSources, is_buildable, path_of_url
from cudacanary.system.host import Variables
from cudacanary.text import decoded

# An option that takes a path, with its value if attached. pip also accepts abbreviated and combined options.
_OPTION = re.compile(
    r"(?P<option>(?P<file>-[UIqvnh]*[rcb]|--(?:requirem|constr|overr|build-constr)[a-z]*)"
    r"|(?P<editable>-[UIqvnh]*e|--ed[a-z]*)|(?P<links>-[UIqvnh]*f|--find[a-z-]*))[=\s]*(?P<value>.*)"
)
# As in `./lib`, `.[dev]`, `lib @ file:///src/lib` or `../lib ; python_version < "3.13"`.
_REQUIREMENT = re.compile(
    r"(?P<name>[\w.-]+\s*(?:\[[^]]*\])?\s*@\s*)?(?P<place>.+?)(?P<extras>\[[^]/]*\])?(?P<rest>(?:\s*;|\s+--|#).*)?"
)
_OPTION_VARIABLE = re.compile(r"(?:PIP|UV)_(REQUIREMENT|EDITABLE|CONSTRAINT|BUILD_CONSTRAINT|OVERRIDE)")
_REMOTE = re.compile(r"(?i)https?://")
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


class Requirements:
    """Redirects local requirements to their copies. Methods raise CanaryError and OSError."""

    def __init__(self, sources: LocalSources, variables: Variables) -> None:
        self._sources, self._variables = sources, {"PROJECT_ROOT": os.getcwd(), **variables}  # uv sets that itself
        self._rewritten: dict[Path, Path] = {}
        self.has_remote_file = False
        """Whether the installer downloads a requirement file, which cannot be rewritten."""

    def in_arguments(self, arguments: Sequence[str]) -> Iterator[str]:
        words = iter(arguments)
        for word in words:
            if match := _OPTION.fullmatch(word):
                value = match["value"] or next(words, "")
                # For `uv add`, --editable is a switch, and another option may follow it.
                yield from (match["option"], value if value.startswith("-") else self._value(match, value, Path.cwd()))
            else:
                yield word if word.startswith("-") else self._requirement(word)

    def in_variables(self, variables: Variables) -> Iterator[tuple[str, str]]:
        """Yield the rewritten variables that act as such options. Each holds a space-separated list."""
        for name, value in variables.items():
            if match := _OPTION_VARIABLE.fullmatch(name):
                option = "--" + match[1].lower().replace("_", "-")
                moved = (list(self.in_arguments([option, word]))[1] for word in value.split())
                words = (Path(word).as_uri() if os.path.isabs(word) and " " in word else word for word in moved)
                yield name, " ".join(words)

    def _value(self, option: re.Match[str], value: str, base: Path) -> str:
        """Rewrite an option's value. Files are relative to `base`, and packages always to the working folder."""
        if option["editable"]:
            return self._requirement(value, editable=True)
        if _REMOTE.match(value):
            self.has_remote_file |= bool(option["file"])
            return value
        path = Path(os.path.abspath(base / (path_of_url(value) or os.path.expanduser(value))))
        if option["links"]:
            return str(path) if path.exists() else value
        return str(self._file(path)) if path.exists() else str(path)

    def _file(self, path: Path) -> Path:
        if path.name in _PROJECT_FILES or (path.name.startswith("pylock.") and path.suffix == ".toml"):
            return self._sources.project(path.parent, also=path.name) / path.name
        if path not in self._rewritten:
            copy = self._rewritten[path] = self._sources.spare_file(path.name)
            lines = (re.sub(r"(^|\s)#.*", "", line) for line in decoded(path.read_bytes()).splitlines())
            joined = "\n".join(lines).replace("\\\n", " ").splitlines()
            text = "".join(f"{self._line(line.strip(), path.parent)}\n" for line in joined)
            copy.write_text(text, encoding="utf-8-sig")
        return self._rewritten[path]

    def _line(self, line: str, base: Path) -> str:
        """Rewrite a line that names a path. Leave others unexpanded, since their variables may hold a password."""
        expanded = re.sub(r"\$\{(\w+)\}", lambda match: self._variables.get(match[1], match[0]), line)
        if match := _OPTION.fullmatch(expanded):
            value = match["value"].strip("\"'")
            moved = self._value(match, value, base)
            # The installer splits an option's value like a shell does, so an absolute path is written as a URL.
            target = Path(moved).as_uri() if os.path.isabs(moved) else moved
            return line if moved == value else f"{match['option']} {target}"
        moved = expanded if line.startswith("-") else self._requirement(expanded)
        return line if moved == expanded else moved

    def _requirement(self, text: str, *, editable: bool = False) -> str:
        if not (match := _REQUIREMENT.fullmatch(text)):
            return text
        place = match["place"].strip()
        from_url = path_of_url(place)
        looks_like_path = place.startswith((".", "~")) or re.search(r"[\\/]|\.(whl|zip|gz)$", place)
        is_path = from_url or editable or match["name"] or looks_like_path
        path = Path(os.path.abspath(from_url or os.path.expanduser(place)))
        if not (is_path and os.path.exists(path)):
            return text
        subfolder = re.search(r"subdirectory=([^&\s]+)", match["rest"] or "")
        if is_buildable(path) or (subfolder and is_buildable(path / subfolder[1])):
            path = self._sources.buildable(path)
        moved = path.as_uri() if editable or from_url or match["name"] else str(path)
        return f"{match['name'] or ''}{moved}{match['extras'] or ''}{match['rest'] or ''}"
