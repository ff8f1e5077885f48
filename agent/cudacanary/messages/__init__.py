"""Text for people. `say` makes a `Message`, which is translated only when it is shown.

Write each message in place, as a whole English sentence with placeholders. That text is also its key in the catalogues
under locale/.
"""

import functools
from collections.abc import Iterable
from typing import Protocol

from msgspec import Struct
from msgspec.structs import force_setattr

from cudacanary.masking import masked
from cudacanary.text import abridge, printable


class Catalog(Protocol):
    """The templates of another language, as gettext serves them."""

    def gettext(self, message: str, /) -> str: ...

    def ngettext(self, one: str, several: str, count: int, /) -> str: ...


class Message(Struct, frozen=True, omit_defaults=True):
    """A translatable text. Its `str` is English, for JSON and logs. presentation.language translates it for people."""

    template: str
    arguments: "tuple[tuple[str, str | Message], ...]" = ()
    plural: str | None = None
    """The template for a count other than 1."""
    count: int = 1

    def __post_init__(self) -> None:
        """Mask secrets. This also runs for a stored message, which an older release may have left unmasked."""
        safe = tuple((name, masked(value) if isinstance(value, str) else value) for name, value in self.arguments)
        force_setattr(self, "arguments", safe)

    def __str__(self) -> str:
        return self.rendered(None)

    def rendered(self, catalog: Catalog | None) -> str:
        if catalog and self.plural:
            template = catalog.ngettext(self.template, self.plural, self.count)
        elif catalog:
            template = catalog.gettext(self.template)
        else:
            template = self.plural if self.plural and self.count != 1 else self.template
        texts = (
            (name, value.rendered(catalog) if isinstance(value, Message) else value) for name, value in self.arguments
        )
        return template.format_map({name: _Part(text) for name, text in texts})


class _Part(str):
    """An argument's text. Its format spec can be `lower`, `clause` (no final full stop) or a maximum length."""

    def __format__(self, spec: str) -> str:
        if spec == "lower":  # to continue a sentence
            return self[:1].lower() + self[1:]
        if spec == "clause":  # Windows ends its own messages with a full stop
            return self.rstrip(".。")
        return abridge(printable(self), int(spec)) if spec else str(self)


def say(template: str, /, **values: object) -> Message:
    """Return a message with a value for each placeholder."""
    return Message(template, _arguments(values))


def say_plural(one: str, several: str, count: int, /, **values: object) -> Message:
    """Return a message whose template depends on `count`. The templates can also use it as {count}."""
    return Message(one, _arguments({"count": count, **values}), several, count)


class Sentence:
    """A template whose values come later, as in a table. Call it like `say`."""

    def __init__(self, template: str) -> None:
        self.template = template

    def __call__(self, **values: object) -> Message:
        return say(self.template, **values)


def _arguments(values: dict[str, object]) -> tuple[tuple[str, str | Message], ...]:
    return tuple((name, _as_argument(value)) for name, value in values.items())


def _as_argument(value: object) -> str | Message:
    """Return the value's `message` if it has one, as errors and changes do, so that it stays translatable."""
    message = getattr(value, "message", value)
    return message if isinstance(message, Message) else str(value)


def verbatim(text: object) -> Message:
    """Return a message for text that is not translated, such as a path or another program's error."""
    argument = _as_argument(text)
    return argument if isinstance(argument, Message) else Message("{text}", (("text", argument),))


def one_line(text: object, limit: int) -> Message:
    """Return the text as one line that is safe to show, of at most `limit` characters in any language."""
    return Message(f"{{text:{limit}}}", (("text", verbatim(text)),))


def listing(items: Iterable[object], most: int = 3) -> Message:
    """Join the distinct items as 'a', 'a and b' or 'a, b, c and 4 more'."""
    names = list(dict.fromkeys(map(_as_argument, items)))
    if len(names) > most:
        names[most:] = [say("{count} more", count=len(names) - most)]
    if len(names) < 2:
        return verbatim(names[0] if names else "")
    return say("{first} and {last}", first=separated(names[:-1]), last=names[-1])


def separated(items: Iterable[object]) -> Message:
    """Join one or more items as 'a, b, c'."""
    return functools.reduce(lambda a, b: say("{first}, {second}", first=a, second=b), map(verbatim, items))


def paragraph(sentences: Iterable[Message]) -> Message:
    """Join one or more sentences."""
    return functools.reduce(lambda a, b: say("{first} {second}", first=a, second=b), sentences)
