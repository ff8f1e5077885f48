"""Running a fix, rolling back, and rehearsing an install."""
