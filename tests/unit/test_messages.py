"""Each message is a whole template, is given the values that it has places for, and is shortened with care."""

import string

import pytest

from cudacanary.cli.group import CLICKS_OWN
from cudacanary.messages import Sentence, one_line
from support.translations import calls


def test_every_call_fills_the_places_of_its_template():
    clicks_own, made = {each.template for each in CLICKS_OWN}, list(calls())
    assert len(made) > 500
    for name, texts, keywords in made:
        places = {each[1] for text in texts for each in string.Formatter().parse(text) if each[1]}
        if keywords is not None and None not in keywords and texts[0] not in clicks_own:  # None is `**values`
            assert places - ({"count"} if name == "say_plural" else set()) <= keywords, texts


@pytest.mark.parametrize(
    ("error", "word"),
    [
        ("TypeError: TrainingArguments.__init__() got an unexpected keyword argument 'eval_mode'", "'eval_mode'"),
        ("AttributeError: partially initialized module 'torch' has no attribute 'accelerator'", "'accelerator'"),
        ("ImportError: cannot import name 'cached' from 'hub' (/home/a/.venv/lib/python3.11/hub/x.py)", "'cached'"),
        ("OSError: /home/a/work/.venv/lib/python3.11/site-packages/x/libx.so: undefined symbol: foo", "libx.so"),
        ("ImportError: Model requires PyTorch 2.6 or newer than that. See the page for help on this.", "PyTorch 2.6"),
    ],
)
def test_a_long_title_keeps_the_culprit_and_the_word_that_matters(error, word):
    title = str(one_line(f"The change to transformers, peft and 37 more broke train.py: {error}", 120))
    assert (len(title) <= 120, "transformers" in title, word in title) == (True, True, True), title


def test_a_reason_that_ends_in_a_full_stop_gets_no_second():
    assert str(Sentence("Not kept: {reason:clause}.")(reason="Access is denied.")) == "Not kept: Access is denied."


def test_braces_in_a_value_stay_text():
    inner = Sentence("{name} is damaged")(name="{path}")
    assert str(Sentence("Also, {title:lower}")(title=inner)) == "Also, {path} is damaged"
