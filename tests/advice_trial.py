"""Install each piece of advice that the default index serves, import it, and check it for each GPU that gets it.

It downloads tens of GB, so CI does not run it: `python tests/advice_trial.py FOLDER [WORD...]`, where the words choose
among the commands.
"""

import collections
import json
import os
import shutil
import sys
from pathlib import Path

from uv import find_uv_bin

from cudacanary.checks.hardware import find_driver_mismatch
from cudacanary.frameworks.registry import recipe_of
from cudacanary.installers.tools import install_arguments
from cudacanary.inventory.nvidia.driver import combined, driver_from_version, gpu_from_name
from cudacanary.remedies.builds import choose, needs_of
from cudacanary.system.host import this_host
from support.tools import CUDACANARY, conda_create, must, run

QUESTIONS = ["torch torchvision torchaudio", "torch torchvision xformers", "tensorflow", "jax", "cupy", "onnxruntime"]
GPUS = ["3.5", "3.7", "5.0", "5.2", "6.1", "7.0", "7.5", "8.0", "8.6", "8.9", "9.0", "10.0", "12.0"]
DRIVERS = ["470.256.02", "535.183.01", "570.86", "580.95.05"]
PYTHONS = ["3.11", "3.12", "3.10", "3.9", "3.8", "3.7", "3.13", "3.14"]
TOOLKIT = ["cuda-runtime", "cuda-nvrtc", "cublas", "cufft", "curand", "cusolver", "cusparse"]
ROOM_NEEDED = 20 << 30


def advice():
    """For each distinct command, its offer, the first Python that gets it, and every GPU and driver that do."""
    found = {}
    hardware = collections.defaultdict(set)
    for question, python, gpu, version in (
        (q.split(), p, g, d) for q in QUESTIONS for p in PYTHONS for g in GPUS for d in DRIVERS
    ):
        driver = combined(driver_from_version(version), (gpu_from_name(gpu),))
        needs = needs_of(this_host(), driver, python, question[1:])
        offer = choose(recipe_of(question[0]), needs).offer
        if offer and not offer.index and not find_driver_mismatch(driver):
            command = tuple(install_arguments(offer.pins(needs)))
            found.setdefault(command, (offer, python, question))
            hardware[command].add((gpu, version))
    return [(command, *found[command], sorted(hardware[command])) for command in found]


def trial(folder, command, offer, python, modules, hardware):
    """What went wrong."""
    prefix, base, uv = folder / "trial", folder / python, [find_uv_bin(), "--cache-dir", folder / "cache", "-q"]
    if not base.exists():
        conda_create(base, f"python={python}")
    must([*uv, "venv", "--clear", "--python", base / "bin/python", prefix])
    if (done := run([*uv, "pip", "install", "--python", prefix, *command], timeout=3600)).returncode:
        return [done.stderr.strip()]
    variables = os.environ | {"CUDACANARY_HOME": str(folder / "home")}
    if offer.needs_toolkit:  # NVIDIA's wheels, outside the environment, stand in for it
        major = offer.cuda.partition(".")[0]
        wheels = [f"nvidia-{name}-cu{major}" for name in TOOLKIT]
        wheels += [f"nvidia-cudnn-cu{major}=={offer.cudnn}.*,<9.11"] if offer.cudnn else []
        shutil.rmtree(folder / "toolkit", ignore_errors=True)
        must([*uv, "pip", "install", "--python", prefix, "--target", folder / "toolkit", *wheels], timeout=3600)
        variables["LD_LIBRARY_PATH"] = ":".join(map(str, folder.glob("toolkit/nvidia/*/lib")))
    imported = run([prefix / "bin/python", "-c", f"import {', '.join(modules)}"], env=variables)
    problems = [imported.stderr.strip()[-300:]] if imported.returncode else []
    for gpu, driver in hardware:
        done = run([*CUDACANARY, "check", prefix, "--json", "--gpu", gpu, "--driver", driver], env=variables)
        findings = json.loads(done.stdout)["environments"][0]["findings"]
        problems += [f"{gpu} {driver}: {each['title']}" for each in findings if each["severity"] != "note"]
    return problems


def main(folder, *words):
    failures = 0
    for command, offer, python, modules, hardware in sorted(advice(), key=lambda each: each[1].cuda, reverse=True):
        if words and not any(word in " ".join(command) for word in words):
            continue
        if shutil.disk_usage(folder).free < ROOM_NEEDED:
            shutil.rmtree(Path(folder, "cache"), ignore_errors=True)
        problems = trial(Path(folder), command, offer, python, modules, hardware)
        failures += bool(problems)
        print("FAIL" if problems else "ok  ", *command, f"(Python {python}, {len(hardware)} machines)", flush=True)
        print(*(f"     {problem}\n" for problem in problems[:6]), sep="", end="", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
