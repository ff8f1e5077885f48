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
        for call in (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call)):
            name = ast.unparse(call.func)
            if name in ("say", "say_plural", "Sentence") and isinstance(call.args[0], ast.Constant):
                texts = tuple(each.value for each in call.args[: 2 if name == "say_plural" else 1])
                yield name, texts, {word.arg for word in call.keywords}


def english():
    catalog = Catalog()
    for _, texts, _ in calls():
        catalog.add(texts if texts[1:] else texts[0])
    for _, _, text, *_ in extract_from_dir(SOURCE, [("**/report.[hm]*", "jinja2")], keywords={"say": None}):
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
