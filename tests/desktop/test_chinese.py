"""A Chinese user gets Chinese wherever a person reads, and English wherever a program does."""

import re

import pytest

from support.tools import valid_report, wait_for

CAUSE = "nvidia-nccl-cu12 2.21.5 覆盖了 libnccl.so.2，而 torch 需要的是 nvidia-nccl-cu13 里的那份"
IN_ENGLISH = "nvidia-nccl-cu12 2.21.5 overwrote libnccl.so.2, which torch needs from nvidia-nccl-cu13"
PROSE = re.compile(r"(?<!-)\b(the|is|and|to|which|of|it|for|has|was|from|with)\b(?![-=])")


def speak_chinese(user):
    user.variables |= {"LC_ALL": "", "LANG": "zh_CN.UTF-8", "LANGUAGE": "zh_CN"}


def test_the_alert_the_menu_and_stored_results(user, ml, gpu, desktop, panel):
    speak_chinese(user)
    user.run("shell-hook", "bash")
    user.start_agent(ml.prefix)
    user.wait_for_status("ok")
    ml.install("nvidia-nccl-cu12==2.21.5")
    alert = desktop.wait_for_alert(1)
    assert alert.splitlines()[:2] == [f"ml：PyTorch 无法正常运行 | {CAUSE}", "变动：nvidia-nccl-cu12 2.21.5（新增）"]
    user.wait_for_status("broken")
    assert "修复…" in wait_for(lambda: desktop.menu().get("✗ ml：故障"))
    assert desktop.tooltip() == "ml 无法正常运行"

    user.run("report", "--from-agent", "--output", page := user.folder / "page.html")
    assert '<html lang="zh-CN">' in page.read_text()
    shown = [re.sub(r"(?s)<(style|script)>.*?</\1>|<.*?>", "", page.read_text())]
    for words in (["status"], ["history"], ["report", "--from-agent", "--markdown"]):
        shown.append(user.run(*words).stdout)
    shown.append(user.run("news", "--folder", user.state / "news").stdout)
    for text in shown:
        assert CAUSE in text
        assert not PROSE.search(text), text

    assert user.status()["environments"][0]["findings"][0]["title"] == IN_ENGLISH
    for words in (["status", "--json"], ["history", "--json"], ["report", "--from-agent", "--markdown", "--english"]):
        assert not re.search(r"[\u4e00-\u9fff]|\\u[4-9]|\"messages\"", user.run(*words).stdout)
    log = (user.state / "agent.log").read_text()
    assert (log.isascii(), IN_ENGLISH in log) == (True, True)

    user.configure("language = 'en'")
    wait_for(lambda: desktop.tooltip() == "ml is broken")
    assert IN_ENGLISH in user.run("status").stdout


@pytest.mark.full
def test_the_commands(user, ml, gpu):
    user.configure("language = 'zh_CN'")
    user.run("save", ml.prefix)
    ml.install("nvidia-nccl-cu12==2.21.5")
    assert (
        valid_report(user.run("check", ml.prefix, "--json").stdout)["environments"][0]["findings"][0]["title"]
        == IN_ENGLISH
    )
    commands = [["check", ml.prefix], ["why", ml.prefix, "nccl"], ["fix", ml.prefix, "-y"], ["undo", ml.prefix, "-y"]]
    for words in [*commands, ["--help"], ["undo", "--help"], ["chek"], ["fix"], ["check", "nowhere"], ["stop"]]:
        done = user.run(*words)
        # pip's own lines are not ours to translate.
        ours = [line for line in (done.stdout + done.stderr).splitlines() if re.search(r"[\u4e00-\u9fff]", line)]
        assert ours, words
        assert not PROSE.search("\n".join(ours if words[0] == "fix" else [done.stdout, done.stderr])), done


def test_a_pipe_gets_utf_8_unless_the_user_has_chosen_otherwise(user, ml):
    speak_chinese(user)
    ml.install("nvidia-nccl-cu12==2.21.5")
    prefix = ml.prefix.rename(user.folder / "小明")
    for chosen, encoding in (({"PYTHONIOENCODING": "gbk"}, "gbk"), ({}, "utf-8")):
        text = user.run("check", prefix, "--no-probe", env=user.variables | chosen, encoding=encoding).stdout
        assert f"cudacanary fix '{prefix}'" in text
        assert CAUSE in text


def test_the_reason_why_an_alert_could_not_be_shown(user):
    speak_chinese(user)
    assert "没有会话总线" in user.run("test-alert").stderr


def test_a_language_that_is_not_there_is_named(user):
    user.configure("language = 'zh-cn'")
    assert "line 1: there is no language `zh-cn`. Did you mean `zh_CN`?" in user.run("list").stderr
