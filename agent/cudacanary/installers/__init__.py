"""Build pip, uv, conda and pixi commands, and detect when one of them is running."""
