"""Child processes, cudacanary's own command lines, and the single running agent."""
