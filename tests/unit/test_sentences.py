"""Each sentence is a whole template that is used, and is given the values that it has places for."""

import ast
import importlib
import re
import string
from collections import defaultdict
from pathlib import Path

import cudacanary
from cudacanary.sentences.message import Plural, Sentence

SOURCE = Path(cudacanary.__file__).parent
SENTENCES = {
    (path.stem, name): value
    for path in (SOURCE / "sentences").glob("*.py")
    for name, value in vars(importlib.import_module(f"cudacanary.sentences.{path.stem}")).items()
    if isinstance(value, Sentence | Plural)
}


def places(sentence):
    if isinstance(sentence, Plural):
        return places(Sentence(sentence.one)) | places(Sentence(sentence.several))
    return {name for _, name, _, _ in string.Formatter().parse(sentence.template) if name}


def uses():
    """For each sentence, the keywords of each call, or None where it is passed on to be called elsewhere."""
    found = defaultdict(list)
    for path in SOURCE.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        imports = (node for node in nodes if isinstance(node, ast.ImportFrom) and node.module == "cudacanary.sentences")
        modules = {alias.asname or alias.name: alias.name for node in imports for alias in node.names}
        calls = {node.func: {word.arg for word in node.keywords} for node in nodes if isinstance(node, ast.Call)}
        for node in nodes:
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in modules:
                found[modules[node.value.id], node.attr].append(calls.get(node))
    for template in (SOURCE / "presentation/page").glob("report.*"):
        for name in re.findall(r"\bsay\.([A-Z_]+)", template.read_text()):
            found["page", name].append(None)
    return found


def test_every_sentence_is_used_and_every_call_fills_its_places():
    found = uses()
    assert sorted(SENTENCES.keys() - found.keys()) == []
    calls = ((key, keywords) for key in SENTENCES for keywords in found[key] if keywords is not None)
    assert [key for key, keywords in calls if keywords != places(SENTENCES[key])] == []


def test_a_reason_that_ends_in_a_full_stop_gets_no_second():
    assert str(Sentence("Not kept: {reason:clause}.")(reason="Access is denied.")) == "Not kept: Access is denied."


def test_braces_in_a_value_stay_text():
    inner = Sentence("{name} is damaged")(name="{path}")
    assert str(Sentence("Also, {title:lower}")(title=inner)) == "Also, {path} is damaged"
