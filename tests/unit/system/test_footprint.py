"""Which writes move a folder that a job works in."""

import pytest

from cudacanary.system.files.disk import Disk


@pytest.mark.parametrize(
    ("name", "moves"),
    [
        *((name, False) for name in ("step-12.log", "checkpoint", "model.pt", "epoch_1.pth", "__pycache__/")),
        *((name, True) for name in ("torch.py", "torch/", "_C.so", "libcudnn.so.9", "pyvenv.cfg", "x.egg-info")),
    ],
)
def test_only_what_may_be_code_moves_it(tmp_path, name, moves):
    disk = Disk()
    disk.note_code_in(tmp_path)
    (tmp_path / name).mkdir() if name.endswith("/") else (tmp_path / name).touch()
    assert disk.footprint.moved() is moves
