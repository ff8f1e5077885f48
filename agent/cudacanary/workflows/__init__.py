"""The long tasks that talk to the user, such as `fix` and `undo`. They do that through a `Dialog`, and never print."""
