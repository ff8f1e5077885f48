"""Ask uv's or pip's resolver which versions go together. Nothing is installed, and no package's code runs."""

import json
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from cudacanary.errors import CanaryError, DownloadFailed
from cudacanary.installers.configuration import Configuration, through
from cudacanary.messages import one_line, say, verbatim
from cudacanary.model.fix import Tool
from cudacanary.model.policy import Mirrors
from cudacanary.system.host import Variables
from cudacanary.system.processes.children import Finished, run_child

TIME_LIMIT_S = 3600
_LINES_OF_AN_ERROR = 6
_NO_DOWNLOAD = re.compile(
    r"Retry\(total=0|Max retries exceeded|Read timed out|(SSL|Proxy|Connect|Connection|CondaHTTP|CondaSSL)Error"
    r"|TLS CA certificate|IncompleteRead|incomplete-download|HTTP error [45]\d\d|Failed to (fetch|download)[: ]+`"
    r"|error sending request|Download error|All attempts to connect"
)
# One of several indexes may be out of reach while the failure has another cause.
_OTHER_CAUSE = re.compile(r"ResolutionImpossible|No space left|os error (28|112)\b|not enough space")
_WILL_RETRY = re.compile(r"Retry\(total=[1-9]")


def failed_download(output: str) -> DownloadFailed | None:
    """Return the error for a failed installer whose output shows that the network was at fault."""
    lines = [line for line in output.splitlines() if _NO_DOWNLOAD.search(line) and not _WILL_RETRY.search(line)]
    if not lines or _OTHER_CAUSE.search(output):
        return None
    reason = re.sub(r".*connection broken by |<[\w.]+ object at \w+>[:,] ", "", lines[-1]).strip(" ×│╰├─▶")
    return DownloadFailed(say("the download failed: {reason}", reason=one_line(reason, 240)))


class InstallerRefused(CanaryError):
    """An installer or a manager has failed, and the message has its reason."""

    def __init__(self, done: Finished, program: str) -> None:
        self.output = (done.stdout + b"\n" + done.stderr).decode(errors="replace")
        lines = [line.strip(" ×│╰├─▶") for line in self.output.splitlines() if line.strip()]
        start = next((n for n, line in enumerate(lines) if line.lower().startswith(("error", "no solution"))), None)
        chosen = lines[-_LINES_OF_AN_ERROR:] if start is None else lines[start : start + _LINES_OF_AN_ERROR]
        super().__init__(verbatim(" ".join(chosen)[:600]) if chosen else done.ending(Path(program).name))


def run_installer(argv: Sequence[str], variables: Variables, folder: Path) -> str:
    """Run a command without showing it, and return its output. Raises InstallerRefused or DownloadFailed."""
    done = run_child(argv, TIME_LIMIT_S, variables={**variables, "NO_COLOR": "1", "COLUMNS": "300"}, folder=folder)
    if done.status != 0:
        refusal = InstallerRefused(done, argv[0])
        raise failed_download(refusal.output) or refusal
    return (done.stdout + b"\n" + done.stderr).decode(errors="replace")


class IndexResolver:
    """Resolves against the user's own index, for this system. Its methods raise CanaryError."""

    def __init__(self, python: str | None, configuration: Configuration, mirrors: Mirrors) -> None:
        self._variables, path = configuration.variables, configuration.variables.get("PATH")
        self._uv = shutil.which("uv", path=path)
        self._pip = [
            shutil.which("python", path=path) or shutil.which("python3", path=path) or sys.executable,
            "-m",
            "pip",
        ]
        self._index = through(configuration.usable(mirrors, Tool.UV if self._uv else Tool.PIP), ())
        self._options = ["--only-binary=:all:", *self._index, *([f"--python-version={python}"] if python else [])]

    def resolve(self, requirements: Sequence[str], constraints: Sequence[str], *options: str) -> dict[str, str]:
        """Return the version of each package. The first requirements get their newest releases first."""
        with tempfile.TemporaryDirectory(prefix="cudacanary-") as name:
            folder = Path(name)
            for file, lines in (("wanted.txt", requirements), ("limits.txt", constraints)):
                (folder / file).write_text("\n".join(lines), encoding="utf-8")
            options = ("--constraint=limits.txt", *self._options, *options)
            if self._uv:
                run_installer(
                    [self._uv, "pip", "compile", "wanted.txt", "-o", "out", *options], self._variables, folder
                )
                return dict(re.findall(r"(?m)^([\w.-]+)==(\S+)", (folder / "out").read_text(encoding="utf-8")))
            dry_run = [
                "install",
                "--dry-run",
                "--ignore-installed",
                "--target=unused",
                "--report=out",
                "-r",
                "wanted.txt",
            ]
            run_installer([*self._pip, *dry_run, *options], self._variables, folder)
            chosen = (each["metadata"] for each in json.loads((folder / "out").read_bytes())["install"])
            return {canonicalize_name(each["name"]): each["version"] for each in chosen}

    def has_only_source(self, requirement: str, name: str) -> bool:
        """Return whether a package has no wheel for this system, and so must be compiled."""
        try:
            self.resolve([requirement], [], "--no-deps")
        except InstallerRefused as error:
            if self._uv and re.search(r"no (usable )?wheels", error.output):
                return True
            listing = [*self._pip, "index", "versions", *self._index, name]
            if not self._uv and run_child(listing, TIME_LIMIT_S, variables=self._variables).status == 0:
                return True
            raise CanaryError(
                say("the index has no {name}: {reason}", name=requirement, reason=error.message)
            ) from error
        return False
