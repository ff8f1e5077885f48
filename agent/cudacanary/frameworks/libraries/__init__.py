"""The GPU tests of libraries that are not frameworks: one file each, named as the library is imported.

Each file has `compute(device, answers)`, where `device` is "cuda" or "cpu". It does a tiny piece of the library's own
work, and hands `answers` the result and the device that made it. With `REHEARSES`, it runs on the CPU first. A failure
there shows only that the test does not fit this release, so it is never an alarm.

The files run in the watched environment's own interpreter, so they must work on Python 3.5.
"""

import pkgutil

TESTED = tuple(module.name for module in pkgutil.iter_modules(__path__))
