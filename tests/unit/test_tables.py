"""The invariants of the tables in config/."""

import pytest
from packaging.specifiers import SpecifierSet

from cudacanary.frameworks import RECIPES
from cudacanary.inventory.nvidia import compatibility
from cudacanary.inventory.nvidia.catalog import component_of, components, cuda_of, would_ship
from cudacanary.system.resources import table
from cudacanary.text import numbers_in

SOURCED = ("cuda.toml", "drift.toml", "pytorch.toml", "tensorflow.toml")


def column(file, rows, key):
    return [numbers_in(str(row[key])) for row in table(file)[rows]]


def test_every_row_names_its_source_and_every_source_is_used():
    used = {name for file in SOURCED for rows in table(file).values() for row in rows for name in row["source"].split()}
    assert used == set(table("sources.toml"))


@pytest.mark.parametrize(
    ("file", "rows", "key", "others"),
    [
        pytest.param("cuda.toml", "drivers", "cuda", ["linux", "windows"], id="drivers"),
        pytest.param("cuda.toml", "generations", "below", ["last_cuda", "last_driver"], id="generations"),
        pytest.param("cuda.toml", "first_cuda", "architecture", ["cuda"], id="first CUDA"),
        pytest.param("cuda.toml", "ptx", "version", ["cuda"], id="PTX"),
        pytest.param("pytorch.toml", "releases", "torch", ["torchvision", "torchaudio"], id="PyTorch"),
        pytest.param("tensorflow.toml", "linux", "release", ["cuda", "cudnn"], id="TensorFlow on Linux"),
        pytest.param("tensorflow.toml", "windows", "release", ["cuda", "cudnn"], id="TensorFlow on Windows"),
    ],
)
def test_rows_are_unique_and_in_order_and_their_columns_move_together(file, rows, key, others):
    keys = column(file, rows, key)
    newest_first = keys[0] > keys[-1]
    assert keys == sorted(set(keys), reverse=newest_first)
    for other in others:
        assert (values := column(file, rows, other)) == sorted(values, reverse=newest_first)


def test_every_cuda_that_a_framework_needs_has_a_driver():
    rows = (
        *table("tensorflow.toml")["linux"],
        *table("tensorflow.toml")["windows"],
        *table("pytorch.toml")["variants"],
    )
    assert all(compatibility.oldest_driver(row["cuda"], "linux") for row in rows)


def test_no_variant_has_a_gpu_that_its_cuda_lacks():
    for row in table("pytorch.toml")["variants"]:
        for architecture in row["architectures"]:
            old, first = compatibility.old_generation(architecture), compatibility.first_cuda_for(architecture)
            assert numbers_in(first or "0") <= numbers_in(row["cuda"]) <= numbers_in(old.last_cuda if old else "99")


def test_drift_rules_are_about_a_framework_or_what_one_imports():
    known = {name for recipe in RECIPES for name in (recipe.name, *recipe.imported_requirements)} | {"h5py"}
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
