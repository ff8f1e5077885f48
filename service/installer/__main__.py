import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from . import launcher, nsis, runtime, wheels
from .tools import CHECKOUT, update_locks


def build(output: Path, *, quick: bool) -> None:
    with tempfile.TemporaryDirectory(prefix="cudacanary-setup-") as name:
        scratch = Path(name)
        files = scratch / "files"
        site = files / "runtime/Lib/site-packages"
        version = wheels.install(site, files / "licences", scratch)
        runtime.assemble(files / "runtime", files / "licences", scratch)
        launcher.write(files / "bin/cudacanary.exe", files / "licences", scratch)
        nsis.compile_setup(files, version, output, scratch, quick=quick)


def main() -> None:
    parser = argparse.ArgumentParser("python -m service.installer", description="Build the Windows installer.")
    parser.add_argument("--output", type=Path, default=CHECKOUT / "dist/cudacanary-setup.exe", help="the file to write")
    parser.add_argument("--quick", action="store_true", help="do not compress it")
    parser.add_argument("--update-locks", action="store_true", help="first move to the newest dependencies")
    options = parser.parse_args()
    if missing := [program for program in ("makensis", "micromamba") if not shutil.which(program)]:
        sys.exit(f"This needs {' and '.join(missing)}: see docs/install.md.")
    try:
        if options.update_locks:
            with tempfile.TemporaryDirectory() as scratch:
                update_locks(Path(scratch))
        build(options.output.absolute(), quick=options.quick)
    except subprocess.CalledProcessError as error:
        sys.exit(f"{Path(error.cmd[0]).name} failed with status {error.returncode}.")
    print(f"{options.output} ({options.output.stat().st_size / 1e6:.1f} MB)")


main()
