"""pip, uv, conda and pixi: their commands, and whether one is at work."""
