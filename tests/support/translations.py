"""The catalogues of translations. `python -m support.translations` brings them into step with the sentences."""

from babel.messages.catalog import Catalog
from babel.messages.extract import extract_from_dir
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po, write_po

from cudacanary.presentation.language import CATALOGS

SOURCES = sorted(CATALOGS.glob("*/LC_MESSAGES/*.po"))


def english():
    catalog = Catalog()
    for file, _, text, *_ in extract_from_dir(CATALOGS.parent, keywords={"Sentence": None, "Plural": (1, 2)}):
        catalog.add(text, auto_comments=[file])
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
