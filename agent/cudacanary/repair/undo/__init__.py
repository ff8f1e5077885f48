"""Put kept files back: all of a state for `undo`, or some of its packages for a rollback."""
