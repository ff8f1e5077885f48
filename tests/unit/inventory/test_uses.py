"""Which uses of a library are read from a project's code, and which of them can run."""

import textwrap

import pytest

from cudacanary.inventory.project import Project
from cudacanary.model.imports import Origin


def uses_in(folder, **files):
    for name, code in files.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(code))
    return {each.key: each.origin is Origin.PROJECT for each in Project(folder).uses}


@pytest.mark.parametrize(
    ("code", "key"),
    [
        ("import lib as short\nshort.a.b", "lib:.a.b"),
        ("import lib.part\nlib.part.a", "lib:.part.a"),
        ("import lib.part as short\nshort.a", "lib.part:.a"),
        ("from lib import A as B\nB(1, x=2)", "lib:.A(x=)"),
        ("from lib import A\nA(1, *more, x=2, **rest)", "lib:.A(*,**,x)"),
        ("import lib\nmake = lib.A\nthing = make()\nthing.run(1)", "lib:.A().run(1)"),
        ("import lib\nclass C:\n def __init__(self): self.a = lib.A()\n def go(self): self.a.run()", "lib:.A().run(0)"),
        ("import lib\nclass C(lib.A):\n def __init__(self): super().__init__(x=1)", "lib:.A(x=)"),
        (
            "import lib\nclass C(lib.A):\n def step(self, a, b=1): ...\n def log(self): ...",
            "lib:.A<step(self,a,b=)>",
        ),
        ("import lib\ntry: lib.a\nexcept KeyError: pass", "lib:.a"),
        ("import lib\nif lib.cuda.is_available(): lib.a", "lib:.a"),
        ("import lib\ndef f():\n if lib.__version__ < '2': raise SystemExit\n lib.a", "lib:.a"),
    ],
)
def test_a_use_is_followed(tmp_path, code, key):
    assert key in uses_in(tmp_path, train=code)


@pytest.mark.parametrize(
    "code",
    [
        "try: lib.gone\nexcept AttributeError: lib.gone",
        "try: lib.gone\nexcept: pass",
        "with contextlib.suppress(Exception): lib.gone",
        "x = lib.new if hasattr(lib, 'new') else lib.gone",
        "if parse(lib.__version__) < parse('2'): lib.gone",
        "IS_OLD = not hasattr(lib, 'new')\nif IS_OLD: lib.gone",
        "try: import other\nexcept ImportError: MISSING = True\nif MISSING: lib.gone",
        "if LIB_GE_2_0: pass\nelse: lib.gone",
        "hasattr(lib, 'gone') and lib.gone",
        "def f():\n if hasattr(lib, 'new'): return lib.new\n return lib.gone",
        "def f():\n try: return lib.new\n except AttributeError: pass\n return lib.gone",
        "lib.gone = 1\nlib.gone",
        "setattr(lib, 'gone', 1)\nlib.gone",
        "def f(lib): lib.gone",
        "f = lambda lib: lib.gone",
        "[lib.gone for lib in things]",
        "x = lib.A()\nx = other()\nx.gone()",
        "x = lib.A()\ndef f():\n global x\n x = other()\nx.gone()",
        "x = lib.A()\nx.gone",
        "def f(x: lib.gone) -> lib.gone: y: lib.gone = 1",
        "class C:\n def __init__(self): self.a = lib.A()\n def f(self): self.a.gone()\nC().a = other()",
        "x = x.gone",
        "major, minor = map(int, lib.__version__.split('.')[:2])\nif major < 2: lib.gone",
        "V = lib.__version__\nOLD = V < '2'\nif OLD: lib.gone",
        "class C:\n def __init__(self): self.flash = hasattr(lib, 'new')\n def f(self):\n  if not self.flash: lib.gone",
        "def ancient(): return lib.__version__ < '2'\nif ancient(): lib.gone",
        "if lib.__version__ < '2': api = 1\nelse: api = 2\nif api == 1: lib.gone",
        "def f():\n if hasattr(lib, 'gone'): pass\n else: return\n lib.gone",
        "for name, kind in [('gone', int)]: setattr(lib, name, kind)\nlib.gone",
        pytest.param(
            "x = str(f\"{'\u3000'.join(a)}\")\ny = f(" + "1 + " * 400 + "1)", id="code that cannot be written out"
        ),
    ],
)
def test_what_is_guarded_or_in_doubt_is_left_out(tmp_path, code):
    assert [key for key in uses_in(tmp_path, train=f"import lib\n{code}") if "gone" in key] == []


def test_a_flag_guards_in_another_file_and_a_common_name_does_not(tmp_path):
    helper = "import lib\nHAS_NEW = hasattr(lib, 'new')\nmethod = getattr(lib, name)"
    train = "import lib, helper\nif helper.HAS_NEW: lib.new\nif method == 'fast': lib.fast"
    assert list(uses_in(tmp_path, helper=helper, train=train)) == ["lib:.fast"]


def test_the_projects_own_modules_and_optional_imports_are_left_out(tmp_path):
    code = "import helper\ntry: import lib\nexcept ImportError: pass\nhelper.a, lib.a"
    assert uses_in(tmp_path, train=code, helper="") == {}


def test_a_use_counts_only_where_something_refers_to_its_code(tmp_path):
    helper = """
        import lib
        def called(): inner()
        def inner(): lib.inner
        def forgotten(): only_from_there()
        def only_from_there(): lib.forgotten
        def for_old_releases(): lib.old
        @app.route("/")
        def page(): lib.page
        class Node:
            FUNCTION = "run"
            def run(self): lib.run
            def spare(self): lib.spare
        @torch.no_grad()
        def wrapped(): lib.wrapped
        class Net(lib.Module):
            def training_step(self): lib.hook
            def load_from_tf(self): lib.from_tf
        class Unused:
            def __init__(self): lib.unused
    """
    train = "from helper import called as start, Net, Node, for_old_releases\n"
    train += "start(), Net, Node\nif version < 2: for_old_releases()"
    found = {
        key: is_reached
        for key, is_reached in uses_in(tmp_path, helper=helper, train=train).items()
        if "Module" not in key
    }
    assert {key for key, is_reached in found.items() if is_reached} == {
        "lib:.inner",
        "lib:.page",
        "lib:.run",
        "lib:.hook",
    }
    assert len(found) == 10
