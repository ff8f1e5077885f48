"""The toy stack as conda lays it out: libraries in lib/ behind links, and conda-meta as the record."""

import hashlib
import json
import shutil

import pytest

from support.tools import CACHE, conda_create, must, replace_file, require_downloads, run
from support.user import alarms

PRIVATE_CHANNEL = "https://user:secret@conda.example/t/token/forge/linux-64"


def record(prefix, name, version, files, depends=(), channel=PRIVATE_CHANNEL):
    paths = [
        {"_path": str(path.relative_to(prefix)), "path_type": "softlink"}
        if path.is_symlink()
        else {
            "_path": str(path.relative_to(prefix)),
            "path_type": "hardlink",
            "size_in_bytes": path.stat().st_size,
            "sha256_in_prefix": hashlib.sha256(path.read_bytes()).hexdigest(),
        }
        for path in files
    ]
    data = {
        "channel": channel,
        "depends": list(depends),
        "files": [entry["_path"] for entry in paths],
        "paths_data": {"paths": paths},
    }
    (prefix / f"conda-meta/{name}-{version}-h1_0.json").write_text(json.dumps(data))


def record_pytorch(ml, depends, channel=PRIVATE_CHANNEL):
    files = [path for path in ml.site.glob("torch*/**/*") if path.is_file()]
    record(ml.prefix, "pytorch", "2.14.1", files, depends, channel)


def remove_nccl(conda):
    for path in [*conda.prefix.glob("conda-meta/nccl-*"), *conda.prefix.glob("lib/**/libnccl*")]:
        path.unlink()


@pytest.fixture
def conda(ml):
    prefix = ml.prefix
    (prefix / "pyvenv.cfg").unlink()
    (prefix / "conda-meta").mkdir()
    (prefix / "conda-meta/history").write_text("# cmd: /opt/bin/micromamba create -p ml pytorch\n")
    for info in ml.site.glob("nvidia_nccl*"):
        shutil.rmtree(info)
    link = ml.site / "nvidia/nccl/lib/libnccl.so.2"
    link.symlink_to(link.rename(prefix / "lib/libnccl.so.2.30.7"))
    record(prefix, "nccl", "2.30.7.1", [link, prefix / "lib/libnccl.so.2.30.7"])
    replace_file(ml.site / "torch-2.14.1.dist-info/INSTALLER", b"conda")
    record_pytorch(ml, ["__cuda", "nccl >=2.29.3.1,<3.0a0", "blas 1.0|2.0 mkl"])
    record(prefix, "blas", "2.0", [])
    return ml


def test_a_healthy_conda_environment_has_no_finding(user, conda):
    assert [finding["id"] for finding in user.check(conda, "--no-probe")["findings"] if finding["id"] != "no-gpu"] == []


def test_a_damaged_library_is_reinstalled_by_conda_without_the_channels_secrets(user, conda):
    real = conda.prefix / "lib/libnccl.so.2.30.7"
    replace_file(real, real.read_bytes()[:20000])
    (finding,) = alarms(user.check(conda, "--no-probe"))
    assert finding["title"] == "libnccl.so.2 of nccl 2.30.7.1 is damaged"
    (command,) = finding["fix"]["commands"]
    assert " ".join(command) == (
        f"micromamba install -y -p {conda.prefix} --force-reinstall --no-deps"
        " -c https://conda.example/forge nccl=2.30.7.1=h1_0"
    )


@pytest.mark.parametrize(
    "lost",
    [
        pytest.param("lib/libnccl.so.2.30.7", id="file"),
        pytest.param("lib/*/site-packages/nvidia/nccl/lib/libnccl.so.2", id="link"),
    ],
)
def test_a_file_or_link_lost_by_a_package_that_the_framework_does_not_require(user, conda, lost):
    record_pytorch(conda, depends=[])
    user.check(conda, "--no-probe")
    next(conda.prefix.glob(lost)).unlink()
    (finding,) = alarms(user.check(conda, "--no-probe"))
    assert finding["title"] == "libnccl.so.2 is missing from nccl 2.30.7.1"
    assert finding["fix"]["commands"][0][-1] == "nccl=2.30.7.1=h1_0"
    assert "reinstall nccl 2.30.7.1" in user.run("fix", conda.prefix, "--rollback", "--no-probe").stdout


@pytest.mark.parametrize(
    ("channel", "pins"),
    [
        pytest.param("conda-forge", ["nccl", "cuda-version=13.*"], id="conda-forge"),
        pytest.param("pytorch", None, id="another channel"),
    ],
)
def test_a_library_that_was_never_installed_comes_from_conda_forge_if_the_framework_did(user, conda, channel, pins):
    record_pytorch(conda, [], channel)
    remove_nccl(conda)
    (finding,) = alarms(user.check(conda, "--no-probe"))
    assert finding["id"] == "library-missing"
    assert [command[-2:] for command in finding["fix"]["commands"]] == ([pins] if pins else [])


@pytest.mark.parametrize(
    ("name", "option"),
    [
        pytest.param("default", "", id="default environment"),
        pytest.param("gpu", "--environment=gpu ", id="named environment"),
    ],
)
def test_in_a_pixi_project_the_command_is_shown_and_not_run(user, conda, name, option):
    prefix = user.copy_of(conda.prefix, f"project/.pixi/envs/{name}").prefix
    (prefix / "conda-meta/pixi").write_text("{}")
    next(prefix.glob("lib/*/site-packages/nvidia/nccl/lib/libnccl.so.2")).unlink()
    (finding,) = alarms(user.check(prefix, "--no-probe"))
    assert finding["fix"]["summary"].endswith(f"in its project run: pixi reinstall {option}nccl")
    assert finding["fix"]["commands"] == []


def test_an_environment_of_pixi_global_is_not_handed_to_conda(user, conda):
    prefix = user.copy_of(conda.prefix, "pixi-home/envs/gpu").prefix
    (prefix.parents[1] / "manifests").mkdir()
    (prefix.parents[1] / "manifests/pixi-global.toml").write_text("version = 1")
    next(prefix.glob("lib/*/site-packages/nvidia/nccl/lib/libnccl.so.2")).unlink()
    (damaged,) = alarms(user.check(prefix, "--no-probe"))
    assert f"delete {prefix}," in damaged["fix"]["summary"]
    assert damaged["fix"]["summary"].endswith("run: pixi global sync")

    next(prefix.glob("conda-meta/nccl-*.json")).unlink()
    (missing,) = alarms(user.check(prefix, "--no-probe"))
    assert missing["fix"]["summary"].endswith("run: pixi global add --environment=gpu 'nccl>=2.29.3.1,<3.0a0'")
    assert damaged["fix"]["commands"] == missing["fix"]["commands"] == []


def test_a_package_removed_by_force_is_a_missing_requirement(user, conda):
    remove_nccl(conda)
    (finding,) = alarms(user.check(conda, "--no-probe"))
    assert finding["id"] == "requirement-missing"
    assert finding["fix"]["commands"][0][-1] == "nccl>=2.29.3.1,<3.0a0"


def test_activation_is_computed_and_its_scripts_are_not_run_without_the_probe(user, conda, toys):
    script = conda.prefix / "etc/conda/activate.d/cuda.sh"
    script.parent.mkdir(parents=True)
    script.write_text(f"touch {user.folder}/ran\nexport LD_LIBRARY_PATH={toys}/nvjitlink-13.0:${{LD_LIBRARY_PATH:-}}\n")
    (finding,) = alarms(user.check(conda, "--no-probe"))
    assert f"{script}, line 2" in finding["fix"]["summary"]
    assert not (user.folder / "ran").exists()


def test_variables_set_with_conda_env_config_count(user, conda, toys):
    state = {"env_vars": {"LD_PRELOAD": f"{toys}/nccl-2.21.5/libnccl.so.2"}}
    (conda.prefix / "conda-meta/state").write_text(json.dumps(state))
    assert [finding["culprits"][0] for finding in alarms(user.check(conda, "--no-probe"))] == ["LD_PRELOAD"]


def test_a_malformed_conda_record_is_no_alarm(user, conda):
    next(conda.prefix.glob("conda-meta/nccl-*")).write_text('{"files": 3')
    report = user.check(conda, "--no-probe")
    assert "metadata-unreadable" in [finding["id"] for finding in report["findings"]]
    assert alarms(report) == []


@pytest.mark.full
def test_rollback_and_try_with_real_micromamba(user, toys):
    require_downloads("200 MB")
    prefix = user.folder / "real"
    conda_create(prefix, "--always-copy", "python=3.11", "pip", "onnxruntime=*=*cpu", "numpy=2")
    micromamba = shutil.which("micromamba")
    user.variables |= {"MAMBA_EXE": micromamba, "MAMBA_ROOT_PREFIX": str(CACHE / "mamba")}
    user.use_only(toys / "wheels")
    python, pip = prefix / "bin/python", [prefix / "bin/python", "-m", "pip", "install", "-q"]
    assert alarms(user.check(prefix)) == []
    good = sorted(path.name for path in prefix.glob("conda-meta/*.json"))
    assert user.run("try", prefix, "--", "numpy==1.26.4").returncode == 1  # the toy's, which is empty

    for mishap in ([micromamba, "remove", "-qy", "--force", "-p", prefix, "numpy"], [*pip, "numpy==1.26.4", "six"]):
        must(mishap, env=user.variables)
        assert run([python, "-c", "import onnxruntime"]).returncode != 0
        done = user.run("fix", prefix, "--rollback", "--yes")
        assert done.returncode == 0, done.stdout + done.stderr
        must([python, "-c", "import onnxruntime"])
        assert sorted(path.name for path in prefix.glob("conda-meta/*.json")) == good
    must([python, "-c", "import six"])


def test_a_variable_in_a_pixi_manifest_counts_and_is_traced_to_its_line(user, conda, toys):
    prefix = user.copy_of(conda.prefix, "project/.pixi/envs/default").prefix
    manifest = user.folder / "project/pixi.toml"
    manifest.write_text(f"[activation.env]\nLD_PRELOAD = '{toys}/nccl-2.21.5/libnccl.so.2'\n")
    (finding,) = alarms(user.check(prefix, "--no-probe"))
    assert (finding["culprits"][0], f"{manifest}, line 2" in finding["fix"]["summary"]) == ("LD_PRELOAD", True)
