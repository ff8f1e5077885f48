"""`try` with the commands that people type. The project stays the same byte for byte, as the environment does."""

import os
import shutil

import pytest
from uv import find_uv_bin

from support.tools import CACHE, conda_create, fingerprint, must, require_downloads, valid_report

# It builds as setuptools does for an extension: in its own folder, and over the file that is there.
_BACKEND = """import os, zipfile
def build_wheel(folder, *_, **__):
    open("ext/built.py", "w").write("FOR = 'the copy'")
    with zipfile.ZipFile(os.path.join(folder, "ext-2-py3-none-any.whl"), "w") as wheel:
        wheel.writestr("ext.pth", os.getcwd())
        wheel.writestr("ext-2.dist-info/METADATA", "Metadata-Version: 2.1\\nName: ext\\nVersion: 2\\n")
        wheel.writestr("ext-2.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("ext-2.dist-info/RECORD", "ext.pth,,\\n")
    return "ext-2-py3-none-any.whl"
build_editable = build_wheel
"""
_BUILT = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"


def write_extension(folder):
    (folder / "ext").mkdir(parents=True)
    (folder / "ext/built.py").write_text("FOR = 'this GPU'")
    (folder / "backend.py").write_text(_BACKEND)
    (folder / "pyproject.toml").write_text(f"[project]\nname = 'ext'\nversion = '2'\n{_BUILT}")
    return folder


def tried(user, prefix, *words, cwd=None):
    """The exit status and the changes, once nothing in the home folder is seen to have changed."""
    user.variables |= {"UV_CACHE_DIR": str(user.folder / "cache"), "PIP_NO_CACHE_DIR": "1"}
    before = fingerprint(user.home) | fingerprint(prefix)
    done = user.run("try", prefix, "--json", "--no-probe", "--", *words, cwd=cwd or user.home)
    after = fingerprint(user.home) | fingerprint(prefix)
    assert {path: facts for path, facts in after.items() if ".mamba" not in path.parts} == before
    assert done.returncode != 2, done.stderr
    return done.returncode, {
        each["what"]: each["after"] for each in valid_report(done.stdout)["environments"][0]["changes"]
    }


@pytest.mark.parametrize("command", ["pip install", "python3 -m pip -q install", "uv pip install"])
def test_an_install_is_taken_as_it_is_typed(user, ml, command):
    user.variables["PATH"] += f":{os.path.dirname(find_uv_bin())}"
    assert tried(user, ml.prefix, *command.split(), "six") == (0, {"six": "1.17.0"})


def pyproject(*needs):
    only_linux = """[tool.uv]\nenvironments = ["sys_platform == 'linux'"]\n"""
    return f"[project]\nname = 'work'\nversion = '1'\ndependencies = {['torch==2.14.1', *needs]}\n{only_linux}"


@pytest.fixture
def uv_project(user, project):
    project.write("pyproject.toml", pyproject())
    must([find_uv_bin(), "lock", "-q", "--python", project.python], env=user.variables, cwd=project.prefix.parent)
    return project


def test_uv_sync_and_uv_add_leave_the_lock_file_and_pyproject_alone(user, uv_project):
    uv_project.install("six")
    user.variables["UV_PROJECT"] = str(uv_project.prefix.parent)
    assert tried(user, uv_project.prefix, "uv", "sync") == (0, {"six": None})
    assert tried(user, uv_project.prefix, "uv", "add", "nvidia-nccl-cu12==2.21.5") == (
        1,
        {"nvidia-nccl-cu12": "2.21.5"},
    )


@pytest.mark.parametrize("place", ["../lib", "{home}/lib", "member"])
def test_uv_builds_a_projects_local_packages_in_a_copy(user, uv_project, place):
    place = place.format(home=user.home)
    write_extension(uv_project.prefix.parent / place)
    source = "workspace = true" if place == "member" else f"path = '{place}', editable = true"
    workspace = "[tool.uv.workspace]\nmembers = ['mem*']\n" if place == "member" else ""
    uv_project.write("pyproject.toml", f"{pyproject('ext')}[tool.uv.sources]\next = {{ {source} }}\n{workspace}")
    assert tried(user, uv_project.prefix, "uv", "sync") == (0, {"ext": "2"})


def test_a_folder_of_wheels_does_not_lead_back_to_a_package_inside_it(user, uv_project):
    write_extension(uv_project.prefix.parent / "vendor/lib")
    sources = "find-links = ['vendor']\n[tool.uv.sources]\next = { path = 'vendor/lib', editable = true }"
    uv_project.write("pyproject.toml", pyproject("ext") + sources)
    assert tried(user, uv_project.prefix, "uv", "sync") == (0, {"ext": "2"})


def test_a_folder_that_a_variable_leads_to_is_built_in_a_copy(user, project):
    write_extension(user.home / "lib")
    user.variables["UV_OVERRIDE"] = str(project.write("overrides.txt", "ext @ file://${PROJECT_ROOT}/lib"))
    assert tried(user, project.prefix, "uv", "pip", "install", "ext") == (0, {"ext": "2"})


def test_uv_builds_the_project_itself_in_a_copy(user, project):
    write_extension(project.prefix.parent)
    assert tried(user, project.prefix, "uv", "sync", "--inexact") == (0, {"ext": "2"})


@pytest.mark.parametrize(
    ("line", "encoding"),
    [
        pytest.param("-e .", "utf-8", id="editable"),
        pytest.param("--editable=\\\n.  # mine", "utf-16", id="from PowerShell"),
        pytest.param("ext @ {url}", "utf-8-sig", id="URL"),
        pytest.param("${{SOURCE}}/ ; python_version > '3'", "utf-8", id="variable"),
    ],
)
def test_a_folder_in_a_nested_requirement_file_is_built_in_a_copy(user, either, line, encoding):
    source = write_extension(user.home / "my source")
    user.variables["SOURCE"] = "."
    (source / "needs").mkdir()
    (source / "needs/local.txt").write_text(line.format(url=source.as_uri()), encoding=encoding, newline="\r\n")
    (source / "needs/all.txt").write_text("six\n-r local.txt\n")
    assert tried(user, either.prefix, "-r", "needs/all.txt", cwd=source) == (0, {"ext": "2", "six": "1.17.0"})


@pytest.mark.parametrize("words", [["."], ["-Ue", "."]], ids=" ".join)
def test_a_folder_on_the_command_line_is_built_in_a_copy_even_through_a_link(user, ml, words):
    source = write_extension(user.home / "source")
    (source / "ext/built.py").rename(user.home / "built.py")
    (source / "ext/built.py").symlink_to(user.home / "built.py")
    assert tried(user, ml.prefix, "pip", "install", *words, cwd=source) == (0, {"ext": "2"})


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("poetry add six", "a project that `poetry` has locked"),
        ("pipenv install six", "`pipenv install six` cannot be rehearsed"),
        ("uv run train.py", "cannot be rehearsed"),
        ("uv add --script train.py six", "--script would write outside"),
        ("uv sync", "needs a pyproject.toml"),
        ("conda install six", "not a conda environment"),
        ("conda install -n other six", "-n would write outside"),
    ],
)
def test_a_command_that_cannot_be_rehearsed_is_refused(user, bare, command, reason):
    done = user.run("try", bare.prefix, "--no-probe", "--", *command.split())
    assert (done.returncode, reason in done.stderr) == (2, True), done.stderr


@pytest.mark.full
def test_try_with_real_micromamba(user):
    require_downloads("200 MB")
    prefix = user.folder / "real"
    conda_create(prefix, "python=3.11", "numpy=2", "onnxruntime=*=*cpu")
    user.variables |= {"MAMBA_EXE": shutil.which("micromamba"), "MAMBA_ROOT_PREFIX": str(CACHE / "mamba")}
    user.variables["XDG_CACHE_HOME"] = str(user.folder / "cache")
    words = [
        "micromamba",
        "install",
        "-n",
        "real",
        "--override-channels",
        "-c",
        "conda-forge",
        "--no-deps",
        "numpy=1.26",
    ]
    assert tried(user, prefix, *words)[1]["numpy"].startswith("1.26")


@pytest.mark.parametrize(
    "command",
    [
        "git pull",
        "hg pull",
        "yolo train",
        "make",
        "env six",
        "./update.sh",
        "python train.py",
        "cd work && pip list",
        "apt install six",
    ],
)
def test_another_programs_command_is_refused_and_nothing_is_installed(user, ml, command):
    done = user.run("try", ml.prefix, "--no-probe", "--", *command.split())
    assert (done.returncode, "only these can be rehearsed" in done.stderr, "installing" in done.stderr) == (
        2,
        True,
        False,
    )


def test_an_installed_package_with_a_program_of_its_name_is_still_a_package(user, ml):
    assert user.run("try", ml.prefix, "--no-probe", "--", "pip", "six==1.16.0").returncode == 0
