"""Find environments, and decide which of them may have their code run."""
