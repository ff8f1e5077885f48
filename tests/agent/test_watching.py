"""Which environments the agent looks after, and which changes it sees."""

import shutil
import subprocess

import pytest

from support.story import BROKEN
from support.tools import must, replace_file
from support.toy_stack import NCCL


def write_in_place(user, ml, toys):
    library = ml.site / NCCL
    with user.rescan():
        replace_file(library, library.read_bytes())  # its own inode first
    library.write_bytes(b"")


CHANGES = {
    "written in place": (write_in_place, "is damaged"),
    "folder renamed": (
        lambda user, ml, toys: (ml.site / "nvidia/cudnn").rename(ml.site / "nvidia/aside"),
        "is missing from",
    ),
    "profile edited": (
        lambda user, ml, toys: user.export(LD_PRELOAD=toys / "nccl-2.21.5/libnccl.so.2"),
        "LD_PRELOAD makes torch",
    ),
    "interpreter removed": (lambda user, ml, toys: ml.python.unlink(), "is gone"),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_seen_without_waiting_for_the_timer(user, ml, toys, desktop, story, name):
    change, words = CHANGES[name]
    story.start("ok")
    change(user, ml, toys)
    assert words in desktop.wait_for_alert(1, seconds=15)


@pytest.mark.full
def test_a_retargeted_toolkit_link_and_a_library_dropped_on_the_path(user, ml, toys, gpu, desktop):
    shutil.copytree(toys / "nvjitlink-13.0", user.folder / "cuda-old/lib64")
    (user.folder / "cuda-new/lib64").mkdir(parents=True)
    link = user.folder / "cuda"
    link.symlink_to("cuda-new")
    user.export(LD_LIBRARY_PATH=f"{link}/lib64:{gpu}")
    user.start_agent(ml.prefix, "--no-tray")
    user.wait_for_status("ok")
    for number, target in enumerate(["cuda-old", "cuda-new"], 1):
        subprocess.run(["ln", "-sfn", target, link], check=True)
        assert ["broken", "repaired"][number - 1] in desktop.wait_for_alert(number, seconds=15)
    shutil.copy(toys / "nvjitlink-13.0/libnvJitLink.so.13", link / "lib64")
    assert "LD_LIBRARY_PATH" in desktop.wait_for_alert(3, seconds=15)


@pytest.mark.full
def test_a_check_in_a_terminal_with_other_variables_does_not_sway_the_agent(user, ml, toys, story):
    story.start("ok")
    user.variables["LD_PRELOAD"] = f"{toys}/nccl-2.21.5/libnccl.so.2"
    assert user.check(ml)["status"] == "broken"
    with user.rescan():  # which reads the history that the check wrote
        ml.install("six")
    assert (user.status()["status"], story.titles()) == ("ok", [])


@pytest.mark.full
def test_a_deleted_environment_is_no_alarm_and_is_watched_again_when_it_returns(user, ml, toys, desktop, story):
    story.start("ok")
    shutil.rmtree(ml.prefix)
    user.wait_for_status("unverified")
    assert desktop.alerts() == []
    user.copy_of(toys / "ml", "ml")
    user.wait_for_status("ok")
    (ml.site / NCCL).unlink()
    assert "is missing from" in desktop.wait_for_alert(1, seconds=15)


def test_without_names_the_agent_follows_path_in_the_profile(user, ml, gpu):
    user.start_agent()
    assert user.wait_for_status("unverified")["environments"] == []
    user.export(PATH=f"{ml.prefix}/bin:/usr/bin:/bin")
    assert [environment["name"] for environment in user.wait_for_status("ok")["environments"]] == ["ml"]


@pytest.mark.full
def test_environments_come_and_go_while_the_agent_runs(user, ml, toys, gpu, desktop):
    def wait_for_names(*names):
        user.wait_for_report(lambda report: {entry["name"] for entry in report["environments"]} == set(names), 20)

    old = user.new_venv("home/.virtualenvs/old", "--without-pip")
    (user.home / "projects").mkdir()
    user.start_agent()
    assert user.wait_for_status("unverified")["environments"] == []

    old.install("torch==2.14.1")
    user.wait_for_status("ok", seconds=20)
    new = user.copy_of(toys / "ml", "home/projects/new/.venv")
    wait_for_names("new", "old")
    shutil.rmtree(old.prefix)
    wait_for_names("new")
    user.wait_until_idle()
    assert desktop.alerts() == []

    (new.site / NCCL).unlink()
    assert desktop.wait_for_alert(1).startswith("new: PyTorch is broken")


@pytest.mark.full
def test_with_one_watch_for_each_environment_an_install_is_still_seen_at_once(user, ml, gpu):
    user.start_agent(ml.prefix, "--no-tray", constants={"watch_limit": 3})
    user.wait_for_status("ok")
    ml.uninstall("nvidia-nccl-cu13")
    user.wait_for_status("broken", seconds=20)


def test_settings_are_reloaded_and_a_mistake_keeps_the_last_good_ones(user, toys, desktop, story):
    story.start("ok")
    user.configure(f"[environment.ml]\nvariables = {{ LD_PRELOAD = '{toys}/nccl-2.21.5/libnccl.so.2' }}")
    assert "LD_PRELOAD makes torch" in desktop.wait_for_alert(1)
    user.configure("\nmutes = []")
    assert "line 2: there is no setting `mutes`. Did you mean `mute`?" in desktop.wait_for_alert(2)
    report = user.wait_for_report(lambda report: report["agent"]["problems"] and report["agent"]["idle"])
    assert (report["status"], len(report["agent"]["problems"])) == ("broken", 1)
    user.configure("")
    assert user.wait_for_status("ok")["agent"]["problems"] == []


@pytest.mark.full
def test_a_folder_that_was_replaced_is_watched_again(story):
    story.start("ok")
    folder = story.ml.site / "nvidia/nccl"
    must(["cp", "-a", folder, story.user.folder / "new"])
    with story.user.rescan():
        must(["sh", "-c", 'rm -r "$0" && mv "$1" "$0"', folder, story.user.folder / "new"])
    story.hears()
    story.break_it()
    story.hears(BROKEN)
