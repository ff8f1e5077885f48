"""Convert reports to and from the public JSON form, which report.schema.json defines and the history stores.

No other module knows that form. It holds rendered text, so a report that is read back can be shown and compared, but
has no remedies and no typed culprits. The text is English, so the history and the status file also store a private
list of the `messages` that it was made from, which lets it be shown in another language.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from cudacanary.codec import from_json, from_plain, to_json
from cudacanary.masking import masked, without_arguments
from cudacanary.messages import Message, say, verbatim
from cudacanary.model.changes import Change
from cudacanary.model.culprits import PackageRef, StoredRef
from cudacanary.model.finding import CULPRITS_SHOWN, Evidence, Finding, Kind, Severity, Step
from cudacanary.model.fix import Command, Fix, VariableChange
from cudacanary.model.report import EnvironmentReport, FrameworkReport, Kept, LibraryReport, Probe, Report

_SCHEMA_VERSION = 1
_PROJECTS_PROBES = ("imports", "smoke")
_AGENTS_TEXTS = ("problems", "notes")


class FixJson(Struct):
    summary: str = ""
    commands: tuple[tuple[str, ...], ...] = ()
    variables: tuple[VariableChange, ...] = ()


class FindingJson(Struct):
    id: Kind
    severity: Severity
    title: str
    detail: str
    culprits: tuple[str, ...]
    fix: FixJson
    framework: str | None = None
    step: Step | None = None
    machine_wide: bool = False
    library: str | None = None
    victims: tuple[str, ...] = ()


class _Texts:
    """Maps stored English text back to its `Message`. Text that was stored without a message stays English."""

    def __init__(self, data: dict[str, Any]) -> None:
        try:
            self._messages = {str(each): each for each in from_plain(list[Message], data.get("messages", []))}
        except (LookupError, AttributeError) as error:  # a template that does not fit its arguments
            raise ValueError(error) from error

    def __call__(self, text: str) -> Message:
        return self._messages.get(masked(text)) or verbatim(text)


def report_to_json(report: Report, *, indent: int | None = None) -> str:
    return to_json(_report_out(report, map(_environment_out, report.environments)), indent=indent)


def status_to_json(report: Report) -> str:
    """Encode a report for the status file. This includes each change's kind, which readers need to offer a rollback."""
    environments = (_stored_environment(each) | {"changes": each.changes} for each in report.environments)
    messages = (*report.agent.problems, *report.agent.notes) if report.agent else ()
    return to_json(_report_out(report, environments) | {"messages": messages})


def environment_to_json(report: EnvironmentReport) -> str:
    """Encode one environment's report for the history."""
    return to_json(_stored_environment(report))


def report_from_json(text: str | bytes) -> Report:
    """Decode a report. Raise ValueError if it is malformed."""
    data = from_json(dict[str, Any], text)
    environments = [_environment_in(each) for each in _objects(data, "environments")]
    if agent := from_plain(dict[str, Any], data.get("agent") or {}):
        texts = _Texts(data)
        data["agent"] = agent | {key: [*map(texts, from_plain(list[str], agent.get(key, [])))] for key in _AGENTS_TEXTS}
    return from_plain(Report, data | {"environments": environments})


def foreign_report_from_json(text: bytes) -> Report:
    """Decode a report that another machine printed. Raise ValueError if it is malformed.

    Finding ids and sources are discarded, because a later release may have some that this one does not know.
    """
    data = from_json(dict[str, Any], text)
    if data.get("schema", _SCHEMA_VERSION) != _SCHEMA_VERSION:
        raise ValueError(f"schema {data['schema']}")
    for environment in data["environments"] if _objects(data, "environments") else ():
        environment.pop("source", None)
        for finding in environment["findings"] if _objects(environment, "findings") else ():
            finding["id"] = Kind.PROBE_FAILED
    return report_from_json(to_json(data))


def environment_from_json(text: str | bytes) -> EnvironmentReport:
    """Decode one environment's report. Raise ValueError if it is malformed."""
    return _environment_in(from_json(dict[str, Any], text))


def changes_out(changes: Iterable[Change]) -> list[dict[str, str | None]]:
    return [{"what": change.what, "before": change.before, "after": change.after} for change in changes]


def finding_out(finding: Finding) -> FindingJson:
    summary = str(finding.fix.summary) if finding.fix else ""
    variables = finding.fix.variables if finding.fix else ()
    return FindingJson(
        id=finding.kind,
        severity=finding.severity,
        title=finding.title,
        detail="\n".join(map(str, finding.details)),
        culprits=finding.cause.culprits[:CULPRITS_SHOWN],
        fix=FixJson(summary, tuple(command.argv for command in finding.commands), variables),
        framework=finding.framework,
        step=finding.step,
        machine_wide=finding.machine_wide,
        library=finding.evidence.library,
        victims=finding.victims,
    )


def _finding_in(stored: FindingJson, texts: _Texts) -> Finding:
    fix = Fix(texts(stored.fix.summary), tuple(map(Command, stored.fix.commands)), stored.fix.variables)
    details = [texts(line) for line in stored.detail.split("\n") if line]
    # An older history has the test's whole command.
    if stored.id is Kind.TEST_FAILED and (whole := re.match(r"`(.*)` fails\.$", stored.detail, re.MULTILINE)):
        details[0] = say("`{command}` fails.", command=without_arguments(whole[1].split()))
    return Finding(
        stored.id,
        stored.severity,
        texts(stored.title),
        culprits=tuple(StoredRef(text.partition(" ")[0], text) for text in stored.culprits),
        details=tuple(details),
        evidence=Evidence(stored.library),
        framework=stored.framework,
        step=stored.step,
        outside_environment=stored.machine_wide,
        fix=fix if stored.fix.summary else None,
        victims=stored.victims,
    )


def _report_out(report: Report, environments: Iterable[dict[str, Any]]) -> dict[str, Any]:
    agent = asdict(report.agent) if report.agent else None
    agent = agent and agent | {key: [*map(str, agent[key])] for key in _AGENTS_TEXTS}
    return {"schema": _SCHEMA_VERSION} | asdict(report) | {"environments": [*environments], "agent": agent}


def _stored_environment(report: EnvironmentReport) -> dict[str, Any]:
    return _environment_out(report) | {"messages": [*dict.fromkeys(filter(None, _messages_of(report)))]}


def _messages_of(report: EnvironmentReport) -> Iterator[Message | None]:
    for finding in report.findings:
        yield from (finding.heading, *finding.details, finding.fix.summary if finding.fix else None)
    for framework in report.frameworks:
        yield from (framework.probe.detail, *(library.problem for library in framework.libraries))
    yield from (probe.detail for probe in (report.imports, report.smoke) if probe)
    yield report.kept.problem if report.kept else None


def _environment_out(report: EnvironmentReport) -> dict[str, Any]:
    frameworks = [_framework_out(framework) for framework in report.frameworks]
    changes = changes_out(report.changes)
    findings = [finding_out(finding) for finding in report.findings]
    probes = {name: (probe := getattr(report, name)) and _probe_out(probe) for name in _PROJECTS_PROBES}
    kept = report.kept and _problem_out(report.kept)
    parts = {"frameworks": frameworks, "changes": changes, "findings": findings, "kept": kept}
    return asdict(report) | parts | probes


def _environment_in(data: dict[str, Any]) -> EnvironmentReport:
    texts = _Texts(data)
    parts = {
        "frameworks": [_framework_in(framework, texts) for framework in _objects(data, "frameworks")],
        "findings": [_finding_in(from_plain(FindingJson, finding), texts) for finding in _objects(data, "findings")],
        **{name: _probe_in(data[name], texts) if data.get(name) else None for name in _PROJECTS_PROBES},
        "kept": _problem_in(data["kept"], texts) if data.get("kept") else None,
    }
    return from_plain(EnvironmentReport, data | parts)


def _problem_out(row: Kept | LibraryReport) -> dict[str, Any]:
    return asdict(row) | {"problem": row.problem and str(row.problem)}


def _problem_in(data: object, texts: _Texts) -> dict[str, Any]:
    row = from_plain(dict[str, Any], data)
    return row | {"problem": texts(from_plain(str, row["problem"])) if row.get("problem") else None}


def _probe_out(probe: Probe) -> dict[str, Any]:
    return {"outcome": probe.outcome, "detail": str(probe.detail)}


def _probe_in(data: object, texts: _Texts) -> dict[str, Any]:
    probe = from_plain(dict[str, str], data)
    return {**probe, "detail": texts(probe.get("detail", ""))}


def _framework_out(framework: FrameworkReport) -> dict[str, Any]:
    return asdict(framework) | {
        "probe": _probe_out(framework.probe),
        "libraries": [_problem_out(row) for row in framework.libraries],
        "add_ons": [str(add_on) for add_on in framework.add_ons],
    }


def _framework_in(data: dict[str, Any], texts: _Texts) -> dict[str, Any]:
    add_ons = from_plain(list[str], data.get("add_ons", []))
    return data | {
        "probe": _probe_in(data.get("probe"), texts),
        "libraries": [_problem_in(row, texts) for row in _objects(data, "libraries")],
        "add_ons": [PackageRef(name, version) for name, _, version in (text.partition(" ") for text in add_ons)],
    }


def _objects(data: dict[str, Any], key: str) -> list[dict[str, Any]]:
    return from_plain(list[dict[str, Any]], data.get(key, []))
