"""Alerts and `status` say what matters to this user, and little else."""

from msgspec.structs import replace

from cudacanary.messages import verbatim
from cudacanary.model.changes import changes_between
from cudacanary.model.finding import Finding, Kind
from cudacanary.model.report import AgentStatus, Report, Status
from cudacanary.model.snapshot import LibrarySnapshot, Snapshot
from cudacanary.presentation import notices
from cudacanary.presentation.report_text import print_report
from support.reports import error, report


def test_an_alert_says_which_script_fails_and_its_command_uses_the_short_name():
    broken = report("finetune", replace(error("hub", Kind.TEST_FAILED), victims=("train.py",)))
    notice = notices.breakage([broken], broken.errors)
    assert notice.title == "finetune: train.py fails"
    short = replace(notice, short_names={broken.id: "finetune"})
    assert [each.body(clickable=False)[-1].split()[-1] for each in (notice, short)] == [broken.id, "finetune"]


def test_status_leaves_out_the_notes_that_have_no_bearing_on_its_verdict(capsys):
    notes = Finding.note(Kind.COMPILER_MISMATCH, verbatim("old nvcc")), Finding.note(Kind.NO_GPU, verbatim("no GPU"))
    for agent, shows_nvcc in ((None, True), (AgentStatus(True), False)):
        print_report(Report(Status.UNVERIFIED, environments=(report("ml", *notes),), agent=agent))
        text = capsys.readouterr().out
        assert ("old nvcc" in text, "no GPU" in text) == (shows_nvcc, True)


def test_direct_dependencies_lead_the_changes_and_a_file_size_is_not_shown():
    def state(version, size):
        libraries = {"libx.so": LibrarySnapshot("/libx.so", size, 0)}
        return Snapshot(wheels={"aiohttp": version, "peft": version}, libraries=libraries, direct=("peft",))

    assert [str(change) for change in changes_between(state("1", 10), state("2", 20))] == [
        "peft from 1 to 2",
        "libx.so was replaced by another file",
        "aiohttp from 1 to 2",
    ]
