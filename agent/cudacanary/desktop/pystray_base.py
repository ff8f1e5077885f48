"""Import pystray without letting it choose a back end, which connects to X and raises if it cannot."""

import os

_chosen = os.environ.get("PYSTRAY_BACKEND")
os.environ["PYSTRAY_BACKEND"] = "dummy"
try:
    import pystray
finally:
    if _chosen is None:
        del os.environ["PYSTRAY_BACKEND"]
    else:
        os.environ["PYSTRAY_BACKEND"] = _chosen

__all__ = ["pystray"]
