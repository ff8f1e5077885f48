"""Reading the settings."""

import re
from pathlib import Path

import pytest
from msgspec.structs import asdict

from cudacanary.errors import CanaryError
from cudacanary.system.files.resources import data_file
from cudacanary.system.settings import OwnSettings, Settings, load_settings

FORMAT_1 = (Path(__file__).parents[2] / "formats/settings-1.toml").read_text()
NOTEPAD = [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]


def test_the_commented_file_holds_the_defaults_and_its_examples_are_valid(tmp_path):
    text = data_file("config", "default.toml").read_text()
    assert load_settings(data_file("config", "default.toml")) == Settings()
    assert set(re.findall(r"(?m)^(?:# \[)?(\w+)(?: =|\.)", text)) == {"version", *asdict(Settings())}
    (tmp_path / "c.toml").write_text(re.sub(r"(?m)^# (\[|\w+ = )", r"\1", text))
    assert list(load_settings(tmp_path / "c.toml").environment) == ["ml", "finetune", "vision", r"C:\envs\tf"]


@pytest.mark.parametrize(("encoding", "newline"), NOTEPAD, ids=[encoding for encoding, _ in NOTEPAD])
def test_format_1_opens_whole_however_notepad_saved_it(tmp_path, encoding, newline):
    """The file is as format 1 has it. It must never be edited."""
    (tmp_path / "c.toml").write_text(FORMAT_1, encoding, newline=newline)
    own = OwnSettings({"LD_LIBRARY_PATH": "/opt/cudnn/lib:$LD_LIBRARY_PATH"}, ("no-cuda-build",))
    assert load_settings(tmp_path / "c.toml") == Settings(
        ("~/ml", r"D:\ComfyUI\python_embeded"),
        ("old-*",),
        ("/data",),
        False,
        "named",
        ("library-shared",),
        False,
        ("ntfy://my-topic",),
        "/var/lib/metrics/cudacanary.prom",
        {"ml": own},
    )


@pytest.mark.parametrize(
    ("text", "line", "mend"),
    [
        pytest.param(r'environments = ["C:\Users\me"]', 1, r"single quotes: 'C:\Users\me'", id="bad escape"),
        pytest.param(
            'ignore = [\n  "ok",\n' + r'  "C:\new\torch",' + "\n]",
            3,
            r"single quotes: 'C:\new\torch'",
            id="silent escape",
        ),
        pytest.param(r'ignore = ["D:\"]', 1, r"single quotes: 'D:\'", id="escaped quote"),
        pytest.param("# enviroments = []\nenviroments = []", 2, "Did you mean `environments`?", id="misspelt key"),
        pytest.param("environment = ['a']", 1, "the list is called `environments`", id="table as a list"),
        pytest.param("environments = '~/ml'", 1, "must be a list", id="text for a list"),
        pytest.param("ignore = ['']", 1, "must be a list of quoted text", id="empty text"),
        pytest.param("environments = [~/ml]", 1, "single quotes", id="no quotes"),
        pytest.param("\nenvironments = ['a'", 2, "a list as ['one', 'two']", id="unclosed list"),
        pytest.param("ignore = [“a”]", 1, "plain quotes", id="curly quotes"),
        pytest.param("search_home = False", 1, "lower case", id="capital False"),
        pytest.param("search_home = 'no'", 1, "true or false", id="text for a boolean"),
        pytest.param("mute = []\nmute = []", 2, "keep only one", id="repeated key"),
        pytest.param("probe = 'nevr'", 1, "Did you mean `never`?", id="misspelt choice"),
        pytest.param("probe = false", 1, "The choices are trusted, named, never", id="boolean for a choice"),
        pytest.param(
            "mute = []\n[environment.ml]\nmute = ['library_shared']",
            3,
            "Did you mean `library-shared`?",
            id="misspelt finding",
        ),
        pytest.param("[environment.ml]\nignore = []", 2, "move `ignore` above", id="key under a table"),
        pytest.param(
            "[environment.ml.variables]\nCUDA_VISIBLE_DEVICES = 0", 2, "NAME = '0'", id="number for a variable"
        ),
        pytest.param("version = 2", 1, "Upgrade it", id="later format"),
    ],
)
def test_a_mistake_gets_its_line_and_its_mend(tmp_path, text, line, mend):
    (tmp_path / "c.toml").write_text(text + "\n")
    with pytest.raises(CanaryError) as raised:
        load_settings(tmp_path / "c.toml")
    assert f"c.toml, line {line}: " in str(raised.value)
    assert mend in str(raised.value)


def test_doubled_backslashes_and_those_in_comments_are_no_mistake(tmp_path):
    (tmp_path / "c.toml").write_text(r"""ignore = ["C:\\new", 'a"\b"'] # not "C:\new" """)
    assert load_settings(tmp_path / "c.toml").ignore == (r"C:\new", r'a"\b"')


def test_a_path_with_both_kinds_of_quote_reads_as_toml_has_it(tmp_path):
    (tmp_path / "config.toml").write_text(r"""environments = ["/it's \"both\"", 'C:\new']""")
    assert load_settings(tmp_path / "config.toml").environments == ('/it\'s "both"', r"C:\new")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r'"print(\"hi\")"', 'print("hi")'),
        (r'"import torch\nprint(torch.ones(1))"', "import torch\nprint(torch.ones(1))"),
    ],
)
def test_escapes_in_a_test_command_are_no_mistake(tmp_path, written, meant):
    (tmp_path / "c.toml").write_text(f'[environment.ml]\ntest = ["python", "-c", {written}]')
    assert load_settings(tmp_path / "c.toml").environment["ml"].test == ("python", "-c", meant)
