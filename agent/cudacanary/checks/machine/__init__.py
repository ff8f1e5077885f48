"""Checks of the driver, the GPU and the processor."""
