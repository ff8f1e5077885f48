"""The catalogues of translations. `python -m support.translations` brings them into step with the source."""

import ast

from babel.messages.catalog import Catalog
from babel.messages.extract import extract_from_dir
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po, write_po

from cudacanary.presentation.language import CATALOGS

SOURCE = CATALOGS.parents[1]
SOURCES = sorted(CATALOGS.glob("*/LC_MESSAGES/*.po"))


def calls():
    """Every call in the source that makes a message: its function's name, its templates and its keywords."""
    for path in sorted(SOURCE.rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        for call in calls:
            name = ast.unparse(call.func)
            if name in ("say", "say_plural", "Sentence") and isinstance(call.args[0], ast.Constant):
                texts = tuple(each.value for each in call.args[: 2 if name == "say_plural" else 1])
                use = call if name != "Sentence" else _next_call_of(call, nodes, calls)
                yield name, texts, use and {word.arg for word in use.keywords}


def _next_call_of(sentence, nodes, calls):
    """The call that fills a `Sentence` which is given a name, or None for one in a table."""
    names = [ast.unparse(node.targets[0]) for node in nodes if isinstance(node, ast.Assign) and node.value is sentence]
    later = (call for call in calls if ast.unparse(call.func) in names and call.lineno > sentence.lineno)
    return min(later, key=lambda call: call.lineno, default=None)


def english():
    catalog = Catalog()
    for _, texts, _ in calls():
        catalog.add(texts if texts[1:] else texts[0])
    for _, _, text, *_ in extract_from_dir(
        SOURCE, [("**.html", "jinja2"), ("**.md", "jinja2")], keywords={"say": None}
    ):
        catalog.add(text)
    return catalog


def read(source):
    with source.open("rb") as file:
        return read_po(file, abort_invalid=True)


def _update(source):
    """A sentence that has changed keeps its old translation, marked as fuzzy."""
    catalog = read(source)
    catalog.update(english(), update_creation_date=False)
    with source.open("wb") as text, source.with_suffix(".mo").open("wb") as compiled:
        write_po(text, catalog, width=0, no_location=True, ignore_obsolete=True)
        write_mo(compiled, catalog)


if __name__ == "__main__":
    for source in SOURCES:
        _update(source)
