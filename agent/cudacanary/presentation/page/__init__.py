"""Render a report as one self-contained HTML page with a diagram of the stack, or as Markdown for a bug report."""

import base64
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup, escape
from msgspec import Struct

from cudacanary import __version__
from cudacanary.history.store import Entry
from cudacanary.inventory.nvidia.catalog import component_of
from cudacanary.messages import Message, Sentence, paragraph, say, verbatim
from cudacanary.model.finding import Area, Finding
from cudacanary.model.report import EnvironmentReport, FrameworkReport, Machine, Report, Status
from cudacanary.presentation.labels import (
    STATUS_WORDS,
    VERDICTS,
    by_urgency,
    distinct_name,
    headline,
    hold_lines,
    kept_lines,
    local_time,
    offered_programs,
    project_results,
)
from cudacanary.presentation.language import language, translated
from cudacanary.system import fence
from cudacanary.system.files.resources import data_file, table
from cudacanary.system.processes.own_process import as_typed
from cudacanary.system.processes.quoting import scripts
from cudacanary.text import printable

_GPU, _DRIVER, _CUDA = say("GPU"), say("Driver"), say("CUDA libraries")
_CUDNN, _FRAMEWORK, _ADD_ONS = say("cuDNN"), say("Framework"), say("Add-ons")
_PROJECT = say("Project")
_LINKS = {Area.GPU: _GPU, Area.DRIVER: _DRIVER, Area.ADD_ON: _ADD_ONS, Area.PROJECT: _PROJECT}
Timelines = Mapping[str, Sequence[Entry]]
_MARKDOWN_MARKS = re.compile(r"[\\`*\[\]<>|&#@~$]|(?<![^\W_])_|_(?![^\W_])")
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


class Link(Struct, frozen=True):
    label: Message
    text: Message
    state: str
    """'error', 'warning', 'fine' or 'absent'."""


def stack_of(machine: Machine, environment: EnvironmentReport, framework: FrameworkReport) -> list[Link]:
    cudnn = next((library for library in framework.libraries if _link_of_library(library.name) is _CUDNN), None)
    texts = {
        _GPU: ", ".join(dict.fromkeys(gpu.name for gpu in machine.gpus)),
        _DRIVER: machine.driver,
        _CUDA: framework.cuda and say("for CUDA {cuda}", cuda=framework.cuda),
        _CUDNN: cudnn and (cudnn.found or (cudnn.name if cudnn.path else say("the needed version is missing"))),
        _FRAMEWORK: f"{framework.label} {framework.version}",
        _ADD_ONS: ", ".join(map(str, framework.add_ons)),
    }
    alarms = [finding for finding in environment.alarms if finding.framework in (None, framework.name)]
    worst = {_link_of(finding): str(finding.severity) for finding in reversed(alarms)}
    # Where the framework is broken, the imports that passed say little.
    is_moot = environment.imports_passed and any(error.framework for error in environment.errors)
    results = [say("{sentence}.", sentence=line) for line in project_results(environment)]
    texts[_PROJECT] = paragraph(results) if results and not is_moot else None
    links = []
    for label, text in texts.items():
        placeholder = say("not tested") if label is _PROJECT else say("none")
        links.append(Link(label, verbatim(text or placeholder), worst.get(label) or ("fine" if text else "absent")))
    return links


def _link_of(finding: Finding) -> Message:
    return _LINKS.get(finding.kind.area) or _link_of_library(finding.evidence.library or "")


def _link_of_library(name: str) -> Message:
    if not (product := component_of(name)):
        return _FRAMEWORK
    return _CUDNN if product.key == "cudnn" else _CUDA


def html_page(report: Report, timelines: Timelines) -> str:
    icons = {status: base64.b64encode(data_file("icons", f"{status}.png").read_bytes()).decode() for status in Status}
    # The page's Content Security Policy allows only this script, and loads nothing.
    script = Path(__file__).with_name("report.js").read_text(encoding="utf-8")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = templates().get_template("report.html")
    return template.render(_template_values(report, timelines), icons=icons, script=script, script_hash=script_hash)


def markdown_page(report: Report, timelines: Timelines, redact: Callable[[str], str]) -> str:
    def code_block(lines: Sequence[object]) -> str:
        text = "\n".join(printable(redact(translated(line))) for line in lines)
        ticks = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        return f"{ticks}\n{text}\n{ticks}"

    markdown = templates(autoescape=False)
    markdown.filters["text"] = lambda value: _MARKDOWN_MARKS.sub(r"\\\g<0>", printable(redact(translated(value))))
    markdown.filters["code_block"] = code_block
    return markdown.get_template("report.md").render(_template_values(report, timelines))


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


def templates(*folders: Path, autoescape: bool = True) -> jinja2.Environment:
    """Return the report's templates, with those in `folders`, which may use its parts."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, Path(__file__).parent]),
        autoescape=autoescape,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: translated(value) if isinstance(value, Message) else value,
    )
    environment.filters |= {"text": _text, "prose": _prose, "time": local_time, "place": _short_path}
    environment.globals |= {
        "status_words": STATUS_WORDS,
        "version": __version__,
        "say": say,
        "language": lambda: language().replace("_", "-"),
        "VERDICTS": VERDICTS,
        "LIBRARY_LABELS": {str(label): label for label in [say("Visual C++ runtime")]},
        "STATES": _STATES,
        "FINDINGS": _FINDINGS,
        "GPU_TESTS": _GPU_TESTS,
        "scripts": scripts,
        "scripts_of": lambda finding: scripts([command.argv for command in finding.commands]),
        "as_typed": as_typed,
        "kept_lines": kept_lines,
        "hold_lines": hold_lines,
        "project_results": project_results,
        "offered_programs": offered_programs,
        "what_the_fence_stops": fence.what_it_stops(),
        "stack_of": stack_of,
        "distinct_name": distinct_name,
        "headline": headline,
    }
    return environment


def _text(value: object) -> str:
    return printable(translated(value))


def _prose(value: object) -> Markup:
    """Return text with its `code` marked, and with a link for each of our own addresses. Any other stays text."""
    addresses = {address for group in table("downloads.toml").values() for address in group.values()}

    def marked(piece: str) -> Markup:
        if piece in addresses:
            return Markup('<a href="{0}" target="_blank" rel="noreferrer">{0}</a>').format(piece)
        return Markup("<code>{}</code>").format(piece[1:-1]) if re.fullmatch("`[^`]+`", piece) else escape(piece)

    return Markup().join(map(marked, re.split("(`[^`]+`|https://[!-~]*[a-z0-9/])", _text(value))))


def _short_path(path: str, prefix: str) -> str:
    """Shorten a path by removing the prefix that all files of the environment share."""
    return re.sub(rf"^{re.escape(prefix)}(?:[\\/].*?(?=[\\/]site-packages[\\/]))?(?=[\\/])", "…", path)


def _template_values(report: Report, timelines: Timelines) -> dict[str, object]:
    return {"report": report, "environments": by_urgency(report.environments), "timelines": timelines}
