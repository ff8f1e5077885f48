"""Builds the Windows installer, on Linux. From the top of a checkout: `python -m service.installer`."""
