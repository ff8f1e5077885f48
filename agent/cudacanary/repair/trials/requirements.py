"""Rewrite an install's arguments and requirement files, so that each folder which would be built is a copy."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from cudacanary.repair.trials.local_sources import LocalSources, is_buildable, path_of_url
from cudacanary.system.host import Variables
from cudacanary.text import decoded

# An option that takes a path, and its value if that is in the same word. pip takes abbreviations and clusters too.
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
    """Its methods raise CanaryError and OSError."""

    def __init__(self, sources: LocalSources, variables: Variables) -> None:
        self._sources, self._variables = sources, {"PROJECT_ROOT": os.getcwd(), **variables}  # uv sets that itself
        self._rewritten: dict[Path, Path] = {}
        self.has_remote_file = False
        """Whether the installer fetches a requirement file, which then cannot be rewritten."""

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
        """Those that stand for such options. Each holds a list, with spaces between."""
        for name, value in variables.items():
            if match := _OPTION_VARIABLE.fullmatch(name):
                option = "--" + match[1].lower().replace("_", "-")
                moved = (list(self.in_arguments([option, word]))[1] for word in value.split())
                yield (
                    name,
                    " ".join(Path(word).as_uri() if os.path.isabs(word) and " " in word else word for word in moved),
                )

    def _value(self, option: re.Match[str], value: str, base: Path) -> str:
        """`base` is where a relative file is looked for. A relative package is always taken from the working folder."""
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
            copy.write_text(
                "".join(f"{self._line(line.strip(), path.parent)}\n" for line in joined), encoding="utf-8-sig"
            )
        return self._rewritten[path]

    def _line(self, line: str, base: Path) -> str:
        """The line is kept as it is unless it names a path, since its variables may hold a password."""
        expanded = re.sub(r"\$\{(\w+)\}", lambda match: self._variables.get(match[1], match[0]), line)
        if match := _OPTION.fullmatch(expanded):
            value = match["value"].strip("\"'")
            moved = self._value(match, value, base)
            # An option's value is split as a shell would, which a URL survives.
            return (
                line
                if moved == value
                else f"{match['option']} {Path(moved).as_uri() if os.path.isabs(moved) else moved}"
            )
        moved = expanded if line.startswith("-") else self._requirement(expanded)
        return line if moved == expanded else moved

    def _requirement(self, text: str, *, editable: bool = False) -> str:
        if not (match := _REQUIREMENT.fullmatch(text)):
            return text
        place = match["place"].strip()
        from_url = path_of_url(place)
        is_path = (
            from_url
            or editable
            or match["name"]
            or place.startswith((".", "~"))
            or re.search(r"[\\/]|\.(whl|zip|gz)$", place)
        )
        path = Path(os.path.abspath(from_url or os.path.expanduser(place)))
        if not (is_path and os.path.exists(path)):
            return text
        subfolder = re.search(r"subdirectory=([^&\s]+)", match["rest"] or "")
        if is_buildable(path) or (subfolder and is_buildable(path / subfolder[1])):
            path = self._sources.buildable(path)
        moved = path.as_uri() if editable or from_url or match["name"] else str(path)
        return f"{match['name'] or ''}{moved}{match['extras'] or ''}{match['rest'] or ''}"
