"""Read what an error says: its cause, the names in it, and its kind by the patterns in config/errors.toml."""

import functools
import re
from collections.abc import Iterable
from itertools import islice, pairwise

from msgspec import Struct

from cudacanary.codec import from_plain
from cudacanary.masking import masked
from cudacanary.model.finding import Kind, Step
from cudacanary.system.files.resources import table
from cudacanary.text import shorten
from cudacanary.tracebacks.chains import SITE_PACKAGES, Frame, Raised, chains_in, path_at_end, split_at_site, tidied

_MATCHES_READ, _LONGEST_MATCHED_LINE = 20, 400
_LIBRARY = re.compile(r"(?i)(?<![\w.+-])[\w.+-]{1,100}?\.(?:so(?:\.\d{1,5}){0,4}|dll|pyd)(?!\w)")
_SYMBOL = re.compile(r"undefined symbol: ?(\w+)|symbol (\w+),? version")
_MODULE = re.compile(r"(?:No module named|while importing|' from|module(?= '[\w.]{1,100}' has no)) '?(\w[\w.]*\w|\w)")
FROM_OWN_FILE = re.compile(r"cannot import name .{1,300}\((?![^)]{0,400}-packages)[^()]{1,400}\.py\)")
_INTERPRETER = re.compile(r'(?im)^venv "([^"\n]{1,400}python\.exe)"')
_REST_OF_PATH = re.compile(r"""[^\s"':)]*""")
_LONGEST_HEADLINE, _LONGEST_LINE = 400, 1000
# A log that repeats itself says nothing new.
_CHAINS_READ, _LINKS_READ, _FILES_READ = 20, 10, 200


class Symptom(Struct, frozen=True):
    """A row of errors.toml: a pattern in an error's text, and the kinds of finding that can cause it."""

    key: str
    pattern: str
    unless: str | None = None
    likely: tuple[Kind, ...] = ()
    areas: tuple[str, ...] = ()
    step: Step | None = None
    vague: bool = False

    def may_come_from(self, kind: Kind) -> bool:
        return kind in self.likely or kind.area.name in self.areas


@functools.cache
def symptoms() -> dict[str, Symptom]:
    return {key: from_plain(Symptom, {"key": key, **row}) for key, row in table("errors.toml").items()}


def symptom_in(text: str) -> tuple[Symptom, int] | None:
    """Return the first symptom in the table that matches the text, and the position of the match."""
    for symptom in symptoms().values():
        for match in islice(re.finditer(symptom.pattern, text, re.IGNORECASE), _MATCHES_READ):
            before = text[max(0, match.start() - _LONGEST_MATCHED_LINE) : match.start()].rpartition("\n")[2]
            if not (symptom.unless and re.search(symptom.unless, before)):
                return symptom, match.start()
    return None


def has_symptom(error: object, *keys: str) -> bool:
    """Check whether an error's symptom has one of these keys."""
    return (found := symptom_in(str(error))) is not None and found[0].key in keys


class PastedError(Struct, frozen=True):
    text: str
    """The whole pasted text, cleaned up."""
    headline: str
    symptom: Symptom | None
    frames: tuple[Frame, ...]
    """The frames of the whole chain, starting with the innermost frame of this error."""
    installed_files: tuple[str, ...]
    """The paths into site-packages, the nearest to the error first."""
    libraries: tuple[str, ...]
    symbol: str | None
    module: str | None

    @property
    def likely_causes(self) -> tuple[Kind, ...]:
        return self.symptom.likely if self.symptom else ()

    @property
    def raised_in(self) -> Frame | None:
        return _innermost(self.frames)

    @property
    def is_users_own(self) -> bool:
        return not self.symptom and bool(self.raised_in and not self.raised_in.is_installed)

    @property
    def interpreter(self) -> str | None:
        """The Python that Stable Diffusion's web UI and its forks name in their first line."""
        return match[1] if (match := _INTERPRETER.search(self.text)) else None

    @property
    def sites(self) -> list[str]:
        return list(dict.fromkeys(parts[0] for parts in map(split_at_site, self.installed_files) if parts))


def read_error(pasted: str) -> PastedError | None:
    """Parse pasted text, or return None if it holds no error."""
    text = tidied(pasted)
    chains, loose_frames = chains_in(text)
    if chains:
        chain, raised, symptom = _main_error(chains[-_CHAINS_READ:])
        if symptom or raised.frames or not symptom_in(text):
            return _pasted_error(text, raised, symptom, chain)
    if not (found := symptom_in(text)):
        return None
    # A library's log or a warning, which has no exception.
    symptom, place = found
    start = max(text.rfind("\n", 0, place) + 1, place - _LONGEST_LINE // 2)
    line = text[start : start + _LONGEST_LINE].partition("\n")[0]
    return _pasted_error(text, Raised(line, tuple(loose_frames)), symptom, [])


def exception_in(output: str) -> tuple[Raised, list[Frame]] | None:
    """Return the main exception in a program's output, and every frame that led to it, innermost first."""
    chains, loose_frames = chains_in(tidied(output))
    if not chains:
        return None
    chain, raised, _ = _main_error(chains[-_CHAINS_READ:])
    # pytest names the innermost frame after the exception.
    return raised, list(dict.fromkeys([*reversed(loose_frames), *frames_of([raised, *chain])]))


def frames_of(chain: Iterable[Raised]) -> list[Frame]:
    """Return the frames of these exceptions, innermost first within each."""
    return list(dict.fromkeys(frame for raised in chain for frame in reversed(raised.frames)))


def _main_error(chains: list[list[Raised]]) -> tuple[list[Raised], Raised, Symptom | None]:
    """Find the root cause in the last chain, or in an earlier one if a launcher only says that its child failed."""
    for whole in reversed(chains):
        chain = whole[:_LINKS_READ]
        if known := [(raised, symptom) for raised in chain if (symptom := _symptom_of(raised))]:
            return chain, *min(known, key=lambda pair: pair[1].vague)
        if _is_in_users_code(chain[-1]):
            return chain, chain[-1], None
    return chains[-1][-_LINKS_READ:], chains[-1][-1], None


def _symptom_of(raised: Raised) -> Symptom | None:
    """Classify an exception by its first line. Later lines may be anything, so they count only if a package or an
    import failed.
    """
    first = symptom_in(raised.headline)
    if first and not first[0].vague:
        return first[0]
    if first and _is_in_users_code(raised) and FROM_OWN_FILE.search(raised.headline):
        return None  # one of the user's modules imports another
    if (first or not _is_in_users_code(raised)) and (found := symptom_in(raised.text)):
        return found[0]
    return symptoms()["failed-import"] if _is_in_an_import(raised) and not _is_in_users_code(raised) else None


def _innermost(frames: tuple[Frame, ...]) -> Frame | None:
    return next((frame for frame in frames if not frame.is_machinery), None)


def _is_in_users_code(raised: Raised) -> bool:
    frame = _innermost(raised.frames[::-1])
    return bool(frame and not frame.is_installed)


def _is_in_an_import(raised: Raised) -> bool:
    """Check whether a package's top-level code was running, other than as the program that `python -m` starts."""
    return not raised.text.startswith("KeyboardInterrupt") and any(
        frame.is_installed and frame.function in (None, "<module>") and "runpy" not in caller.path
        for caller, frame in pairwise(raised.frames)
    )


def _pasted_error(text: str, raised: Raised, symptom: Symptom | None, chain: list[Raised]) -> PastedError:
    frames = tuple(frames_of([raised, *chain]))
    message = _line_with_symptom(raised, symptom) if chain else raised.text
    files = [*_installed_files_in(message), *(frame.path for frame in frames if frame.is_installed)]
    symbol, module = _SYMBOL.search(message), _MODULE.search(message)
    return PastedError(
        text,
        shorten(masked(" ".join(message.split())), _LONGEST_HEADLINE),
        symptom,
        frames,
        tuple(dict.fromkeys(files or _installed_files_in(text)))[:_FILES_READ],
        tuple(dict.fromkeys(_LIBRARY.findall(message))),
        symbol and (symbol[1] or symbol[2]),
        module and module[1],
    )


def _line_with_symptom(raised: Raised, symptom: Symptom | None) -> str:
    """Return the line that matches the symptom. Some packages put a page of advice before the original error."""
    lines = (raised.headline, *raised.text.split("\n")[1:])
    return next((line for line in lines if symptom and re.search(symptom.pattern, line, re.IGNORECASE)), lines[0])


def _installed_files_in(text: str) -> list[str]:
    files, done = [], 0
    for site in SITE_PACKAGES.finditer(text):
        if site.start() >= done and (rest := _REST_OF_PATH.match(text, site.end())):
            files.append(path_at_end(text[done : site.end()]) + rest[0])
            done = rest.end()
    return files
