"""Keeping the files of a plain Python install while it runs."""

import os

from cudacanary.history.kept.index import Index
from cudacanary.history.kept.pool import Pool
from cudacanary.inventory.environment.locate import locate
from support.toy_pc import Pc


def test_no_link_to_a_running_python_has_to_be_removed(tmp_path, monkeypatch):
    environment, pool = locate(Pc(tmp_path).python("Python35", "3.5")), Pool(tmp_path / "pool")
    pool.folder.mkdir()
    pool.link_witness(environment)

    def refuse(path):
        raise PermissionError("as Windows answers for any name of a program that is running")

    monkeypatch.setattr(os, "unlink", refuse)
    pool.link_witness(environment)
    assert Index("", (), str(pool.folder)).environment_lives
