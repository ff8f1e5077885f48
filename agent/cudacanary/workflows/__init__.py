"""Long interactive tasks, such as `fix` and `undo`. They talk to the user through a `Dialog`, and never print."""
