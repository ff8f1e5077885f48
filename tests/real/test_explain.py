"""`explain`, on the traceback of a real PyTorch."""

import contextlib
import tempfile
from pathlib import Path

from support import downloads
from support.pasting import explained, mangled, traceback_of
from support.tools import CACHE
from support.user import User


def test_a_real_undefined_symbol_is_traced_to_the_package_that_overwrote_nccl():
    installed = downloads.pytorch()
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, contextlib.closing(User(Path(folder))) as user:
        user.use_only(installed / "wheels")
        user.variables["UV_LINK_MODE"] = "hardlink"
        ml = user.copy_of(installed / "ml", "ml")
        ml.install("nvidia-nccl-cu12==2.21.5")
        forms = mangled(traceback_of(ml, "import torch"))
        for form in ("clean", "in a notebook", "through PowerShell"):
            explanation, (report,) = explained(user, forms[form])
            assert (explanation["finding"], explanation["symbol"][:4]) == ("library-overwritten", "nccl"), form
            assert report["findings"][0]["culprits"][0] == "nvidia-nccl-cu12 2.21.5"
