"""`why`, which shows how the loader finds one library."""


def test_why_shows_the_search_the_winner_and_its_owner(user, ml, toys):
    user.variables["LD_LIBRARY_PATH"] = f"{user.home}:{toys}/nvjitlink-13.0"
    done = user.run("why", ml.prefix, "nvjitlink")
    assert done.returncode == 1
    assert [" ".join(line.split()) for line in done.stdout.splitlines()][:6] == [
        "libnvJitLink.so.13",
        "needed by libcusparse.so.12",
        f"loads {toys}/nvjitlink-13.0/libnvJitLink.so.13 (in no package)",
        f"tried {user.home} (LD_LIBRARY_PATH): it is not there",
        f"{toys}/nvjitlink-13.0 (LD_LIBRARY_PATH): found",
        f"unused {ml.site}/nvidia/nvjitlink/lib/libnvJitLink.so.13",
    ]
    assert "from nvidia-nccl-cu13 2.30.7" in user.run("why", ml.prefix, "libnccl.so.2").stdout
    assert user.run("why", ml.prefix, "libnothing").returncode == 2
