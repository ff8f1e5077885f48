import sys

from support.tools import must

HOLES = """import psutil
from cudacanary.system.processes.own_process import release_memory
blocks = [b"x" * 50_000 for _ in range(1000)]
del blocks[:-1]  # the last one pins the top of the heap
before = psutil.Process().memory_info().rss
release_memory()
print(before - psutil.Process().memory_info().rss)"""


def test_holes_in_the_heap_go_back_to_the_system():
    assert int(must([sys.executable, "-c", HOLES])) > 30_000_000
