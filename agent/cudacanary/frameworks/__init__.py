"""What each framework is built for, what it loads, and how to test it.

A framework is a folder here, named as it is imported. Its __init__.py has a `RECIPE`, and its probe.py has `steps`.
This module imports none of them, so that the resident agent can know their names cheaply.
"""

FRAMEWORKS = ("torch", "tensorflow", "jax", "cupy", "onnxruntime")
