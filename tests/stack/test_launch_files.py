"""The variables in a Jupyter kernel's kernel.json and in a project's .env."""

import json

import pytest

from support.tools import valid_report
from support.user import alarms

SECRET = "hf_0123456789"


def kernel(user, ml, name, **variables):
    file = user.home / f".local/share/jupyter/kernels/{name}/kernel.json"
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps({"argv": [str(ml.python), "-m", "ipykernel"], "env": {"HF_TOKEN": SECRET, **variables}}))
    return file


@pytest.mark.parametrize("kind", ["kernel.json", ".env"])
def test_a_variable_there_is_judged_the_file_is_named_and_no_other_variable_leaks(user, project, toys, kind):
    stale = f"{toys}/nvjitlink-13.0:${{LD_LIBRARY_PATH}}"
    if kind == ".env":
        file = project.write(
            ".env", f'\ufeffHF_TOKEN={SECRET}\r\nnot a setting\r\nexport LD_LIBRARY_PATH = "{stale}"\r\n'
        )
    else:
        file = kernel(user, project, "work", LD_LIBRARY_PATH=stale)
    done = user.run("check", project.prefix, "--json")
    (finding,) = alarms(valid_report(done.stdout)["environments"][0])
    assert finding["title"].startswith(f"With work/{kind}, LD_LIBRARY_PATH makes torch load")
    assert f"It is set in {file}." in finding["fix"]["summary"]
    assert (SECRET in done.stdout, done.stderr) == (False, "")
    assert SECRET.encode() not in (user.state / "history.sqlite3").read_bytes()


def test_another_environments_kernel_and_a_malformed_one_say_nothing(user, ml, project, toys):
    kernel(user, ml, "other", LD_LIBRARY_PATH=f"{toys}/nvjitlink-13.0")
    kernel(user, project, "cut").write_text('{"argv": [')
    assert alarms(user.check(project, "--no-probe")) == []


def test_an_environment_that_gets_its_libraries_from_its_kernel_is_not_broken(user, project, toys):
    project.uninstall("nvidia-nccl-cu13")
    file = kernel(user, project, "work", LD_LIBRARY_PATH=str(toys / "nccl-2.30.7"))
    report = user.check(project)
    assert report["status"] != "broken"
    assert any(str(file) in note["detail"] for note in report["findings"])


def test_an_import_that_works_with_the_variables_in_dotenv_works(user, project):
    project.install("--no-deps", "diffuse==1.0")
    project.install("--target", user.folder / "extra", "hub==1.0")
    project.write("train.py", "import diffuse")
    project.write(".env", f"EXTRA={user.folder}/extra\nPYTHONPATH=${{EXTRA}}")
    assert alarms(user.check(project)) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_relative_pythonpath_in_a_dotenv_is_the_projects_however_the_file_was_saved(user, project, encoding):
    project.install("--target", project.prefix.parent / "libs", "hub==1.0")
    project.install("--no-deps", "diffuse==1.0")
    project.write("train.py", "import diffuse")
    (project.prefix.parent / ".env").write_text("PYTHONPATH=libs\r\n", encoding)
    assert [each["title"] for each in user.check(project)["findings"] if each["severity"] == "error"] == []
