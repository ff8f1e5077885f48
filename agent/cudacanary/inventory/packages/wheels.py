"""Distributions as pip and uv record them."""

import base64
import contextlib
import csv
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

import platformdirs
from msgspec import Struct
from packaging import requirements as pep508
from packaging.utils import canonicalize_name

from cudacanary.codec import from_json
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.packages import Package, RecordedFile
from cudacanary.inventory.packages.versions import Requirement, parse_range
from cudacanary.messages import say
from cudacanary.model.culprits import Ecosystem, PackageRef
from cudacanary.system.files.disk import BINARY_NAME, UNWATCHED, is_gone
from cudacanary.text import is_dotted_name, shorten

# This does not match the "~..." name that pip gives a folder while replacing it.
_INFO_FOLDER = re.compile(r"([A-Za-z0-9][\w.]*)(?:-([^-]+))?(?:-py[\d.]+)?\.(?:dist|egg)-info")
_MAYBE_BINARY = re.compile(r"\.(?:so|dll|pyd|DLL)[.,\"]")
_RECORD_LIMIT = 64 << 20
_PACKAGE_LINE = re.compile(r"(?m)^((?:[^\W\d]\w*/){1,3})__init__\.py,")
# Empty files are skipped: packages in one namespace share an empty __init__.py, and work without it.
_CODE_LINE = re.compile(r"(?m)^([^,\n]+\.(?:py|so|pyd)),[^,\n]*,(?!0\s*$)")
# Packagers ship these by accident, and importing one can run a script.
_NOT_FOR_IMPORT = re.compile(
    r"_.*|tests?|testing|test_.*|.*_tests?|docs?|examples?|benchmarks?|scripts?|tools|setup|conftest|build|bin|demos?"
    r"|samples?|(site|user)customize"
)
_PUBLIC_MODULES = 3
_MODULE_LINE = re.compile(r"(?m)^([^\W\d]\w*)(?:\.py|(?:\.[\w-]+)?\.(?:so|pyd)),")


class DirectUrl(Struct, frozen=True):
    """Where a wheel came from, as direct_url.json says."""

    url: str = ""
    dir_info: dict[str, bool] | None = None
    """Present if the wheel was built from a local folder."""
    vcs_info: dict[str, object] | None = None

    @property
    def is_editable(self) -> bool:
        return bool(self.dir_info and self.dir_info.get("editable"))


class Wheel(Package):
    ecosystem = Ecosystem.WHEEL

    def __init__(self, name: str, version: str | None, info: Path, site: SiteFolder) -> None:
        super().__init__(canonicalize_name(name), version or "", info / "RECORD")
        self.info, self.site = info, site
        self._requirements: dict[frozenset[str], list[Requirement]] = {}
        self.version = self.version or next(iter(self._fields("Version")), "unknown")

    @property
    def ref(self) -> PackageRef:
        return PackageRef(self.name, self.version, self.ecosystem, str(self.site.path))

    @cached_property
    def installer(self) -> str:
        return UNWATCHED.text_of(self.info / "INSTALLER").strip().lower()

    @cached_property
    def is_from_index(self) -> bool:
        """Whether the wheel came from a package index rather than a folder, a file or a repository."""
        return not os.path.exists(self.info / "direct_url.json")

    @cached_property
    def direct_url(self) -> DirectUrl:
        """Empty for a wheel from an index."""
        try:
            return from_json(DirectUrl, UNWATCHED.text_of(self.info / "direct_url.json"))
        except ValueError:
            return DirectUrl()

    @cached_property
    def tags(self) -> list[str]:
        return re.findall(r"(?m)^Tag: (\S+)", UNWATCHED.text_of(self.info / "WHEEL"))

    @property
    def has_plain_linux_tag(self) -> bool:
        """Whether a tag is plain linux, as in source builds and in many published wheels just renamed to manylinux."""
        return any("-linux_" in tag for tag in self.tags)

    @cached_property
    def was_built_by_installer(self) -> bool:
        """Whether the wheel was built from source here. uv records that, and pip keeps such wheels in its cache."""
        if os.path.exists(self.info / "uv_build.json"):
            return True
        if self.installer != "pip" or not self.has_plain_linux_tag:
            return False

        cache = Path(os.environ.get("PIP_CACHE_DIR") or platformdirs.user_cache_dir("pip"))
        built = (file.name.split("-") for file in cache.glob("wheels/*/*/*/*/*-*.whl"))
        return any((canonicalize_name(name), version) == (self.name, self.version) for name, version, *_ in built)

    @cached_property
    def runs_at_start(self) -> bool:
        return bool(re.search(r"(?m)^([^/\n]+\.pth|sitecustomize\.py),", self._record_text))

    @cached_property
    def modules(self) -> list[str]:
        """The outermost packages, then the single modules. A namespace adds a dot, as in 'google.protobuf'."""
        if not self._record_text:
            return list(filter(is_dotted_name, UNWATCHED.text_of(self.info / "top_level.txt").split()))
        folders = set(_PACKAGE_LINE.findall(self._record_text))
        outermost: list[str] = []
        for folder in sorted(folders):
            if not outermost or not folder.startswith(outermost[-1]):
                outermost.append(folder)
        names = [*(folder[:-1].replace("/", ".") for folder in outermost), *_MODULE_LINE.findall(self._record_text)]
        return list(filter(is_dotted_name, dict.fromkeys(names)))

    @cached_property
    def public_modules(self) -> list[str]:
        """The modules that users import: the one named like the wheel, or else the first few."""
        modules = [module for module in self.modules if not any(map(_NOT_FOR_IMPORT.fullmatch, module.split(".")))]
        return [module for module in modules if canonicalize_name(module) == self.name] or modules[:_PUBLIC_MODULES]

    @cached_property
    def lacks_a_module(self) -> bool:
        """Whether the __init__.py or single file of a public module is missing."""
        paths = (module.replace(".", "/") for module in self.public_modules)
        return any(self._is_lost(file) for path in paths for file in (f"{path}/__init__.py", f"{path}.py"))

    def lost_code(self) -> list[Path]:
        """Return the missing files of the public modules, according to RECORD."""
        starts = tuple(module.replace(".", "/") + end for module in self.public_modules for end in "/.")
        listed = (name for name in _CODE_LINE.findall(self._record_text) if name.startswith(starts))
        return [self.site.path / name for name in listed if is_gone(f"{self.site.path}/{name}")]

    def _is_lost(self, name: str) -> bool:
        line = re.search(rf"(?m)^{re.escape(name)},.*,(\d*)\s*$", self._record_text)
        return bool(line and line[1] != "0") and is_gone(self.site.path / name)

    @cached_property
    def _record_text(self) -> str:
        return UNWATCHED.text_of(self.record, _RECORD_LIMIT)

    @cached_property
    def extras(self) -> frozenset[str]:
        return frozenset(map(canonicalize_name, self._fields("Provides-Extra")))

    def requirements(self, markers: Mapping[str, str], extras: frozenset[str]) -> list[Requirement]:
        if extras not in self._requirements:
            self._requirements[extras] = self._parse_requirements(markers, extras)
        return self._requirements[extras]

    def _parse_requirements(self, markers: Mapping[str, str], extras: frozenset[str]) -> list[Requirement]:
        def applies(parsed: pep508.Requirement, extra: str) -> bool:
            return not parsed.marker or parsed.marker.evaluate({**markers, "extra": extra})

        found = []
        for line in self._fields("Requires-Dist"):
            its_extras: set[str] = set(map(canonicalize_name, re.findall(r"""extra\s*==\s*["']([^"']+)""", line)))
            if its_extras and not its_extras & extras:
                continue
            try:
                parsed = pep508.Requirement(line)
                if any(applies(parsed, extra) for extra in its_extras & extras or {""}):
                    wanted = frozenset(map(canonicalize_name, parsed.extras))
                    versions = parse_range(str(parsed.specifier))
                    found.append(Requirement(canonicalize_name(parsed.name), versions, wanted))
            except (ValueError, KeyError, RecursionError):
                self.problems.append(say("its requirement {line} is malformed", line=repr(shorten(line, 60))))
        return found

    def may_require(self, name: str) -> bool:
        any_spelling = "[-_.]+".join(map(re.escape, name.split("-")))
        return bool(re.search(rf"(?im)^Requires-Dist:\s*{any_spelling}(?![\w.-])", self._headers))

    @cached_property
    def binaries(self) -> list[RecordedFile]:
        return [file for file in self._recorded(_lines_of_binaries) if BINARY_NAME.search(file.path.name)]

    def files(self) -> list[RecordedFile]:
        return self._recorded(str.splitlines)

    def sizes_and_hashes(self) -> dict[str, tuple[int | None, str | None]]:
        """Return the data of `files` by path string. Making Paths for a whole environment would take a second."""
        return {path: (size, sha256) for path, size, sha256 in self._rows(str.splitlines)}

    def _recorded(self, lines_of: Callable[[str], Iterable[str]]) -> list[RecordedFile]:
        return [RecordedFile(self, Path(path), size, sha256) for path, size, sha256 in self._rows(lines_of)]

    def _rows(self, lines_of: Callable[[str], Iterable[str]]) -> Iterator[tuple[str, int | None, str | None]]:
        text = UNWATCHED.text_of(self.record, _RECORD_LIMIT)
        # Linux distributions drop the record so that pip will not remove their packages.
        if "\0" in text or (not text and os.path.lexists(self.record)):
            self.problems.append(say("its RECORD is empty or cannot be read"))
            return
        site = str(self.site.path)
        for line in filter(None, lines_of(text)):
            try:
                name, digest, size = next(csv.reader([line]))
                yield os.path.normpath(os.path.join(site, name)), int(size) if size else None, _sha256(digest)
            except (ValueError, csv.Error):
                self.problems.append(say("its RECORD is malformed"))

    def _fields(self, name: str) -> list[str]:
        return [value.strip() for value in re.findall(rf"(?im)^{name}:(.*)$", self._headers)]

    @cached_property
    def _headers(self) -> str:
        candidates = (self.info / "METADATA", self.info / "PKG-INFO", self.info)
        text = next(filter(None, map(UNWATCHED.text_of, candidates)), "")
        headers = re.sub(r"\n[ \t]+", " ", text.partition("\n\n")[0])
        if not re.search(r"(?im)^Name:", headers):
            self.problems.append(say("its METADATA is missing or cannot be read"))
        return headers


def every_wheel_in(site: SiteFolder) -> list[Wheel]:
    matches = filter(None, map(_INFO_FOLDER.fullmatch, UNWATCHED.names_in(site.path)))
    return [Wheel(match[1], match[2], site.path / match[0], site) for match in matches]


def wheels_in(site: SiteFolder) -> list[Wheel]:
    """Return the wheels in a folder. If an interrupted install left two records of one name, keep the later."""
    wheels: dict[str, Wheel] = {}
    for wheel in every_wheel_in(site):
        earlier, later = wheels.get(wheel.name), wheel
        if earlier and earlier.installed_at > later.installed_at:
            earlier, later = later, earlier
        if earlier and earlier.version != later.version:
            later.problems.append(say("{folder} is left over from another install", folder=earlier.info.name))
        wheels[wheel.name] = later
    return list(wheels.values())


def _lines_of_binaries(record: str) -> Iterable[str]:
    """Yield the lines that may name a binary. Searching beats splitting a framework's 10,000-line RECORD."""
    position = 0
    while match := _MAYBE_BINARY.search(record, position):
        start = record.rfind("\n", position, match.start()) + 1 or position
        position = record.find("\n", match.end()) + 1 or len(record)
        yield record[start:position].strip()


def _sha256(field: str) -> str | None:
    algorithm, _, encoded = field.partition("=")
    if algorithm == "sha256":
        # The standard is base64, but some build tools write hexadecimal.
        if re.fullmatch("[0-9a-f]{64}", encoded):
            return encoded
        with contextlib.suppress(ValueError):
            return base64.urlsafe_b64decode(encoded + "==").hex()
    return None
