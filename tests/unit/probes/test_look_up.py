"""A use, looked up in a release of a library."""

import sys
import textwrap

import pytest

from cudacanary.probes.scripts.look_up import event_for

LIBRARY = """
    import dataclasses, functools, inspect, warnings
    CALLS = []
    def __getattr__(name):
        if name == "Lazy":
            raise ImportError("Could not import Lazy") from RuntimeError("0 active drivers")
        if name == "OLD":
            warnings.warn("OLD is deprecated. Use `Kind.FRESH` instead", DeprecationWarning)
            return 1
        raise AttributeError(f"no {name}" + ". Use `plain` instead" * (name == "dropped"))
    BILINEAR = 2
    def plain(a, b=1, *, eval_strategy=None): CALLS.append(a)
    def renames(old_name, new_name):
        def decorate(function):
            @functools.wraps(function)
            def wrapper(*args, **kwargs): return old_name, new_name
            wrapper.__signature__ = inspect.signature(function)
            return wrapper
        return decorate
    @renames("tokenizer", "processor")
    def wrapped(processor=None): ...
    def load() -> "Model": ...
    def anything(): ...
    @dataclasses.dataclass
    class Arguments:
        steps: int
        gpus: int = 0
        def __post_init__(self): warnings.warn("`gpus` is deprecated. Use `devices` instead")
    class Model:
        def __init__(self, size=1): self.hook = print
        def run(self, batch): ...
        @staticmethod
        def tool(a): ...
        @classmethod
        def make(cls, a): ...
        def train(self):
            self.fit(1)
            if self.extra: self.never_called()
        def never_called(self): self.apply(1, recurse=True)
        def fit(self, count): self.step(1, count), self.loss(1, scale=2)
        def careful(self): inspect.signature(self.save), self.save(1, 2)
        def either(self, new): self.log(1, 2) if new else self.log(1)
    class Special(Model):
        def generate(self): ...
    class Forwarding:
        def __getattr__(self, name): return getattr(self.inner, name)
    class Factory:
        def __new__(cls, **options): ...
        def __init__(self): ...
    class Refusing(type):
        def __getattr__(cls, name): raise ImportError("Auto requires PyTorch 2.6")
    class Auto(metaclass=Refusing):
        def __init__(self, *args, **kwargs): ...
"""


@pytest.fixture
def look_up(tmp_path, monkeypatch):
    (tmp_path / "toy_library.py").write_text(textwrap.dedent(LIBRARY))
    monkeypatch.syspath_prepend(tmp_path)
    job = {"called": ["train", "careful", "either"], "overridden": {"toy_library:.Special": ["fit", "step"]}}
    yield lambda path, hint=None: event_for(f"toy_library:{path}", job | {"hints": {f"toy_library:{path}": hint}})
    assert sys.modules.pop("toy_library").CALLS == []


@pytest.mark.parametrize(
    "path",
    [
        *(".BILINEAR", ".plain(2,eval_strategy)", ".plain(0,a)", ".plain(*)", ".plain(0,**)", ".wrapped(3)"),
        *(
            ".Model(size=)",
            ".Model().run(1)",
            ".Model().tool(1)",
            ".Model().make(1)",
            ".Model.make(1)",
            ".load().run(1)",
        ),
        *(".Model<step(self,a,b)>", ".Model<step(self,*)>", ".Model<loss(self,a,**)>", ".Special<step(self,a)>"),
        *(".Model<save(self,a)>", ".Model<log(self,a)>", ".Model<apply(self,a)>"),
    ],
)
def test_it_fits(look_up, path):
    assert "worked" in look_up(path)


@pytest.mark.parametrize(
    ("path", "kind", "name", "new_name"),
    [
        (".LINEAR", "attribute", "LINEAR", "BILINEAR"),
        (".dropped", "attribute", "dropped", "plain"),
        (".load().gone(0)", "attribute", "gone", None),
        (".plain(evaluation_strategy=)", "keyword", "evaluation_strategy", "eval_strategy"),
        (".Arguments(colour=)", "keyword", "colour", None),
        (".plain(3)", "count", "3", None),
        (".Model().run(0)", "required", "batch", None),
        (".Model<step(self,a)>", "parameter", "count", None),
        (".Model<loss(self,a)>", "parameter", "scale", None),
        (".Auto.from_config(1)", "refusal", "Auto", None),
        (".Auto().train(0)", "refusal", "Auto", None),
        (".Auto(0)", "refusal", "Auto", None),
    ],
)
def test_it_lacks_something(look_up, path, kind, name, new_name):
    lack = look_up(path)["lack"]
    assert (lack["kind"], lack["name"], lack["new_name"]) == (kind, name, new_name)


@pytest.mark.parametrize(
    "path",
    [
        ".Lazy.load(0)",
        ".Model().hook(1)",
        ".load().generate(0)",
        ".Forwarding().run(0)",
        ".Factory(x=)",
        ".anything().run(0)",
        ".CALLS.gone",
    ],
)
def test_it_cannot_tell(look_up, path):
    assert "unsure" in look_up(path)


def test_a_deprecation_gives_the_new_name_for_later(look_up):
    paths = (".OLD", ".wrapped(tokenizer=)", ".Arguments(gpus=)")
    assert [look_up(path)["hint"] for path in paths] == ["Kind.FRESH", "processor", "devices"]
    assert look_up(".plain(way=)", "eval_strategy")["lack"]["new_name"] == "eval_strategy"
    assert look_up(".plain(way=)", "also_gone")["lack"]["new_name"] is None
