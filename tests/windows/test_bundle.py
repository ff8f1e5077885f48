"""The Python that the Windows installer brings."""

from cudacanary.discovery.search import Memory, discover
from cudacanary.system.host import Host
from cudacanary.system.settings import Settings
from support.toy_pc import Pc, write


def test_it_is_not_taken_for_the_users_wherever_it_is_installed(tmp_path):
    pc = Pc(tmp_path)
    runtime = pc.python("my tools/cudacanary/runtime", "3.11")

    def is_found():
        found = discover(Host("windows", "AMD64", tmp_path), [pc.variables], Settings(), Memory())
        return runtime in [known.prefix for known in (*found.wanted, *found.others)]

    assert is_found()
    write(runtime.parent / "bin/cudacanary.exe", "")
    assert not is_found()
