"""pip, uv and conda: their commands, and whether one is at work."""
