"""What a diagnosis returns. The resident agent imports this module and no other of the pipeline."""

from msgspec import Struct, field

from cudacanary.model.baselines import Proof
from cudacanary.model.imports import ImportRecord
from cudacanary.model.report import EnvironmentReport, Machine
from cudacanary.model.snapshot import Snapshot
from cudacanary.system.files.disk import Footprint


class Diagnosis(Struct, frozen=True):
    report: EnvironmentReport
    machine: Machine = field(default_factory=Machine)
    snapshot: Snapshot = field(default_factory=Snapshot)
    footprint: Footprint = field(default_factory=Footprint)
    proof: Proof | None = None
    """Present when the probes ran."""
    retry_later: bool = False
    """Whether a probe was put off, as it is for a busy GPU."""
    import_record: ImportRecord | None = None
    """Present when the import tests ran."""
    has_imports: bool = False
    """Whether there are import tests to run, with or without a framework."""
    is_provisional: bool = False
    """Whether more probes are to follow at once. Until they have, only its errors count."""
    installs_digest: str = ""
    """It changes with every install, even one of the same version."""
    variables_digest: str = ""
    """It changes with any variable. Some are secrets, so it is never stored."""
    birth: tuple[str, ...] = ()
    """What tells the environment from an earlier one in its place."""

    @property
    def state_digest(self) -> str:
        return f"{self.snapshot.digest} {self.installs_digest}"

    @property
    def circumstances(self) -> str:
        """All that a test's result can depend on, as far as a diagnosis can tell."""
        return f"{self.state_digest} {self.variables_digest}"
