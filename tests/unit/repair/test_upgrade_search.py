"""The search for the newest versions that work, on made-up releases."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cudacanary.errors import CanaryError
from cudacanary.messages import verbatim
from cudacanary.repair.upgrade.search import Failure, Installed, Search

MANY = [f"{major}.{minor}.{patch}" for major, count in ((4, 58), (5, 28)) for minor in range(count) for patch in (0, 1)]


class Bench:
    def __init__(self, releases, first_bad, *, blames=None, unbuildable=()):
        self.releases, self.first_bad, self.blames, self.unbuildable = releases, first_bad, blames, unbuildable

    def install(self, limits):
        allowed = {name: list(SpecifierSet(limits.get(name, "")).filter(each)) for name, each in self.releases.items()}
        self.versions = {name: each[-1] for name, each in allowed.items()}
        if failing := {name: each for name, each in self.versions.items() if (name, each) in self.unbuildable}:
            return Installed(failing, Failure(verbatim("no compiler"), tuple(failing)))
        return Installed(self.versions)

    def test(self):
        bad = [name for name, first in self.first_bad.items() if Version(self.versions[name]) >= Version(first)]
        return Failure(verbatim("fails"), tuple(bad[:1] if self.blames is None else self.blames)) if bad else None

    def search(self):
        self.run = Search(self, {name: each[0] for name, each in self.releases.items()}, (), lambda _: None)
        return {each.name: (each.version, each.next_version) for each in self.run.run()}


@settings(derandomize=True, database=None)
@given(st.integers(1, len(MANY) - 1))
def test_it_ends_at_the_release_before_the_first_that_fails(position):
    bench = Bench({"big": MANY, "other": ["1", "2"]}, {"big": MANY[position]})
    assert bench.search() == {"big": (MANY[position - 1], MANY[position])}
    assert (bench.versions, bench.run.trials <= 12) == ({"big": MANY[position - 1], "other": "2"}, True)


def test_a_single_bad_release_costs_two_trials():
    bench = Bench({"big": MANY}, {"big": MANY[-1]})
    assert (bench.search(), bench.run.trials) == ({"big": (MANY[-2], MANY[-1])}, 2)


@pytest.mark.parametrize("blames", [None, (), ("a",)], ids=["right", "none", "wrong"])
def test_several_culprits_are_found_whatever_the_failure_points_at(blames):
    bench = Bench({name: ["1", "2", "3"] for name in "abcdef"}, {"c": "2", "e": "3"}, blames=blames)
    assert bench.search() == {"c": ("1", "2"), "e": ("2", "3")}
    assert bench.versions == dict.fromkeys("abdf", "3") | {"c": "1", "e": "2"}


def test_a_release_that_cannot_be_installed_is_passed_over():
    bench = Bench({"a": ["1.0", "2.0", "3.0"], "b": ["1", "2"]}, {}, unbuildable={("a", "3.0")})
    assert (bench.search(), bench.versions) == ({"a": ("2.0", "3.0")}, {"a": "2.0", "b": "2"})


def test_where_even_the_present_versions_cannot_be_installed_it_gives_up():
    with pytest.raises(CanaryError, match="even with the present versions: no compiler"):
        Bench({"a": ["1", "2"]}, {}, unbuildable={("a", "1"), ("a", "2")}).search()


def test_a_build_with_a_label_can_be_held():
    bench = Bench({"torch": ["2.5.1+cu124", "2.6.0+cu124", "2.7.0+cu124"]}, {"torch": "2.7.0"})
    assert bench.search() == {"torch": ("2.6.0+cu124", "2.7.0+cu124")}


def test_a_set_that_only_lacks_a_package_is_tested():
    search = Search(Bench({"a": ["1"]}, {}), {"a": "1", "gone": "1"}, (), lambda _: None)
    assert (search.run(), search.trials) == ([], 1)
