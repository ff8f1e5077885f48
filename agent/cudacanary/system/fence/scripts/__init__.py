"""Scripts that run in a watched environment's Python, back to 3.5."""
