"""Render a report as one self-contained HTML page, or as Markdown for a bug report."""

import base64
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import jinja2

from cudacanary import __version__
from cudacanary.history.store import Entry
from cudacanary.messages import Message, Sentence, say
from cudacanary.model.report import Report, Status
from cudacanary.presentation.labels import STATUS_WORDS, by_urgency, distinct_name, headline, kept_lines, local_time
from cudacanary.presentation.language import language, translated
from cudacanary.presentation.page.stack import stack_of
from cudacanary.system.files.resources import data_file
from cudacanary.system.processes.own_command import as_typed
from cudacanary.system.processes.quoting import scripts
from cudacanary.text import printable

Timelines = Mapping[str, Sequence[Entry]]
_MARKDOWN_MARKS = re.compile(r"[\\`*\[\]<>|&#@~$]|(?<![^\W_])_|_(?![^\W_])")
_VERDICTS = {
    "broken": Sentence("{name} is broken"),
    "warning": Sentence("{name} needs attention"),
    "checking": Sentence("{name} is being checked"),
    "ok": Sentence("{name} works on the GPU"),
    "unverified": Sentence("{name} shows no fault, but no GPU test ran"),
}
_STATES = {
    "broken": Sentence("Broken"),
    "warning": Sentence("Warning"),
    "checking": Sentence("Checking"),
    "ok": Sentence("Works"),
    "unverified": Sentence("Unverified"),
}
_FINDINGS = {
    "error": Sentence("Error: {title}"),
    "warning": Sentence("Warning: {title}"),
    "note": Sentence("Note: {title}"),
}
_GPU_TESTS = {
    "passed": Sentence("GPU test passed: {detail}"),
    "failed": Sentence("GPU test failed: {detail}"),
    "skipped": Sentence("GPU test skipped: {detail}"),
}


def html_page(report: Report, timelines: Timelines) -> str:
    icons = {status: base64.b64encode(data_file("icons", f"{status}.png").read_bytes()).decode() for status in Status}
    # The page's Content Security Policy allows only this script, and loads nothing.
    script = Path(__file__).with_name("report.js").read_text(encoding="utf-8")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = _templates(autoescape=True).get_template("report.html")
    return template.render(_template_values(report, timelines), icons=icons, script=script, script_hash=script_hash)


def markdown_page(report: Report, timelines: Timelines, redact: Callable[[str], str]) -> str:
    def code_block(lines: Sequence[object]) -> str:
        text = "\n".join(printable(redact(translated(line))) for line in lines)
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        return f"{fence}\n{text}\n{fence}"

    templates = _templates(autoescape=False)
    templates.filters["text"] = lambda value: _MARKDOWN_MARKS.sub(r"\\\g<0>", printable(redact(translated(value))))
    templates.filters["code_block"] = code_block
    return templates.get_template("report.md").render(_template_values(report, timelines))


def redactor(home: Path, user: str) -> Callable[[str], str]:
    """Return a function that removes the home folder and the user's name from a text."""
    parts = [re.escape(part) for part in re.split(r"[\\/]+", str(home).rstrip("\\/"))]
    folder = re.compile(r"[\\/]+".join(parts) + r"(?![^\W_])", re.IGNORECASE) if home.name else None
    names = "|".join(map(re.escape, sorted(filter(None, (user, home.name)), key=len, reverse=True)))
    name = re.compile(rf"(?<![^\W_])(?:{names})(?![^\W_])", re.IGNORECASE) if names else None

    def redact(text: str) -> str:
        text = folder.sub("~", text) if folder else text
        return name.sub("USER", text) if name else text

    return redact


def _templates(*, autoescape: bool) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=autoescape,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: translated(value) if isinstance(value, Message) else value,
    )
    templates.filters |= {"text": lambda value: printable(translated(value)), "time": local_time, "place": _short_path}
    return templates


def _short_path(path: str, prefix: str) -> str:
    """Shorten a path by removing the prefix that all files of the environment share."""
    return re.sub(rf"^{re.escape(prefix)}(?:[\\/].*?(?=[\\/]site-packages[\\/]))?(?=[\\/])", "…", path)


def _template_values(report: Report, timelines: Timelines) -> dict[str, object]:
    return {
        "report": report,
        "headline": headline(report),
        "environments": by_urgency(report.environments),
        "timelines": timelines,
        "language": language().replace("_", "-"),
        "status_words": STATUS_WORDS,
        "version": __version__,
        "say": say,
        "VERDICTS": _VERDICTS,
        "LIBRARY_LABELS": {str(label): label for label in [say("Visual C++ runtime")]},
        "STATES": _STATES,
        "FINDINGS": _FINDINGS,
        "GPU_TESTS": _GPU_TESTS,
        "scripts": scripts,
        "scripts_of": lambda finding: scripts([command.argv for command in finding.commands]),
        "as_typed": as_typed,
        "kept_lines": kept_lines,
        "stack_of": lambda environment, framework: stack_of(report.machine, environment, framework),
        "name_of": lambda environment: distinct_name(environment, report.environments),
    }
