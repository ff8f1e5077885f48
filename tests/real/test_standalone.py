"""A real GPU library without a framework."""

from support import downloads


def test_ctranslate2_needs_cublas_and_the_parts_of_its_cudnn(user, gpu):
    user.use_only(downloads.project_wheels())
    venv = user.new_venv("whisper", "--without-pip")
    venv.install("--no-deps", "ctranslate2==4.6.0")
    report = user.check(venv, "--no-probe")
    (framework,) = report["frameworks"]
    assert (framework["label"], framework["cuda"]) == ("CTranslate2", "12.2")
    assert {"libcublas.so.12", "libcudnn_graph.so.9"} <= {library["name"] for library in framework["libraries"]}
    assert report["status"] != "broken"
