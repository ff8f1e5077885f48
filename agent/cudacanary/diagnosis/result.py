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
    """Whether a probe was postponed, for example because the GPU was busy."""
    import_record: ImportRecord | None = None
    """Present when the import tests ran."""
    has_imports: bool = False
    """Whether there are import tests to run, with or without a framework."""
    is_provisional: bool = False
    """Whether more probes follow immediately. Until they finish, only the errors of this diagnosis count."""
    installs_digest: str = ""
    """A digest that changes with every install, even of the same version."""
    variables_digest: str = ""
    """A digest of all variables. It is never stored, because some variables are secrets."""
    birth: tuple[str, ...] = ()
    """The identity that distinguishes this environment from an earlier one at the same path."""

    situation: str | None = None
    """A digest of the packages' versions, the machine and the project's code. It is the same after a reinstall."""
    is_recalled: bool = False
    """Whether the report is the one that the tests gave when the environment was last in this situation."""
    project: str | None = None
    is_project_active: bool = False
    """Whether the project's code has been edited in recent days."""

    @property
    def state_digest(self) -> str:
        return f"{self.snapshot.digest} {self.installs_digest}"

    @property
    def circumstances(self) -> str:
        """A digest of everything known to affect a test's result."""
        return f"{self.state_digest} {self.variables_digest}"
