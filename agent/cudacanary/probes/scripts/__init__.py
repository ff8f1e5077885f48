"""Run by path in a child, never imported by the agent. They import nothing from cudacanary."""
