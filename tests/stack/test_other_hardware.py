"""`check --gpu --driver`: the files, judged for a GPU and a driver that are not here."""

import pytest

from cudacanary.errors import CanaryError
from cudacanary.inventory.nvidia.driver import driver_from_version, gpu_from_name
from support.tools import valid_report
from support.user import alarms


@pytest.mark.parametrize(
    ("gpu", "driver", "expected"),
    [
        ("8.9", "580.95.05", []),
        ("RTX 4090", "999.1", []),
        ("6.1", "570.86", ["gpu-unsupported"]),
        ("8.6", "535.183.01", ["driver-too-old"]),
        ("6.1", "590.44", ["driver-dropped-gpu", "gpu-unsupported"]),
    ],
)
def test_a_machine_without_a_gpu_judges_for_one(user, ml, gpu, driver, expected):
    report = user.check(ml, "--gpu", gpu, "--driver", driver)
    assert [finding["id"] for finding in alarms(report)] == expected
    assert report["status"] == ("broken" if expected else "unverified")


def test_it_runs_no_test_records_nothing_and_ignores_this_machines_driver(user, ml, gpu):
    user.variables["STANDIN"] = "wrong"
    done = user.run("check", ml.prefix, "--gpu", "H100", "--driver", "580.65")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "Judged for H100, driver 580.65")
    assert "No GPU test: only the files can be judged for other hardware" in done.stdout
    assert not (user.state / "history.sqlite3").exists()


def test_what_is_left_out_is_this_machines_own(user, ml, gpu):
    def machine(*flags):
        found = valid_report(user.call("check", ml.prefix, "--json", *flags)[1])["machine"]
        return found["driver"], found["gpus"][0]["name"], found["is_described"]

    assert machine("--driver", "535.54") == ("535.54", "NVIDIA Stand-in", True)
    assert machine("--gpu", "T4") == ("580.95.05", "T4", True)


def test_what_is_neither_given_nor_here_is_said_to_be_unjudged(user, ml):
    assert user.check(ml, "--gpu", "8.6")["findings"][0]["title"].startswith("No driver was given")
    assert user.check(ml, "--driver", "580.65")["findings"][0]["title"].startswith("No GPU was given")
    assert alarms(user.check(ml, "--driver", "535.54"))[0]["id"] == "driver-too-old"


def test_a_driver_that_is_older_than_the_gpu(user, ml):
    titles = [finding["title"] for finding in alarms(user.check(ml, "--gpu", "RTX 5090", "--driver", "560.35"))]
    assert titles[0] == "NVIDIA driver 560.35 is older than RTX 5090 (sm_120), which needs driver 570 or later"


def test_a_gate_does_not_pass_on_a_cpu_build_or_on_nothing(user, ml, bare):
    ml.install("torch==2.13.0+cpu")
    done = user.run("check", ml.prefix, "--gpu", "8.6", "--driver", "580.65")
    assert (done.returncode, "torch==2.13.0+cu" in done.stdout, "cudacanary fix" in done.stdout) == (1, True, False)
    ml.install("torch==2.14.1")
    assert user.run("check", ml.prefix, bare.prefix, "--gpu", "8.6", "--driver", "580.65").returncode == 2
    assert "needs a real GPU" in user.run("check", ml.prefix, "--gpu", "8.6", "--require-gpu").stderr


@pytest.mark.parametrize(
    ("name", "capability"),
    [
        ("12.0", "12.0"),
        ("sm_120", "12.0"),
        ("SM86", "8.6"),
        ("NVIDIA GeForce RTX 4060 Laptop GPU", "8.9"),
        ("RTX 4090D", "8.9"),
        ("GTX 1660S", "7.5"),
        ("L40S", "8.9"),
        ("V100S", "7.0"),
        ("GTX 960M", "5.0"),
        ("sm_90a", "9.0"),
        ("rtx5070ti", "12.0"),
        ("1080 Ti", "6.1"),
        ("NVIDIA A100-SXM4-80GB", "8.0"),
        ("RTX A1000", "8.6"),
        ("a10g", "8.6"),
        ("NVIDIA RTX 5000 Ada Generation", "8.9"),
        ("Tesla V100-PCIE-16GB", "7.0"),
        ("Tesla K80", "3.7"),
    ],
)
def test_a_gpu_as_people_write_it(name, capability):
    assert gpu_from_name(name).compute_capability == capability


@pytest.mark.parametrize("name", ["", "86", "RTX 5000", "RTX 6090", "Radeon 7900", "8.6.1", "GTX 780M"])
def test_a_name_that_it_does_not_know_is_not_guessed_at(name):
    with pytest.raises(CanaryError, match="Give its compute capability"):
        gpu_from_name(name)


@pytest.mark.parametrize("version", ["", "12.8", "latest", "570.x", "32.0.15.7216", "100.1"])
def test_what_is_no_drivers_version(version):
    with pytest.raises(CanaryError, match="is no driver's version"):
        driver_from_version(version)
