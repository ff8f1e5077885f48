"""Kept files: hard links to the files of an environment's earlier states, so that restoring needs no network.

pip, uv and conda replace files rather than write into them. See docs/undo.md for the rules, and docs/files.md for the
layout.
"""
