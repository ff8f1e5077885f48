"""Which commands a finding offers, given the other packages, the history and the installer."""

import os

import pytest
from uv import find_uv_bin

from support.user import assert_fix_works, only_alarm


def test_a_fix_does_not_remove_what_another_package_needs(user, ml):
    ml.install("xgboost", "nvidia-nccl-cu12==2.21.5")
    finding = only_alarm(user, ml)
    assert "xgboost needs it" in finding["fix"]["summary"]
    user.apply(finding)
    assert ml.works()
    ml.pip("check")
    assert only_alarm(user, ml, "warning")["id"] == "library-shared"


@pytest.mark.parametrize(
    ("packages", "rival"),
    [
        pytest.param(["tensorflow-rival", "nvidia-nccl-cu12==2.21.5"], "tensorflow-rival", id="through an extra"),
        pytest.param(["old-trainer", "nvidia-nccl-cu13==2.27.7"], "old-trainer", id="through a range"),
    ],
)
def test_a_real_conflict_gets_no_commands(user, ml, packages, rival):
    ml.install("--no-deps", *packages)
    fix = only_alarm(user, ml)["fix"]
    assert fix["commands"] == []
    assert rival in fix["summary"]


def test_a_range_with_gaps_is_no_conflict(user, ml):
    ml.install("--no-deps", "choosy-trainer", "typing-extensions==4.1.0")
    assert_fix_works(user, ml, only_alarm(user, ml))
    ml.pip("check")


def test_a_range_is_pinned_to_the_last_good_version(user, ml):
    user.check(ml, "--no-probe")
    ml.install("--no-deps", "nvidia-nvjitlink==13.0.0")
    report = user.check(ml, "--no-probe")
    assert report["changes"] == [{"what": "nvidia-nvjitlink", "before": "13.2.0", "after": "13.0.0"}]
    assert report["findings"][0]["fix"]["commands"] == [
        [str(ml.python), "-m", "pip", "install", "nvidia-nvjitlink==13.2.0"]
    ]


def test_uv_mends_an_environment_without_pip(user, ml):
    ml.uninstall("pip")
    ml.install("nvidia-nccl-cu12==2.21.5")
    user.variables["PATH"] += f":{os.path.dirname(find_uv_bin())}"
    finding = only_alarm(user, ml)
    assert [command[1:3] for command in finding["fix"]["commands"]] == [["pip", "uninstall"], ["pip", "install"]]
    assert_fix_works(user, ml, finding)
