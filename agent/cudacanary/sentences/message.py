"""A sentence as data: its template and its arguments. It becomes text only when it is shown or stored."""

from msgspec import Struct


class Message(Struct, frozen=True):
    template: str
    arguments: "tuple[tuple[str, str | Message], ...]" = ()

    def __str__(self) -> str:
        return self.template.format(**dict(self.arguments))

    def __format__(self, spec: str) -> str:
        """`{name:lower}` in a template lets a whole sentence carry on from the words before it."""
        text = str(self)
        return text[:1].lower() + text[1:] if spec == "lower" else text


class Sentence:
    """A template. Call it with a value for each placeholder."""

    def __init__(self, template: str) -> None:
        self.template = template

    def __call__(self, **values: object) -> Message:
        return Message(self.template, tuple((name, as_argument(value)) for name, value in values.items()))


class Plural:
    """Two templates, of which a count chooses one."""

    def __init__(self, one: str, several: str) -> None:
        self.one, self.several = Sentence(one), Sentence(several)

    def __call__(self, count: int, /, **values: object) -> Message:
        return (self.one if count == 1 else self.several)(**values)


def as_argument(value: object) -> str | Message:
    return value if isinstance(value, Message) else str(value)


def verbatim(text: object) -> Message:
    """A message for text that is not ours to translate, such as a path or another program's error."""
    return Message("{text}", (("text", as_argument(text)),))
