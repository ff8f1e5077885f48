"""Running the commands of a fix or a rollback, putting kept files back, and rehearsing an install."""
