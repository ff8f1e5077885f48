"""Says when, and why, an upgrade broke a GPU Python stack.

The commands, their exit statuses and their JSON are the interface. Every module here is private.
"""

__version__ = "0.1.0"
