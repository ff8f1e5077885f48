"""CuPy: its recipe and its GPU test."""
