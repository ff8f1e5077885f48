"""What becomes of an error on its way to `explain`, and running that command."""

import contextlib
import io
import os
import re
import sys
import textwrap
from unittest import mock

from cudacanary.cli.group import dispatch
from support.tools import run, valid_report

_FRAME = re.compile(r'  File "(.+)", line (\d+), in (\S+)\n(?:    (.+)\n)?(?: +[~^]+\n)?')


def _each_line(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(True))


def _in_a_notebook(text):
    def frame(match):
        path, line, function, source = match.groups()
        where = "" if function == "<module>" else f", in \x1b[0;36m{function}\x1b[0;34m()\x1b[0m"
        context = f"\x1b[1;32m      1\x1b[0m except ImportError:\n\x1b[0;32m----> {line}\x1b[0m {source or ''}\n"
        return f"File \x1b[0;32m{path}:{line}\x1b[0m{where}\n{context}\n"

    text = _FRAME.sub(frame, text).replace("Traceback (most recent call last):", "Traceback (most recent call last)")
    return re.sub(r"(?m)^(\w+Error):", "\x1b[0;31m\\1\x1b[0m:", text)


def _on_a_web_page(text):
    """Markdown takes a backslash before punctuation, the underscores around a word, and what looks like a tag."""
    text = re.sub(r"\\([_.])", r"\1", text.replace("__init__", "init").replace("<module>", ""))
    return re.sub(r'"([^"\n]*)"', r"“\1”", re.sub("(?m)^ +", "", text))


def _broken_at(width):
    return lambda text: "\n".join(
        line[start : start + width] for line in text.splitlines() for start in range(0, len(line) or 1, width)
    )


def _through_powershell(text):
    """As Windows PowerShell's `2>` writes it."""
    first, *rest = text.splitlines()
    lines = [
        f"python : {first}",
        "At line:1 char:1",
        "+ python train.py 2> error.txt",
        "+ ~~~~~~~~~~~~~~~~~~~~~~~~~~~~",
        f"    + CategoryInfo          : NotSpecified: ({first}:String) [], RemoteException",
        "    + FullyQualifiedErrorId : NativeCommandError",
        " ",
        *rest,
    ]
    wrapper = textwrap.TextWrapper(69, drop_whitespace=False, break_on_hyphens=False)
    return "".join(f"{row}\r\n" for line in lines for row in wrapper.wrap(line) or [""]).encode("utf-16")


_MANGLINGS = {
    "clean": lambda text: text,
    "run together": lambda text: " ".join(text.split()),
    "quoted": _each_line("> "),
    "fenced": lambda text: f"It worked yesterday. Any ideas?\n```python\n{text}```\nThanks!\n",
    "in quote marks": lambda text: f'"{text.strip()}"',
    "logged": _each_line("worker-1  | 2026-03-01T10:00:00Z [rank0]: "),
    "in a notebook": _in_a_notebook,
    "on a web page": _on_a_web_page,
    "without backslashes": lambda text: text.replace("\\", ""),
    "copied from a console": _broken_at(80),
    "through PowerShell": _through_powershell,
    "in a code page": lambda text: f"{text}按任意键继续\n".replace("\n", "\r\n").encode("gbk", "replace"),
}


def mangled(text):
    """The bytes of each form, by its name."""
    forms = {name: mangle(text) for name, mangle in _MANGLINGS.items()}
    return {name: form if isinstance(form, bytes) else form.encode() for name, form in forms.items()}


def traceback_of(venv, code):
    script = venv.write("train.py", code)
    done = run([venv.python, "-B", script], env=venv.variables, cwd="/")
    assert done.returncode, "it does not fail"
    return done.stderr


def explain(user, pasted, *flags):
    """The exit status and the output. It runs in this process, as `User.check` does."""
    data = pasted if isinstance(pasted, bytes) else pasted.encode()
    (file := user.folder / "pasted").write_bytes(data)
    with (
        file.open() as stdin,
        mock.patch.dict(os.environ, user.variables, clear=True),
        mock.patch.object(sys, "argv", ["cudacanary", "explain", *map(str, flags)]),
        mock.patch.object(sys, "stdin", stdin),
        contextlib.chdir(user.home),
        contextlib.redirect_stdout(io.StringIO()) as output,
    ):
        return dispatch(), output.getvalue()


def explained(user, pasted, *flags):
    """The explanation, and the environments that were checked for it."""
    report = valid_report(explain(user, pasted, "--json", *flags)[1])
    return report["explanation"], report["environments"]
