"""Running the commands of a fix or a rollback, and rehearsing an install."""
