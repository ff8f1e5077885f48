"""`advise`. tests/advice_trial.py installs what it says."""

import json

import pytest

from cudacanary.frameworks.offers import Needs
from cudacanary.frameworks.registry import recipe_of
from cudacanary.remedies.builds import choose
from support.toy_stack import wheel


def advice(user, question, gpu, driver, python="3.11"):
    status, output = user.call(
        "advise", *question.split(), "--gpu", gpu, "--driver", driver, "--python", python, "--json"
    )
    answer = json.loads(output)
    assert status == (not answer["commands"])
    return " ".join(
        word
        for command in answer["commands"]
        for word in command
        if word[:1].isalpha() and ("=" in word or "<" in word)
    ), answer["why"]


@pytest.mark.parametrize(
    ("question", "gpu", "driver", "pins", "reason"),
    [
        ("torch", "RTX 5090", "580.65", "torch==2.16.0", "the newest that cudacanary knows"),
        ("torch", "RTX 5090", "570.86", "torch==2.11.0+cu128", "need a newer driver"),
        ("torchvision", "GTX 1080", "580.65", "torch==2.14.1+cu126 torchvision==0.29.1+cu126", "no code for sm_61"),
        ("torch", "K80", "470.256", "torch==2.3.1+cu118 numpy<2", "no code for sm_37"),
        ("torch xformers", "A100", "580.65", "torch==2.10.0 xformers==0.0.35", "no xformers with GPU kernels"),
        ("torch xformers", "V100", "535.54", "torch==2.7.0 xformers==0.0.30", "no code for sm_70"),
        ("TensorFlow", "V100", "580.65", "tensorflow[and-cuda]==2.22.1 nvidia-cudnn-cu12<9.11", "it fits"),
        ("jax", "H100", "535.54", "jax[cuda12]==0.10.2", "newest that fits"),
        ("cupy", "K40", "470.256", "cupy-cuda11x==13.6.0", "no code for sm_35"),
        ("onnxruntime-gpu", "B200", "580.65", "onnxruntime-gpu[cuda,cudnn]==1.26.0", "no code for sm_100"),
        ("torch", "GTX 680", "470.256", "", "is built for sm_30 on Linux"),
        ("tensorflow", "RTX 5090", "580.65", "", "is built for sm_120 on Linux"),
        ("jax", "GTX 1080", "470.256", "", "would, with driver 525.60.13 or later"),
        ("torch", "14.0", "700.1", "", "sm_140 is beyond cudacanary's tables"),
        ("torch", "RTX 5090", "550.54", "", "needs driver 570 or later"),
        ("torch", "RTX 4090", "470.82", "", "needs driver 520 or later"),
        ("torch", "GTX 1080", "590.44", "", "Install the 580 driver"),
    ],
)
def test_the_newest_that_fits_or_why_none_does(user, question, gpu, driver, pins, reason):
    given, why = advice(user, question, gpu, driver)
    assert (given, reason in why) == (pins, True), why


def test_python_decides_too(user):
    assert advice(user, "torch", "8.6", "580.65", "3.9.18")[0] == "torch==2.8.0"
    assert advice(user, "tensorflow", "K80", "470.256", "3.12")[1].endswith("would, with Python 3.9 to 3.10.")
    assert "would, with Python" in advice(user, "torch", "8.6", "580.65", "3.40")[1]


@pytest.mark.parametrize(
    ("name", "needs", "expected"),
    [
        ("torch", Needs(system="windows", gpus=(89,), driver_cuda="13.0", python="3.12"), "2.16.0+cu132"),
        ("tensorflow", Needs(system="windows", gpus=(61,), driver_cuda="12.2", python="3.10"), "2.10.1"),
        ("tensorflow", Needs(system="windows", gpus=(30,), driver_cuda="11.4", python="3.5"), "1.10.0"),
        ("torch", Needs(system="linux", gpus=(80,), driver_cuda="13.0", python="3.11", glibc="2.17"), "2.6.0"),
        ("torch", Needs(system="linux", gpus=(120, 70), driver_cuda="13.0", python="3.11"), "2.10.0"),
        ("jax", Needs(system="windows", gpus=(89,)), None),
        ("torch", Needs(system="linux aarch64", gpus=(90,)), None),
    ],
)
def test_other_systems_and_several_gpus(name, needs, expected):
    offer = choose(recipe_of(name), needs).offer
    assert (offer and offer.version) == expected


def test_tensorflow_on_windows_names_every_python_that_would_do_and_wsl():
    choice = choose(recipe_of("tensorflow"), Needs(system="windows", gpus=(86,), driver_cuda="12.4", python="3.12"))
    assert str(choice.why).endswith("tensorflow 2.10.1 for CUDA 11.2 would, with Python 3.7 to 3.10.")
    assert "WSL2" in str(choice.remarks[-1])


def test_the_python_on_path_is_asked_and_an_old_gpu_gets_its_last_driver(user):
    (shim := user.folder / "python").write_text("#!/bin/sh\necho Python 3.9.18\n")
    shim.chmod(0o755)
    user.variables["PATH"] = str(user.folder)
    answer = json.loads(user.call("advise", "jax", "--gpu", "6.1", "--json")[1])
    assert (answer["python"], answer["commands"][0][4]) == ("3.9", "jax[cuda12]==0.4.30")
    assert answer["remarks"][-1] == "Drivers after the 580 series no longer support this GPU."


def test_with_no_flags_it_asks_this_machine_and_needs_no_environment(user, gpu):
    user.variables["PATH"] = str(user.folder)
    lines = user.run("advise", "onnxruntime", "--uv").stdout.splitlines()
    assert lines[0].startswith("For NVIDIA Stand-in, driver 580.95.05, on Linux x86_64")
    assert lines[3:5] == ["    uv pip install 'onnxruntime-gpu[cuda,cudnn]==1.32.0'", "It needs Python 3.11 to 3.14."]
    assert "preload_dlls" in lines[5]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["torch"], "the driver shows no GPU here"),
        (["torch==9.9", "--gpu", "8.6"], "tables have no such release of torch"),
        (["torch @ file:///a", "--gpu", "8.6"], "is no package"),
        (["jax[cuda12]", "--gpu", "8.6"], "give jax without an extra"),
        (["torch", "jax", "--gpu", "8.6"], "ask for one at a time"),
        (["torch", "--gpu", "8.6", "--python", "311"], "is no version of Python"),
    ],
)
def test_what_it_cannot_answer(user, words, complaint):
    done = user.run("advise", *words)
    assert (done.returncode, done.stdout, complaint in done.stderr) == (2, "", True), done.stderr


@pytest.mark.parametrize(
    ("question", "gpu", "driver", "pins"),
    [
        ("torch==2.5.1 torchvision", "8.6", "580.95", "torch==2.5.1 torchvision==0.20.1"),
        ("torch==2.5.0 torchvision", "8.6", "580.95", "torch==2.5.0 torchvision==0.20.*"),
        ("torch<2.7", "8.6", "580.95", "torch==2.6.0"),
        ("torchvision==0.21.0", "8.6", "580.95", "torch==2.6.0 torchvision==0.21.0"),
        ("torch==2.7.1", "12.0", "580.95", "torch==2.7.1+cu128"),
        ("torch==2.5.1", "12.0", "580.95", ""),
        ("onnxruntime-gpu torch", "8.6", "580.95", "torch==2.16.0 onnxruntime-gpu==1.32.0"),
        (
            "torch==2.5.1 onnxruntime-gpu cupy",
            "8.6",
            "580.95",
            "torch==2.5.1 onnxruntime-gpu==1.23.2 cupy-cuda12x==14.3.0",
        ),
        ("torch==2.0.1 onnxruntime-gpu", "8.6", "580.95", ""),
    ],
)
def test_a_pinned_release_and_frameworks_that_share_cuda_need_no_network(user, question, gpu, driver, pins):
    user.variables["PATH"] = ""
    assert advice(user, question, gpu, driver)[0] == pins


@pytest.fixture(params=["uv", "pip"])
def index(request, user, bare, ml):
    """An index with a server that needs one release of torch each, and kernels that have to be compiled."""
    (folder := user.folder / "index").mkdir()
    for number, torch in enumerate(["2.6.0", "2.10.0", "2.16.0"], 1):
        wheel(folder, "torch", torch)
        wheel(folder, "server", f"{number}.0", requires=[f"torch=={torch}"])
    (folder / "kernels-1.0.tar.gz").touch()
    user.use_only(folder)
    user.variables["PATH"] = f"{ml.prefix}/bin" if request.param == "pip" else user.variables["PATH"]


@pytest.mark.usefixtures("index")
def test_an_installer_resolves_other_packages_within_the_tables(user):
    assert advice(user, "server", "8.6", "580.95")[0] == "torch==2.16.0 server==3.0"
    assert advice(user, "server", "8.6", "570.86")[0] == "torch==2.10.0 server==2.0"
    assert advice(user, "server>2", "8.6", "570.86")[0] == ""
    answer = json.loads(user.call("advise", "torch<2.7", "server", "kernels", "--gpu", "8.6", "--json")[1])
    assert [command[4:] for command in answer["commands"]] == [
        ["torch==2.6.0", "server==1.0"],
        ["--no-build-isolation", "kernels"],
    ]
    done = user.run("advise", "nonesuch", "--gpu", "8.6")
    assert (done.returncode, "the index has no nonesuch" in done.stderr) == (2, True)
