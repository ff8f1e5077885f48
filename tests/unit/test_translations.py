"""Every sentence has its translation, and the language is chosen as users expect."""

import gettext
import re
import string
from pathlib import Path

import click
import pytest
from babel.messages.extract import extract_from_dir

from cudacanary.cli.group import CLICKS_OWN
from cudacanary.messages import one_line, say, say_plural
from cudacanary.model.finding import Finding, Kind, Severity
from cudacanary.model.report import EnvironmentReport, Status
from cudacanary.model.report_json import environment_from_json, environment_to_json
from cudacanary.presentation import language
from cudacanary.system.settings import LANGUAGES
from cudacanary.text import wrapped
from support.translations import SOURCES, english, read

UPDATE = "run `PYTHONPATH=tests python -m support.translations`, and translate what is new or fuzzy"
# What a reader has to type or search for.
LITERAL = re.compile(r"`[^`]+`|(?<![\w-])--[a-z-]+|\b[A-Z]+(?:_[A-Z]+)+\b")


def forms(text):
    return [text] if isinstance(text, str) else list(text)


def translated_in(source):
    return [each for each in read(source) if each.id and all(forms(each.string)) and not each.fuzzy]


def places(template):
    fields = string.Formatter().parse(template)
    return {(name, spec.replace("lower", ""), conversion) for _, name, spec, conversion in fields if name is not None}


def test_each_language_in_the_settings_has_a_catalogue():
    assert {source.parents[1].name for source in SOURCES} == set(LANGUAGES) - {"auto", "en"}


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.parents[1].name)
class TestCatalogue:
    @pytest.mark.full  # a message without a translation is shown in English, so only a release needs them all
    def test_none_is_missing_or_stale(self, source):
        done = {each.id for each in translated_in(source)}
        assert done ^ {each.id for each in english() if each.id} == set(), UPDATE

    def test_placeholders_commands_and_variables_are_kept(self, source):
        for each in translated_in(source):
            original = forms(each.id)[-1]
            for text in forms(each.string):
                assert places(text) == places(original), original
                assert set(LITERAL.findall(original)) <= set(LITERAL.findall(text)), original

    def test_the_compiled_one_is_fresh(self, source):
        compiled = gettext.translation("cudacanary", language.CATALOGS, [source.parents[1].name])
        for each in translated_in(source):
            served = compiled.ngettext(*each.id, 2) if each.pluralizable else compiled.gettext(each.id)
            assert served == forms(each.string)[-1], UPDATE


def test_clicks_own_words_are_still_its_words():
    its_words = {text for _, _, text, *_ in extract_from_dir(Path(click.__file__).parent)}
    ours = {(each.template, each.plural) if each.plural else each.template for each in CLICKS_OWN}
    assert ours <= its_words


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"LANG": "zh_CN.UTF-8"}, "zh_CN"),
        ({"LANG": "zh_SG.GBK"}, "zh_CN"),
        ({"LANG": "en_US.UTF-8", "LC_MESSAGES": "zh_CN"}, "zh_CN"),
        ({"LANG": "de_DE.UTF-8", "LANGUAGE": "de:zh_CN:en"}, "zh_CN"),
        ({"LANG": "zh_CN.UTF-8", "LANGUAGE": "en_GB:zh_CN"}, "en"),
        ({"LANG": "zh_CN.UTF-8", "LANGUAGE": "zh_CN", "LC_ALL": "C"}, "en"),
        ({"LANG": "zh_TW.UTF-8"}, "en"),
        ({}, "en"),
    ],
)
def test_the_systems_language(monkeypatch, variables, expected):
    monkeypatch.setattr(language.os, "environ", variables)
    assert language._system_language.__wrapped__() == expected


def test_a_message_without_a_translation_is_shown_in_english():
    with language.speaking("zh_CN"):
        assert language.translated(say("{name} is brand new", name="x")) == "x is brand new"


def test_a_stored_finding_can_be_shown_in_another_language_and_a_damaged_one_is_refused():
    message = say_plural(
        "{build} needs {needs}, which is not installed",
        "{build} needs {needs}, which are not installed",
        2,
        build="tf {1}",
        needs="x" * 200,
    )
    report = EnvironmentReport(
        "ml", "/ml", "/ml", Status.BROKEN, findings=(Finding(Kind.CHECK_FAILED, Severity.ERROR, message),)
    )
    text = environment_to_json(report)
    (stored,) = environment_from_json(text).findings
    assert stored.title == report.findings[0].title
    with language.speaking("zh_CN"):
        assert language.translated(stored.heading) == str(one_line(message.rendered(language.catalog_of("zh_CN")), 120))
    with pytest.raises(ValueError, match="lost"):
        environment_from_json(text.replace("{needs}", "{lost}"))


def test_chinese_wraps_at_half_as_many_characters():
    assert [len(line) for line in wrapped("环" * 70, 60)] == [30, 30, 10]
    assert wrapped("", 60) == []
