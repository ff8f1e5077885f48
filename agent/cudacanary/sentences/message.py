"""A sentence as data: its template and its arguments. It becomes text only when it is shown or stored."""

from typing import Protocol

from msgspec import Struct
from msgspec.structs import force_setattr

from cudacanary.masking import masked
from cudacanary.text import printable, shorten


class Catalog(Protocol):
    """The templates of another language, as gettext serves them."""

    def gettext(self, message: str, /) -> str: ...

    def ngettext(self, one: str, several: str, count: int, /) -> str: ...


class Message(Struct, frozen=True, omit_defaults=True):
    """Its `str` is English, for JSON and logs. What a person reads goes through presentation.language."""

    template: str
    arguments: "tuple[tuple[str, str | Message], ...]" = ()
    plural: str | None = None
    """The template for a count other than 1."""
    count: int = 1

    def __post_init__(self) -> None:
        """This also runs for one that is read from a file, which an earlier release may have left unmasked."""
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
    """An argument's text, which the template can fit to its place."""

    def __format__(self, spec: str) -> str:
        if spec == "lower":  # to carry on from the words before it
            return self[:1].lower() + self[1:]
        if spec == "clause":  # Windows ends its own messages with a full stop
            return self.rstrip(".。")
        return shorten(printable(self), int(spec)) if spec else str(self)


class Sentence:
    """A template. Call it with a value for each placeholder."""

    def __init__(self, template: str) -> None:
        self.template = template

    def __call__(self, **values: object) -> Message:
        return Message(self.template, _arguments(values))


class Plural:
    """Two templates, of which a count chooses one."""

    def __init__(self, one: str, several: str) -> None:
        self.one, self.several = one, several

    def __call__(self, count: int, /, **values: object) -> Message:
        return Message(self.one, _arguments(values), self.several, count)


def _arguments(values: dict[str, object]) -> tuple[tuple[str, str | Message], ...]:
    return tuple((name, as_argument(value)) for name, value in values.items())


def as_argument(value: object) -> str | Message:
    """A value that has a `message`, as an error or a change has, stays translatable."""
    message = getattr(value, "message", value)
    return message if isinstance(message, Message) else str(value)


def verbatim(text: object) -> Message:
    """A message for text that is not ours to translate, such as a path or another program's error."""
    argument = as_argument(text)
    return argument if isinstance(argument, Message) else Message("{text}", (("text", argument),))


def one_line(text: object, limit: int) -> Message:
    """It as one line that is safe to show, of at most `limit` characters in any language."""
    return Message(f"{{text:{limit}}}", (("text", verbatim(text)),))
