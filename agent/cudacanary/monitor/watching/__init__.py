"""Detect changes to the files that a scan's result depends on."""
