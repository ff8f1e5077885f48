"""What counts as a change to a new terminal's variables, with a real bash."""

import pytest

from cudacanary.monitor.inputs import NewTerminal
from cudacanary.system.host import this_host

RESTLESS = """echo "complete -W $RANDOM y" > ~/.completions
. ~/.completions
export SESSION_KEY=$RANDOM$RANDOM PATH=/run/$RANDOM$RANDOM:$PATH
"""


@pytest.fixture
def profile(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SHELL", "/bin/bash")
    (tmp_path / ".bashrc").write_text(RESTLESS)
    return tmp_path / ".bashrc"


@pytest.mark.parametrize(
    ("line", "is_a_change"),
    [
        pytest.param("alias l=ls", False, id="an alias"),
        pytest.param("export TORCH_LOGS=x", True, id="a new variable"),
        pytest.param("export PATH=$PATH:/opt/cuda/bin", True, id="an entry beside a random one"),
        pytest.param("unset SESSION_KEY", True, id="a variable less"),
    ],
)
def test_what_differs_at_each_start_is_no_change(profile, line, is_a_change):
    terminal = NewTerminal(this_host())
    terminal.read()
    before = terminal.variables
    assert not terminal.footprint.moved()
    profile.write_text(f"{RESTLESS}{line}\n")
    assert terminal.footprint.moved()
    terminal.read()
    assert (terminal.variables != before, terminal.footprint.moved()) == (is_a_change, False)


def test_an_edit_while_the_shell_starts_is_not_taken_for_chance(profile):
    profile.write_text("")
    terminal = NewTerminal(this_host())
    terminal.read()
    profile.write_text("export A=1; echo 'export A=1 LD_LIBRARY_PATH=/new' > ~/saved; mv ~/saved ~/.bashrc\n")
    terminal.read()
    assert terminal.variables["LD_LIBRARY_PATH"] == "/new"
