"""The invariants of the tables in config/ and in the frameworks' folders."""

from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

from cudacanary import frameworks
from cudacanary.frameworks.registry import recipes
from cudacanary.inventory.nvidia import compatibility
from cudacanary.inventory.nvidia.catalog import component_of, components, cuda_of, would_ship
from cudacanary.system.files.resources import read_table, table
from cudacanary.text import numbers_in

CUDA = table("cuda.toml")
RELEASES = {path.parent.name: read_table(path) for path in Path(frameworks.__file__).parent.glob("*/releases.toml")}
TORCH, TENSORFLOW = RELEASES["torch"], RELEASES["tensorflow"]


def column(rows, key):
    return [numbers_in(str(row[key])) for row in rows]


def sources_named_in(tables):
    rows = (row for name, rows in tables.items() if name != "sources" for row in rows)
    return {name for row in rows for name in row["source"].split()}


def test_every_row_names_its_source_and_every_source_is_used():
    assert sources_named_in(CUDA) | sources_named_in(table("drift.toml")) | sources_named_in(
        {"names": table("gpus.toml")["names"]}
    ) == set(table("sources.toml"))
    for tables in RELEASES.values():
        assert sources_named_in(tables) == set(tables["sources"])


@pytest.mark.parametrize(
    ("rows", "key", "others"),
    [
        pytest.param(CUDA["drivers"], "cuda", ["linux", "windows"], id="drivers"),
        pytest.param(CUDA["branches"], "first", ["cuda"], id="branches"),
        pytest.param(CUDA["generations"], "below", ["last_cuda", "last_driver"], id="generations"),
        pytest.param(CUDA["first_cuda"], "architecture", ["cuda"], id="first CUDA"),
        pytest.param(CUDA["ptx"], "version", ["cuda"], id="PTX"),
        pytest.param(TORCH["releases"], "torch", ["torchvision", "torchaudio"], id="PyTorch"),
        pytest.param(TENSORFLOW["linux"], "release", ["cuda", "cudnn"], id="TensorFlow on Linux"),
        pytest.param(TENSORFLOW["windows"], "release", ["cuda", "cudnn"], id="TensorFlow on Windows"),
    ],
)
def test_rows_are_unique_and_in_order_and_their_columns_move_together(rows, key, others):
    keys = column(rows, key)
    newest_first = keys[0] > keys[-1]
    assert keys == sorted(set(keys), reverse=newest_first)
    for other in others:
        assert (values := column(rows, other)) == sorted(values, reverse=newest_first)


def test_every_cuda_that_a_framework_needs_has_a_driver():
    rows = (
        *TENSORFLOW["linux"],
        *TENSORFLOW["windows"],
        *TORCH["variants"],
    )
    assert all(compatibility.oldest_driver(row["cuda"], "linux") for row in rows)


def test_no_variant_has_a_gpu_that_its_cuda_lacks():
    for row in TORCH["variants"]:
        for architecture in row["architectures"]:
            old, first = compatibility.old_generation(architecture), compatibility.first_cuda_for(architecture)
            assert numbers_in(first or "0") <= numbers_in(row["cuda"]) <= numbers_in(old.last_cuda if old else "99")


@pytest.mark.parametrize("recipe", recipes(), ids=lambda recipe: recipe.name)
def test_offers_are_the_frameworks_own_newest_first_and_each_has_a_driver(recipe):
    for system in recipe.systems:
        offers = [offer for offer in recipe.offers() if system in offer.systems]
        series = [numbers_in(offer.version)[:2] for offer in offers]
        assert series
        assert series == sorted(series, reverse=True)
        assert all(recipe.is_own(o.distribution) and compatibility.oldest_driver(o.cuda, system) for o in offers)
        assert all(each.count("<") == 1 for o in offers for each in (*o.constraints, *o.for_old_gpus))


def test_drift_rules_are_about_a_framework_or_what_one_imports():
    known = {name for recipe in recipes() for name in (recipe.name, *recipe.imported_requirements)} | {"h5py"}
    for row in table("drift.toml")["rules"]:
        assert row["package"] in known
        assert not SpecifierSet(row["allowed"]).contains("9999")
        assert row.get("symbol") or not SpecifierSet(row["versions"]).contains("9999")  # newer is never an alarm


def test_each_file_name_belongs_to_its_component_and_its_cuda():
    for component in components():
        for cuda, names in component.names.items():
            assert all(component_of(name) is component for name in names)
            assert all((cuda_of(name) or cuda).partition(".")[0] == cuda for name in names)


def test_what_is_newer_than_the_tables_has_no_answer():
    assert compatibility.oldest_driver("19.0", "linux") is None
    assert compatibility.cuda_for_ptx((15, 0)) is None
    assert compatibility.old_generation(200) is None
    assert all(component.file_for("19", windows=False) is None for component in components())


def test_each_library_name_belongs_to_one_component():
    for component in components():
        for name in component.files:
            assert component_of(f"lib{name.replace('*', 'x')}.so.1") is component
    assert would_ship("nvidia-cusparselt-cu13", "libcusparseLt-294d6944.so.0")
    assert not would_ship("nvidia-cusparse", "libcusparseLt.so.0")
