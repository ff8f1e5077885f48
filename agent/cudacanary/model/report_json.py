"""Reports in their released JSON form, which report.schema.json defines and the history stores.

This is the only place that knows that form. It holds rendered text, so a report that is read back can be shown and
compared, but has no remedies and no typed culprits.
"""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from cudacanary.codec import from_json, from_plain, to_json
from cudacanary.model.changes import Change
from cudacanary.model.culprits import PackageRef, StoredRef
from cudacanary.model.finding import CULPRITS_SHOWN, Evidence, Finding, Severity, Step
from cudacanary.model.fix import Command, Fix, VariableChange
from cudacanary.model.kinds import Kind
from cudacanary.model.report import EnvironmentReport, FrameworkReport, Probe, Report
from cudacanary.sentences.message import verbatim

_SCHEMA_VERSION = 1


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


def report_to_json(report: Report, *, indent: int | None = None, change_kinds: bool = False) -> str:
    """`change_kinds` is for the status file, whose readers need them to offer a rollback. They are not public."""
    environments = [_environment_out(environment) for environment in report.environments]
    if change_kinds:
        environments = [
            out | {"changes": each.changes} for out, each in zip(environments, report.environments, strict=True)
        ]
    return to_json({"schema": _SCHEMA_VERSION} | asdict(report) | {"environments": environments}, indent=indent)


def environment_to_json(report: EnvironmentReport) -> str:
    return to_json(_environment_out(report))


def report_from_json(text: str | bytes) -> Report:
    """Raises ValueError."""
    data = from_json(dict[str, Any], text)
    return from_plain(
        Report, data | {"environments": [_environment_in(each) for each in _objects(data, "environments")]}
    )


def environment_from_json(text: str | bytes) -> EnvironmentReport:
    """Raises ValueError."""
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


def _finding_in(stored: FindingJson) -> Finding:
    fix = Fix(verbatim(stored.fix.summary), tuple(map(Command, stored.fix.commands)), stored.fix.variables)
    return Finding(
        stored.id,
        stored.severity,
        verbatim(stored.title),
        culprits=tuple(StoredRef(text.partition(" ")[0], text) for text in stored.culprits),
        details=tuple(verbatim(line) for line in stored.detail.split("\n") if line),
        evidence=Evidence(stored.library),
        framework=stored.framework,
        step=stored.step,
        outside_environment=stored.machine_wide,
        fix=fix if stored.fix.summary else None,
        victims=stored.victims,
    )


def _environment_out(report: EnvironmentReport) -> dict[str, Any]:
    frameworks = [_framework_out(framework) for framework in report.frameworks]
    changes = changes_out(report.changes)
    findings = [finding_out(finding) for finding in report.findings]
    imports = _probe_out(report.imports) if report.imports else None
    return asdict(report) | {"frameworks": frameworks, "changes": changes, "findings": findings, "imports": imports}


def _environment_in(data: dict[str, Any]) -> EnvironmentReport:
    frameworks = [_framework_in(framework) for framework in _objects(data, "frameworks")]
    findings = [_finding_in(from_plain(FindingJson, finding)) for finding in _objects(data, "findings")]
    imports = _probe_in(data["imports"]) if data.get("imports") else None
    return from_plain(EnvironmentReport, data | {"frameworks": frameworks, "findings": findings, "imports": imports})


def _probe_out(probe: Probe) -> dict[str, Any]:
    return {"outcome": probe.outcome, "detail": str(probe.detail)}


def _probe_in(data: object) -> dict[str, Any]:
    probe = from_plain(dict[str, str], data)
    return {**probe, "detail": verbatim(probe.get("detail", ""))}


def _framework_out(framework: FrameworkReport) -> dict[str, Any]:
    return asdict(framework) | {
        "probe": _probe_out(framework.probe),
        "libraries": [asdict(row) | {"problem": row.problem and str(row.problem)} for row in framework.libraries],
        "add_ons": [str(add_on) for add_on in framework.add_ons],
    }


def _framework_in(data: dict[str, Any]) -> dict[str, Any]:
    add_ons = from_plain(list[str], data.get("add_ons", []))
    return data | {
        "probe": _probe_in(data.get("probe")),
        "libraries": [
            row | {"problem": verbatim(row["problem"]) if row.get("problem") else None}
            for row in _objects(data, "libraries")
        ],
        "add_ons": [PackageRef(name, version) for name, _, version in (text.partition(" ") for text in add_ons)],
    }


def _objects(data: dict[str, Any], key: str) -> list[dict[str, Any]]:
    return from_plain(list[dict[str, Any]], data.get(key, []))
