"""Failed downloads, and mirrors."""

import functools
import http.server
import socket
import threading

import pytest

from cudacanary.installers.configuration import through
from cudacanary.installers.resolving import failed_download
from cudacanary.model.policy import Mirrors
from support.user import only_alarm


@pytest.fixture
def mirror(user, toys):
    """An index with the toy cuDNN. The user has no index of their own, and the way to PyPI leads to a closed port."""
    (folder := user.folder / "mirror/nvidia-cudnn-cu13").mkdir(parents=True)
    for wheel in toys.glob("wheels/nvidia_cudnn_cu13-*"):
        (folder / wheel.name).symlink_to(wheel)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, socket.socket() as closed:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        closed.bind(("127.0.0.1", 0))

        def go_online():
            for name in [each for each in user.variables if each.upper().startswith(("PIP_", "UV_", "HTTP", "ALL_"))]:
                del user.variables[name]
            (user.folder / "empty").touch()
            user.variables |= dict.fromkeys(("PIP_CONFIG_FILE", "UV_CONFIG_FILE"), str(user.folder / "empty"))
            proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
            user.variables |= {"https_proxy": proxy, "PIP_RETRIES": "1", "UV_HTTP_RETRIES": "0"}
            return f"http://127.0.0.1:{server.server_port}/"

        yield go_online
        server.shutdown()


def test_a_failed_download_says_so_and_a_mirror_gets_past_it(user, either, mirror):
    either.install("--no-deps", "nvidia-cudnn-cu13==9.13.0.1")
    address = mirror()
    user.variables["PIP_CONFIG_FILE"] = "/dev/null"
    done = user.run("fix", either.prefix, "--yes", "--no-probe")
    assert (done.returncode, "cudacanary: the download failed: " in done.stderr) == (2, True), done.stderr
    assert done.stderr.endswith("`cudacanary settings` lets you choose a mirror\n")
    user.configure(f"package_mirror = '{address}'")
    assert user.run("fix", either.prefix, "--yes", "--no-probe").returncode == 0
    assert either.works()


def test_the_users_own_index_comes_first(user, either, mirror):
    def command():
        return only_alarm(user, either)["fix"]["commands"][0]

    either.install("--no-deps", "nvidia-cudnn-cu13==9.13.0.1")
    mirror()
    user.configure("package_mirror = 'https://mirror.example/simple'")
    is_uv, file = "--python" in command(), user.folder / "empty"
    user.variables["UV_DEFAULT_INDEX" if is_uv else "PIP_INDEX_URL"] = "https://own.example"
    assert "--index-url" not in command()
    user.variables.pop("UV_DEFAULT_INDEX" if is_uv else "PIP_INDEX_URL")
    file.write_text("[[index]]\nurl = 'https://own.example'" if is_uv else "[global]\nindex_url = https://own.example")
    assert "--index-url" not in command()


def test_pytorchs_index_has_a_mirror_of_its_own():
    arguments = ["--extra-index-url", "https://download.pytorch.org/whl/cu126", "torch==2.7.1+cu126"]
    assert through(Mirrors(pytorch="https://m.example/whl"), arguments)[1] == "https://m.example/whl/cu126"
    assert through(Mirrors("https://m.example"), arguments) == ("--index-url", "https://m.example", *arguments)


def test_a_conflict_after_a_retry_that_worked_is_no_failed_download():
    retried = "WARNING: Retrying (Retry(total=4, connect=None)) after connection broken by 'ProxyError()'\n"
    assert failed_download(f"{retried}ERROR: ResolutionImpossible") is None
    assert failed_download("Failed to download and build `x==1`: the build backend returned an error") is None
    assert failed_download(retried.replace("=4", "=0") + "ERROR: ResolutionImpossible") is None
    assert failed_download("Failed to download `torch==2.7.0`\nNo space left on device (os error 28)") is None
