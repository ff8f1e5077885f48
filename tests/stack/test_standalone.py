"""GPU libraries in an environment without a framework."""

from support.user import alarms, only_alarm


def test_a_library_that_opens_cublas_is_a_risk_until_it_has_had_it_and_an_error_after(user, bare, gpu):
    bare.install("whisperer")
    for _ in range(2):
        report = user.check(bare)
        (finding,) = alarms(report)
        assert (finding["severity"], finding["title"]) == ("warning", "whisperer needs libcublas.so.12: not installed")
    assert [(each["name"], each["cuda"]) for each in report["frameworks"]] == [("whisperer", "12.4")]
    bare.install("nvidia-cublas-cu12")
    assert "installed, but not on the library path" in only_alarm(user, bare, "warning")["title"]
    user.variables["LD_LIBRARY_PATH"] += f":{bare.site}/nvidia/cublas/lib"
    assert user.check(bare)["status"] == "unverified"
    bare.uninstall("nvidia-cublas-cu12")
    finding = only_alarm(user, bare)
    assert finding["fix"]["commands"][0][-1] == "nvidia-cublas-cu12==12.4.5.8"


def test_without_a_gpu_it_is_no_alarm(user, bare):
    bare.install("whisperer", "linalg", "tolerant")
    for _ in range(2):
        report = user.check(bare)
        assert (alarms(report), [each["name"] for each in report["frameworks"]]) == ([], ["linalg", "whisperer"])


def test_a_local_build_is_never_installed_again_without_its_flags(user, bare, toys):
    bare.install("llama==1.0")
    user.variables["LD_LIBRARY_PATH"] = str(toys / "cudart-9")
    assert bare.runs("import llama")
    assert alarms(user.check(bare)) == []
    bare.install("llama==2.0")
    finding = only_alarm(user, bare)
    assert finding["title"] == "llama 2.0 replaced a build with CUDA, so it now runs on the CPU"
    assert (finding["fix"]["commands"], "same flags" in finding["fix"]["summary"]) == ([], True)
    bare.install("llama==1.0")
    (bare.site / "llama/libllama.so").unlink()
    finding = only_alarm(user, bare)
    assert (finding["fix"]["commands"], "same flags" in finding["fix"]["summary"]) == ([], True)


def test_one_that_links_a_cuda_which_is_not_there_is_broken_with_no_history(user, bare):
    bare.install("llama==1.0")
    assert not bare.runs("import llama")
    (finding,) = alarms(user.check(bare))
    assert (finding["severity"], finding["library"]) == ("error", "libcudart.so.9.2")


def test_it_is_found_without_being_named(user, toys):
    user.use_only(toys / "wheels")
    user.new_venv("home/chat/.venv", "--without-pip").install("llama==1.0")
    user.new_venv("home/web/.venv", "--without-pip").install("six")
    assert list(user.listed()) == ["chat"]
