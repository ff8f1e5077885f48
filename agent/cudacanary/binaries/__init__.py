"""Readers of binary files. They read and never load."""
