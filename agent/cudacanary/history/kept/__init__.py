"""Kept files: hard links that keep an environment's earlier states alive, so that going back needs no network.

pip, uv and conda replace files and do not write into them. docs/undo.md gives the rules, and docs/files.md the layout.
"""
