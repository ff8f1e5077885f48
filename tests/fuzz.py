"""Coverage-guided fuzzing of one parser. Needs `pip install atheris`.

    python tests/fuzz.py TARGET [SECONDS]

An input that escapes the typed errors, takes over 2 s or needs over 1 GB is saved in the working folder.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["cudacanary"]):
    from support.parsers import TARGETS, samples


def main(name="", seconds="60"):
    if name not in TARGETS:
        sys.exit(f"TARGET is one of {', '.join(TARGETS)}")
    folder = Path(tempfile.mkdtemp(prefix="fuzz-"))
    (corpus := folder / "corpus").mkdir()
    (corpus / "valid").write_bytes(samples(folder)[name])
    limits = [f"-max_total_time={seconds}", "-timeout=2", "-rss_limit_mb=1024", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], str(corpus), *limits], lambda data: TARGETS[name](data, folder))
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
