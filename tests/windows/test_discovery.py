"""Finding environments on a Windows machine made of folders."""

from cudacanary.discovery.search import Memory, discover
from cudacanary.system.host import Host
from cudacanary.system.settings import Settings
from support.toy_pc import Pc, torch, write


def test_a_portable_python_is_found_if_its_pth_file_reaches_the_packages(tmp_path):
    pc = Pc(tmp_path)
    embedded = pc.python("ComfyUI_windows_portable/python_embeded", "3.11")
    torch(embedded, "2.5.1+cu121", "12.1")

    def found(lines):
        write(embedded / "python311._pth", lines)
        return [
            known.name
            for known in discover(Host("windows", "AMD64", tmp_path), [pc.variables], Settings(), Memory()).wanted
        ]

    assert found("python311.zip\n.\n#import site\n") == []
    assert found("python311.zip\n.\nimport site\n") == found("Lib\\site-packages\n") == ["ComfyUI_windows_portable"]
