"""Where environments are found, and which of them may have their code run."""
