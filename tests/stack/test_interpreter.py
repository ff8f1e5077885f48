"""An environment's Python, and where it finds packages."""

import os
import shutil
import sys

from support.tools import must, replace_file
from support.toy_stack import NCCL
from support.user import alarms, assert_fix_works, only_alarm


def test_the_base_python_is_gone(user, ml):
    for link in (ml.prefix / "bin").glob("python*"):
        link.unlink()
        link.symlink_to("/removed/bin/python3")
    user.variables["PATH"] += f":{sys.base_prefix}/bin"
    (finding,) = alarms(user.check(ml))
    assert finding["id"] == "python-missing"
    replace_file(ml.prefix / "pyvenv.cfg", (ml.prefix / "pyvenv.cfg").read_bytes())
    assert_fix_works(user, ml, finding)


def test_the_base_python_became_another_version(user, ml):
    newer = user.folder / "usr/bin/python3.99"
    newer.parent.mkdir(parents=True)
    shutil.copy(sys.executable, newer)
    ml.python.unlink()
    ml.python.symlink_to(newer)
    assert "its base is now Python 3.99" in only_alarm(user, ml)["title"]


def test_the_user_site_counts_where_python_reads_it(user, toys):
    user.use_only(toys / "wheels")
    shared = user.new_venv("shared", "--system-site-packages", "--without-pip")
    user_site = must([shared.python, "-m", "site", "--user-site"], env=user.variables).strip()
    shared.install("--target", user_site, "torch==2.14.1")
    assert shared.works()
    assert user.check(shared, "--no-probe")["frameworks"][0]["version"] == "2.14.1"
    os.remove(f"{user_site}/{NCCL}")
    assert only_alarm(user, shared)["id"] == "library-deleted"
