"""No secret reaches a report, an alert or a stored file."""

import contextlib
import json
import sqlite3

from support.toy_stack import wheel

TOKEN = "hf_" + "AbCdEfGhIjKlMnOpQrStUvWxYz01234567"
SECRETS = {"HF_TOKEN": TOKEN, "WANDB_API_KEY": "0123456789abcdef", "DATABASE_URL": "postgres://me:S3cretPw@db/runs"}
NEVER_SHOWN = [TOKEN[3:], "0123456789abcdef", "S3cretPw", "from.dotenv", "plain-argument"]


def all_that_is_shown(user, venv):
    commands = (["report", "--markdown"], ["check"], ["check", "--json"], ["history"], ["history", "--json"])
    said = [user.run(*words, venv.prefix).stdout for words in commands]
    return "".join([*said, user.run("status", "--json").stdout]).replace("\\", "")


def test_an_import_and_a_test_that_quote_secrets_leak_none(user, project, gpu, desktop):
    raises = "import os; raise ValueError('no %(HF_TOKEN)s, %(WANDB_API_KEY)s or %(DATABASE_URL)s' % os.environ)"
    wheel(user.folder, "tracker", "1.0", {"tracker.py": raises.encode()}, ["torch"])
    project.install("--find-links", user.folder, "tracker")
    project.write("train.py", "import tracker")
    project.write(".env", "SERVICE_SECRET=from.dotenv\n")
    project.write("check.py", "raise KeyError(open('.env').read().partition('=')[2].strip())")
    user.export(**SECRETS)
    (user.home / ".bash_profile").write_text((user.home / ".bash_profile").read_text() + ". ~/.bashrc\n")
    user.run("add", project.prefix, "--test", "python check.py --login plain-argument")
    (user.state / "news").mkdir()
    user.start_agent("--no-tray")
    user.wait_for_status("broken")
    user.variables |= SECRETS
    shown = all_that_is_shown(user, project) + "".join(desktop.alerts())
    assert ("no ***, *** or postgres://me:***@db/runs" in shown, "`python check.py ...` fails" in shown) == (True, True)
    user.run("stop")
    files = [file for file in user.state.rglob("*") if file.is_file() and file.name != "config.toml"]
    stored = b"".join(file.read_bytes() for file in files if "files" not in file.parts).decode(errors="replace")
    assert [secret for secret in NEVER_SHOWN if secret in shown + stored] == []


def test_what_an_earlier_release_stored_is_masked_when_it_is_shown(user, project):
    project.write("check.py", "raise KeyError('PLACE')")
    user.run("add", project.prefix, "--test", "python check.py --login")
    user.check(project)
    with contextlib.closing(sqlite3.connect(user.state / "history.sqlite3")) as database, database:
        database.execute("UPDATE states SET report = replace(report, 'PLACE', ?)", [f"{TOKEN} 0123456789abcdef"])
        database.execute("UPDATE states SET report = replace(report, 'check.py ...', 'check.py plain-argument')")
    user.variables |= SECRETS
    shown = user.run("history", "--json").stdout
    (finding,) = (each for each in json.loads(shown)["environments"][0]["states"][0]["findings"] if each["victims"])
    assert (finding["title"], finding["detail"].split("\n")[0]) == (
        "Your test fails: KeyError: '*** ***'",
        "`python check.py ...` fails.",
    )


def test_explain_masks_the_error_and_the_output_that_it_passes_on(user):
    done = user.run("explain", "--json", stdin=None, input=f"ImportError: no access with {TOKEN}\n")
    assert ("with hf_***" in done.stdout, done.stderr) == (True, "ImportError: no access with hf_***\n")
