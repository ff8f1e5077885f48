"""Say what a failed use means: what the release lacks, where the project needs it, and the way forward."""

import re

from cudacanary.messages import Message, Sentence, say
from cudacanary.model.failure import Lack
from cudacanary.model.imports import Import

_TITLES = {
    "attribute": Sentence("{package} no longer has `{name}` ({place})"),
    "keyword": Sentence("{package} no longer takes `{name}` ({place})"),
    "count": Sentence("{package} no longer takes {name} positional arguments in `{called}` ({place})"),
    "required": Sentence("{package} now requires `{name}` in `{called}` ({place})"),
    "parameter": Sentence("{package} now passes `{name}` to your `{said}` ({place})"),
    "refusal": Sentence("{package} no longer provides `{name}` ({place}): {said}"),
}


def title_of(use: Import, lack: Lack, package: object) -> Message:
    called = use.dotted.rpartition(".")[2] if "()" not in (use.name or "") else _method_in(use)
    said: str | Message = lack.said
    if lack.kind == "refusal":  # such a message goes on for lines, and its first clause has the reason
        said = re.split(r"[,.] ", lack.said)[0]
        said = say("it {does}", does=said.partition(" ")[2]) if said.startswith(f"{lack.name} ") else said
    return _TITLES[lack.kind](package=package, name=lack.name, called=called, said=said, place=use.place)


def detail_of(use: Import, lack: Lack) -> Message:
    what = f"{use.dotted}().{_method_in(use)}" if "()" in (use.name or "") else use.dotted
    if lack.kind in ("attribute", "refusal") and lack.said:
        return say("`{what}` fails in {file}: {error}", what=what, file=use.file, error=lack.said)
    return say("`{what}` is used in {file}.", what=what, file=use.file)


def way_forward(use: Import, lack: Lack) -> Message | None:
    """Return the change to the project's code that suits the new release, if one is known."""
    if lack.new_name:
        advice = Sentence("Change `{name}` in {place}. Its new name is probably `{new_name}`.")
        return advice(name=lack.name, place=use.place, new_name=lack.new_name)
    if lack.kind == "parameter":
        return say(
            "Add `{name}` to the parameters of `{method}` in {place}.",
            name=lack.name,
            method=lack.said,
            place=use.place,
        )
    return None if lack.kind == "refusal" else say("Adapt the code in {place} to the new release.", place=use.place)


def _method_in(use: Import) -> str:
    return (use.name or "").rpartition(".")[2].partition("(")[0]
