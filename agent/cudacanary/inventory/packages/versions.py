"""Requirements and version ranges."""

import re

from msgspec import Struct
from packaging.specifiers import Specifier, SpecifierSet
from packaging.version import Version


class Requirement(Struct, frozen=True):
    name: str
    versions: SpecifierSet
    extras: frozenset[str] = frozenset()

    def __str__(self) -> str:
        """Format for people: 'nvidia-nccl-cu13 2.30.7', 'typing-extensions >=4.10' or just the name."""
        return f"{self.name} {self.exact_version or tightest(self.versions)}".strip()

    @property
    def exact_version(self) -> str | None:
        pins = (spec.version.removesuffix(".*") for spec in self.versions if spec.operator in ("==", "==="))
        return max(pins, key=len, default=None)

    def allows(self, version: str) -> bool:
        """Return whether a version meets the requirement. A version that cannot be parsed is allowed."""
        parsed = parse_version(version)
        return parsed is None or self.versions.contains(parsed, prereleases=True)


def parse_range(text: str) -> SpecifierSet:
    """Parse a range, or raise ValueError. Numbers too long for `int` are rejected here: packaging fails only later."""
    if re.search(r"\d{100}", text):
        raise ValueError("a number is too long")
    return SpecifierSet(text)


def parse_version(text: str) -> Version | None:
    try:
        return Version(text)
    except ValueError:
        return None


def without_label(version: str) -> str:
    """Strip a version's local label: 2.9.0 for 2.9.0+cu128."""
    return version.partition("+")[0]


def tightest(versions: SpecifierSet) -> str:
    """Format a range without redundant bounds, and with the lower bound first."""

    def bounds(*operators: str) -> list[Specifier]:
        chosen = (spec for spec in versions if spec.operator in operators)
        return sorted(chosen, key=lambda s: (parse_version(s.version) or Version("0"), s.operator in (">", "<=")))

    rest = sorted(str(spec) for spec in versions if spec.operator not in (">", ">=", "<", "<="))
    return ",".join(dict.fromkeys(map(str, [*bounds(">", ">=")[-1:], *bounds("<", "<=")[:1], *rest])))
