"""Files that are there, and that the user may not read."""

import os

import pytest

from support.tools import CUDACANARY, replace_file, require, run, valid_report
from support.toy_stack import NCCL
from support.user import alarms


def check_without_roots_rights(user, ml):
    require("setpriv")
    without = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    done = run([*without, *CUDACANARY, "check", ml.prefix, "--json"], env=user.variables)
    return valid_report(done.stdout)["environments"][0]


@pytest.mark.parametrize("closed", [NCCL, "nvidia/nccl/lib", "nvidia", "torch/lib", "torch", "."])
def test_what_is_unreadable_is_not_called_missing(user, ml, closed):
    replace_file(ml.site / NCCL, (ml.site / NCCL).read_bytes())  # the mode belongs to every hard link
    assert alarms(check_without_roots_rights(user, ml)) == []
    path = ml.site / closed
    path.chmod(0)
    try:
        found = alarms(check_without_roots_rights(user, ml))
    finally:
        path.chmod(0o755)
    assert [(each["id"], each["culprits"], each["fix"]["commands"]) for each in found] == [
        ("file-unreadable", [str(path)], [])
    ]
