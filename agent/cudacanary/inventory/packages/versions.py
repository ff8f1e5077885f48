"""Requirements, and ranges of versions."""

import re

from msgspec import Struct
from packaging.specifiers import Specifier, SpecifierSet
from packaging.version import Version


class Requirement(Struct, frozen=True):
    name: str
    versions: SpecifierSet
    extras: frozenset[str] = frozenset()

    def __str__(self) -> str:
        """As people say it: 'nvidia-nccl-cu13 2.30.7', 'typing-extensions >=4.10' or just the name."""
        return f"{self.name} {self.exact_version or tightest(self.versions)}".strip()

    @property
    def exact_version(self) -> str | None:
        pins = (spec.version.removesuffix(".*") for spec in self.versions if spec.operator in ("==", "==="))
        return max(pins, key=len, default=None)

    def allows(self, version: str) -> bool:
        """Whether a version meets it. One that cannot be compared gets the benefit of the doubt."""
        parsed = parse_version(version)
        return parsed is None or self.versions.contains(parsed, prereleases=True)


def parse_range(text: str) -> SpecifierSet:
    """A range from its text. Raises ValueError, also for a number too long for `int`, which packaging meets late."""
    if re.search(r"\d{100}", text):
        raise ValueError("a number is too long")
    return SpecifierSet(text)


def parse_version(text: str) -> Version | None:
    try:
        return Version(text)
    except ValueError:
        return None


def without_label(version: str) -> str:
    """A version without its local label: 2.9.0 for 2.9.0+cu128."""
    return version.partition("+")[0]


def tightest(versions: SpecifierSet) -> str:
    """A range as text, without the bounds that others make redundant, and with the lower one first."""

    def bounds(*operators: str) -> list[Specifier]:
        chosen = (spec for spec in versions if spec.operator in operators)
        return sorted(
            chosen, key=lambda spec: (parse_version(spec.version) or Version("0"), spec.operator in (">", "<="))
        )

    rest = sorted(str(spec) for spec in versions if spec.operator not in (">", ">=", "<", "<="))
    return ",".join(dict.fromkeys(map(str, [*bounds(">", ">=")[-1:], *bounds("<", "<=")[:1], *rest])))
