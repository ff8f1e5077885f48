"""Run the commands of a fix or a rollback, restore kept files, and try an install on a copy."""
