"""An upgrade with a little of everything that an undo has to take back."""

import json
import shutil

from support.toy_stack import wheel

WORKS = "import torch, kernels, kernels.ops; assert kernels.BUILT_FOR == 'this GPU'; torch.backends.cudnn.version()"


def install_kernels(venv, version, built_for):
    """Stands for an extension that took hours to compile, and is on no index."""
    folder = venv.prefix.parent / "build"
    folder.mkdir()
    files = {
        "kernels/__init__.py": f"BUILT_FOR = {built_for!r}\ndef main(): print(BUILT_FOR)".encode(),
        "kernels/ops.py" if version == "1.0" else "kernels/ops/new/__init__.py": b"",
        f"kernels-{version}.data/data/share/kernels/table-{version}.txt": built_for.encode(),
        f"kernels-{version}.dist-info/entry_points.txt": f"[console_scripts]\nk{version[0]} = kernels:main\n".encode(),
        "kernels.pth": f"# {built_for}\n".encode(),
    }
    wheel(folder, "kernels", version, files)
    add(venv, "--force-reinstall", *folder.iterdir())
    shutil.rmtree(folder)


def add(venv, *words):
    """Through the environment's own installer."""
    venv.pip("install", *words) if "pip" in venv.versions() else venv.install(*words)


def upgrade(venv):
    add(venv, "nvidia-nccl-cu12==2.21.5", "six==1.17.0", "hub==2.0")
    install_kernels(venv, "2.0", "another")


def save(user, venv):
    """Returns the state's number."""
    done = user.run("save", venv.prefix, "--no-probe", "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["environments"][0]["kept"]["states"][-1]


def offline(user):
    """Variables with which no installer finds an index."""
    return user.variables | {"PIP_FIND_LINKS": str(user.home), "UV_OFFLINE": "1", "UV_CONFIG_FILE": "/dev/null"}


def undo(user, venv, *words):
    return user.run("undo", venv.prefix, "--yes", "--no-probe", *words, env=offline(user))


def states(user, venv):
    return json.loads(user.run("history", venv.prefix, "--json").stdout)["environments"][0]["states"]
